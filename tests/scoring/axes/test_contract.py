"""What every axis must do."""

import math
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from oodguard import Trace
from oodguard._scoring.axes.registry import fit_axes
from oodguard._scoring.conformal.baseline import embed_cores
from oodguard._scoring.conformal.units import duplicate_labels
from oodguard._scoring.measures.registry import MEASURES, Measures
from oodguard._scoring.prompts.middles import ODD_PASSAGE, ODD_QUESTION, STRAY_QUESTION, Passage
from oodguard._scoring.prompts.nearest import Index
from oodguard._scoring.prompts.query import prepare
from oodguard._scoring.prompts.templates import Parts
from tests.scoring.hashed import HASHED
from tests.traffic import ODD, usual

SCORED_AXES = {each.axis for measure in MEASURES.values() for each in measure.scorings.values()}
TEXT = st.text(st.characters(), max_size=80)


def queries(traces, index=None):
    vectors = embed_cores([trace.prompt for trace in traces], HASHED, None)
    parts = [Parts(trace.prompt, passages=(f"On {trace.prompt}",)) for trace in traces]
    codes = (ODD_QUESTION, STRAY_QUESTION, ODD_PASSAGE)
    middles = [dict.fromkeys(codes, Passage(trace.prompt, 0.7)) for trace in traces]
    read = middles, [len(trace.prompt) % 10 / 10 for trace in traces]
    if index:
        return list(prepare(traces, parts, vectors, index, None, *read))
    units = duplicate_labels(traces)
    return list(prepare(traces, parts, vectors, Index.build(vectors, units), units, *read))


def step_of(tool):
    history = ({"role": "tool", "name": tool, "content": "4"},)
    return {"history": history, "tool_calls": ({"name": tool, "arguments": "{}"},)}


@cache
def fitted():
    traces = [
        *(
            replace(t, latency=(n := 1 + 50 * ("total" in t.prompt)), cost=n)
            for t in usual(80, system="Be brief.", **step_of("add"))
        ),
        Trace(prompt=ODD, reasoning="No.", latency=9_000, cost=9_000, **step_of("drop")),
    ]
    fit_part = queries(traces)
    measures = Measures.fit(fit_part)
    return fit_part, measures, {axis.name: axis for axis in fit_axes(fit_part, measures)}


def live(traces):
    fit_part, measures, _ = fitted()
    found = queries(traces, fit_part[0].index)
    measures.fill(found)
    return found


@pytest.fixture
def fit_part():
    return fitted()[0]


@pytest.fixture(scope="module", params=["task", "length", "format", *sorted(SCORED_AXES)])
def axis(request):
    return fitted()[2][request.param]


@given(prompt=TEXT, reasoning=st.none() | TEXT, system=st.none() | TEXT)
@example(prompt="", reasoning="", system="")
@example(prompt="\ud800 \x00", reasoning="\ud800", system="\ud800")
@example(prompt="९ ² ǅ İ _ 你好。", reasoning="ก", system=None)
def test_any_text_is_measured_and_explained(axis, prompt, reasoning, system):
    trace = Trace(prompt=prompt, reasoning=reasoning, system=system, answer=reasoning, latency=0)
    (query,) = live([trace])
    (reading,) = axis.measure([query])
    assert set(reading.signals) <= set(axis.signals)
    assert all(map(math.isfinite, [*reading.signals.values(), *reading.features.values()]))
    for code in reading.signals:
        message = axis.explain(query, code)
        assert message.isprintable()
        assert 0 < len(message) < 600


def test_a_usual_trace_gets_every_signal(axis, fit_part):
    assert set(axis.measure(fit_part)[0].signals) == set(axis.signals)


def test_fitting_is_repeatable(axis, fit_part):
    anew = queries([query.trace for query in fit_part])
    (again,) = (each for each in fit_axes(anew, Measures.fit(anew)) if each.name == axis.name)
    assert again.measure(anew) == axis.measure(fit_part)


def test_a_reading_does_not_depend_on_its_batch(axis, fit_part):
    traces = [
        *usual(5, latency=3, cost=3),
        Trace(prompt=""),
        Trace(prompt="so so so", answer="Yes"),
        Trace(prompt=ODD),
    ]
    assert [each.columns for each in live(traces)] == [live([t])[0].columns for t in traces]
    mixed = [*fit_part[:9], *live(traces), fit_part[-1]]
    assert axis.measure(mixed) == [axis.measure([query])[0] for query in mixed]


def test_a_fit_row_is_not_excused_by_its_own_presence(axis, fit_part):
    odd = fit_part[-1]
    (repeat,) = live([replace(odd.trace, id="again")])
    left_out, counted = (reading.signals for reading in axis.measure([odd, repeat]))
    excess = max(left_out[code] - counted[code] for code in left_out)
    # A measure's own axis may be a plain count, which no neighbour can excuse.
    assert excess >= 0 if axis.name in ("latency", "cost", "retrieval") else excess > 0


def test_every_reason_code_is_documented(axis):
    page = (Path(__file__).parents[3] / "docs" / "scoring.md").read_text(encoding="utf-8")
    assert [code for code in axis.signals if f"`{code}`" not in page] == []
