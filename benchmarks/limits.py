"""Hostile input at every door, and every pattern's worst case: `python -m benchmarks.limits`.

Each input is taken in by a process of its own, under caps on memory and CPU time. Give words to run
only the cases whose names hold one. It needs Linux.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.hostile import CASES, MIB, Case, Door
from benchmarks.patterns import ON_SHORT_TEXT, every_pattern, growth
from benchmarks.table import Row, print_table
from oodguard._core.settings.settings import load_settings
from oodguard._wiring import workspace_for

MOST_SECONDS = 10
MOST_MEBIBYTES = 1_024
_LINEAR_BELOW = 3


def capped(door: Door, path: Path) -> tuple[str, float, int]:
    """The answer, and the CPU seconds and added mebibytes that it took."""
    before, data = _mebibytes("VmRSS"), (_mebibytes("VmData") + MOST_MEBIBYTES) * MIB
    resource.setrlimit(resource.RLIMIT_DATA, (data, data))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    with workspace_for(load_settings(path.parent)) as workspace:
        answer = door(workspace, path)
    return answer, time.process_time(), _mebibytes("VmHWM") - before


def _mebibytes(name: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{name}:")[2].split()[0]) // 1024


def refusal(case: Case) -> Row:
    fork = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, fork) as pool:
        (path := Path(folder, "input")).write_bytes(case.content())
        try:
            answer, seconds, mebibytes = pool.submit(capped, case.door, path).result()
        except Exception as error:
            return Row(case.name, f"ended by {type(error).__name__}", case.expected, met=False)
    met = case.expected in answer
    figure = f"{seconds:.1f} s, {mebibytes:,} MiB" + ("" if met else f": {answer[:200]}")
    return Row(case.name, figure, f"says '{case.expected}'", met)


def pattern_rows() -> Iterator[Row]:
    growths = [(found.name, growth(found)) for found in every_pattern()]
    slow = {name for name, factor in growths if factor >= _LINEAR_BELOW}
    yield Row("Patterns tried", str(len(growths)))
    yield Row("Slower than linear, on text that is cut short", str(len(slow & ON_SHORT_TEXT)))
    unbounded = ", ".join(sorted(slow - ON_SHORT_TEXT))
    yield Row("Slower than linear, on text of any length", unbounded or "0", "none", not unbounded)


def main() -> None:
    def chosen(name: str) -> bool:
        return any(word in name for word in sys.argv[1:] or [""])

    title = f"Within {MOST_SECONDS} CPU seconds and {MOST_MEBIBYTES:,} MiB more"
    met = print_table(title, (refusal(case) for case in CASES if chosen(case.name)))
    if chosen("Patterns"):
        met &= print_table("Patterns", pattern_rows())
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
