"""The lab's problems as a data set that any model can be audited on. It needs no torch."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

from oodguard._evals.audit.marking.rows import Keyed
from oodguard._ingest.sources import read_records
from oodguard._lab.tasks import SHIFTS, Distribution
from oodguard._trace.records import Trace

INSTRUCTIONS = """\
Apply the transformations to the letters, from left to right.
[F1] replaces each letter by the one 13 places on in the alphabet, wrapping from Z to A.
[F2] moves the first letter to the end.
[F3] reverses the order of the letters.
Inside <think></think>, write the letters after each step but the last, followed by the steps \
that remain. Then give only the final letters.

Example: A P P L [F1] [F2]
<think>N C C Y [F2]</think>C C Y N"""


def suite(
    count: int = 50, seed: int = 0, shifts: Sequence[Distribution] = SHIFTS
) -> list[dict[str, Any]]:
    """`count` rows for each shift. `system` explains the task to a model that never learned it.

    >>> row = suite(1)[0]
    >>> row["shift"], row["variant"], row["length"], row["steps"]
    ('none', 'in distribution', 4, 2)
    """
    return [
        {
            "id": f"{shift.name.replace(' ', '-')}-{number}",
            "system": INSTRUCTIONS,
            "prompt": problem.prompt,
            "gold_reasoning": problem.reasoning,
            "expected": problem.answer,
            "shift": shift.kind,
            "variant": shift.name,
            "length": len(problem.word),
            "steps": len(problem.chain),
            "tgc": problem.complexity,
        }
        for shift in shifts
        for number, problem in enumerate(shift.problems(count, Random(f"{shift.name} {seed}")), 1)
    ]


def lab_rows(most: int, seed: int) -> Iterator[Keyed]:
    records = suite(max(1, most // len(SHIFTS)), seed)
    return ((None, row) for row in read_records(records, "lab") if isinstance(row, Trace))
