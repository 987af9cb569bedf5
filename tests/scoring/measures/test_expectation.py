import numpy as np
import pytest

from oodguard import Trace
from oodguard._scoring.measures.expectation import Expectation
from oodguard._scoring.prompts.nearest import Index, on_grid, unit_length
from oodguard._scoring.prompts.query import prepare
from oodguard._scoring.prompts.templates import Parts


def calls(count, seed, index=None):
    """A topic brings its own sizes and its own level, and sessions of four share their noise."""
    rng, units = np.random.default_rng(seed), np.arange(count) // 4
    topics, modes = rng.integers(4, size=count)[units], rng.integers(2, size=count)
    vectors = on_grid(unit_length(np.eye(16)[topics] + rng.normal(0, 0.1, (count, 16))[units]))
    sizes = topics + rng.normal(0, 0.5, count)
    values = 0.5 * sizes - 2 * topics + modes + rng.normal(0, 0.3, count)[units]
    traces = [Trace(prompt="a", mode=f"m{mode}") for mode in modes]
    where = (index,) if index else (Index.build(vectors, units), units)
    return [*prepare(traces, [Parts("a")] * count, vectors, *where)], values, sizes


def test_it_tells_a_size_and_a_label_from_the_topic():
    norm = Expectation.fit(*calls(1_200, 0))
    slopes = dict(zip(["size", *norm.trend.labels], norm.slopes[:, 0], strict=True))
    assert slopes["size"] == pytest.approx(0.5, abs=0.07)
    assert slopes["mode", "m1"] - slopes["mode", "m0"] == pytest.approx(1, abs=0.07)


def test_the_fit_part_errs_as_much_as_new_calls_and_as_much_as_it_says():
    fit = calls(1_200, 0)
    norm = Expectation.fit(*fit)
    for queries, values, sizes in (fit, calls(1_200, 1, fit[0][0].index)):
        expected, spread = norm.predict_one(queries, 0, sizes)
        assert np.std(values - expected) == pytest.approx(0.33, abs=0.04)
        assert np.std((values - expected) / spread) == pytest.approx(1.05, abs=0.12)


def test_a_few_sessions_are_too_few_however_long():
    assert Expectation.fit(*calls(36, 0)) is None
