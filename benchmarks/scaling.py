"""Ten times the rows and ten times the baseline: time for each row, and memory.

python -m benchmarks.scaling [--rows 100000] [--baseline 20000]

The model's cost for a row is the same at any size and would hide the rest, so a cheap embedder
stands in for it. Each measurement has a process of its own.
"""

import argparse
import json
import multiprocessing
import random
import re
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import rows
from benchmarks.table import Row, print_table
from oodguard._core.settings.monitoring import MOST_SCREENED, BaselineSettings
from oodguard._core.settings.settings import Settings
from oodguard._core.vectors import Vectors
from oodguard._ingest.ingest import ingest_files
from oodguard._scoring import baselines, sampling
from oodguard._scoring.assessing import score_pending
from oodguard._scoring.embedding.encoder import unit_rows
from oodguard._scoring.embedding.loading import load_embedder
from oodguard._scoring.embedding.vocabulary import Vocabulary, vocabulary_of
from oodguard._trace.records import Advance, Trace
from oodguard._wiring import workspace_for

MOST_MEGABYTES = 2_000
ROWS_FOR_BASELINES = 10_000


class RandomWords:
    """A text is the sum of a random vector for each word."""

    name = fingerprint = "random words"
    dimensions = 384

    def __init__(self) -> None:
        self._table = np.random.default_rng(0).standard_normal((8_192, 384), np.float32)

    def embed(self, texts: Sequence[str], advance: Advance | None = None) -> Vectors:
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        for row, text in enumerate(texts):
            words = [zlib.crc32(word.encode()) % len(self._table) for word in text.split()]
            vectors[row] = self._table[words].sum(axis=0)
        return unit_rows(vectors)

    def vocabulary(self) -> Vocabulary:
        """The real one, which loads the model."""
        return vocabulary_of(load_embedder())


@dataclass(frozen=True)
class Cost:
    milliseconds: float
    """Of CPU time, for each row."""
    megabytes: float
    """The process's peak."""


def prompts(seed: int) -> Iterator[str]:
    """Without end, and nearly all different: a real query, and the last words of another."""
    real, rng = [row["prompt"] for row in rows("clinc150")], random.Random(seed)
    while True:
        yield " ".join([rng.choice(real), *rng.choice(real).split()[-3:]])


def fit(size: int, home: Path, screen: bool = False) -> Cost:
    """Fits the baseline and stores it."""
    traces = [Trace(prompt=prompt) for prompt in islice(prompts(0), size)]
    settings = Settings(home=home, baseline=BaselineSettings(max_size=size, screen=screen))
    with workspace_for(settings) as workspace:
        workspace.embedder = RandomWords()
        started = time.process_time()
        baselines.fit(workspace, "default", sampling.Sample(traces, "synthetic"))
        return _cost(started, size)


def ingest(count: int, home: Path) -> Cost:
    path = home / "traffic.jsonl"
    with path.open("w") as file:
        file.writelines(json.dumps({"prompt": each}) + "\n" for each in islice(prompts(1), count))
    with workspace_for(Settings(home=home)) as workspace:
        workspace.embedder = RandomWords()
        baselines.active_baseline(workspace, "default")
        started = time.process_time()
        ingest_files(workspace, "default", [str(path)])
        if score_pending(workspace) != count:
            raise RuntimeError("Not every row was scored, so the time means nothing.")
        return _cost(started, count)


def _cost(started: float, count: int) -> Cost:
    # Unlike getrusage, this does not count the memory of the process that started this one.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return Cost((time.process_time() - started) / count * 1e3, int(kilobytes) / 1e3)


def _apart(function: Callable[..., Any], *arguments: object) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def _ingested(count: int, fitted: Path) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        return _apart(ingest, count, shutil.copytree(fitted, Path(scratch) / "home"))


def _compared(measure: str, small: Cost, large: Cost, bar: float) -> Iterator[Row]:
    ratio = large.milliseconds / small.milliseconds
    times = f"{ratio:.2f} times ({large.milliseconds:.2f} against {small.milliseconds:.2f} ms)"
    yield Row(f"{measure}: time for each row", times, f"<= {bar}", ratio <= bar)
    memory = f"{large.megabytes:,.0f} against {small.megabytes:,.0f} MB"
    yield Row(f"{measure}: memory", memory, "< 2 GB", large.megabytes < MOST_MEGABYTES)


def measure(count: int, size: int, folder: Path) -> Iterator[Row]:
    small, large = folder / "small", folder / "large"
    small_fit = _apart(fit, size, small)
    few, many = (_ingested(each, small) for each in (count, 10 * count))
    yield from _compared(f"{10 * count:,} rows against {count:,}", few, many, 1.3)
    large_fit = _apart(fit, 10 * size, large)
    sizes = f"a baseline of {10 * size:,} against {size:,}"
    yield from _compared(f"Fitting and storing {sizes}", small_fit, large_fit, 3)
    near, far = (_ingested(ROWS_FOR_BASELINES, each) for each in (small, large))
    yield from _compared(f"Ingesting with {sizes}", near, far, 3)
    most, screened = min(10 * size, MOST_SCREENED), folder / "screened"
    costs = _apart(fit, most, screened, True), _ingested(ROWS_FOR_BASELINES, screened)
    yield Row(
        f"A baseline of {most:,} with the screen: memory",
        "{:,.0f} MB to fit and store, {:,.0f} MB to ingest".format(*(c.megabytes for c in costs)),
        "< 2 GB",
        all(cost.megabytes < MOST_MEGABYTES for cost in costs),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="the smaller file")
    parser.add_argument("--baseline", type=int, default=20_000, help="the smaller baseline")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        met = print_table("Scaling", measure(options.rows, options.baseline, Path(folder)))
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
