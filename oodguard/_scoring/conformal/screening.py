"""Gives a fitted baseline its screen."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from oodguard._core.scored import Scored
from oodguard._scoring.axes.task import TaskAxis
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.screen import Screen
from oodguard._scoring.embedding.vocabulary import Vocabulary

_STEP = 2_048
_NOTE = "The screen is on: only odd-looking prompts are embedded, and other vectors are estimated."


def with_screen(baseline: FittedBaseline, vocabulary: Vocabulary) -> FittedBaseline:
    """The threshold and the axes stay as they are, and nothing is embedded."""
    rows = (*baseline.fit_rows, *baseline.calibration_rows)
    cores = [baseline.core(baseline.members[row].prompt) for row in rows]
    (task,) = (axis for each in baseline.scorer.axes if isinstance(axis := each.axis, TaskAxis))
    screen = Screen.fit(cores, baseline.index, task.means, baseline.calibration_vectors, vocabulary)
    # The baseline's own rows take the path that traffic does: a flag brings the true vector.
    draft = replace(baseline, screen=screen)
    doubted = _flagged(draft.calibration)
    screen.calibration_vectors[doubted] = baseline.calibration_vectors[doubted]
    places = np.arange(len(baseline.fit_rows))
    steps = np.array_split(places, len(places) // _STEP + 1)
    doubted = _flagged(scored for step in steps for scored in draft.left_out(step))
    screen.fit_vectors[doubted] = baseline.index.vectors[doubted]
    baseline.index.shrink()
    return replace(baseline, screen=screen, notes=(*baseline.notes, _NOTE))


def _flagged(results: Iterable[Scored]) -> list[int]:
    return [row for row, scored in enumerate(results) if scored.assessment.flagged]
