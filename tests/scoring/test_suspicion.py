"""Suspicion: each sign raises it and gives its reason, and it leaves the flag alone."""

import math
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard import Assessment, Trace
from oodguard._scoring.conformal import archive
from oodguard._scoring.measures.late import LateResult, with_late_results
from oodguard._scoring.suspicion.signs import SIGNS
from oodguard._scoring.suspicion.weighing import DISAGREEMENT, SUSPECT
from oodguard._scoring.suspicion.weights import WEIGHTS
from oodguard._trace.records import AxisScore
from tests import agents, seams, traffic
from tests.conftest import shared_rows
from tests.review.support import arrive, fill, selections
from tests.scoring import hashed, retrieving

SURE = {"logprob_mean": -0.1, "logprob_least": -1.0}
(PLAIN,) = traffic.usual(1, **SURE)
(_CALL,) = retrieving.calls(1, seed=5)
CITED = replace(_CALL, answer=_CALL.passages[0])
WAVERING = replace(PLAIN, reasoning=f"Wait, maybe not. Actually, perhaps {PLAIN.reasoning}")


@cache
def sums():
    return hashed.fit(traffic.usual(200, seed=99, **SURE))


@cache
def shop():
    return hashed.fit(agents.runs(40))


@cache
def manuals():
    return hashed.fit(retrieving.calls(60))


def changed(**fields):
    return sums, PLAIN, replace(PLAIN, **fields)


def ran(**changes):
    return shop, agents.run(999)[-1], agents.run(999, **changes)[-1]


CASES = {
    "lengthy_prompt": changed(prompt=" ".join([PLAIN.prompt] * 3)),
    "lengthy_reasoning": changed(reasoning=None, reasoning_kind="hidden", reasoning_tokens=900),
    "lengthy_answer": changed(answer=f"{PLAIN.answer} is how many there are in all by now"),
    "doubt": (sums, PLAIN, WAVERING),
    "unused_givens": changed(reasoning=f"Adding the two amounts together gives {PLAIN.answer}."),
    "unconcluded": changed(answer="777"),
    "long_decimals": changed(reasoning=f"A third is 0.3333. {PLAIN.reasoning}"),
    "rare_answer": changed(answer=f"-{PLAIN.answer}"),
    "unsure_tokens": changed(logprob_mean=-0.9),
    "unlikely_token": changed(logprob_least=-9.0),
    "weak_support": (manuals, CITED, replace(CITED, answer="Penguins migrate across glaciers.")),
    "weak_passages": (manuals, CITED, replace(CITED, passages=("Penguins cross glaciers.",))),
    "many_tool_calls": ran(**agents.planning(*["get_order"] * 12)),
    "many_tool_errors": ran(**agents.returning("Error: no such order")),
    "failed_check": changed(finish_reason="length"),
    "unusual": changed(prompt="{Ж7A} {ЖB1} {Ж9C};"),
}


def codes(assessment):
    return [reason.code for reason in assessment.suspicion_reasons]


def test_every_sign_has_a_weight_and_a_case():
    assert SIGNS.keys() == WEIGHTS.keys() <= CASES.keys()


@pytest.mark.parametrize("code", CASES)
def test_a_sign_raises_it_and_is_named(code):
    baseline, *pair = CASES[code]
    usual, suspect = hashed.assess(baseline(), pair)
    assert suspect.suspicion > usual.suspicion
    assert code in codes(suspect)
    assert code not in codes(usual)
    assert Assessment.from_dict(suspect.to_dict()).suspicion_reasons == suspect.suspicion_reasons


def test_what_is_usual_in_an_app_is_no_sign_there():
    musing = [replace(t, reasoning=f"Wait, maybe. But {t.reasoning}") for t in traffic.usual(101)]
    (at_home,) = hashed.assess(hashed.fit(musing[1:]), musing[:1])
    (abroad,) = hashed.assess(sums(), musing[:1])
    assert abs(at_home.suspicion) < 0.3
    assert "words of doubt or backtracking: 3; 0 is usual" in str(abroad.suspicion_reasons)


def test_a_baseline_of_prompts_alone_still_ranks_replies_and_claims_no_habit():
    prompts = hashed.fit([Trace(prompt=t.prompt) for t in traffic.usual(100, seed=99)])
    plain, wavering = hashed.assess(prompts, [PLAIN, WAVERING])
    assert wavering.suspicion > plain.suspicion
    assert "usual" not in wavering.suspicion_reasons[0].message


def test_it_leaves_the_score_alone_and_survives_the_archive():
    sure, unsure = hashed.assess(sums(), [PLAIN, replace(PLAIN, logprob_mean=-5.0)])
    assert replace(unsure, suspicion=sure.suspicion, suspicion_reasons=()) == sure
    reopened = archive.from_bytes(archive.to_bytes(sums()))
    assert hashed.assess(reopened, [WAVERING]) == hashed.assess(sums(), [PLAIN, WAVERING])[1:]


@settings(max_examples=40)
@given(
    reasoning=st.none() | st.text("19.,{} \\boxedwait", max_size=40) | st.just("9" * 5_000),
    answer=st.none() | st.text("19.,{} \\boxed", max_size=20),
    logprob=st.none() | st.floats(),
    tokens=st.none() | st.integers(-5, 10**400),
)
def test_it_is_a_modest_number_whatever_the_reply(reasoning, answer, logprob, tokens):
    reply = {"reasoning": reasoning, "answer": answer, "reasoning_tokens": tokens}
    trace = Trace(prompt=PLAIN.prompt, logprob_mean=logprob, logprob_least=logprob, **reply)
    (assessment,) = hashed.assess(sums(), [trace])
    assert math.isfinite(assessment.suspicion)
    assert abs(assessment.suspicion) < 20


def test_a_second_opinion_outranks_the_trace_and_counts_once():
    def asked(scored, disagrees):
        return LateResult("opinion", AxisScore(0, 1), [], {DISAGREEMENT: disagrees}).added_to(
            scored
        )

    plain, wavering = sums().assess([PLAIN, WAVERING], hashed.HASHED)
    disagreed, agreed = asked(plain, 1.0), asked(wavering, 0.0)
    assert disagreed.assessment.suspicion > SUSPECT > agreed.assessment.suspicion
    assert codes(disagreed.assessment) == ["disagreed"]
    assert asked(disagreed, 0.0).assessment == asked(plain, 0.0).assessment
    assert with_late_results(disagreed, plain).assessment == disagreed.assessment


@pytest.mark.usefixtures("hashed_words")
def test_it_is_stored_and_orders_the_queue(any_workspace, run):
    seams.configure(any_workspace, review={"daily_budget": 10})
    calls = traffic.usual(40)
    # Nothing that could be flagged or fail a check.
    calls[7] = replace(calls[7], answer="-777", logprob_mean=-1.0)
    calls[9] = replace(calls[9], answer="-777", logprob_mean=-9.0, logprob_least=-30.0)
    arrive(any_workspace, calls)
    fill(any_workspace)
    stored = {row["id"]: row["assessment"] for row in run("export").json_lines}
    assert not any(stored[name]["flagged"] or stored[name]["reasons"] for name in ("0-7", "0-9"))
    assert stored["0-9"]["suspicion_reasons"][0]["axis"] == "suspicion"
    queued = [name for name in selections(any_workspace) if name in ("0-7", "0-9")]
    assert queued == ["0-9", "0-7"]


@pytest.mark.usefixtures("hashed_words")
def test_score_prints_a_high_one_and_never_as_a_chance(workspace, run, tmp_path):
    arrive(workspace, [])
    log = traffic.write_log(tmp_path / "log.jsonl", [PLAIN, replace(WAVERING, answer="-777")])
    lines = run("score", log).out.splitlines()
    (line,) = (each for each in lines if "suspicion:" in each)
    assert "%" not in line
    assert any("words of doubt" in each for each in lines)


def test_it_ranks_real_wrong_answers():
    from sklearn.metrics import roc_auc_score

    own = ("gsm", "gpt-3.5-turbo-0125")
    calls = [Trace.from_dict(r) for r in shared_rows("zeroeval") if (r["task"], r["model"]) == own]
    found = hashed.assess(hashed.fit(calls[:200]), calls[200:800])
    wrong = [not call.correct for call in calls[200:800]]
    assert roc_auc_score(wrong, [each.suspicion for each in found]) > 0.7
