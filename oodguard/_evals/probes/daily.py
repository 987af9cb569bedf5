"""Asking the same prompts each day, to catch a model that is swapped behind its name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from oodguard._drift.monitors.registry import DAILY_SET_SHARE
from oodguard._evals.probes.prober import Prober
from oodguard._evals.probes.stability.swap import (
    DAILY_REPLIES,
    FIRST_REPLIES,
    LEAST_COMPARED,
    compare_days,
    daily_level,
)
from oodguard._evals.probes.store import daily_set
from oodguard._evals.probes.store.daily_set import DailyCheck
from oodguard._evals.targets.calls import (
    Failure,
    Outcome,
    Owner,
    TargetCall,
    fault_in,
    probe_call,
    says_something,
)
from oodguard._incidents.incident import NEXT_STEPS, Evidence, Incident
from oodguard._incidents.incidents import record
from oodguard._incidents.store import incidents
from oodguard._ingest.tombstones import erased_since
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.records import Period, Trace

# The rest of the daily cap is for flagged traces and the sample.
_MOST_OF_CAP = 0.2
# One over `LEAST_COMPARED`, so that a single failed call does not void the day's test.
_LEAST_PROMPTS = 5
# A day that was cut short is tested if most prompts were answered, and otherwise tried again.
_ENOUGH_ANSWERED = 0.8
# An incident ends only well clear of the level that opened it, or a faint change would flap.
_RECOVERED_ABOVE = 0.2
# Probes number their repeats from 0. These numbers keep the daily set's replies apart from theirs.
_FIRST_NUMBER = 1_000


def check_daily(prober: Prober, now: datetime) -> int:
    """Does what is still due today. Returns 0 if that was nothing."""
    workspace, app, setup = prober.workspace, prober.app, prober.setup()
    affordable = int(_MOST_OF_CAP * prober.runner.settings.daily_calls / DAILY_REPLIES)
    rows = prober.usual_rows(min(workspace.settings.probes.daily_set, affordable))
    with workspace.database.read() as connection:
        last = next(iter(daily_set.checks_during(connection, app, Period(), limit=1)), None)
        if len(rows) < _LEAST_PROMPTS or (last and (last.day, last.setup) == (now.date(), setup)):
            return 0
        first = daily_set.first(connection, app, setup)
    if sum(any(first.get(row, {}).values()) for row in rows) < LEAST_COMPARED:
        first = {}  # The target was broken when they were asked.
    missing = [
        (row, n) for row in rows for n in range(FIRST_REPLIES) if n not in first.get(row, {})
    ]
    if missing:
        return _ask_first(prober, rows, missing)

    known = {row: list(filter(None, first[row].values())) for row in rows}
    places = [(row, n) for row in rows if known[row] for n in range(DAILY_REPLIES)]
    start = now.date().toordinal() * DAILY_REPLIES
    outcomes = prober.runner.run([_call(rows[row], start + n) for row, n in places])
    if _cut_short(prober, places, outcomes):
        return 0
    today: dict[int, list[Reply]] = {row: [] for row in rows}
    for (row, _), outcome in zip(places, outcomes, strict=True):
        today[row] += [outcome] if says_something(outcome) else []
    test = compare_days([(known[row], today[row]) for row in rows], prober.same)
    budget = workspace.settings.monitors.false_incidents_per_month * DAILY_SET_SHARE
    check = DailyCheck(now.date(), setup, now, test.p_value <= daily_level(budget), test)
    with workspace.database.write() as connection:
        if daily_set.add_check(connection, app, check):
            _open_or_resolve(prober, connection, check, last, _new_models(known, today))
    return 1


def _call(trace: Trace, number: int) -> TargetCall:
    return replace(probe_call(trace), repeat=_FIRST_NUMBER + number)


def _ask_first(prober: Prober, rows: Mapping[int, Trace], places: list[tuple[int, int]]) -> int:
    # Each setup has numbers of its own, so that a new baseline never takes over cached replies.
    setup = prober.setup()
    calls = [_call(rows[row], int(setup, 16) + number) for row, number in places]
    outcomes = prober.runner.run(calls)
    cut_short = _cut_short(prober, places, outcomes, whole=len(places) == len(rows) * FIRST_REPLIES)
    with prober.workspace.database.write() as connection:
        if erased_since(connection, prober.erasures):
            return 1  # These rows may have left the baseline. The next turn asks again.
        daily_set.delete_other_setups(connection, prober.app, setup)
        for place, call, outcome in zip(places, calls, outcomes, strict=True):
            reply = outcome if says_something(outcome) else None
            if reply or not cut_short:
                owner = call.owner or Owner()
                daily_set.add_first(connection, prober.app, setup, place, owner, reply)
    return int(not cut_short)


def _cut_short(
    prober: Prober,
    places: Sequence[tuple[int, int]],
    outcomes: Sequence[Outcome],
    *,
    whole: bool = True,
) -> bool:
    """A few prompts that always fail must not hold up the rest for ever.

    If the `whole` set was asked and too little of it answered to show a swap, this halts.
    """
    answered = [row for (row, _), o in zip(places, outcomes, strict=True) if says_something(o)]
    if whole and len(set(answered)) < LEAST_COMPARED:
        fault = next(fault_in(each) for each in outcomes if not says_something(each))
        prober.runner.halt(Failure("denied", f"most of the daily set failed, with {fault}"))
        return True
    return bool(prober.runner.halted) and len(answered) < _ENOUGH_ANSWERED * len(outcomes)


def _new_models(known: Mapping[int, list[Reply]], today: Mapping[int, list[Reply]]) -> str | None:
    before, now = (
        {reply.model[:100] for replies in side.values() for reply in replies if reply.model}
        for side in (known, today)
    )
    new, old = (", ".join(sorted(names)[:3]) for names in (now - before, before))
    return f"{new}, before {old or 'unnamed'}" if new else None


def _open_or_resolve(
    prober: Prober,
    connection: Connection,
    check: DailyCheck,
    last: DailyCheck | None,
    new_models: str | None,
) -> None:
    workspace, now, test = prober.workspace, check.time, check.test
    # One with a row is the monitors', who have seen a new model's name in the traffic.
    unresolved = [each for each in incidents.unresolved(connection, prober.app) if not each.row]
    if found := next((each for each in unresolved if each.kind == "model_swap"), None):
        old = incidents.find(connection, found.id, lock=True)
        accepted = last is not None and last.setup != check.setup
        recovered = test.prompts >= _LEAST_PROMPTS and test.p_value > _RECOVERED_ABOVE
        if old and not old.resolved_at and (accepted or recovered):
            ended = replace(old, resolved_at=now)
            ended = replace(ended, resolution="new_baseline" if accepted else "recovered")
            record(workspace, connection, old, ended, now)
    elif check.swapped:
        target = prober.runner.shown_name
        moved = {view: p for view, p in test.views.items() if p <= max(test.p_value, 0.01)}
        evidence = Evidence(
            size=f"{test.changed} of {test.prompts} fixed prompts have a new answer",
            moved=tuple(f"The replies' {view} (p = {p:.1g})" for view, p in moved.items()),
            involved={"target": target} | ({"model": new_models} if new_models else {}),
            next_step=NEXT_STEPS["model_swap"],
        )
        opened = Incident(
            app=prober.app,
            kind="model_swap",
            severity="ticket",
            baseline=prober.baseline.version if prober.baseline else None,
            onset=last.time if last and last.setup == check.setup else now,
            opened_at=now,
            evidence=evidence,
        )
        record(workspace, connection, None, opened, now)
