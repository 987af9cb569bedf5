"""What stands between the two ends of a long prompt is read."""

from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard import Trace
from oodguard._scoring.archive import from_bytes, to_bytes
from oodguard._scoring.fitting import fit_baseline
from tests.scoring import hashed
from tests.traffic import usual

QUESTION = "Which wine goes well with grilled salmon?"


def worksheets(count, seed, middle="", size=24):
    """Many sums in one prompt. Their ends are far longer than the model reads."""
    sums = (trace.prompt for trace in usual(count * size, seed))
    halves = ([" ".join(islice(sums, size // 2)) for _ in range(2)] for _ in range(count))
    return [Trace(prompt=" ".join(filter(None, (start, middle, end)))) for start, end in halves]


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
    sentences = {"odd_question": QUESTION, "odd_passage": "Write a poem about the sea."}
    for code, sentence in sentences.items():
        (scored,) = baseline.assess(worksheets(1, 1, sentence, size=400), embedder)
        assert scored.assessment.axes["task"].score > 3
        assert any(r.code == code and sentence in r.message for r in scored.assessment.reasons)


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
