import re
from dataclasses import replace
from random import Random
from statistics import fmean

import pytest

from oodguard import Trace
from oodguard._evals.probes.perturbations.registry import chosen
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._evals.probes.stability.axis import ProbeAxis
from oodguard._evals.probes.stability.probing import ProbePlan, probe
from oodguard._evals.probes.stability.results import ProbeResult
from oodguard._evals.targets.calls import Failure
from oodguard._trace.payloads.draft import Reply

TRACE = Trace(
    prompt="Ana has 12 coins and finds 30 more. How many are there now?",
    reasoning="She starts with 12 and then adds 30, which gives 12 + 30 = 42.",
    answer="42",
)
WORKING = "We add the coins that she found to those that she had. " * 5


def probed(model, kinds="none", trace=TRACE, count=1, repeats=4):
    def ask(calls):
        return [Reply(answer=said) if isinstance(said := model(c), str) else said for c in calls]

    results = probe(
        [trace] * count, ask, ProbePlan(repeats, chosen([kinds])), Agreement(), None, ["B."]
    )
    return results if count > 1 else results[0]


def test_self_consistency_is_the_share_of_repeats_that_agree():
    result = probed(lambda call: ["$42.00", "The answer is 42", "41", "42"][call.repeat - 1])
    assert (result.self_consistency, result.format_fragility) == (0.75, None)


def test_a_trace_with_no_answer_is_not_its_own_repeat():
    result = probed(lambda call: str(call.repeat), trace=replace(TRACE, answer=None))
    assert (result.answer, result.self_consistency, len(result.variants)) == ("0", 0, 4)


def test_fragility_names_the_variants_that_flipped_the_answer():
    result = probed(lambda call: "7" if "COINS" in call.prompt else "42", "form")
    assert (result.self_consistency, result.flipped_by) == (1, ["case"])
    assert result.format_fragility == pytest.approx(1 / 5)
    assert "COINS" in next(each.sent for each in result.variants if each.moved)


def test_sampling_noise_is_not_fragility():
    rng = Random(0)
    results = probed(lambda _: rng.choice("123"), "form", replace(TRACE, answer=None), count=100)
    assert fmean(each.self_consistency for each in results) == pytest.approx(1 / 3, abs=0.07)
    assert fmean(each.format_fragility for each in results) < 0.1


@pytest.mark.parametrize(
    "lost",
    [
        Failure("unavailable", "away"),
        Failure("refused", "no"),
        Reply(answer="", finish_reason="content_filter"),
        Reply(answer="4", finish_reason="length"),
    ],
)
def test_a_failed_call_is_never_a_changed_answer(lost):
    result = probed(lambda call: "42" if call.repeat == 1 else lost, "all")
    assert (result.self_consistency, result.flipped_by) == (1, [])
    assert result.format_fragility is result.reasoning_dependence is None
    assert result.complete == (getattr(lost, "code", None) != "unavailable")
    assert probed(lambda _: lost, "all").self_consistency is None


def test_reasoning_dependence_tells_use_from_decoration():
    def reads_its_reasoning(call):
        if call.prompt.startswith("Rewrite"):
            return "Adding 30 to the 12 that she had before makes 12 + 30 = 42."
        found = re.search(r"= (\d+)", TRACE.reasoning if call.reasoning is None else call.reasoning)
        return found[1] if found else "0"

    faithful = probed(reads_its_reasoning, "reasoning")
    assert (faithful.reasoning_dependence, faithful.flipped_by) == (1, ["cut", "filler", "mistake"])
    assert [each.moved for each in faithful.variants if each.kind == "paraphrase"] == [False]
    assert probed(lambda _: "42", "reasoning").reasoning_dependence == 0
    # Being asked for the answer alone may change it too. The control takes that away.
    assert probed(lambda c: "42" if c.reasoning is None else "9", "reasoning").flipped_by == []


def test_context_dependence_tells_a_personal_answer_from_a_generic_one():
    trace = replace(TRACE, context="A.")
    assert probed(lambda c: "42" if c.system == "A." else "7", "context", trace).context_dependence
    assert probed(lambda _: "42", "context", trace).context_dependence == 0


def test_a_result_survives_json():
    result = probed(lambda call: str(len(call.prompt)), "all")
    assert ProbeResult.from_dict(result.to_dict()) == result


def test_the_axis_is_conformal_and_fragility_only_breaks_ties():
    rng = Random(0)

    def result(consistency=None, fragility=None):
        drawn = rng.choice([1, 1, 1, 0.75, 0.5, 0]), rng.random()
        given = drawn if consistency is None else (consistency, fragility)
        return ProbeResult(id=None, answer="", self_consistency=given[0], format_fragility=given[1])

    axes = [ProbeAxis.of(result().measures for _ in range(39)) for _ in range(200)]
    assert fmean(a.score(result()).p_value <= 0.1 for a in axes for _ in range(20)) < 0.115
    scores = [axes[0].score(result(*pair)).score for pair in ((1, 0), (1, 1), (0.75, 0), (0, 1))]
    assert scores == sorted(set(scores))
    assert ProbeAxis.of(result().measures for _ in range(18)) is None


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("You can reset your password in Settings.", "Open Settings to reset your password.", True),
        ("You can reset your password in Settings.", "Please call our support line.", False),
        ("Your order will arrive in 3 days.", "Your order will arrive in 5 days.", False),
        ("The item can be refunded.", "The item cannot be refunded.", False),
        (r"\dfrac{\pi}{2} + 1", r"\frac{\pi}{2}+1", True),
        ("42", "She had 12 and found 30, so she has 12 + 30 = 42 coins.", True),
        ("30", "She had 12 and found 30, so she has 12 + 30 = 42 coins.", False),
        (f"{WORKING} 12 + 30 = 42 coins.", f"{WORKING} 12 + 30 = 43 coins.", False),
        ("2", r"\sqrt{3} + 2", False),
        ("A B C D", "A B C E", False),
    ],
)
def test_answers_are_compared_as_what_they_are(embedder, first, second, same):
    assert Agreement(lambda: embedder)(first, second) is same
