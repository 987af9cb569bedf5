"""What stands between the two ends of a long prompt is read."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard import Trace
from oodguard._scoring.conformal.archive import from_bytes, to_bytes
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.prompts.slots import Slots
from tests.scoring import hashed
from tests.scoring.long_prompts import LAYOUTS, QUESTION, around, orders, worksheets
from tests.traffic import usual


class Counting(hashed.HashedWords):
    characters = 0

    def embed(self, texts, advance=None):
        self.characters += sum(map(len, texts))
        return super().embed(texts, advance)


@pytest.fixture(scope="module")
def baseline():
    return hashed.fit(worksheets(60, 0))


def test_an_odd_sentence_in_the_middle_is_flagged_and_quoted(embedder):
    baseline = fit_baseline(worksheets(24, 0), embedder)
    sentences = {"stray_question": QUESTION, "odd_passage": "Write a poem about the sea."}
    for code, sentence in sentences.items():
        (scored,) = baseline.assess(worksheets(1, 1, sentence, size=400), embedder)
        assert scored.assessment.axes["task"].score > 3
        assert any(r.code == code and sentence in r.message for r in scored.assessment.reasons)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_users_question_is_judged_apart_from_its_documents(layout):
    baseline = hashed.fit(around(layout, orders(30, 0), 0))
    (found,) = hashed.assess(baseline, around(layout, [QUESTION], 1))
    assert found.flagged
    assert any(r.code == "odd_question" and QUESTION in r.message for r in found.reasons)
    held = from_bytes(to_bytes(baseline)).calibration[:5]
    assert hashed.assess(baseline, [s.trace for s in held]) == [s.assessment for s in held]


def test_usual_questions_among_documents_are_flagged_as_promised():
    traces = around(LAYOUTS["label"], orders(250, 0), 0)
    baseline = hashed.fit(traces[:100])
    assert hashed.flagged_share(baseline, traces[100:]) <= 1.5 * baseline.flag_rate


def test_a_request_in_the_questions_place_is_flagged_as_it_is_alone(embedder):
    layout = LAYOUTS["label"]
    baseline = fit_baseline(around(layout, orders(24, 0), 0), embedder)
    # The documents are on these topics, so only its place makes each of them odd.
    odd = ["Write a poem on jazz and rain.", "Recommend a wine for salmon.", "teach me chess"]
    for scored in baseline.assess(around(layout, odd, 1), embedder):
        assert scored.assessment.flagged
        assert "odd_question" in hashed.codes(scored.assessment)


def test_documents_under_headings_do_not_crowd_the_question_out():
    layout = "# Notes\n{0}\n# Facts\n{1}\n# Query\n{question}\n# Recap\n{0}\n# End"
    assert Slots.learn([t.prompt for t in around(layout, orders(20, 0), 0)]).cues == [
        "after # Query"
    ]


def test_a_question_in_a_document_is_not_taken_for_the_users():
    layout = LAYOUTS["question mark"]
    baseline = hashed.fit(around(layout, orders(30, 0), 0))
    (found,) = hashed.assess(baseline, around(layout, [f"{orders(1, 1)[0]} {QUESTION}"], 1))
    assert "odd_question" not in hashed.codes(found)


def test_usual_long_prompts_are_flagged_as_promised(baseline):
    assert hashed.flagged_share(baseline, worksheets(100, 1)) <= 1.5 * baseline.flag_rate


def test_the_cost_is_bounded_and_nothing_for_a_short_prompt(baseline):
    for trace, most in ((usual(1)[0], 0), (worksheets(1, 1, size=2_000)[0], 8 * 240)):
        embedder = Counting()
        baseline.assess([trace], embedder)
        assert embedder.characters <= min(len(trace.prompt), 20_000) + most


def test_members_are_scored_again_without_the_model(baseline):
    held = from_bytes(to_bytes(baseline)).calibration
    again = hashed.assess(baseline, [each.trace for each in held])
    assert again == [each.assessment for each in held]


@settings(max_examples=15)
@given(st.text(st.characters(), min_size=1, max_size=40))
def test_any_middle_scores_the_same_in_any_batch(baseline, piece):
    traces = [*worksheets(1, 2, piece * 30), Trace(prompt=piece * 900), *usual(1)]
    assert hashed.assess(baseline, traces) == [hashed.assess(baseline, [t])[0] for t in traces]
