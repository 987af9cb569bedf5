"""Agents' runs: which calls a fault flags, fainter faults than the drill's, and quiet months."""

import argparse
import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np

from benchmarks.chats import Setting, false_incidents
from benchmarks.data import cached_embedder
from benchmarks.table import Row, print_table
from benchmarks.traffic import LARGEST_BASELINE, sessions
from oodguard._drift.drill.faults import FAULTS, Fault, Session, Stage
from oodguard._drift.drill.replay import Replay
from oodguard._drift.episodes.tracker import Tracker
from oodguard._trace.history import Message, is_step, tool_uses
from oodguard._trace.records import Trace

AGENTS: dict[str, tuple[str, dict[str, object]]] = {
    "taubench": ("taubench", {}),
    "ReAct": ("intercode_sql", {"strategy": "react"}),
    "GPT-3.5": ("intercode_sql", {"model": "gpt-3.5", "strategy": "try_again"}),
    "GPT-4": ("intercode_sql", {"model": "gpt-4"}),
    "PaLM": ("intercode_sql", {"model": "chat-bison-001"}),
}
_MOST_IN_POOL = 300


def _returning(result: str, tool: str | None = None) -> Fault:
    def answered(message: Message) -> Message:
        is_its = message["role"] == "tool" and tool in (None, message.get("name"))
        return {**message, "content": result} if is_its else message

    def inject(session: Session, _: Stage) -> Session:
        return [replace(call, history=tuple(map(answered, call.history))) for call in session]

    return Fault(result, "tool_failures", inject)


def _new_argument(session: Session, _: Stage) -> Session:
    def wrapped(call: Trace) -> Trace:
        calls = ({**c, "arguments": json.dumps({"input": c["arguments"]})} for c in call.tool_calls)
        return replace(call, tool_calls=tuple(calls))

    return [*map(wrapped, session)]


def _without_tools(session: Session, _: Stage) -> Session:
    """The agent says what it would have, and looks nothing up."""

    def spoken(call: Trace) -> Trace:
        said = (m for m in call.history if m["role"] != "tool" and not m.get("tool_calls"))
        return replace(call, history=tuple(said))

    return [spoken(call) for call in session if not call.tool_calls] or session


def _swapped(one: str, other: str) -> Fault:
    """Without arguments, which would give it away."""

    def swap(named: Any) -> Any:
        if "tool_calls" in named:
            return {**named, "tool_calls": [*map(swap, named["tool_calls"])]}
        changed = {"name": other} | ({"arguments": ""} if "arguments" in named else {})
        return {**named, **changed} if named.get("name") == one else named

    def inject(session: Session, _: Stage) -> Session:
        return [
            replace(c, history=(*map(swap, c.history),), tool_calls=(*map(swap, c.tool_calls),))
            for c in session
        ]

    return Fault(f"{other} for {one}", "tool_drift", inject)


_STALE = json.dumps({"reservation_id": "ZFA04Y", "cabin": "economy", "flights": ["HAT136"] * 20})
FAINTER = {
    "every tool returns a JSON error": _returning('{"ok": false, "reason": "try later"}'),
    "every tool returns nothing": _returning("[]"),
    "every tool returns an error in German": _returning("Der Dienst ist nicht erreichbar."),
    "every tool returns one record": _returning(_STALE),
}
OF_TAUBENCH = {
    "the commonest tool returns 503": _returning("HTTP 503", "get_reservation_details"),
    "a tool of a quarter of runs returns 503": _returning("HTTP 503", "cancel_reservation"),
    "a tool of a tenth of runs returns 503": _returning("HTTP 503", "search_onestop_flight"),
    "a tool that runs call once returns one record": _returning(_STALE, "get_user_details"),
    "one tool takes another's place": _swapped("get_reservation_details", "search_direct_flight"),
    "the agent stops using tools": Fault("", "tool_drift", _without_tools),
}
AFFECTED: dict[str, Callable[[Trace], object]] = {
    "tools_down": lambda call: is_step(call.history),
    # By then no usual run is still going.
    "loop": lambda call: max(Counter(tool_uses(call.history)).values(), default=0) >= 12,
    "tools_renamed": lambda call: call.tool_calls,
}


def rows_of(agent: str, seeds: Sequence[int], months: float) -> Iterator[Row]:
    dataset, where = AGENTS[agent]
    every = sessions(dataset, **where)
    faults = FAINTER | {"a new argument": Fault("", "tool_drift", _new_argument)}
    faults |= OF_TAUBENCH if dataset == "taubench" else {}
    delays, flags, leads = defaultdict(list), defaultdict[str, list[bool]](list), Counter[str]()
    for seed in seeds:
        setting = Setting.build(agent, every, min(len(every) // 2, LARGEST_BASELINE), seed)
        baseline, pool = setting.observer.baseline, setting.pool[:_MOST_IN_POOL]
        leads.update(false_incidents(setting, months, stretched=False))
        stage = Stage(baseline, (), (), np.random.default_rng(seed))
        for name, is_affected in AFFECTED.items():
            harmed = (FAULTS[name].inject(each, stage) for each in pool[:100])
            calls = [call for session in harmed for call in session if is_affected(call)]
            said = (each.assessment for each in baseline.assess(calls, cached_embedder()))
            flags[name] += [a.flagged and any(r.axis == "tools" for r in a.reasons) for a in said]
        tracker = Tracker(agent, 1, baseline, budget=1, provisional=False)
        replay = Replay(tracker, cached_embedder(), pool, seed=seed)
        for name, fault in faults.items():
            right = [each.sessions for each in replay.alarms(fault, 1) if each.kind == fault.kind]
            delays[name].append(min(right, default=math.inf))
    allowed, false = months * len(seeds), leads.total()
    figure = f"{false} {dict(leads) or ''}"
    yield Row(f"False incidents in {allowed:g} months", figure, f"<= {allowed:g}", false <= allowed)
    for name, marks in flags.items():
        yield Row(f"Affected calls flagged with a reason: {name}", f"{sum(marks) / len(marks):.1%}")
    for name, found in delays.items():
        figure = f"{sum(map(math.isfinite, found))} of {len(found)}; median {median(found):.0f}"
        yield Row(f"Sessions until the right kind: {name}", figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", default=[*AGENTS], choices=AGENTS)
    parser.add_argument("--months", type=float, default=0.2, help="quiet ones, for each baseline")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10), help="of the splits")
    chosen = parser.parse_args()
    for agent in chosen.agents:
        print_table(agent, rows_of(agent, chosen.seeds, chosen.months))


if __name__ == "__main__":
    main()
