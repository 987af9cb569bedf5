"""Accuracy against a number, laid out in percent of the plot so that it fits any screen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from oodguard._evals.audit.marking.length import LengthFit
from oodguard._evals.audit.marking.slices import Slice

Point = tuple[float, float]

_MARGIN = 8.0
_SIDES_APART = 1.2
_LEAST_TICK_GAP = 9
_CURVE_POINTS = 97


@dataclass(frozen=True, slots=True)
class Mark:
    """A point with its interval, in percent from the top left."""

    x: float
    y: float
    y_low: float
    y_high: float


@dataclass(frozen=True, slots=True)
class Series:
    marks: Sequence[Mark]
    segments: Sequence[tuple[Point, Point]]


@dataclass(frozen=True, slots=True)
class Chart:
    across: str
    """What the horizontal axis shows."""
    ticks: Sequence[tuple[float, str]]
    series: Sequence[Series]
    """One for each side."""
    type: Literal["chart"] = "chart"


def banded_chart(across: str, slices: Sequence[Slice]) -> Chart:
    """The slices evenly spaced, and joined by lines."""
    xs = _spread(range(len(slices)), 0, len(slices) - 1)
    ticks = [(x, each.label) for x, each in zip(xs, slices, strict=True)]
    return Chart(across, ticks, _series(slices, xs, ()))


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
    return Chart(across, ticks, _series(slices, xs, curves))


def _series(
    slices: Sequence[Slice], xs: Sequence[float], curves: Sequence[list[Point]]
) -> list[Series]:
    series, sides = [], len(slices[0].sides)
    for side in range(sides):
        nudge = (side - (sides - 1) / 2) * _SIDES_APART
        marks = [
            Mark(round(x + nudge, 2), *map(_height, (found.value, found.low, found.high)))
            for x, each in zip(xs, slices, strict=True)
            if (measures := each.sides[side]) and (found := measures.accuracy)
        ]
        line = curves[side] if curves else [(mark.x, mark.y) for mark in marks]
        series.append(Series(marks, [*pairwise(line)]))
    return series


def _curve(fit: LengthFit | None, first: float, last: float) -> list[Point]:
    if not (fit and fit.falls):
        return []
    if not fit.width_low and fit.width_high:  # A sheer fall: draw the widest curve that fits.
        fit = replace(fit, width=fit.width_high)
    lengths = np.linspace(first, last, _CURVE_POINTS).tolist()
    heights = (_height(fit.accuracy_at(length)) for length in lengths)
    return [*zip(_spread(lengths, first, last), heights, strict=True)]


def _spread(values: Sequence[float], first: float, last: float) -> list[float]:
    scale = (100 - 2 * _MARGIN) / (last - first)
    return [round(_MARGIN + (value - first) * scale, 2) for value in values]


def _height(accuracy: float) -> float:
    return round(100 - 100 * accuracy, 2)
