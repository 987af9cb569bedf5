"""A question with the reply that it should get, worked out from a trace and its verdict."""

import re
from dataclasses import dataclass, replace

from oodguard._evals.targets.calls import call_for
from oodguard._review.rules.precedence import CurrentVerdict
from oodguard._scoring.checks.registry import CHECKS
from oodguard._scoring.text.answers import same_answer
from oodguard._scoring.text.context_use import Contexts
from oodguard._trace.payloads.split import split_marked
from oodguard._trace.records import Trace, answered_by_fallback
from oodguard._tuning.datasets.cases.omissions import Omission

# A reviewer can call a refusal right. No verdict mends these.
_FLAWS = ("failed", "aborted", "cut_off", "loop", "false_step", "contradiction")
# At three bytes a token, this fits the 16,385 tokens of OpenAI's smallest tunable model.
LONGEST_BYTES = 48_000
_CONTROL_TOKEN = re.compile(r"<[|｜][\w▁]{1,40}[|｜]>|</?(?:start|end)_of_turn>|\[/?INST\]")
_REPLY_TAG = re.compile(r"</?(?:think|reason|answer)>", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Case:
    key: int
    trace: Trace
    answer: str
    reasoning: str | None = None
    corrected: bool = False
    """Whether the model's own answer fell short."""
    declined: bool = False
    """Whether it is out of scope, and has the stock reply for that."""


def known_case(key: int, trace: Trace, verdict: CurrentVerdict) -> Case | Omission:
    """The verdict's corrections; else the model's own reply if right; else what was expected."""
    if verdict.in_scope is False:
        return Omission.OUT_OF_SCOPE
    own = (trace.answer or "").strip()
    # A reviewer may write a whole reply, tags and all, where the answer goes.
    written, answer = split_marked(verdict.answer or "")
    reasoning = (verdict.reasoning or "").strip() or written or None
    if verdict.correct and (not answer or answer == own):
        return _own_case(key, trace, reasoning)
    if not answer and trace.expected and not (own and same_answer(own, trace.expected)):
        answer = trace.expected.strip()
    if not answer or (verdict.correct is False and answer.split() == own.split()):
        return Omission.NO_RIGHT_ANSWER
    return Case(key, trace, answer, reasoning, corrected=not verdict.correct)


def _own_case(key: int, trace: Trace, better_reasoning: str | None) -> Case | Omission:
    if not (answer := (trace.answer or "").strip()):
        return Omission.TOOL_CALL if trace.tool_calls else Omission.NO_RIGHT_ANSWER
    reasoning = better_reasoning or _own_reasoning(trace)
    return Case(key, trace, answer, reasoning)


def _own_reasoning(trace: Trace) -> str | None:
    return (trace.reasoning or "").strip() or None if trace.reasoning_kind == "raw" else None


def regression_case(key: int, trace: Trace, verdict: CurrentVerdict) -> Case | Omission:
    """A right answer is enough. Flawed reasoning is dropped, and does not become the gold."""
    case = known_case(key, trace, verdict)
    if isinstance(case, Omission):
        return case
    if _size(case) > LONGEST_BYTES:
        return Omission.TOO_LONG
    if _has_flaw(case):
        case = replace(case, reasoning=None)
    return Omission.FAILED_CHECK if _has_flaw(case) else case


def patch_case(
    key: int, trace: Trace, verdict: CurrentVerdict, *, with_reasoning: bool, decline: str | None
) -> Case | Omission:
    if verdict.in_scope is False and decline:
        return _trainable(Case(key, trace, decline, declined=True))
    case = known_case(key, trace, verdict)
    if isinstance(case, Omission):
        return case
    if not with_reasoning:
        return _trainable(replace(case, reasoning=None))
    if _own_reasoning(trace) and not case.reasoning:
        return Omission.NO_RIGHT_REASONING
    return _trainable(case)


def distilled_case(
    key: int, trace: Trace, verdict: CurrentVerdict, *, contexts: Contexts
) -> Case | Omission:
    """The model's own reply, if it is right and draws on what is known of the user."""
    if answered_by_fallback(trace):
        return Omission.FALLBACK
    case = known_case(key, trace, verdict)
    if isinstance(case, Omission):
        return case
    if not verdict.correct or verdict.reasoning or case.answer != (trace.answer or "").strip():
        return Omission.NOT_RIGHT
    if not case.reasoning:
        return Omission.NO_REASONING
    if isinstance(unfit := _trainable(case), Omission):
        return unfit
    if (use := contexts.use(trace)) is None:
        return Omission.NO_CONTEXT
    return Omission.GENERIC if use.generic else case


def _trainable(case: Case) -> Case | Omission:
    call, reply = call_for(case.trace), f"{case.reasoning or ''} {case.answer}"
    if _size(case) > LONGEST_BYTES:
        return Omission.TOO_LONG
    if "[redacted:" in reply:
        return Omission.REDACTED_TARGET
    # A tokenizer would read these as the end of a turn, and a user's text as the model's own.
    if _CONTROL_TOKEN.search(f"{call.system} {call.prompt} {reply}") or _REPLY_TAG.search(reply):
        return Omission.MARKUP
    if case.trace.tool_calls and _is_own(case):
        return Omission.TOOL_CALL
    return Omission.FAILED_CHECK if not case.declined and _has_flaw(case) else case


def _is_own(case: Case) -> bool:
    return not case.corrected and case.answer == (case.trace.answer or "").strip()


def _has_flaw(case: Case) -> bool:
    """How the call ended matters only to the model's own answer."""
    whole = case.trace if _is_own(case) else Trace(prompt=case.trace.prompt)
    taught = replace(whole, reasoning=case.reasoning, answer=case.answer)
    return any(CHECKS[code](taught) for code in _FLAWS)


def _size(case: Case) -> int:
    call = call_for(case.trace)
    texts = (call.system, call.prompt, case.reasoning, case.answer)
    return sum(len(text.encode()) for text in texts if text)
