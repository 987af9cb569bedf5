"""The MMD test's time against alibi-detect's, and its memory.

Each run is this file in a process of its own, because alibi-detect needs its own environment.
"""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from benchmarks.table import Row
    from oodguard._core.vectors import Vectors

PERMUTATIONS = 100
DIMENSIONS = 384
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def speed(alibi_python: str | None) -> Iterator[Row]:
    from benchmarks.table import Row

    name = f"MMD, {PERMUTATIONS} permutations"
    ours, _ = _run(sys.executable, "oodguard", 2_000, repeats=5)
    if alibi_python:
        theirs, _ = _run(alibi_python, "alibi-detect", 2_000, repeats=1)
        figure = f"{theirs / ours:.0f} times as fast ({ours:.2f} s against {theirs:.1f} s)"
        yield Row(f"{name}, 2,000 a side, alibi-detect", figure, ">= 50", theirs >= 50 * ours)
    else:
        yield Row(f"{name}, 2,000 a side", f"{ours:.2f} s; compare with --alibi-python", ">= 50")
    seconds, peak = _run(sys.executable, "oodguard", 100_000, repeats=1)
    figure = f"{peak / 1e9:.2f} GB with its input, {seconds:.0f} s"
    yield Row(f"{name}, 100,000 a side", figure, "<= 1 GB", peak <= 1e9)


def _run(python: str, library: str, size: int, *, repeats: int) -> tuple[float, float]:
    """Median CPU seconds on one thread, and the process's peak bytes."""
    done = subprocess.run(
        [python, "-m", "benchmarks.mmd_speed", library, str(size), str(repeats)],
        cwd=Path(__file__).parents[1],
        env=os.environ | _ONE_THREAD,
        stdout=subprocess.PIPE,
        check=True,
    )
    seconds, peak = done.stdout.split()[-2:]
    return float(seconds), float(peak)


def _test_of(library: str) -> Callable[[Vectors, Vectors], object]:
    if library == "alibi-detect":
        from alibi_detect.cd import MMDDrift

        options = {"backend": "pytorch", "device": "cpu", "n_permutations": PERMUTATIONS}
        return lambda usual, window: MMDDrift(usual, **options).predict(window)

    from oodguard._drift.window.mmd import mmd_test

    rng = np.random.default_rng(0)
    return lambda usual, window: mmd_test(usual, window, permutations=PERMUTATIONS, rng=rng)


def _peak_bytes() -> int:
    # On Linux, getrusage also counts what the parent held when it started this process.
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _measure(library: str, size: int, repeats: int) -> None:
    test = _test_of(library)
    usual, window = np.random.default_rng(0).standard_normal((2, size, DIMENSIONS), np.float32)
    test(usual[:50], window[:50])
    times = []
    for _ in range(repeats):
        start = time.process_time()
        test(usual, window)
        times.append(time.process_time() - start)
    print(np.median(times), _peak_bytes())


if __name__ == "__main__":
    _measure(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
