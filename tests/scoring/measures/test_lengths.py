import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from oodguard import Trace
from oodguard._scoring.measures.lengths import VANISHED
from oodguard._scoring.measures.registry import Measures
from oodguard._scoring.prompts.nearest import Index
from oodguard._scoring.prompts.query import prepare
from oodguard._scoring.prompts.templates import Parts

THOUGHT = "First we add the two numbers, and then we check the sum again. " * 6
RAW = Trace(prompt="a question", reasoning=THOUGHT, answer="12")
HIDDEN = Trace(prompt="a question", reasoning_tokens=500, answer="12")
DIRECT = Trace(prompt="a question", answer="12")


def departure(usual, trace, vector=(1, 0), vectors=((1, 0),)):
    traces = usual * (80 // len(usual))
    known, units = np.array(vectors * (80 // len(vectors)), np.float32), np.arange(80)
    index, parts = Index.build(known, units), [Parts("a question")] * 80
    measures = Measures.fit([*prepare(traces, parts, known, index, units)])
    (query,) = prepare([trace], parts, np.array([vector], np.float32), index)
    measures.fill([query])
    return defaultdict(lambda: math.nan, query.columns)


@pytest.mark.parametrize(
    ("usual", "trace", "ratio", "lost"),
    [
        (RAW, RAW, 0, 0),
        (RAW, replace(RAW, reasoning=THOUGHT[:75]), math.log(0.2), 0),
        (RAW, replace(DIRECT, reasoning=""), VANISHED, 0),
        (RAW, replace(DIRECT, output_tokens=3), VANISHED, 0),
        (RAW, DIRECT, math.nan, 1),
        (RAW, replace(DIRECT, reasoning="", output_tokens=400), math.nan, 1),
        (RAW, replace(DIRECT, reasoning_tokens=0), VANISHED, 0),
        (replace(RAW, reasoning_tokens=0), replace(DIRECT, reasoning_tokens=0), math.nan, 1),
        (RAW, replace(DIRECT, answer=THOUGHT + "12", output_tokens=90), math.nan, 1),
        (RAW, replace(HIDDEN, reasoning_tokens=5), math.nan, 1),
        (RAW, replace(RAW, reasoning="Added.", reasoning_kind="summary"), math.nan, 1),
        (RAW, replace(RAW, reasoning="First", status="aborted"), math.nan, math.nan),
        (RAW, replace(DIRECT, status="failed"), math.nan, math.nan),
        (RAW, replace(DIRECT, tags={"oodguard.guard": "fallback"}), math.nan, math.nan),
        (HIDDEN, replace(HIDDEN, reasoning_tokens=100), math.log(0.2), 0),
        (HIDDEN, replace(DIRECT, reasoning_tokens=0), VANISHED, 0),
        (HIDDEN, DIRECT, math.nan, 1),
        (DIRECT, replace(DIRECT, output_tokens=3), math.nan, math.nan),
    ],
)
def test_shrunk_and_vanished_reasoning_are_told_from_lost_reasoning(usual, trace, ratio, lost):
    seen = departure([usual], trace)
    assert [seen["reasoning_ratio"], seen["reasoning_lost"]] == pytest.approx(
        [ratio, lost], abs=0.03, nan_ok=True
    )


@pytest.mark.parametrize(
    ("answer", "tokens"),
    [("所以她每天在农贸市场能赚十八美元。" * 4, 70), ("Итак, ответ: 18. " * 4, 45)],
)
def test_the_proof_of_a_collapse_holds_in_any_script(answer, tokens):
    usual = replace(RAW, answer=answer)
    seen = departure([usual], replace(DIRECT, answer=answer, output_tokens=tokens))
    assert (seen["reasoning_ratio"], seen["reasoning_lost"]) == (VANISHED, 0)
    assert (
        departure([usual], replace(DIRECT, answer=answer, output_tokens=400))["reasoning_lost"] == 1
    )


def test_the_same_reasoning_in_chinese_has_not_collapsed():
    chinese = replace(RAW, reasoning="首先把这两个数相加，然后再检查一遍总和。" * 6)
    assert abs(departure([RAW], chinese)["reasoning_ratio"]) < 0.5


def test_reasoning_that_moves_into_the_answer_is_no_change_of_answer():
    assert math.isnan(departure([RAW], replace(DIRECT, answer=THOUGHT + "12"))["answer_ratio"])


def test_a_mode_without_reasoning_is_not_expected_to_have_any():
    usual = [replace(RAW, mode="cot"), replace(DIRECT, mode="direct")]
    assert math.isnan(departure(usual, replace(DIRECT, mode="direct"))["reasoning_lost"])
    assert departure(usual, replace(DIRECT, mode="cot"))["reasoning_lost"] == 1


def test_length_is_compared_with_that_for_similar_prompts():
    short, kinds = replace(RAW, reasoning=THOUGHT[:40]), ((1, 0), (0, 1))
    assert departure([RAW, short], short, (0, 1), kinds)["reasoning_ratio"] == pytest.approx(
        0, abs=0.1
    )
    assert departure([RAW, short], short, (1, 0), kinds)["reasoning_ratio"] < -2
