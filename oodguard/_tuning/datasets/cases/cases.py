"""A question with the reply that it should get: from a judged trace to a line of a file."""

import json
import re
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Literal

from oodguard._evals.audit.marking.rows import GOLD_REASONING, TASK_COLUMNS
from oodguard._evals.targets import chat
from oodguard._evals.targets.calls import CALLS, answer_of, call_for, gap_in
from oodguard._review.rules.precedence import CurrentVerdict
from oodguard._scoring.checks.registry import CHECKS
from oodguard._scoring.text.answers import same_answer
from oodguard._scoring.text.context_use import Contexts
from oodguard._trace.history import Message, ToolCall
from oodguard._trace.payloads.split import split_marked
from oodguard._trace.records import Trace, answered_by_fallback

# A reviewer can call a refusal right. No verdict mends these.
_FLAWS = ("failed", "aborted", "cut_off", "loop", "false_step", "contradiction")
# At three bytes a token, this fits the 16,385 tokens of OpenAI's smallest tunable model.
LONGEST_BYTES = 48_000
_CONTROL_TOKEN = re.compile(r"<[|｜][\w▁]{1,40}[|｜]>|</?(?:start|end)_of_turn>|\[/?INST\]")
_REPLY_TAG = re.compile(r"</?(?:think|reason|answer)>", re.IGNORECASE)

STYLES = {
    "think": "<think>\n{reasoning}\n</think>\n\n{answer}",
    "tagged": "<reason>{reasoning}</reason><answer>{answer}</answer>",
    "explain": "{reasoning}\n\nFinal answer: {answer}",
    "direct": "{answer}",
}
"""How a reply sets out its reasoning."""

Trainer = Literal["openai", "trl"]


class Omission(Enum):
    """Each value says what such traces are, and how to get them in where that can be done."""

    NOT_REVIEWED = "No reviewer has judged them. Review them, or pass --any-verdict."
    NOT_SCORED = "They are not scored yet. Run `oodguard worker --once`, once there is a baseline."
    NOT_FLAGGED = "They are not flagged, so not out of distribution."
    NO_TEXT = "Their text was not kept."
    FORGOTTEN = "`forget` is erasing them."
    OUT_OF_SCOPE = "They are out of scope. A patch set can teach a reply to them: --decline TEXT."
    NO_RIGHT_ANSWER = "No right answer is known. Give one with `oodguard review verdict --answer`."
    NOT_RIGHT = "The model's own reply is not known to be right as it stands."
    NO_RIGHT_REASONING = (
        "The answer is corrected and the reasoning is not, which would teach the model to skip "
        "it. Give the right reasoning too, or pass --style direct."
    )
    FAILED_CHECK = "The reply is cut off, loops, or has a false step or a contradiction."
    TOOL_CALL = "The reply calls a tool, whose definition is not stored. Record `tools`."
    PART_OF_REQUEST = "The provider keeps their earlier turns, or the user's words are not stored."
    FALLBACK = "A guard's fallback answered, not the model."
    NO_REASONING = "The model's reasoning is absent, hidden or only summarised."
    NO_CONTEXT = (
        "They have no `context` that tells their user from others, or too little reasoning to "
        "show its use."
    )
    GENERIC = "The reasoning would suit any other user as well."
    REDACTED_TARGET = "The reply holds a redaction label, which the model would learn to write."
    MARKUP = "The text holds a chat template's control token, or a stray reasoning tag."
    TOO_LONG = "They are too long to train on whole."
    CONFLICTING = "The same question has right answers that disagree. Review them again."
    DUPLICATE = "Another case asks the same, or nearly."
    TOO_MANY_DECLINED = "They are out of scope, and more such would teach the model to refuse."
    OVER_SIZE = "The set is full. Raise --size for more."

    @property
    def code(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, slots=True)
class Case:
    key: int
    trace: Trace
    answer: str
    """As `answer_of` gives it, where the model's own tool calls are right."""
    reasoning: str | None = None
    corrected: bool = False
    """Whether the model's own answer fell short."""
    declined: bool = False
    """Whether it is out of scope, and has the stock reply for that."""


def known_case(key: int, trace: Trace, verdict: CurrentVerdict) -> Case | Omission:
    """The verdict's corrections; else the model's own reply if right; else what was expected."""
    if verdict.in_scope is False:
        return Omission.OUT_OF_SCOPE
    if gap_in(trace):
        return Omission.PART_OF_REQUEST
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
    if not (answer := (answer_of(trace) if trace.tools else trace.answer or "").strip()):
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
    if not verdict.correct or verdict.reasoning or not _is_own(case):
        return Omission.NOT_RIGHT
    if not case.reasoning:
        return Omission.NO_REASONING
    if isinstance(unfit := _trainable(case), Omission):
        return unfit
    if (use := contexts.use(trace)) is None:
        return Omission.NO_CONTEXT
    return Omission.GENERIC if use.generic else case


def _trainable(case: Case) -> Case | Omission:
    asked = " ".join(chat.texts_of(call_for(case.trace)))
    reply = f"{case.reasoning or ''} {case.answer}"
    if gap_in(case.trace):
        return Omission.PART_OF_REQUEST
    if _size(case) > LONGEST_BYTES:
        return Omission.TOO_LONG
    if "[redacted:" in reply:
        return Omission.REDACTED_TARGET
    # A tokenizer would read these as the end of a turn, and a user's text as the model's own.
    if _CONTROL_TOKEN.search(f"{asked} {reply}") or _REPLY_TAG.search(reply):
        return Omission.MARKUP
    if case.answer.startswith(CALLS) != (bool(case.trace.tool_calls) and _is_own(case)):
        return Omission.TOOL_CALL
    return Omission.FAILED_CHECK if not case.declined and _has_flaw(case) else case


def _is_own(case: Case) -> bool:
    own = ((case.trace.answer or "").strip(), answer_of(case.trace))
    return not case.corrected and case.answer in own


def _has_flaw(case: Case) -> bool:
    """How the call ended matters only to the model's own answer."""
    whole = case.trace if _is_own(case) else Trace(prompt=case.trace.prompt)
    taught = replace(whole, reasoning=case.reasoning, answer=_words(case))
    return any(CHECKS[code](taught) for code in _FLAWS)


def _size(case: Case) -> int:
    texts = (*chat.texts_of(call_for(case.trace)), case.reasoning, case.answer)
    return sum(len(text.encode()) for text in texts if text)


def _words(case: Case) -> str:
    """What the reply says to the user."""
    return (case.trace.answer or "").strip() if case.answer.startswith(CALLS) else case.answer


def chat_line(case: Case, style: str, trainer: Trainer = "openai") -> dict[str, Any]:
    """Only the last reply has been judged, so the trainer is told to learn from that alone."""
    call, calls = call_for(case.trace), case.answer.startswith(CALLS)
    form = STYLES[style if case.reasoning else "direct"]
    if calls:  # A step gives no final answer.
        form = re.sub("</?answer>|Final answer: ", "", form)
    reply: Message = {
        "role": "assistant",
        "content": form.format(reasoning=case.reasoning, answer=_words(case)),
        "tool_calls": [
            ToolCall(name=each["name"], arguments=each["arguments"])
            for each in (case.trace.tool_calls if calls else ())
        ],
    }
    messages = chat.openai_messages(replace(call, after=(*call.after, reply)))
    while messages[-1]["role"] == "tool":  # Stand-ins for the results of the reply's own calls.
        messages.pop()
    tools = {"tools": chat.openai_tools(call)} if call.tools else {}
    if trainer == "trl":
        for function in (each["function"] for m in messages for each in m.get("tool_calls", ())):
            function["arguments"] = json.loads(function["arguments"])
        return {"prompt": messages[:-1], "completion": messages[-1:]} | tools
    for message in messages[:-1]:
        message |= {"weight": 0} if message["role"] == "assistant" else {}
    return {"messages": messages} | tools


def audit_line(case: Case) -> dict[str, Any]:
    """`user` and `session` stay, so that `forget` reaches the replies that an audit caches."""
    trace = case.trace
    line = {
        "id": trace.id,
        "prompt": trace.prompt,
        "system": trace.system,
        "context": trace.context,
        "history": [*trace.history],
        "tools": chat.openai_tools(call_for(trace)),
        "passages": [*trace.passages],
        "expected": case.answer,
        GOLD_REASONING: case.reasoning,
        "task": next(filter(None, map(trace.tags.get, TASK_COLUMNS)), None),
        "was": "out of scope" if case.declined else "wrong" if case.corrected else "right",
        "session": trace.session,
        "user": trace.user,
    }
    return {name: value for name, value in line.items() if value}
