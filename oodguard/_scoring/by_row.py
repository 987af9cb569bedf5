"""One assessment for each row of a log, where a row may hold many calls."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from oodguard._core.scored import Scored
from oodguard._trace.records import Trace


def most_suspect_by_row(
    calls: Iterable[tuple[int, Trace]], assess: Callable[[Iterable[Trace]], Iterable[Scored]]
) -> Iterator[tuple[Scored, int]]:
    """With the row's id, and how many calls it holds. `calls` come with their rows' numbers.

    The risk is that of the last call, which has seen all of the run.
    """
    numbers = deque[int]()

    def traces() -> Iterator[Trace]:
        for number, call in calls:
            numbers.append(number)
            yield call

    for _, group in groupby(assess(traces()), lambda _: numbers.popleft()):
        row = list(group)
        worst = max(row, key=lambda each: (each.assessment.flagged, each.assessment.score))
        if worst is not row[-1]:
            last = row[-1].assessment
            worst = replace(worst, assessment=replace(worst.assessment, id=last.id, risk=last.risk))
        yield worst, len(row)
