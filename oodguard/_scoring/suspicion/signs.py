"""What suspicion reads of a call. The higher a sign, the likelier a wrong answer, in any app."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from oodguard._core.scored import Row
from oodguard._scoring.measures.base import completed
from oodguard._scoring.measures.prose import as_read
from oodguard._scoring.text import straying
from oodguard._scoring.text.words import READ_LIMIT
from oodguard._trace.records import Trace

# As in English. It puts hidden reasoning on the scale of reasoning that is shown.
_CHARACTERS_A_TOKEN = 4
# A longer answer is prose, which no reasoning is expected to end in.
_LONGEST_RESULT = 200
_BOXED = re.compile(r"\\boxed\{([^{}]{1,200})\}")
# In nats. A model that is surer than this is as sure as it can be.
_SURE = 0.01
# A log may hold any number, and one such must not move an app's norm far.
_MOST_TOKENS, _MOST_NATS = 10**6, 100.0


@dataclass(frozen=True, slots=True)
class Sign:
    usual: float
    spread: float
    """With `usual`, a round guess at any app's norm. The baseline's own calls correct it."""
    phrase: str
    """Of its reason. It quotes no text, so the reason may outlive the call's."""
    shown: Callable[[float], str] | None = None
    """The value as it stands in the phrase. None for a fact, whose value is 0 or 1."""


def _count(value: float) -> str:
    return f"{math.expm1(value):,.1f}".removesuffix(".0") if value < 2 else _whole(value)


def _whole(value: float) -> str:
    return f"{math.expm1(value):,.0f}"


def _share(value: float) -> str:
    return f"{value:.0%}"


def _chance(value: float) -> str:
    return _share(math.exp(_SURE - math.exp(value)))


SIGNS = {
    "lengthy_prompt": Sign(math.log(200), 0.5, "characters of prompt: {}", _whole),
    "lengthy_reasoning": Sign(math.log(600), 0.5, "characters of reasoning: {}", _whole),
    "lengthy_answer": Sign(math.log(20), 0.7, "characters of answer: {}", _whole),
    "doubt": Sign(0.0, 0.5, "words of doubt or backtracking: {}", _count),
    "unused_givens": Sign(0.1, 0.3, "{} of the prompt's numbers go unused", _share),
    "unconcluded": Sign(0.0, 0.4, "the reasoning does not end in the answer"),
    "long_decimals": Sign(0.0, 0.4, "the reasoning runs into long decimals"),
    "rare_answer": Sign(0.0, 0.3, "the answer is of a kind that is rare here"),
    "unsure_tokens": Sign(math.log(0.2), 0.7, "its average token had a chance of {}", _chance),
    "unlikely_token": Sign(math.log(2), 0.7, "its least likely token had a chance of {}", _chance),
    "weak_support": Sign(0.3, 0.15, "{} of the answer is not in its passages", _share),
    "weak_passages": Sign(-0.5, 0.15, "its best passage is {} alike", lambda x: f"{-x:.2f}"),
    "many_tool_calls": Sign(1.0, 0.7, "tool calls so far: {}", _count),
    "many_tool_errors": Sign(0.0, 0.4, "tool errors so far: {}", _count),
}
"""By the code of the reason that each gives."""

OF_COLUMNS: dict[str, tuple[str, Callable[[float], float]]] = {
    "weak_support": ("answer_unsupported", float),
    "weak_passages": ("passage_relevance", lambda cosine: -cosine),
    "many_tool_calls": ("tool_calls_so_far", math.log1p),
    "many_tool_errors": ("tool_errors_so_far", math.log1p),
}


def read_signs(
    trace: Trace, question: str, columns: Row, usual_kinds: Collection[str]
) -> dict[str, float]:
    """Those that apply. `question` is the prompt without its template and its passages."""
    # Later in a chat or a run, the user's last words are no measure of the task.
    signs = {} if trace.history else {"lengthy_prompt": math.log1p(len(question))}
    for code, (column, value_of) in OF_COLUMNS.items():
        if column in columns:
            signs[code] = value_of(float(columns[column]))
    if not completed(trace):
        return signs
    trace = as_read(trace, columns)
    if usual_kinds and (kind := kind_of_result(trace)):
        signs["rare_answer"] = float(kind not in usual_kinds)
    return signs | _of_the_tokens(trace) | _of_the_text(trace, question)


def kind_of_result(trace: Trace) -> str | None:
    return straying.answer_kind(_result(trace.answer) or trace.answer) if trace.answer else None


def _of_the_tokens(trace: Trace) -> dict[str, float]:
    """What the provider tells of them."""
    logprobs = {"unsure_tokens": trace.logprob_mean, "unlikely_token": trace.logprob_least}
    signs = {
        code: math.log(_SURE + min(-logprob, _MOST_NATS))
        for code, logprob in logprobs.items()
        if logprob is not None and logprob <= 0
    }
    if (tokens := trace.reasoning_tokens or 0) > 0:
        signs["lengthy_reasoning"] = math.log1p(_CHARACTERS_A_TOKEN * min(tokens, _MOST_TOKENS))
    return signs


def _of_the_text(trace: Trace, question: str) -> dict[str, float]:
    signs = {"lengthy_answer": math.log1p(len(trace.answer))} if trace.answer else {}
    # There too, a reply that says "however" or "I cannot" speaks to the user, and doubts nothing.
    if not (text := trace.reasoning or (None if trace.history else trace.answer)):
        return signs
    read = straying.normalized(text)
    signs["doubt"] = math.log1p(straying.doubts(read) * max(len(text) / READ_LIMIT, 1))
    if trace.reasoning and (trace.reasoning_kind == "raw" or not trace.reasoning_tokens):
        signs["lengthy_reasoning"] = math.log1p(len(text))
    # A summary leaves things out, and a step that calls a tool has yet to finish.
    if trace.reasoning and trace.reasoning_kind == "raw" and not trace.tool_calls:
        given = straying.numbers(straying.normalized(question))
        signs["unused_givens"] = straying.unused_share(given, read)
        signs["long_decimals"] = float(straying.has_long_decimal(read))
        if result := _result(trace.answer or ""):
            signs["unconcluded"] = float(not straying.concludes(read, straying.normalized(result)))
    return signs


def _result(answer: str) -> str | None:
    r"""
    >>> _result("42"), _result(r"So it is \boxed{7}."), _result("A long story. " * 20)
    ('42', '7', None)
    """
    boxed = _BOXED.match(answer, max(answer.rfind("\\boxed{"), 0))
    return boxed[1] if boxed else answer if len(answer) <= _LONGEST_RESULT else None
