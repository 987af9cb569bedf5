"""From a file to stored scores, against a plain script of sentence-transformers and neighbours.

python -m benchmarks.pipeline [short] [long] [--threads N]
"""

import argparse
import gc
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.data import cached_embedder, rows
from benchmarks.plain_script import PlainScript
from benchmarks.table import Row, print_table
from oodguard._core.settings.settings import Settings
from oodguard._core.vectors import Embedder, Vectors
from oodguard._core.workspace import Workspace
from oodguard._ingest.ingest import ingest_files
from oodguard._scoring import baselines, sampling
from oodguard._scoring.assessing import score_pending
from oodguard._scoring.conformal.fitting import with_screen
from oodguard._scoring.embedding.loading import load_embedder
from oodguard._scoring.embedding.vocabulary import vocabulary_of
from oodguard._trace.records import Advance, Trace
from oodguard._wiring import workspace_for

BARS = {"default": 1.3, "screened": 5}
"""By app."""
BASELINE = 5_000
ROUNDS = 4
WORKLOADS = {"short": ("clinc150", 512), "long": ("gsm8k", 128)}
"""The data set, and the rows of one file."""

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OODGUARD_EMBEDDING__THREADS")

Side = Callable[[Path], object]


class Timed:
    """An embedder that adds up the time spent in it."""

    def __init__(self, embedder: Embedder) -> None:
        self.name, self.fingerprint = embedder.name, embedder.fingerprint
        self.dimensions = embedder.dimensions
        self.vocabulary = partial(vocabulary_of, embedder)
        self.seconds = 0.0
        self._embedder = embedder

    def embed(self, texts: Sequence[str], advance: Advance | None = None) -> Vectors:
        started = time.perf_counter()
        vectors = self._embedder.embed(texts, advance)
        self.seconds += time.perf_counter() - started
        return vectors


def ingest(workspace: Workspace, app: str, path: Path) -> int:
    """What `oodguard ingest` does. Gives the number of rows."""
    added = ingest_files(workspace, app, [str(path)]).counts.added
    if not added or score_pending(workspace, app) != added:
        raise RuntimeError("Not every row was scored, so the time means nothing.")
    return added


def write_prompts(path: Path, prompts: Sequence[str]) -> Path:
    path.write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts))
    return path


def seconds_taken(
    sides: Mapping[str, Side], files: Sequence[Path], timed: Timed
) -> tuple[dict[str, float], dict[str, float]]:
    """In all, and in our embedder. The sides take turns, so that other load falls on each."""
    seconds, embedding = dict.fromkeys(sides, 0.0), dict.fromkeys(sides, 0.0)
    for path in files:
        for name, side in sides.items():
            started, timed.seconds = time.perf_counter(), 0.0
            side(path)
            seconds[name] += time.perf_counter() - started
            embedding[name] += timed.seconds
    return seconds, embedding


def as_commands(path: Path, folder: Path, threads: int) -> Row:
    """Each side in a new process, with its imports and the loading of its model."""
    variables = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
    variables |= {"OODGUARD_HOME": str(folder), "HF_HUB_OFFLINE": "1"}

    def seconds(*arguments: str | Path) -> float:
        started = time.perf_counter()
        command = [sys.executable, "-m", *arguments]
        subprocess.run(command, env=variables, check=True, capture_output=True)
        return time.perf_counter() - started

    plain = seconds("benchmarks.plain_script", folder, path)
    ours = [seconds("oodguard", "ingest", path, "--app", app) for app in BARS]
    ratios = " and ".join(f"{plain / each:.2f}" for each in ours)
    count = len(path.read_text().splitlines())
    measure = f"The same two as whole commands, with start-up, on {count:,} rows"
    return Row(measure, f"{ratios} times (against {plain:.1f} s)")


def measure(workload: str, threads: int, folder: Path) -> Iterator[Row]:
    dataset, size = WORKLOADS[workload]
    # Distinct, since oodguard would embed a repeated prompt only once.
    prompts = sorted({row["prompt"] for row in rows(dataset)})
    random.Random(0).shuffle(prompts)
    usual, live = prompts[:BASELINE], prompts[BASELINE:]
    warm_up = write_prompts(folder / "first.jsonl", live[-32:])
    files = [
        write_prompts(folder / f"{n}.jsonl", live[n * size : (n + 1) * size]) for n in range(ROUNDS)
    ]
    with workspace_for(Settings(home=folder)) as workspace:
        workspace.embedder = cached_embedder()
        traces = [Trace(prompt=prompt) for prompt in usual]
        fitted = baselines.fit(workspace, "default", sampling.Sample(traces, dataset)).fitted
        screened = with_screen(fitted, vocabulary_of(workspace.embedder))
        baselines.save(workspace, "screened", screened, dataset)
        np.save(folder / "usual.npy", workspace.embedder.embed(usual))
        workspace.embedder = timed = Timed(load_embedder(threads=threads))
        sides: dict[str, Side] = {"plain": PlainScript(folder)}
        sides |= {app: partial(ingest, workspace, app) for app in BARS}
        seconds_taken(sides, [warm_up], timed)
        gc.freeze()  # Or our collections would walk torch's objects, which oodguard never loads.
        seconds, embedding = seconds_taken(sides, files, timed)
    each = {name: taken / (ROUNDS * size) * 1e3 for name, taken in seconds.items()}
    for app, bar in BARS.items():
        ratio, share = each["plain"] / each[app], embedding[app] / seconds[app]
        figure = (
            f"{ratio:.2f} times ({each[app]:.2f} against {each['plain']:.2f} ms a row, "
            f"{share:.0%} of it embedding and {(1 - share) * each[app]:.2f} ms the rest)"
        )
        screen = ", with the screen" if app == "screened" else ""
        yield Row(f"{workload.capitalize()} prompts{screen}", figure, f">= {bar}", ratio >= bar)
    unseen = live[ROUNDS * size : 2 * ROUNDS * size]
    yield as_commands(write_prompts(folder / "whole.jsonl", unseen), folder, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=" or ".join(WORKLOADS))
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(unknown)}")
    torch.set_num_threads(options.threads)

    def every_row() -> Iterator[Row]:
        for workload in options.workloads or WORKLOADS:
            with tempfile.TemporaryDirectory() as folder:
                yield from measure(workload, options.threads, Path(folder))

    with threadpool_limits(options.threads):
        met = print_table(f"File to stored scores, threads: {options.threads}", every_row())
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
