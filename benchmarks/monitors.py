"""False incidents and delays of the monitors on real text, beside river's detectors."""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import median
from typing import Any

import numpy as np
from river import drift

from benchmarks.data import rows
from benchmarks.streams import CALLS_A_MONTH, Setting, in_order
from benchmarks.table import Row, print_table
from oodguard._core.scored import Scored
from oodguard._drift.episodes.episodes import Episode
from oodguard._drift.monitors.base import State
from oodguard._scoring.measures.table import Ints
from oodguard._trace.records import Trace

LEAD_IN, CHANGED = 500, 2_000
NEW_DOMAINS = ("auto_and_commute", "kitchen_and_dining", "travel")
NIGHT_DOMAINS = ("home", "small_talk", "meta")
MATH_AND_CODE = ("math-l5", "crux")

records = cache(rows)


def clinc(*, new: bool) -> list[Trace]:
    return [
        Trace(prompt=row["prompt"], tags={"domain": row["domain"]})
        for row in records("clinc150")
        if not row["ood"] and (row["domain"] in NEW_DOMAINS) == new
    ]


def zeroeval(model: str, tasks: Sequence[str]) -> list[Trace]:
    """With no model name, as after a silent swap."""
    return [
        Trace(
            id=row["qid"],
            prompt=row["prompt"],
            reasoning=row["reasoning"],
            answer=row["answer"],
            tags={"task": row["task"]},
        )
        for row in records("zeroeval")
        if row["model"] == model and row["task"] in tasks
    ]


def models() -> list[str]:
    return sorted({row["model"] for row in records("zeroeval")})


@cache
def assistant(size: int) -> Setting:
    return Setting.build(
        f"CLINC150, baseline of {size:,}",
        clinc(new=False),
        size,
        lambda trace: trace.tags["domain"] in NIGHT_DOMAINS,
        np.random.default_rng(size),
    )


@cache
def word_problems(model: str) -> Setting:
    return Setting.build(
        f"gsm, {model}, baseline of 600",
        zeroeval(model, ["gsm"]),
        600,
        lambda trace: "$" in trace.prompt,
        np.random.default_rng(models().index(model)),
    )


def three_tasks(model: str) -> Setting:
    return Setting.build(
        f"gsm, math-l5 and crux, {model}, baseline of 1,400",
        zeroeval(model, ["gsm", *MATH_AND_CODE]),
        1_400,
        lambda trace: trace.tags["task"] == "math-l5",
        np.random.default_rng(0),
    )


@dataclass(frozen=True, slots=True)
class Outcome:
    delay: float
    """In calls from the change to the first incident; infinite if none opened."""
    kinds: tuple[str, ...]
    """Of each incident, as it opened."""
    final: tuple[Episode, ...]


def draw(usual: int, changed: int, share: float, rng: np.random.Generator) -> Ints:
    """Rows of a pool of usual traffic followed by a pool of changed traffic."""
    is_new = (rng.random(LEAD_IN + CHANGED) < share) & (np.arange(LEAD_IN + CHANGED) >= LEAD_IN)
    size = len(is_new)
    return np.where(
        is_new, usual + rng.integers(changed, size=size), rng.integers(usual, size=size)
    )


def replays(setting: Setting, changed: Sequence[Scored], share: float, runs: int) -> list[Outcome]:
    seen, outcomes = setting.observe([*setting.pool, *changed]), []
    for rng in map(np.random.default_rng, range(runs)):
        stream = in_order(seen, draw(len(setting.pool), len(changed), share, rng), rng)
        changes = setting.engine.update({}, stream)
        opened = [change for change in changes if change.event == "opened"]
        outcomes.append(
            Outcome(
                delay=next((c.row - LEAD_IN for c in opened if c.row > LEAD_IN), np.inf),
                kinds=tuple(change.episode.kind for change in opened),
                final=tuple({c.episode.number: c.episode for c in changes}.values()),
            )
        )
    return outcomes


def false_incidents(setting: Setting, days: int) -> tuple[int, float]:
    """Their number, and the engine's CPU seconds."""
    state: State = {}
    count, seconds = 0, 0.0
    for _, calls in setting.quiet_days(days, np.random.default_rng(2)):
        started = time.process_time()
        count += sum(change.event == "opened" for change in setting.engine.update(state, calls))
        seconds += time.process_time() - started
    return count, seconds


def quiet_rows(months: float) -> Iterator[Row]:
    llama, *_, mini = models()
    settings = [assistant(4_000), assistant(600), *map(word_problems, models())]
    settings += [three_tasks(llama), three_tasks(mini)]
    total, seconds, each = 0, 0.0, months / len(settings)
    for setting in settings:
        count, spent = false_incidents(setting, round(30 * each))
        total, seconds = total + count, seconds + spent
        yield Row(f"Quiet, {each:g} months: {setting.name}", f"{count} incidents")
    yield Row(f"Quiet, {months:g} months", f"{total} incidents", f"<= {months:g}", total <= months)
    yield Row("Engine, calls a CPU second", f"{months * CALLS_A_MONTH / seconds:,.0f}")


@cache
def new_domains(size: int) -> list[Scored]:
    return assistant(size).score(clinc(new=True)[::3])


def topic_rows(runs: int) -> Iterator[Row]:
    model = models()[-1]
    other_tasks = word_problems(model).score(zeroeval(model, MATH_AND_CODE)[::3])
    cases = [
        (assistant(4_000), new_domains(4_000), True),
        (word_problems(model), other_tasks, True),
    ]
    for setting, changed, has_bar in [*cases, (assistant(600), new_domains(600), False)]:
        for share, bar in ((0.10, 120), (0.05, 300)):
            outcomes = replays(setting, changed, share, runs)
            delay = median(outcome.delay for outcome in outcomes)
            single = sum([e.kind for e in o.final] == ["input_drift"] for o in outcomes)
            yield Row(
                f"{share:.0%} from a new topic: {setting.name}",
                f"median {delay:.0f} calls; one `input_drift` in {single} of {runs} runs",
                f"one incident in 99%; <= {bar}" if has_bar else "",
                (delay <= bar and single >= 0.99 * runs) if has_bar else None,
            )


def reply_rows(runs: int) -> Iterator[Row]:
    cuts, swaps = [], []
    for model in models():
        setting = word_problems(model)
        usual = [scored.trace for scored in setting.pool]
        cuts += replays(setting, setting.score([*map(cut_to_a_fifth, usual)]), 1, runs)
        for other in (name for name in models() if name != model):
            by_id = {trace.id: trace for trace in zeroeval(other, ["gsm"])}
            swaps.append(replays(setting, setting.score([by_id[t.id] for t in usual]), 1, runs))
    delays = [cut.delay for cut in cuts]
    right = sum(cut.kinds == ("reasoning_collapse",) for cut in cuts)
    yield Row(
        "Traces cut to a fifth, four models",
        f"median {median(delays):.0f} calls, at most {max(delays):.0f}; "
        f"one `reasoning_collapse` in {right} of {len(cuts)} runs",
        "<= 25",
        max(delays) <= 25 and right == len(cuts),
    )
    slowest = [max(outcome.delay for outcome in pair) for pair in swaps]
    every = [outcome for pair in swaps for outcome in pair]
    found = sum(delay <= 200 for delay in slowest)
    blamed = sum(any("input_drift" in e.families for e in outcome.final) for outcome in every)
    yield Row(
        "Model swapped on the same prompts",
        f"{found} of 12 pairs in every run; median {median(o.delay for o in every):.0f} calls, at "
        f"most {max(slowest):.0f}; one incident in {sum(len(o.final) == 1 for o in every)} and "
        f"input drift in {blamed} of {len(every)} runs",
        ">= 10 within 200; never input drift",
        found >= 10 and not blamed,
    )


def ending_rows(runs: int) -> Iterator[Row]:
    first, *_, model = models()
    setting = word_problems(model)
    usual = [scored.trace for scored in setting.pool]
    by_id = {trace.id: trace for trace in zeroeval(first, ["gsm"])}
    cut = setting.score([*map(cut_to_a_fifth, usual)])
    other_tasks = setting.score(zeroeval(model, MATH_AND_CODE)[::3])
    cases = {
        "Every trace cut to a fifth": (cut, 1.0),
        "Model swapped": (setting.score([by_id[trace.id] for trace in usual]), 1.0),
        "All traffic from a new topic": (other_tasks, 1.0),
        "10% from a new topic": (other_tasks, 0.1),
    }
    for name, (changed, share) in cases.items():
        seen, delays = setting.observe([*setting.pool, *changed]), []
        for rng in map(np.random.default_rng, range(runs)):
            before = draw(len(usual), len(changed), share, rng)
            picks = np.append(before, rng.integers(len(usual), size=CHANGED))
            changes = setting.engine.update({}, in_order(seen, picks, rng))
            ends = {change.episode.number: change.episode.resolved_row for change in changes}
            delays += [(row or np.inf) - len(before) for row in ends.values()]
        figure = f"median {median(delays):.0f} calls, from {min(delays):.0f} to {max(delays):.0f}"
        yield Row(name, f"{figure}; {len(delays)} incidents in {runs} runs")


def cut_to_a_fifth(trace: Trace) -> Trace:
    words = (trace.reasoning or "").split()
    return replace(trace, reasoning=" ".join(words[: max(len(words) // 5, 1)]) or None)


def alarms(detector: Any, scores: Sequence[float]) -> Iterator[int]:
    for row, score in enumerate(scores, start=1):
        detector.update(score)
        if detector.drift_detected:
            yield row


def peer_rows(runs: int) -> Iterator[Row]:
    """On the same streams. river's detectors read each call's score, with their defaults."""
    setting, changed = assistant(4_000), new_domains(4_000)
    scores = np.array([scored.assessment.score for scored in (*setting.pool, *changed)])
    peers: dict[str, tuple[Callable[[], Any], int]] = {
        "ADWIN": (drift.ADWIN, 30),
        "Page-Hinkley": (drift.PageHinkley, 30),
        "KSWIN": (lambda: drift.KSWIN(seed=0), 1),
    }
    ours = [median(o.delay for o in replays(setting, changed, s, runs)) for s in (0.10, 0.05)]
    yield _peer_row("oodguard", ours, false_incidents(setting, 30)[0], 30)
    for name, (make, days) in peers.items():
        detector, false = make(), 0
        for picks, _ in setting.quiet_days(days, np.random.default_rng(2)):
            false += sum(1 for _ in alarms(detector, scores[picks].tolist()))
        delays = []
        for share in (0.10, 0.05):
            found = []
            for rng in map(np.random.default_rng, range(runs)):
                stream = scores[draw(len(setting.pool), len(changed), share, rng)].tolist()
                late = (row - LEAD_IN for row in alarms(make(), stream) if row > LEAD_IN)
                found.append(next(late, np.inf))
            delays.append(median(found))
        yield _peer_row(name, delays, false, days)


def _peer_row(name: str, delays: Sequence[float], false: int, days: int) -> Row:
    said = [f"{delay:,.0f}" if delay <= CHANGED else f"over {CHANGED:,}" for delay in delays]
    return Row(
        f"{name}: false alarms a month; median calls at 10%; at 5%",
        f"{false * 30 / days:,.0f}; {said[0]}; {said[1]}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=float, default=20, help="of quiet traffic")
    parser.add_argument("--runs", type=int, default=100, help="for each change")
    chosen = parser.parse_args()
    met = [
        print_table("A new topic", topic_rows(chosen.runs)),
        print_table("Changed replies", reply_rows(max(chosen.runs // 5, 1))),
        print_table("Resolved after a rollback", ending_rows(max(chosen.runs // 5, 1))),
        print_table("Quiet traffic", quiet_rows(chosen.months)),
        print_table("Beside river", peer_rows(max(chosen.runs // 4, 1))),
    ]
    raise SystemExit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
