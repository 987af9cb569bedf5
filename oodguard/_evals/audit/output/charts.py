"""Accuracy against a number."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oodguard._core.documents.blocks import Chart, Point, Range, Series
from oodguard._evals.audit.marking.length import LengthFit
from oodguard._evals.audit.marking.result import SIDE_NAMES
from oodguard._evals.audit.marking.slices import Slice

# Shares of the plot's width. They keep marks and labels apart on a phone.
_MARGIN, _SIDES_APART, _LEAST_TICK_GAP = 0.08, 0.012, 0.09
# About one in seven pixels, which reads as a curve.
_CURVE_POINTS = 97


def banded_chart(across: str, slices: Sequence[Slice]) -> Chart:
    """The slices evenly spaced, and joined by lines."""
    xs = _spread(range(len(slices)), 0, len(slices) - 1)
    ticks = [(x, each.label) for x, each in zip(xs, slices, strict=True)]
    return Chart(f"Accuracy against {across}", tuple(ticks), _series(slices, xs, ()))


def scaled_chart(
    across: str,
    slices: Sequence[Slice],
    tick: str = "g",
    fits: Sequence[LengthFit | None] = (),
) -> Chart:
    """Each slice at its position. With `fits`, their curves are drawn in place of lines."""
    positions = [each.position or 0 for each in slices]
    first, last = positions[0], positions[-1]
    xs = _spread(positions, first, last)
    ticks: list[tuple[float, str]] = []
    for x, position in zip(xs, positions, strict=True):
        if not ticks or x - ticks[-1][0] >= _LEAST_TICK_GAP:
            ticks.append((x, format(position, tick)))
    curves = [_curve(fit, first, last) for fit in fits]
    return Chart(f"Accuracy against {across}", tuple(ticks), _series(slices, xs, curves))


def _series(
    slices: Sequence[Slice], xs: Sequence[float], curves: Sequence[list[Point]]
) -> tuple[Series, ...]:
    series, sides = [], len(slices[0].sides)
    for side, name in enumerate(SIDE_NAMES[:sides]):
        nudge = (side - (sides - 1) / 2) * _SIDES_APART
        marks = tuple(
            (x + nudge, Range(found.value, found.low, found.high))
            for x, each in zip(xs, slices, strict=True)
            if (measures := each.sides[side]) and (found := measures.accuracy)
        )
        line = curves[side] if curves else [(x, mark.value) for x, mark in marks]
        series.append(Series(name, marks, tuple(line)))
    return tuple(series)


def _curve(fit: LengthFit | None, first: float, last: float) -> list[Point]:
    if not (fit and fit.falls):
        return []
    if not fit.width_low and fit.width_high:  # A sheer fall: draw the widest curve that fits.
        fit = replace(fit, width=fit.width_high)
    lengths = np.linspace(first, last, _CURVE_POINTS).tolist()
    return [*zip(_spread(lengths, first, last), map(fit.accuracy_at, lengths), strict=True)]


def _spread(values: Sequence[float], first: float, last: float) -> list[float]:
    return [_MARGIN + (1 - 2 * _MARGIN) * (value - first) / (last - first) for value in values]
