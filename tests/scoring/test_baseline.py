import json
import random
from dataclasses import replace

import numpy as np
import pytest

from oodguard import Trace
from oodguard._scoring.conformal.fitting import can_fit
from oodguard._scoring.text.keywords import keywords
from oodguard._trace.errors import InputError
from tests.conftest import shared_rows
from tests.scoring import hashed
from tests.traffic import ODD, usual


def test_usual_traffic_passes_with_neighbours_and_a_small_shift(baseline, embedder, assess):
    found = [scored.assessment for scored in baseline.assess(usual(60, seed=1), embedder)]
    assert sum(each.flagged for each in found) <= 3
    ids = {member.id for member in baseline.members}
    assert all({near.id for near in each.neighbors} <= ids for each in found)
    assert min(each.neighbors[0].similarity for each in found) > 0.6
    odd = assess(Trace(prompt=ODD))
    assert odd.shift.mmd_witness > max(each.shift.mmd_witness for each in found)
    assert odd.shift.transport_cost > max(each.shift.transport_cost for each in found)


def test_a_result_does_not_depend_on_its_batch(baseline, embedder):
    traces = [*usual(12, seed=2), Trace(prompt=ODD)]
    together = baseline.assess(traces, embedder)
    for trace, scored in zip(traces, together, strict=True):
        (alone,) = baseline.assess([trace], embedder)
        assert (alone.assessment, alone.features) == (scored.assessment, scored.features)


def test_calibration_rows_are_scored_as_live_traffic_is(baseline, embedder):
    held = baseline.calibration[:10]
    again = baseline.assess([scored.trace for scored in held], embedder)
    assert [each.assessment for each in again] == [each.assessment for each in held]
    assert len(baseline.calibration_groups) == len(baseline.calibration)


def test_a_stored_vector_is_enough_to_score_and_explain_again(baseline, embedder):
    (scored,) = baseline.assess(usual(1), embedder)
    (again,) = baseline.rescore([scored.trace], scored.vector[None])
    assert again.assessment.score == pytest.approx(scored.assessment.score, abs=0.05)
    assert not scored.assessment.reasons
    assert baseline.explain(scored.trace, scored.vector)


@pytest.mark.parametrize("piece", ["word ", "x", "1,", ". ", "\n", "?", "字", "a'", "ab-"])
def test_a_megabyte_of_anything_is_scored(assess, piece):
    text = piece * (1_000_000 // len(piece))
    assessment = assess(Trace(prompt=text, system=text, reasoning=text, answer=text))
    assert assessment.flagged
    assert len(json.dumps(assessment.to_dict(), allow_nan=False)) < 5_000


def test_a_failed_check_is_a_reason_and_not_a_flag(assess):
    assessment = assess(replace(usual(1)[0], answer=None))
    assert hashed.codes(assessment) == {"no_answer"}
    assert not assessment.flagged


def test_another_embedder_is_refused(baseline):
    with pytest.raises(InputError, match="fit a new baseline"):
        baseline.assess(usual(1), hashed.HASHED)


def test_unusable_rows_are_left_out_and_counted():
    junk = [*usual(2, status="failed"), *usual(1, status="aborted"), Trace(prompt=" ")]
    steps = []
    baseline = hashed.fit([*junk, *usual(150), *usual(5)], advance=steps.append)
    left_out = "Left out 4 of 159 traces: 2 failed, 1 aborted, 1 with an empty prompt."
    assert baseline.notes[0] == left_out
    assert len(baseline.members) == 155
    assert sum(steps) == 159


def test_an_outage_in_the_log_is_not_its_usual_failure_rate():
    calls = [replace(t, status="failed") if n % 20 == 0 else t for n, t in enumerate(usual(320))]
    assert hashed.fit([*calls, *usual(80, status="failed")]).failure_rate == 0.05


def test_ten_prompts_work_and_say_what_they_can_promise():
    baseline = hashed.fit([Trace(prompt=trace.prompt) for trace in usual(10)])
    assert baseline.flag_rate == 0.337
    assert "at most 33.7% of usual traffic, not 1%" in baseline.notes[0]
    assert [member.id for member in baseline.members[:2]] == ["b1", "b2"]
    assert hashed.assess(baseline, [Trace(prompt=ODD)])[0].flagged


@pytest.mark.parametrize("traces", [[], usual(9), usual(1) * 29, usual(40, status="failed")])
def test_fewer_prompts_and_calls_are_refused(traces):
    assert not can_fit(traces)
    with pytest.raises(InputError, match="at least 10 different prompts or 30 calls"):
        hashed.fit(traces)


def on_a_stock(prompts, calls, seed):
    """Real replies to a few prompts, of which some are far more popular than others."""
    rng = random.Random(seed)
    stock, popularity = usual(prompts), [1 / (rank + 1) for rank in range(prompts)]
    return [
        Trace(prompt=rng.choices(stock, popularity)[0].prompt, reasoning=row["gold_reasoning"])
        for row in rng.sample(shared_rows("gsm8k"), calls)
    ]


@pytest.mark.parametrize("prompts", [1, 3, 12])
def test_many_calls_on_a_few_prompts_make_a_baseline(prompts):
    baseline, live = hashed.fit(on_a_stock(prompts, 600, 0)), on_a_stock(prompts, 600, 1)
    assert baseline.stock_prompts
    assert baseline.flag_rate == 0.01
    assert hashed.flagged_share(baseline, live) <= 0.02
    assert hashed.flagged_share(baseline, [replace(t, reasoning="Yes.") for t in live[:50]]) > 0.9
    assert hashed.flagged_share(baseline, usual(20, seed=5)) > 0.9
    assert np.mean([each.axes["task"].score < 1 for each in hashed.assess(baseline, live)]) > 0.97
    left_out = baseline.left_out(np.arange(len(baseline.fit_rows)))
    assert np.mean([each.assessment.axes["task"].score >= 2 for each in left_out]) <= 0.03
    assert all(len(set(topic.examples)) == len(topic.examples) for topic in baseline.topics)


def test_a_varied_log_whose_rows_repeat_is_no_stock():
    assert not hashed.fit(usual(50) * 12).stock_prompts


def test_one_session_for_the_whole_log_is_ignored_with_a_note():
    assert "too few sessions (1)" in hashed.fit(usual(40, session="s")).notes[0]


def test_a_retry_storm_does_not_move_the_threshold():
    storm = [Trace(prompt=ODD)] * 300
    for seed in range(3):
        baseline = hashed.fit([*usual(500), *storm], seed=seed, flag_rate=0.03)
        shouted = [Trace(prompt=trace.prompt.upper()) for trace in usual(10, seed=1)]
        assert hashed.flagged_share(baseline, shouted) == 1


@pytest.mark.parametrize("seed", range(3))
def test_junk_is_among_the_oddest_whichever_part_it_fell_in(seed):
    junk = [Trace(id="sql", prompt=ODD), Trace(id="test", prompt="asdf asdf")]
    oddest = hashed.fit([*usual(150), *junk, junk[1]], seed=seed).oddest(3)
    assert {scored.trace.id for scored in oddest[:2]} == {"sql", "test"}
    assert oddest[2].trace.id not in {"sql", "test"}
    assert all(scored.assessment.reasons for scored in oddest[:2])


def test_topics_are_named_and_cover_the_baseline(baseline):
    shares = [topic.share for topic in baseline.topics]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(1)
    assert all(topic.keywords and topic.examples for topic in baseline.topics)


def test_keywords_leave_out_small_words_and_the_background():
    texts = ["My parcel hasn't come", "the parcel hasn't come"]
    assert keywords([texts, []], background=["it has come", "come on"] * 5, count=1) == [
        ("parcel",),
        (),
    ]


def test_repeats_in_another_case_and_spacing_can_be_fitted():
    traces = usual(200)
    traces += [
        Trace(prompt=trace.prompt.upper().replace(" ", "\t" * (row + 1)))
        for row, trace in enumerate(traces[:6])
    ]
    assert "\t" in hashed.fit(traces).oddest(1)[0].trace.prompt


def test_a_log_that_is_mostly_outage_does_not_make_failing_usual():
    assert hashed.fit(usual(270, status="failed") + usual(30, seed=1)).failure_rate == 0
