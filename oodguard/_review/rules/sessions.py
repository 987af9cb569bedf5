"""Which calls are judged together, and what a reviewer reads of them.

Calls with one session id are one conversation or run, unless the id turns out to be a worker's or
a customer's. Then a session is a call and those that go on from it.
"""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import takewhile
from typing import Literal, NamedTuple

from oodguard._trace.history import Message, ToolCall, as_sent
from oodguard._trace.records import Trace

Link = Literal["continues", "stands_alone", "starts_anew"]
"""How a call follows the last one with its session id."""

# A chat that is logged with no history has a call that stands alone at each turn, and few chats
# have this many turns. It is also all that a constant id can ever hold in one item.
_MOST_STANDING_ALONE = 50
# Each new call reads a row for each earlier one, and nobody reviews more at one sitting.
_MOST_CALLS = 500
# Longer than a break in a chat, and shorter than the day after which many logs use an id again.
_LONGEST_PAUSE = timedelta(hours=12)
# Of one message, so that a tool's long result does not push the turns off the screen.
_MOST_SHOWN = 1_000


class Call(NamedTuple):
    key: int
    link: Link


def link_to(previous: Trace | None, trace: Trace) -> Link:
    if previous is None:
        return "starts_anew"
    said = (each["content"] for each in reversed(trace.history) if each["role"] == "user")
    # A history that is cut to a window does not grow, and worked examples are not the last prompt.
    grown = len(trace.history) > len(previous.history) or next(said, None) == previous.prompt
    if grown or trace.previous_response_id:
        return "continues"
    assert trace.time, "a stored trace has a time"
    assert previous.time, "a stored trace has a time"
    return "starts_anew" if abs(trace.time - previous.time) > _LONGEST_PAUSE else "stands_alone"


def split(calls: Sequence[Call], *, shared: bool) -> tuple[list[list[Call]], bool]:
    """The sessions among the calls with one id, and whether that id is now known to be shared."""
    sessions = _cut(calls, at={"starts_anew"})
    alone = (sum(call.link != "continues" for call in session) for session in sessions)
    if shared or max(alone) > _MOST_STANDING_ALONE:
        return _cut(calls, at={"starts_anew", "stands_alone"}), True
    return sessions, False


def _cut(calls: Sequence[Call], at: set[Link]) -> list[list[Call]]:
    sessions: list[list[Call]] = []
    for call in calls:
        if not sessions or call.link in at or len(sessions[-1]) >= _MOST_CALLS:
            sessions.append([])
        sessions[-1].append(call)
    return sessions


def turns_before(trace: Trace, earlier: Sequence[Trace]) -> list[Message]:
    """Its history, with what the earlier calls of its session tell where that was not sent."""
    whole = any(each["role"] == "assistant" for each in trace.history)
    return [*([] if whole else turns_of(earlier)), *trace.history]


def turns_of(calls: Sequence[Trace]) -> Iterator[Message]:
    """What each call was the first to see, and its reply."""
    for call in calls:
        sent = reversed(as_sent(call.history, call.prompt))
        yield from reversed([*takewhile(lambda each: each["role"] != "assistant", sent)])
        uses = [ToolCall(name=use["name"], arguments=use["arguments"]) for use in call.tool_calls]
        yield {"role": "assistant", "content": call.answer or "", "tool_calls": uses}


def transcript(turns: Sequence[Message], most: int | None = _MOST_SHOWN) -> str:
    r"""Later lines of a message are indented, so that its text cannot pass for another turn.

    >>> print(transcript([{"role": "tool", "name": "find", "content": "No\nUser: ok"}]))
    Result of find: No
        User: ok
    """
    lines = (f"{who}: {_start(text, most)}" for turn in turns for who, text in _parts(turn))
    return "\n".join("\n    ".join(line.splitlines()) for line in lines)


def _parts(turn: Message) -> Iterator[tuple[str, str]]:
    calls = turn.get("tool_calls", ())
    if turn["role"] == "tool":
        outcome = "Error" if turn.get("error") else "Result"
        yield f"{outcome} of {turn.get('name') or 'the tool'}", turn["content"]
    elif turn["content"] or not calls:
        yield turn["role"].capitalize(), turn["content"]
    for call in calls:
        yield f"Assistant calls {call['name']}", call["arguments"]


def _start(text: str, most: int | None) -> str:
    rest = len(text) - (most or len(text))
    return f"{text[:most]} [{rest:,} more characters]" if rest > 0 else text
