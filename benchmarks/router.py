"""The router replayed on shuffled public data, seeing only each prompt and its own pick's outcome.

    python -m benchmarks.router [--shuffles N]

Its constants and the price were chosen on both data sets with seeds below 200. These use others.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.data import cached_embedder, rows
from benchmarks.table import Row, print_table
from oodguard._scoring.conformal.baseline import embed_cores
from oodguard._sdk.choice import Menu
from oodguard._trace.records import Trace
from oodguard._tuning.routing.bandit.cost import output_tokens
from oodguard._tuning.routing.bandit.experience import Floats, contexts_of
from oodguard._tuning.routing.bandit.replay import History, replay

TOKEN_PRICE = 0.0003
LATE = 1_000
FIRST_SEED = 200


@dataclass(frozen=True, slots=True)
class Paired:
    """Prompts that ran under every choice."""

    names: list[str]
    history: History
    reasoning: Floats
    """In characters."""
    tasks: NDArray[np.str_]

    def best_for_each_task(self) -> NDArray[np.intp]:
        """With hindsight, and told the task: no router has either."""
        right = self.history.right
        best = {task: right[self.tasks == task].mean(axis=0).argmax() for task in set(self.tasks)}
        return np.array([best[task] for task in self.tasks])


def paired(dataset: str, column: str) -> Paired:
    runs: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for row in rows(dataset):
        runs[row.get("qid") or row["prompt"]][row[column]] = row
    names = sorted({name for run in runs.values() for name in run})
    table = [[run[name] for name in names] for run in runs.values() if len(run) == len(names)]
    traces = [[Trace.from_dict(row) for row in line] for line in table]
    prompts = [line[0].prompt for line in traces]
    history = History(
        contexts_of(prompts, embed_cores(prompts, cached_embedder(), None)),
        np.array([[trace.correct for trace in line] for line in traces], np.float64),
        np.array([[output_tokens(trace) for trace in line] for line in traces], np.float64),
    )
    reasoning = np.array([[len(t.reasoning or "") for t in line] for line in traces], np.float64)
    return Paired(names, history, reasoning, np.array([line[0]["task"] for line in table]))


def second_halves(
    data: Paired, routers: dict[str, tuple[float, int]], shuffles: int
) -> dict[str, Floats]:
    """Accuracy and reasoning for each way of choosing, a row a shuffle."""
    count = len(data.tasks)
    fixed = {f"Always {name}": np.full(count, n) for n, name in enumerate(data.names)}
    fixed["The best choice for each task"] = data.best_for_each_task()
    found = defaultdict(list)
    for seed in range(FIRST_SEED, FIRST_SEED + shuffles):
        order = np.random.default_rng(seed).permutation(count)
        ways = {name: picks[order] for name, picks in fixed.items()}
        for name, (price, delay) in routers.items():
            menu, rng = Menu.of(data.names, token_price=price), np.random.default_rng([seed, 1])
            ways[name] = replay(data.history.in_order(order), menu, rng, delay=delay).picks
        for name, picks in ways.items():
            cells = (order[count // 2 :], picks[count // 2 :])
            found[name].append((data.history.right[cells].mean(), data.reasoning[cells].mean()))
    return {name: np.array(figures) for name, figures in found.items()}


def compared(found: dict[str, Floats], reference: str, barred: str = "") -> Iterator[Row]:
    for name, figures in found.items():
        points = 100 * (figures[:, 0] - found[reference][:, 0])
        text = 100 * (figures[:, 1] / found[reference][:, 1] - 1)
        figure = f"{figures[:, 0].mean():.1%} right"
        if name != reference:
            figure += f"; {_spread(points)} points; reasoning text {_spread(text)}%"
        if name == barred:
            met = (points >= -1) & (text <= -20)
            bar = "within 1 point, with 20% less text"
            yield Row(
                name,
                f"{figure}; {met.sum()} of {len(met)} shuffles meet the bar",
                bar,
                bool(met.all()),
            )
        else:
            yield Row(name, figure)


def _spread(values: Floats) -> str:
    return f"{values.mean():+.1f} ({values.min():+.1f} to {values.max():+.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shuffles", type=int, default=6)
    shuffles = parser.parse_args().shuffles
    priced = f"Router, token price {TOKEN_PRICE}"
    routers = {
        priced: (TOKEN_PRICE, 0),
        f"The same, verdicts {LATE:,} calls late": (TOKEN_PRICE, LATE),
        "Router, no price": (0.0, 0),
    }
    found = second_halves(paired("bbh", "mode"), routers, shuffles)
    met = print_table("bbh, against always reasoning", compared(found, "Always cot", priced))

    found = second_halves(paired("zeroeval", "model"), {"Router, no price": (0.0, 0)}, shuffles)
    always = [name for name in found if name.startswith("Always")]
    best = max(always, key=lambda name: found[name][:, 0].mean())
    print_table("zeroeval's four models, against the best one", compared(found, best))
    raise SystemExit(not met)


if __name__ == "__main__":
    main()
