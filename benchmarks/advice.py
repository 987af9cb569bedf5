"""`advise` on bbh, its error rates, and its cost on a large store.

python -m benchmarks.advice [--runs N] [--traces N]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import advice_traffic
from benchmarks.data import rows
from benchmarks.table import Row, print_table
from oodguard._core.intervals import LEVEL
from oodguard._core.settings.settings import Settings
from oodguard._core.workspace import Workspace
from oodguard._ingest.ingest import ingest_files
from oodguard._ingest.intake import admit
from oodguard._scoring.conformal.units import numbered
from oodguard._trace.records import Period, Trace
from oodguard._tuning.advice.advising import advise
from oodguard._tuning.advice.analysis.length import length_effect
from oodguard._tuning.advice.analysis.modes import compare_modes
from oodguard._tuning.advice.analysis.outcomes import Outcomes
from oodguard._tuning.advice.document import as_json
from oodguard._tuning.advice.reading import read_judged
from oodguard._wiring import workspace_for

NAMED = {"multistep_arithmetic_two": "cot", "word_sorting": "direct", "formal_fallacies": None}
_ACCURACIES = ("accuracy", "adjusted")
_BATCH = 10_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="Shuffles and simulations of each.")
    parser.add_argument("--traces", type=int, default=1_000_000, help="In the large store, or 0.")
    chosen = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        workspace_for(Settings(home=Path(folder))) as opened,
    ):
        met = [
            print_table("Advice on public data", on_public_data(opened, chosen.runs)),
            print_table("Advice on simulated verdicts", on_simulations(chosen.runs)),
        ]
        if chosen.traces:
            print_table("Advice on a large store", at_scale(opened, chosen.traces))
    sys.exit(0 if all(met) else 1)


def on_public_data(workspace: Workspace, runs: int) -> Iterator[Row]:
    by_task = defaultdict(list)
    for row in rows("bbh"):
        by_task[row["task"]].append(row)
    together = {t["topic"]: t for t in _advice(workspace, "bbh", rows("bbh"))["topics"]}
    apart = {task: _advice(workspace, task, each) for task, each in by_task.items()}
    for layout, found in (("one app", together), ("an app a task", apart)):
        same = sum(
            abs(mode["accuracy"] - _published(by_task[task], mode["mode"])) < 1e-9
            for task in by_task
            for mode in found[task]["modes"]
        )
        yield Row(f"bbh in {layout}: accuracies as published", f"{same} of 54", "54", same == 54)
        best = {task: found[task]["best_mode"] for task in NAMED}
        named, bar = (", ".join(mode or "neither" for mode in b.values()) for b in (best, NAMED))
        yield Row(f"bbh in {layout}: best for {', '.join(NAMED)}", named, bar, best == NAMED)

    with workspace.database.read() as connection:
        read = read_judged(connection, "bbh", Period(), ["task"], 50_000)
    stored = Outcomes.of(read.outcomes, [read.tags["task"][row.key] for row in read.outcomes])
    rng = np.random.default_rng(0)
    tasks = [stored.where(stored.topic == task) for task in by_task]
    for how, within in (("within pairs", "question"), ("within tasks", "topic")):
        shuffles = (_shuffled(stored, within, rng) for _ in range(runs))
        yield _rate(f"bbh, modes shuffled {how}: any winner", map(_names_a_winner, shuffles))
        shuffles = (_shuffled(task, within, rng) for task in tasks for _ in range(runs // 4))
        yield _rate("The same, a task at a time", map(_names_a_winner, shuffles))

    for name in ("zeroeval", "math_8samples"):
        length = _advice(workspace, name, rows(name))["length"]
        ends = [length["bands"][end] for end in (0, -1)]
        plain, fair = ("{:.0%} to {:.0%}".format(*(e[key] for e in ends)) for key in _ACCURACIES)
        figure = f"{length['shape']}: {plain}, and {fair} at equal difficulty"
        yield Row(f"{name}: accuracy from the shortest reasoning to the longest", figure)


def on_simulations(runs: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for name, simulate in advice_traffic.NO_MODE_IS_BETTER.items():
        winners = (_names_a_winner(simulate(rng)) for _ in range(runs))
        yield _rate(f"A false winner: {name}", winners)
    for name, simulate in advice_traffic.NO_BEST_LENGTH.items():
        found = (length_effect(simulate(rng)) for _ in range(runs))
        yield _rate(f"A false best range: {name}", (bool(f and f.best_range) for f in found))
    for name, simulate in advice_traffic.BEST_AT_150.items():
        found = (length_effect(simulate(rng)) for _ in range(runs))
        ranges = [each.best_range for each in found if each and each.best_range]
        holding = sum(low <= 150 <= high for low, high in ranges)
        figure = f"found in {len(ranges) / runs:.0%}; holds the peak in {holding / runs:.0%}"
        yield Row(f"A true inverted U: {name}", figure)


def at_scale(workspace: Workspace, count: int) -> Iterator[Row]:
    """The command itself, in a process of its own, on paired traces with no topic tag."""
    problems = [row for row in rows("gsm8k") if len(row["prompt"]) < 200]
    rng = np.random.default_rng(0)
    for start in range(0, count, _BATCH):
        traces = (
            Trace(
                prompt=f"{problem['prompt']} ({n // 2})",
                mode="cot" if n % 2 else "direct",
                reasoning=problem["gold_reasoning"] if n % 2 else None,
                answer="1",
                correct=rng.random() < (0.8 if n % 2 else 0.7),
            )
            for n in range(start, min(start + _BATCH, count))
            for problem in [problems[n // 2 % len(problems)]]
        )
        with workspace.database.write() as connection:
            admit(workspace, connection, "large", traces)
    command = [sys.executable, "-m", "oodguard", "advise", "--app", "large", "--json"]
    environment = os.environ | {"OODGUARD_HOME": str(workspace.settings.home)}
    start_time = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout
        (found,) = json.load(process.stdout)["comparisons"]
        *_, usage = os.wait4(process.pid, 0)
    seconds = f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU"
    cost = f"{seconds} ({time.perf_counter() - start_time:.0f} s in all)"
    yield Row(f"`advise` on {count:,} judged traces", f"{cost}, {usage.ru_maxrss / 1024:.0f} MB")
    gap = f"{100 * found['difference']:.1f} points, from {found['units']:,} pairs"
    yield Row("The gap that it finds, which is 10 points", gap)


def _advice(workspace: Workspace, app: str, given: Iterable[dict[str, Any]]) -> dict[str, Any]:
    path = workspace.settings.home / f"{app}.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in given), encoding="utf-8")
    ingest_files(workspace, app, [str(path)], None)
    return as_json(advise(workspace, app, Period()))


def _published(given: list[dict[str, Any]], mode: str) -> float:
    """The data's `correct` gives the accuracies in its source's table."""
    return float(np.mean([row["correct"] for row in given if row["mode"] == mode]))


def _shuffled(outcomes: Outcomes, within: str, rng: np.random.Generator) -> Outcomes:
    groups = numbered(getattr(outcomes, within))
    modes = outcomes.mode.copy()
    modes[np.argsort(groups, kind="stable")] = modes[np.lexsort((rng.random(len(modes)), groups))]
    # Macro-F1 is most of the work, and names no winner.
    unknown = np.full(len(modes), None)
    return replace(outcomes, mode=modes, truth=unknown, answer=unknown)


def _names_a_winner(outcomes: Outcomes) -> bool:
    overall, topics = compare_modes(outcomes, np.random.default_rng(0))
    return any(each.clear for table in (overall, *topics) for each in table.comparisons)


def _rate(measure: str, events: Iterable[bool]) -> Row:
    seen = list(events)
    rate = sum(seen) / len(seen)
    return Row(measure, f"{rate:.1%} of {len(seen):,}", f"<= {LEVEL:.0%}", rate <= LEVEL)


if __name__ == "__main__":
    main()
