"""A trace with everything that scoring worked out about it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from oodguard._core.batches import Pool
from oodguard._trace.records import Assessment, Trace
from oodguard._trace.textless import has_text, without_text

Row = Mapping[str, float | str]
"""A call's value in each column: a finite number, or a style vector packed as text. One that does
not apply is left out."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Scored:
    """What drift tests, monitors and the risk model read, so that nothing is embedded twice."""

    trace: Trace
    assessment: Assessment
    vector: NDArray[np.float32]
    """The prompt's unit vector, with template text set aside."""
    topic: int
    """The nearest of the baseline's topics."""
    features: Row

    def in_pool(self, pool: Pool) -> "Scored":
        trace = pool.add(self.trace)
        return self if trace is self.trace else replace(self, trace=trace)


def numbers_in(row: Row) -> dict[str, float]:
    """Without the style vectors, which tell some of a reply's words."""
    return {name: value for name, value in row.items() if not isinstance(value, str)}


def with_some_text(rows: Iterable[tuple[int, Scored]]) -> dict[int, Scored]:
    """All of them, by place. Those that come after a sample is full are without their text."""
    pool, kept = Pool(), {}
    for place, scored in rows:
        if not has_text(scored.trace):
            kept[place] = scored
        elif pool.is_full:
            kept[place] = replace(scored, trace=without_text(scored.trace))
        else:
            kept[place] = scored.in_pool(pool)
    return kept


class RiskPredictor(Protocol):
    def risk(self, scored: Scored) -> float | None:
        """The chance that the answer is wrong, if that has been learned for such a trace."""


def with_risk(model: RiskPredictor | None, scored: Scored) -> Assessment:
    risk = model.risk(scored) if model else None
    return (
        scored.assessment
        if risk == scored.assessment.risk
        else replace(scored.assessment, risk=risk)
    )
