"""The calls of a whole conversation or run, from its messages or its steps."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from oodguard._ingest.rows import values
from oodguard._ingest.rows.names import plain
from oodguard._trace.payloads.build import make_trace
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.fields import first, first_text
from oodguard._trace.payloads.messages import message_of
from oodguard._trace.payloads.react import (
    MOST_CALLS,
    OF_THE_SESSION,
    Step,
    calls_of_steps,
    split_task,
    step_of,
    steps_in,
)
from oodguard._trace.payloads.reply import read_reply
from oodguard._trace.payloads.request import Request, request_of
from oodguard._trace.payloads.tools import calls_in
from oodguard._trace.payloads.transcript import Transcript, speaker_of
from oodguard._trace.records import Trace

_ACTION = ("action", "tool", "toolname")
_INPUT = ("actioninput", "toolinput", "arguments", "args", "input")
_RESULT = ("observation", "result", "tooloutput", "output")
_OF_THE_CALL = (
    *("prompt", "history", "system"),
    *("reasoning", "reasoning_kind", "answer", "tool_calls"),
)
_SIGN_OFF = re.compile(
    r"(?:(?:no|ok|okay|great|perfect)\W{1,3}){0,2}(?:thanks|thank you|bye|goodbye)[^?\n]{0,30}\Z"
    r"|.{0,500}###STOP###\s{0,9}\Z",
    re.IGNORECASE | re.DOTALL,
)


def calls_in_messages(row: Trace, messages: Sequence[Any]) -> list[Trace]:
    """One for each reply, and then the row's own if it ends with something left unanswered."""
    turns = [(replied, [*group]) for replied, group in groupby(messages, is_reply)]
    _check_length(sum(replied for replied, _ in turns))
    shared = {name: getattr(row, name) or None for name in OF_THE_SESSION if name != "system"}
    transcript, calls = Transcript(), []
    closing = turns.pop()[1] if turns[-1][0] else None
    for replied, group in turns:
        if replied and not _is_example(group[0]) and (request := request_of(transcript)):
            calls.append(_call(request, group, row, shared))
        transcript.extend(group)
    if closing and not (row.answer or row.tool_calls) and (request := request_of(transcript)):
        row = _with_reply_of(_call(request, closing, row, shared), row)
    # A request's body may hold more history beside its messages. It is then one call.
    return [*calls, row] if len(transcript.history()) == len(row.history) else [row]


def ending_with_its_last_reply(calls: Sequence[Trace]) -> list[Trace]:
    """Without the unanswered end. What the row says of the whole goes to the call before it."""
    *earlier, answered, row = calls
    return [*earlier, _with_reply_of(answered, row)]


def _with_reply_of(call: Trace, row: Trace) -> Trace:
    return replace(row, **{name: getattr(call, name) for name in _OF_THE_CALL})


def is_finished(calls: Sequence[Trace]) -> bool:
    """Whether messages that end unanswered are a run that is over, and not a request."""
    return any(call.tool_calls for call in calls) or bool(_SIGN_OFF.match(calls[-1].prompt))


def _call(request: Request, group: list[Any], row: Trace, shared: dict[str, Any]) -> Trace:
    reply = Reply(answer="")
    with suppress(ValueError):
        reply = read_reply(group, row.model)
    if not reply.tool_calls:  # As ShareGPT writes them.
        made = (call for each in group for call in calls_in(message_of(each)))
        calls = tuple({"name": call["name"], "arguments": call["arguments"]} for call in made)
        reply = reply._replace(answer="", tool_calls=calls) if calls else reply
    # The row's system text may be in a column, or beside the messages in a request's body.
    own = {"model": reply.model, "system": request.system or row.system}
    return make_trace(request, reply, **shared | own)


def is_reply(value: object) -> bool:
    return speaker_of(message_of(value)) == "assistant"


def _is_example(value: object) -> bool:
    """As OpenAI's guides and LangChain mark one."""
    message = message_of(value)
    return message.get("example") is True or first_text(message, "name").startswith("example")


def is_steps(cell: object) -> bool:
    """Whether it is a list of an agent's steps, or their text in ReAct."""
    if isinstance(cell, str) and not values.listed(cell):
        return bool(steps_in(cell))
    step = next(iter(values.listed(cell)), None)
    return isinstance(step, Mapping) and not _named(step).keys().isdisjoint(_ACTION)


def task_in(cell: object) -> str:
    """What the text of a run says before its first step."""
    return split_task(cell)[0] if isinstance(cell, str) and not values.listed(cell) else ""


def calls_in_steps(row: Trace, cell: Any) -> list[Trace]:
    """One for each step, and one more for the row's answer if no step gave it."""
    if listed := values.listed(cell):
        _check_length(len(listed))
        steps = [_step(_named(each)) for each in listed if isinstance(each, Mapping)]
    else:
        steps = steps_in(split_task(cell)[1]) or steps_in(cell)
        _check_length(len(steps))
    if row.answer and steps[-1].call:
        steps.append(Step(row.reasoning or "", answer=row.answer))
    elif row.answer and not steps[-1].answer:
        steps[-1] = replace(steps[-1], answer=row.answer)
    return calls_of_steps(row, steps)


def _named(step: Mapping[Any, Any]) -> dict[str, Any]:
    return {plain(str(key)): value for key, value in step.items()}


def _step(step: dict[str, Any]) -> Step:
    thought = first_text(step, "thought", "thinking", "reasoning").strip()
    action, result = first(step, *_ACTION), first(step, *_RESULT)
    if action is None:
        return Step(thought, answer=first_text(step, "finalanswer", "answer", "output"))
    seen = None if result is None else values.text(result)
    read = step_of(thought, values.text(action).strip(), first(step, *_INPUT), seen)
    failed = bool(step.get("error") or step.get("iserror")) or step.get("validaction") is False
    return replace(read, failed=failed)


def _check_length(calls: int) -> None:
    if calls > MOST_CALLS:
        raise ValueError(
            f"the row holds {calls:,} model calls, over the limit of {MOST_CALLS:,}. "
            "Split it into rows that share a session"
        )
