"""The contract of a check, and each check's cases."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodguard._scoring.checks.registry import CHECKS, failed_checks
from oodguard._trace.records import Trace
from tests.conftest import shared_rows

SOUND = Trace(prompt="2 + 3?", reasoning="2 + 3 = 5.", answer="5", finish_reason="stop")
FAULTS = {
    "failed": {"status": "failed", "answer": ""},
    "aborted": {"status": "aborted", "answer": ""},
    "cut_off": {"finish_reason": "length"},
    "no_answer": {"answer": " \n"},
    "loop": {"reasoning": "Wait, let me check that again. " * 20},
    "refusal": {"answer": "I'm sorry, but I can't help with that."},
    "false_step": {"reasoning": "2 + 3 = 6.", "answer": "6"},
    "contradiction": {"reasoning": "2 + 3 = 5. So the answer is 5.", "answer": "6"},
    "generic_reasoning": {"context": "vegan", "reasoning": "Adding both numbers gives 2 + 3 = 5."},
}


def codes(**changes):
    return [reason.code for reason in failed_checks(replace(SOUND, **changes))]


@pytest.mark.parametrize("code", CHECKS)
class TestContract:
    def test_passes_a_sound_trace_and_a_bare_prompt(self, code):
        assert CHECKS[code](SOUND) is None
        assert CHECKS[code](Trace(prompt="hello")) is None

    def test_alone_names_its_fault(self, code):
        (reason,) = failed_checks(replace(SOUND, **FAULTS[code]))
        assert (reason.axis, reason.code) == ("check", code)

    @given(text=st.text(), repeats=st.integers(0, 400), ending=st.text() | st.just("length\n"))
    def test_says_one_short_line_on_any_text(self, code, text, repeats, ending):
        trace = replace(SOUND, reasoning=text * repeats, answer=text, finish_reason=ending)
        message = CHECKS[code](trace)
        assert message is None or (message.isprintable() and 0 < len(message) < 200)

    @pytest.mark.parametrize(
        "unit", ["a", " ", "I can", '"“', "ab" * 30 + "c", "1 + ", "1+1=", "9"]
    )
    def test_copes_with_huge_text(self, code, unit):
        text = unit * (1_000_000 // len(unit))
        message = CHECKS[code](replace(SOUND, reasoning=text, answer=text, finish_reason=text))
        assert message is None or code in ("loop", "no_answer")


def test_an_answer_that_was_not_recorded_is_no_failure():
    assert codes(answer=None) == []
    assert failed_checks(Trace(prompt="hello"), answers_recorded=True) == []


def test_reasoning_alone_fails_where_answers_are_recorded():
    (reason,) = failed_checks(replace(SOUND, answer=None), answers_recorded=True)
    assert reason.code == "no_answer"


@pytest.mark.parametrize("sign", [{"finish_reason": "stop"}, {"output_tokens": 0}])
def test_a_null_reply_fails_where_answers_are_recorded(sign):
    (reason,) = failed_checks(Trace(prompt="hello", **sign), answers_recorded=True)
    assert reason.code == "no_answer"


def test_a_tool_call_is_an_answer():
    assert codes(answer="", finish_reason="tool_calls") == []
    assert codes(answer="", tool_calls=({"name": "add", "arguments": "{}"},)) == []


def test_a_budget_spent_on_hidden_reasoning_is_both_cut_off_and_unanswered():
    changes = {"reasoning": None, "reasoning_tokens": 4096, "answer": ""}
    assert codes(**changes, finish_reason="max_output_tokens") == ["cut_off", "no_answer"]


@pytest.mark.parametrize(
    ("finish_reason", "expected"),
    [
        ("max_tokens", ["cut_off"]),
        ("MAX_TOKENS", ["cut_off"]),
        ("FinishReason.MAX_TOKENS", ["cut_off"]),
        ("FINISH_REASON_MAX_TOKENS", ["cut_off"]),
        ("model_context_window_exceeded", ["cut_off"]),
        ("contextLengthReached", ["cut_off"]),
        ("content_filter", ["refusal"]),
        ("SAFETY", ["refusal"]),
        ("guardrail_intervened", ["refusal"]),
        ("MALFORMED_FUNCTION_CALL", ["failed"]),
        ("end_turn", []),
        ("tool_calls", []),
        ("stop_sequence", []),
        ("FINISH_REASON_UNSPECIFIED", []),
    ],
)
def test_finish_reasons(finish_reason, expected):
    assert codes(finish_reason=finish_reason) == expected


@given(
    words=st.lists(st.sampled_from(["so", "x", "is", "twice", "y."]), min_size=15, max_size=80),
    repeats=st.integers(12, 30),
    cut=st.integers(1, 20),
)
def test_a_loop_is_found_wherever_the_limit_cut_it(words, repeats, cut):
    text = "Let me think. " + f"Hmm, {' '.join(words)} " * repeats
    assert codes(reasoning=text[:-cut]) == ["loop"]


def test_a_loop_that_the_model_escapes_is_found():
    steps = " ".join(f"Step {n} gives {n * n}." for n in range(40))
    assert codes(answer=steps + "Let me try again. " * 30 + steps) == ["loop"]


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"For n = {n} the remainder is not zero, so we go on.\n" for n in range(60)),
        "Results\n" + "-" * 400,
        "[0, 0, 0, 0, 0, 0, 0, 0],\n" * 16,
    ],
)
def test_orderly_repetition_is_no_loop(text):
    assert codes(reasoning=text) == []


def test_real_loops_and_refusals_are_wrong_answers():
    traces = [Trace.from_dict(row) for row in shared_rows("zeroeval")]
    caught = [trace for trace in traces if CHECKS["loop"](trace) or CHECKS["refusal"](trace)]
    assert len(caught) > 100
    assert sum(trace.correct for trace in caught) / len(caught) < 0.02
