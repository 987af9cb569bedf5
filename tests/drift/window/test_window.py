"""Verdicts on windows scored with the real embedding model."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from oodguard._drift.sampling import sample_window
from oodguard._drift.window.observations import Observation, Units
from oodguard._drift.window.verdict import compare_window, measure_distances
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace
from tests import traffic
from tests.scoring import hashed

WEATHER = [
    Trace(id=f"w{city}{day}", prompt=f"Will the weather be rainy in {city} on {day}?")
    for city in ("Oslo", "Lima", "Cairo", "Perth")
    for day in ("Monday", "Friday", "Sunday")
]


@pytest.fixture(scope="module")
def baseline():
    return traffic.fitted()


@pytest.fixture(scope="module")
def quiet(baseline, embedder):
    return baseline.assess(traffic.usual(150, seed=1), embedder)


@pytest.fixture(scope="module")
def weather(baseline, embedder):
    return baseline.assess(WEATHER, embedder)


def compare(baseline, window, level=0.01, **options):
    return compare_window(baseline, window, level=level, rng=np.random.default_rng(0), **options)


def changed(window, **fields):
    return [replace(each, trace=replace(each.trace, **fields)) for each in window]


def drifted(result):
    return {(test.part, test.name) for test in result.tests if test.drift}


def test_usual_traffic_is_stable_and_a_rerun_gives_the_same_numbers(baseline, quiet):
    result = compare(baseline, quiet)
    assert (result.verdict, result.clusters, result.carriers) == ("stable", (), ())
    for part in ("prompts", "reasoning", "answers"):
        names = {test.name for test in result.tests if test.part == part}
        assert names >= {"mmd", "wasserstein", "kl", "length", "format"}
    assert result == compare(baseline, quiet)
    json.dumps(result.to_dict(), allow_nan=False)


def test_a_new_topic_is_named_with_the_queries_that_carry_it(baseline, quiet, weather):
    result = compare(baseline, quiet + weather)
    assert result.drifted == ("prompts",)
    assert 0 < result.p_value <= 0.01
    topic = result.clusters[0]
    assert (topic.kind, topic.count, topic.usual_share) == ("new", 12, 0)
    assert "weather" in topic.keywords
    assert all("weather" in each.prompt for each in (*topic.examples, *result.carriers))


def test_a_changed_mix_shows_growing_and_shrinking_topics(baseline, quiet):
    result = compare(baseline, [each for each in quiet if each.topic < 2], parts=["prompts"])
    assert ("prompts", "mmd") in drifted(result)
    assert {cluster.kind for cluster in result.clusters} == {"growing", "shrinking"}
    grown = {cluster.keywords for cluster in result.clusters if cluster.kind == "growing"}
    assert grown <= {topic.keywords for topic in baseline.topics[:2]}
    assert {test.part for test in result.tests} == {"prompts"}


def test_other_reasoning_for_the_same_prompts_is_not_prompt_drift(baseline, embedder):
    traces = [replace(t, reasoning=f"**Sum**\n- {t.answer}") for t in traffic.usual(40, seed=1)]
    result = compare(baseline, baseline.assess(traces, embedder))
    assert result.drifted == ("reasoning",)
    assert drifted(result) >= {("reasoning", name) for name in ("mmd", "length", "format")}
    assert result.carriers[0].reply.startswith("**Sum**")


def test_refusals_are_answer_drift(baseline, quiet):
    window = changed(quiet[:20], answer="I cannot help with that.") + quiet[20:]
    assert compare(baseline, window).drifted == ("answers",)


def test_upper_case_is_found_by_the_format_test(baseline, quiet):
    window = [changed([each], prompt=each.trace.prompt.upper())[0] for each in quiet]
    (found,) = [test for test in compare(baseline, window).tests if test.drift]
    assert (found.name, "capital letters" in found.message) == ("format", True)


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning": None, "reasoning_kind": "none"},
        {"reasoning": "Added them.", "reasoning_kind": "summary"},
        {"reasoning": "Ana st", "status": "aborted"},
    ],
)
def test_reasoning_that_cannot_be_compared_is_noted_and_is_no_drift(baseline, quiet, fields):
    result = compare(baseline, changed(quiet[:40], **fields))
    assert result.verdict == "stable"
    assert any(note.startswith("Not tested: the reasoning") for note in result.notes)


def test_hidden_reasoning_is_compared_by_its_tokens(embedder):
    def hidden(seed, tokens):
        traces = traffic.usual(40, seed=seed, reasoning=None)
        return [replace(trace, reasoning_tokens=tokens + n) for n, trace in enumerate(traces)]

    small = fit_baseline(hidden(1, 500), embedder)
    assert compare(small, small.assess(hidden(2, 500), embedder)).verdict == "stable"
    result = compare(small, small.assess(hidden(2, 50), embedder))
    assert ("reasoning", "length") in drifted(result)


@pytest.mark.parametrize("size", [0, 1, 2, 15])
def test_a_few_rows_are_never_called_stable(baseline, quiet, size):
    result = compare(baseline, quiet[:size])
    assert (result.verdict, result.rows) == ("insufficient_data", size)
    assert "needs 20 units" in result.notes[-1]


def test_a_dozen_plainly_different_rows_are_enough_for_drift(baseline, weather):
    assert compare(baseline, weather).verdict == "drift"


def test_one_long_session_is_one_unit(baseline, quiet):
    result = compare(baseline, changed(quiet, session="s"))
    assert (result.verdict, result.units, result.p_value) == ("insufficient_data", 1, None)


def test_an_odd_session_and_a_retry_storm_count_once(baseline, quiet, weather):
    result = compare(baseline, quiet + changed(weather[1:], session="s") + weather[:1] * 500)
    assert (result.verdict, result.units) == ("stable", 152)


def test_a_session_field_that_never_varies_is_ignored(embedder):
    constant = fit_baseline(traffic.usual(40, seed=1, session="batch"), embedder)
    result = compare(constant, constant.assess(traffic.usual(40, 2, session="batch"), embedder))
    assert (result.verdict, result.units) == ("stable", 40)
    assert "Sessions were ignored" in result.notes[0]


def test_the_baseline_itself_is_stable_and_says_so(baseline, embedder):
    result = compare(baseline, baseline.assess(baseline.members[:150], embedder))
    assert result.verdict == "stable"
    assert "150 of 150 rows are also in the baseline" in result.notes[0]


def test_the_baselines_own_calls_do_not_water_down_the_rest(baseline, embedder, quiet):
    own = baseline.assess(baseline.members[:150], embedder)
    result = compare(baseline, [*own, *changed(quiet[:25], reasoning="Done.")])
    assert (result.drifted, result.units) == (("reasoning",), 25)
    assert "the baseline's own calls: 150" in result.notes[0]


def test_replies_to_a_stock_prompt_are_tested():
    baseline = hashed.fit(traffic.usual(200, prompt="Make up a sum."))
    window = baseline.assess(traffic.usual(60, seed=1, prompt="Make up a sum."), hashed.HASHED)
    assert compare(baseline, window).verdict == "stable"
    assert compare(baseline, changed(window, reasoning="Done.")).drifted == ("reasoning",)


def test_empty_texts_and_nan_are_counted_and_left_out(baseline, quiet):
    broken = [replace(quiet[0], vector=quiet[0].vector * np.nan), *changed(quiet[1:3], prompt=" ")]
    result = compare(baseline, broken + changed(quiet[3:8], answer="") + quiet[8:50])
    assert (result.verdict, result.rows, result.units) == ("stable", 50, 47)
    assert result.notes[0].endswith("NaN: 3.")
    assert "answers leave out 5 of 47" in result.notes[1]


def test_a_small_level_gets_the_permutations_that_it_needs(baseline, weather):
    assert ("prompts", "novelty") in drifted(compare(baseline, weather, 1e-3, parts=["prompts"]))
    with pytest.raises(InputError, match="level must be at least"):
        compare(baseline, weather, 1e-9)


def test_distances_alone_stand_out_from_their_no_drift_values(baseline, quiet, weather):
    rng = np.random.default_rng(0)
    found = measure_distances(baseline, quiet[:30] + weather, rng)
    assert found.mmd.value > found.mmd.no_drift_limit
    assert found.wasserstein.value > found.wasserstein.no_drift_limit
    assert measure_distances(baseline, quiet[:2], rng) is None


def test_a_large_sample_is_thinned_to_the_popular_prompts_of_a_small_one():
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(1, 20_001)

    def units(size):
        ranks = rng.choice(len(chances), size, p=chances / chances.sum())
        rows = [Observation(Trace(prompt=""), b"%d" % r, None, r, None) for r in ranks]
        return Units.of(rows, rng)

    def popular(rows):
        return np.mean([row.topic < 200 for row in rows])

    large, small = units(20_000), units(400)
    assert popular(large.rows) < popular(small.rows) / 4
    assert popular(large.like(small, rng)) == pytest.approx(popular(small.rows), abs=0.1)


def test_a_long_stream_is_sampled_by_session_however_long_each_is():
    def stream():
        for n in range(9_000):
            yield Trace(prompt=str(n), session=f"s{n % 1_000}" if n < 8_000 else None)

    kept, count = sample_window(((t, t.session) for t in stream()), 400)
    sessions = Counter(trace.session for trace in kept)
    assert (count, len(kept)) == (9_000, 400)
    assert 160 < sessions.pop(None) < 240
    assert set(sessions.values()) == {1}
    assert sample_window(((t, t.session) for t in stream()), 400) == (kept, count)
