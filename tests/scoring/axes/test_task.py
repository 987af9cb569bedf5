"""The task axis measures a row of the fit part as it would a new one."""

import numpy as np
import pytest

from oodguard import Trace
from oodguard._scoring.axes.task import FAR, TaskAxis
from oodguard._scoring.prompts.nearest import Index, on_grid, unit_length
from oodguard._scoring.prompts.query import prepare
from oodguard._scoring.prompts.templates import Parts
from tests.traffic import usual


@pytest.mark.parametrize("turns", [1, 3])
def test_a_left_out_row_is_as_far_as_if_its_unit_had_never_been_there(turns):
    traces = [Trace(prompt=f"{t.prompt * 20} own{t.id[2:]}") for t in usual(90)]
    vectors = on_grid(unit_length(np.random.default_rng(0).normal(0.3, 1, (90, 32))))
    units = np.arange(90) // turns

    def queries(rows, index, own=None):
        chosen = [traces[row] for row in rows]
        return [*prepare(chosen, [Parts(t.prompt) for t in chosen], vectors[rows], index, own)]

    def fitted(rows):
        index = Index.build(vectors[rows], units[rows])
        own = queries(rows, index, index.units)
        return TaskAxis.fit(own), index, own

    whole, _, own = fitted(np.arange(90))
    for row in range(0, 90, 6):
        without, index, _ = fitted(np.flatnonzero(units != units[row]))
        (left_out,), (new,) = whole.measure([own[row]]), without.measure(queries([row], index))
        assert left_out.signals[FAR] == pytest.approx(new.signals[FAR], abs=1e-3)
