"""One question to a model, and what may come of it."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeGuard

from oodguard._trace.history import TOOL_RESULTS, Message, as_sent
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.records import Trace

FailureCode = Literal["capped", "unavailable", "denied", "refused", "stopped"]

CALLS = "Tool calls: "
"""Starts an answer that is tool calls. They follow as JSON."""

_SCHEMAS: dict[type, dict[str, Any]] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "number"},
    float: {"type": "number"},
    dict: {"type": "object"},
    list: {"type": "array", "items": {}},  # OpenAI refuses an array with no `items`.
    type(None): {},
}


@dataclass(frozen=True, slots=True)
class Owner:
    """Whose text a call holds, so that its cached reply can be erased with theirs."""

    key: int | None = None
    """The stored trace's key. Rows of files and baselines have none."""
    trace_id: str | None = None
    session: str | None = None
    user: str | None = None


@dataclass(frozen=True, slots=True)
class TargetCall:
    prompt: str
    system: str | None = None
    reasoning: str | None = None
    """If given, the model takes this as its own reasoning, and adds only the answer."""
    repeat: int = 0
    """Calls that differ only in this are sampled apart, and cached apart."""
    owner: Owner | None = Owner()
    """None keeps the reply out of the cache."""
    before: tuple[Message, ...] = ()
    after: tuple[Message, ...] = ()
    """An agent's steps since the prompt, which so has one place for a perturbation to change."""
    tools: tuple[Mapping[str, str], ...] = ()
    """They are offered to the model, and never run."""
    passages: tuple[str, ...] = ()
    """Those that the other texts do not hold."""
    needs_tools: bool = False
    """Whether the answer that it is compared with is a tool call."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A call that brought no reply. It is never a changed or a wrong answer."""

    code: FailureCode
    """`refused` is about this call alone. After any other, the same call may work later."""
    message: str


Outcome = Reply | Failure
Ask = Callable[[Sequence[TargetCall]], Sequence[Outcome]]
"""Makes the calls, and gives their outcomes in the same order."""


def says_something(outcome: Outcome) -> TypeGuard[Reply]:
    return isinstance(outcome, Reply) and any(
        (outcome.answer, outcome.reasoning, outcome.tool_calls)
    )


def fault_in(outcome: Outcome) -> str:
    """Of one that says nothing. The target's own words, if any, come after a colon."""
    return outcome.message if isinstance(outcome, Failure) else "an empty reply"


def call_for(trace: Trace, key: int | None = None, prompt: str | None = None) -> TargetCall:
    """The trace's own call, or that with another `prompt` in its place.

    A context that is in no message joins the system prompt.
    """
    sent = as_sent(trace.history, trace.prompt)
    at = max((at for at, each in enumerate(sent) if each["role"] == "user"), default=-1)
    before, after = tuple(sent[: max(at, 0)]), tuple(sent[at + 1 :])
    prompt, system = trace.prompt if prompt is None else prompt, trace.system
    shown = "\n".join([system or "", prompt, *(each["content"] for each in (*before, *after))])
    if trace.context and trace.context not in shown:
        system = "\n\n".join(filter(None, (system, trace.context)))
    return TargetCall(
        prompt,
        system,
        owner=Owner(key, trace.id, trace.session, trace.user),
        before=before,
        after=after,
        tools=trace.tools,
        passages=tuple(each for each in trace.passages if each not in shown),
        needs_tools=bool(trace.tool_calls),
    )


def probe_call(trace: Trace, key: int | None = None) -> TargetCall:
    """If no tools were recorded, it offers those that were called, with their arguments' types.

    That hints at the recorded answer, so it does for stability and would not for accuracy.
    """
    if trace.tools:
        return call_for(trace, key)
    earlier = (call for turn in trace.history for call in turn.get("tool_calls", ()))
    seen: dict[str, dict[str, Any]] = {}
    calls: list[Mapping[str, Any]] = [*earlier, *trace.tool_calls]
    for call in calls:
        given = arguments_of(call["arguments"]).items()
        seen.setdefault(call["name"], {}).update({n: _SCHEMAS[type(x)] for n, x in given})
    tools = ({"name": n, "parameters": json.dumps({"properties": seen[n]})} for n in sorted(seen))
    return replace(call_for(trace, key), tools=tuple(tools))


def gap_in(trace: Trace) -> str | None:
    """Why its request cannot be put together again, or None if it can."""
    # Where the call that it names was seen, it has been given that one's turns.
    if trace.previous_response_id and all(each["role"] != "assistant" for each in trace.history):
        return "the provider keeps its earlier turns"
    return "the user's words were not recorded" if trace.prompt == TOOL_RESULTS else None


def answer_of(reply: Reply | Trace) -> str:
    """Tool calls are the answer, whatever is said beside them.

    >>> answer_of(Reply(answer="One moment.", tool_calls=({"name": "add", "arguments": "2"},)))
    'Tool calls: [{"arguments": {"input": "2"}, "name": "add"}]'
    """
    calls = [
        {"name": tool_name(each["name"]), "arguments": arguments_of(each["arguments"])}
        for each in reply.tool_calls
    ]
    spelt = sorted(json.dumps(each, sort_keys=True, ensure_ascii=False) for each in calls)
    return f"{CALLS}[{', '.join(spelt)}]" if calls else reply.answer or ""


def tool_name(name: str) -> str:
    """As OpenAI and Anthropic take it."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "tool"


def arguments_of(text: str) -> dict[str, Any]:
    """APIs want an object, and an agent that writes its actions as text may have given none."""
    found = json_object(text.strip() or "{}")
    return {"input": text} if found is None else found


def json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text, parse_constant=str)  # NaN would make a request invalid.
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
