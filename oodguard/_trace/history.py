"""The messages that came before a call, in one spelling, and the uses of tools among them.

A history is every message of the request but the system's and, if it comes last, the prompt. So a
step of an agent has its user's words in both, and each call's history starts with the last one's.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, NotRequired, TypedDict


class ToolCall(TypedDict):
    name: str
    arguments: str
    id: NotRequired[str]


class Message(TypedDict):
    """Calls of one session share their messages, so nobody may change one."""

    role: Literal["user", "assistant", "tool"]
    content: str
    tool_calls: NotRequired[Sequence[ToolCall]]
    name: NotRequired[str]
    """Of the tool whose result this is."""
    tool_call_id: NotRequired[str]
    error: NotRequired[bool]
    """Set where the application or its tracer marked the result as a failure."""


History = Sequence[Message]

NAMES = ("role", "name", "id", "tool_call_id")
"""The keys of a message that hold no words."""
TOOL_RESULTS = "[tool results]"
"""The prompt of a step whose request has nothing else, where the user's words are not known."""
MADE_SESSION = "oodguard-"
"""Starts the name of a session that no one stated. One may be joined to another that it goes on."""


class ToolUse(NamedTuple):
    name: str
    arguments: str
    result: str
    error: bool


def is_step(history: History) -> bool:
    """Whether the call answers tools' results, and not something that the user has just said."""
    return bool(history) and history[-1]["role"] == "tool"


def is_new_prompt(history: History, prompt: str) -> bool:
    """Whether the prompt came after the history, as it may even after tools' results."""
    if not is_step(history):
        return True
    said = (each["content"] for each in reversed(history) if each["role"] == "user")
    return prompt not in (TOOL_RESULTS, next(said, prompt))


def as_sent(history: History, prompt: str) -> list[Message]:
    """All that the model was shown after the system message."""
    asked: Message = {"role": "user", "content": prompt}
    return [*history, asked] if is_new_prompt(history, prompt) else [*history]


def latest_uses(history: History) -> list[ToolUse]:
    """Those whose results this call is the first to see."""
    start = len(history)
    while start and history[start - 1]["role"] == "tool":
        start -= 1
    return [*tool_uses(history[max(start - 1, 0) :])]


def named_results(history: History) -> list[Message]:
    """With its tool's name in each result that has none."""
    names = (use.name for use in tool_uses(history))
    return [
        {**each, "name": name} if each["role"] == "tool" and (name := next(names)) else each
        for each in history
    ]


def tool_uses(history: History) -> Iterator[ToolUse]:
    """Each result with its call, which is found by its id, or else is the first that is waiting.

    >>> call = {"role": "assistant", "content": "", "tool_calls": [dict(name="add", arguments="2")]}
    >>> [*tool_uses([call, {"role": "tool", "content": "4"}])]
    [ToolUse(name='add', arguments='2', result='4', error=False)]
    """
    waiting: dict[object, ToolCall] = {}
    for message in history:
        if message["role"] == "assistant":
            calls = enumerate(message.get("tool_calls", ()))
            waiting = {call.get("id") or place: call for place, call in calls}
        elif message["role"] == "tool":
            key = message.get("tool_call_id")
            call = waiting.pop(key if key in waiting else next(iter(waiting), None), None)
            name = message.get("name") or (call["name"] if call else "")
            arguments = call["arguments"] if call else ""
            yield ToolUse(name, arguments, message["content"], message.get("error", False))
