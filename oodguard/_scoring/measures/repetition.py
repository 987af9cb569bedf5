"""How much of the reasoning repeats itself, beside how much does for similar prompts."""

from collections.abc import Sequence

import numpy as np

from oodguard._scoring.measures.base import Measure, Scoring, Signal, completed
from oodguard._scoring.measures.expectation import Expectation
from oodguard._scoring.measures.lengths import has_comparable_reasoning
from oodguard._scoring.measures.prose import reply_of
from oodguard._scoring.measures.table import Columns, Floats
from oodguard._scoring.prompts.query import Query
from oodguard._scoring.text.words import both_ends, words

# In characters. It bounds the time, and a loop still fills the end that is read.
_READ = 8_000
# Shares are compared by their square roots, which vary about as much whether small or large.
# Roots this close are alike, even where the baseline never repeats itself.
_RESOLUTION = 0.02


def _roots(queries: Sequence[Query]) -> Floats:
    return np.sqrt([_repeated_share(reply_of(query).reasoning or "") for query in queries])


def _repeated_share(text: str) -> float:
    """Of the runs of three words.

    >>> _repeated_share("so it is so it is")
    0.25
    """
    said = words(both_ends(text, _READ))
    triples = [*zip(said, said[1:], said[2:], strict=False)]
    return 1 - len(set(triples)) / len(triples) if triples else 0.0


def _measure(norm: Expectation | None, queries: Sequence[Query]) -> Columns:
    roots = _roots(queries)
    columns = {"reasoning_repetition": roots**2}
    if norm:
        expected, spread = norm.predict_one(queries, _RESOLUTION)
        comparable = [*map(has_comparable_reasoning, queries)]
        columns["reasoning_repetition_z"] = np.where(
            comparable, (roots - expected) / spread, np.nan
        )
    return columns


def _explain(norm: Expectation | None, query: Query) -> str:
    assert norm, "only then is there a deviation to explain"
    (expected,), _ = norm.predict_one([query], _RESOLUTION)
    return (
        f"{query.columns['reasoning_repetition']:.0%} of the reasoning repeats itself; "
        f"for similar prompts about {max(expected, 0) ** 2:.0%} does"
    )


REPETITION = Measure(
    applies=lambda query: completed(query.trace) and bool(reply_of(query).reasoning),
    fit=lambda queries: Expectation.fit(queries, _roots(queries)),
    measure=_measure,
    columns=("reasoning_repetition", "reasoning_repetition_z"),
    for_risk=("reasoning_repetition",),
    scorings={
        "repetitive_reasoning": Scoring(
            axis="reasoning",
            column="reasoning_repetition_z",
            signal=Signal(0.5, weight=0.2),
            explain=_explain,
        )
    },
)
