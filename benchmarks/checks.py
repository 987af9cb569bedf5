"""How often each check fires on real traces, how often the answer is then wrong, and its cost."""

import time
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.data import rows
from benchmarks.table import Row, print_table
from oodguard._scoring.checks.registry import CHECKS, failed_checks
from oodguard._trace.records import Trace


def measure(dataset: str) -> Iterator[Row]:
    traces = [Trace.from_dict(row) for row in rows(dataset)]
    start = time.process_time()
    reasons = [failed_checks(trace, answers_recorded=True) for trace in traces]
    microseconds = (time.process_time() - start) / len(traces) * 1e6

    wrong = defaultdict(list)
    for trace, found in zip(traces, reasons, strict=True):
        for reason in found:
            wrong[reason.code].append(not trace.correct)
    usual = sum(not trace.correct for trace in traces) / len(traces)
    yield Row(f"{dataset}: all traces", f"{len(traces):,}, {usual:.0%} wrong")
    for code in CHECKS:
        if fired := wrong[code]:
            figure = f"{len(fired):,}, {sum(fired) / len(fired):.0%} wrong"
            yield Row(f"{dataset}: `{code}`", figure)
    yield Row(f"{dataset}: all checks on one trace", f"{microseconds:.0f} µs")


def main() -> None:
    datasets = ("zeroeval", "bbh", "math_8samples")
    print_table("Checks", (row for dataset in datasets for row in measure(dataset)))


if __name__ == "__main__":
    main()
