"""A baseline's own members look more usual to it than any new trace can."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oodguard._core.scored import Scored
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._trace.records import Trace


def as_if_new(baseline: FittedBaseline, traces: Sequence[Trace]) -> dict[int, Scored]:
    """By row, the traces that it was fitted to, each scored with its own unit left out."""
    places = {_call(baseline.members[row]): place for place, row in enumerate(baseline.fit_rows)}
    own = {row: places[call] for row, call in enumerate(map(_call, traces)) if call in places}
    results = baseline.left_out(np.array([*own.values()])) if own else []
    return {row: replace(each, trace=traces[row]) for row, each in zip(own, results, strict=True)}


def _call(trace: Trace) -> tuple[str | None, ...]:
    """Many logs number their rows from 1 each day, so an id is not enough."""
    return trace.id, trace.prompt, trace.reasoning, trace.answer
