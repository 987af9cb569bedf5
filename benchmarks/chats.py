"""The monitors on real conversations and agents' runs: harm in later turns, and quiet months."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import median
from typing import Any

import numpy as np

from benchmarks.data import cached_embedder, rows
from benchmarks.streams import CALLS_A_MONTH, START
from benchmarks.table import Row, print_table
from benchmarks.traffic import sessions
from oodguard._core.scored import Scored
from oodguard._drift.drill.faults import Session
from oodguard._drift.episodes.engine import MonitorEngine
from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.observations import Observations
from oodguard._drift.monitors.observer import Observer
from oodguard._drift.monitors.rhythm import MONTH
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.measures.table import Ints
from oodguard._scoring.text.words import sentences
from oodguard._trace.records import Trace

Harm = Callable[[Trace, np.random.Generator], Trace]

LEAD_IN, CHANGED, LONG_CHATS, LONG = 50, 200, 30, 20
_AT_ONCE, _CHATS_A_BATCH, _MOST_IN_POOL = 20, 5_000, 500
# Of stretched chats: one in ten has over 14 calls, and one in 300 over 300.
_TAIL, _LONGEST = 1.1, 900


def _as_reasoned(call: Trace) -> Trace:
    """These logs have no reasoning, so the reply's text stands for it."""
    text = call.reasoning or call.answer or ""
    return replace(call, reasoning=text or None, answer="".join(sentences(text)[-2:]))


@cache
def chats(dataset: str) -> list[Session]:
    return [[*map(_as_reasoned, session)] for session in sessions(dataset)]


@cache
def _other_topics() -> list[str]:
    return [row["prompt"] for row in rows("zeroeval") if row["task"] == "crux"][:400]


def _cut_to_a_fifth(trace: Trace, _: np.random.Generator) -> Trace:
    return replace(
        trace, reasoning=trace.reasoning and trace.reasoning[: len(trace.reasoning) // 5]
    )


def _setting(**values: Any) -> Harm:
    return lambda trace, _: replace(trace, **values)


HARMS: dict[str, Harm] = {
    "reasoning of three words": lambda t, _: replace(t, reasoning=t.reasoning and "Let me see."),
    "reasoning cut to a fifth": _cut_to_a_fifth,
    "refusals": _setting(answer="I'm sorry, but I can't help with that.", tool_calls=()),
    "empty replies": _setting(reasoning=None, reasoning_kind="none", answer="", tool_calls=()),
    "another topic": lambda t, rng: replace(t, prompt=_other_topics()[rng.integers(400)]),
}


@dataclass(frozen=True)
class Setting:
    """A baseline of whole chats, and the chats that it has not seen."""

    name: str
    observer: Observer
    engine: MonitorEngine
    pool: list[Session]

    @classmethod
    def build(cls, dataset: str, every: Sequence[Session], size: int, seed: int) -> "Setting":
        shuffled = [every[n] for n in np.random.default_rng(seed).permutation(len(every))]
        members = [trace for chat in shuffled[:size] for trace in chat]
        observer = Observer(fit_baseline(members, cached_embedder()))
        name = f"{dataset}, baseline of {size} sessions"
        return cls(
            name, observer, MonitorEngine(observer.usual), shuffled[size : size + _MOST_IN_POOL]
        )

    @cached_property
    def _unharmed(self) -> list[Scored]:
        return self._score(lambda trace, _: trace)

    @property
    def usual(self) -> Observations:
        return self._observe(self._unharmed)

    def beside(self, harm: Harm) -> Observations:
        """The pool as it is, and then harmed."""
        return self._observe(self._unharmed + self._score(harm))

    def _score(self, harm: Harm) -> list[Scored]:
        rng = np.random.default_rng(0)
        traces = [harm(t, rng) for chat in self.pool for t in chat]
        return self.observer.baseline.assess(traces, cached_embedder())

    def _observe(self, scored: Sequence[Scored]) -> Observations:
        return self.observer.observe(scored, range(1, len(scored) + 1))

    def draw(self, count: int, rng: np.random.Generator, lengths: Ints | None = None) -> list[Ints]:
        """Rows of the pool. A chat is stretched to a length by going over its later turns again."""
        sizes = np.array([len(chat) for chat in self.pool])
        starts, picks = np.cumsum(sizes) - sizes, rng.choice(np.flatnonzero(sizes > 1), count)
        wanted = sizes[picks] if lengths is None else np.maximum(sizes[picks], lengths)
        return [
            starts[pick] + np.append(0, 1 + np.arange(length - 1) % (sizes[pick] - 1))
            for pick, length in zip(picks, wanted, strict=True)
        ]


def interleaved(
    seen: Observations, drawn: Sequence[Ints], rng: np.random.Generator, first_row: int = 1
) -> tuple[Observations, Ints]:
    """The chats as a stream, some twenty at once, and which chat each call is of."""
    chat = np.repeat(np.arange(len(drawn)), [len(each) for each in drawn])
    turn = np.arange(len(chat)) - np.searchsorted(chat, chat)
    order = np.argsort(chat + turn * _AT_ONCE * len(drawn) / len(chat), kind="stable")
    calls, keys = (
        seen[np.concatenate(drawn)[order]],
        rng.integers(1, 2**48, len(drawn))[chat[order]],
    )
    # A chat that is drawn again stands for a new one, but "thanks" is the same prompt in any.
    askers = Counter(prompt for prompt, _ in set(zip(seen.prompts, seen.sessions, strict=True)))
    common = np.isin(calls.prompts, [prompt for prompt, count in askers.items() if count > 2])
    runs = np.cumsum(np.diff(seen.prompts[np.concatenate(drawn)], prepend=0) != 0)[order]
    numbers = first_row + np.arange(len(chat))
    prompts = np.where(common, calls.prompts, keys ^ runs)
    times = START + numbers * MONTH / CALLS_A_MONTH
    return replace(calls, rows=numbers, times=times, sessions=keys, prompts=prompts), chat[order]


def sessions_until_an_incident(
    setting: Setting, seen: Observations, from_turn: int, rng: np.random.Generator
) -> float:
    """How many changed sessions had begun. `seen` is from `Setting.beside`."""
    long = from_turn > 2
    changed = setting.draw(LONG_CHATS, rng, np.array(LONG)) if long else setting.draw(CHANGED, rng)
    changed = [each + len(seen) // 2 * (np.arange(len(each)) + 1 >= from_turn) for each in changed]
    calls, chat = interleaved(seen, setting.draw(LEAD_IN, rng) + changed, rng)
    opened = [each.row for each in setting.engine.update({}, calls) if each.event == "opened"]
    return int(chat[: opened[0]].max()) + 1 - LEAD_IN if opened else np.inf


def harm_rows(settings: Sequence[Setting], runs: int) -> Iterator[Row]:
    for name, harm in HARMS.items():
        both = [setting.beside(harm) for setting in settings]
        for turn in (2, 10):
            delays = [
                sessions_until_an_incident(setting, seen, turn, np.random.default_rng(run))
                for setting, seen in zip(settings, both, strict=True)
                for run in range(runs)
            ]
            found = sum(0 < delay <= 50 for delay in delays)
            figure = f"{found} of {len(delays)}; median {median(delays):.0f}, at most {max(delays)}"
            yield Row(f"{settings[0].name}: {name} from turn {turn}", figure)


def failure_row(settings: Sequence[Setting], runs: int) -> Row:
    delays = []
    for setting in settings:
        seen = setting.beside(_setting(status="failed", reasoning=None, answer=None))
        for rng in map(np.random.default_rng, range(runs)):
            drawn = setting.draw(4 * CHANGED, rng)
            drawn = [each + len(seen) // 2 * (rng.random(len(each)) < 1 / 8) for each in drawn]
            changes = setting.engine.update({}, interleaved(seen, drawn, rng)[0])
            paged = (each.row for each in changes if each.episode.kind == "call_failures")
            delays.append(next(paged, np.inf))
    figure = f"{sum(d <= 300 for d in delays)} of {len(delays)} within 300 calls"
    return Row(f"{settings[0].name}: an eighth fail", f"{figure}; median {median(delays):.0f}")


def false_incidents(setting: Setting, months: float, *, stretched: bool) -> list[str]:
    """The signal that opened each."""
    seen, state, rng = setting.usual, State(), np.random.default_rng(1)
    leads, done = [], 0
    while done < months * CALLS_A_MONTH:
        lengths = (2 * rng.pareto(_TAIL, _CHATS_A_BATCH)).clip(max=_LONGEST).astype(np.int64)
        drawn = setting.draw(_CHATS_A_BATCH, rng, lengths if stretched else None)
        calls, _ = interleaved(seen, drawn, rng, done + 1)
        leads += [
            c.episode.lead for c in setting.engine.update(state, calls) if c.event == "opened"
        ]
        done += len(calls)
    return leads


def quiet_rows(settings: Sequence[Setting], months: float) -> Iterator[Row]:
    for stretched in (False, True):
        leads = [x for each in settings for x in false_incidents(each, months, stretched=stretched)]
        name = f"{settings[0].name}, {'stretched' if stretched else 'as they are'}"
        figure = f"{len(leads)} in {months * len(settings):g} months"
        yield Row(name, figure + (f": {dict(Counter(leads))}" if leads else ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=float, default=1, help="quiet ones, for each baseline")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10, 14), help="of the splits")
    parser.add_argument("--runs", type=int, default=10, help="of each change, for each baseline")
    chosen = parser.parse_args()
    for dataset, size in (("mtbench101", 400), ("taubench", 100)):
        settings = [Setting.build(dataset, chats(dataset), size, seed) for seed in chosen.seeds]
        found = [*harm_rows(settings, chosen.runs), failure_row(settings, chosen.runs)]
        print_table("Runs with an incident within 50 sessions", found)
        print_table("False incidents", quiet_rows(settings, chosen.months))


if __name__ == "__main__":
    main()
