"""A forgotten call's question and reply, as the later calls of its conversation send them again."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import cast

from oodguard._core.storable import digest
from oodguard._ingest.privacy.subject import Mark
from oodguard._ingest.sessions.endings import TELLING, answered_by, question_of, reply_in, reply_of
from oodguard._trace.declaration import rewritten
from oodguard._trace.history import NAMES, History, Message, is_new_prompt
from oodguard._trace.memo import Memo
from oodguard._trace.records import Trace, stated_session
from oodguard._trace.textless import has_text

FORGOTTEN = "[forgotten]"
_NOBODY: Mark = "speaker", ""
_each_reply = Memo(lambda message: reply_in(message) if message["role"] == "assistant" else "")


def speakers(trace: Trace) -> list[Mark]:
    """Those among whose calls an exchange is looked for. With no owner, all that have none."""
    owners = {"session": trace.session, "user": trace.user}
    named: list[Mark] = [("speaker", f"{kind} {name}") for kind, name in owners.items() if name]
    return named if stated_session(trace) or trace.user else [*named, _NOBODY]


def own_marks(call: Trace) -> Iterator[Mark]:
    """What its exchange is known by once the call is erased."""
    for speaker in speakers(call) if has_text(call) else ():
        if mark := _exchange(speaker, question_of(call), reply_of(call)):
            yield from (speaker, mark, _at_depth(mark, call))


def call_marks(call: Trace, among: Collection[Mark]) -> list[Mark]:
    """Those of an erased call that had this exchange at this point of its conversation."""
    marks = (_exchange(speaker, question_of(call), reply_of(call)) for speaker in among)
    return [_at_depth(mark, call) for mark in marks if mark]


def history_marks(history: tuple[Message, ...], among: Collection[Mark]) -> list[tuple[Mark, int]]:
    """Each with the place of its reply."""
    return [
        (mark, place)
        for place, reply in enumerate(_each_reply(history))
        for speaker in (among if reply else ())
        if (mark := _exchange(speaker, history[answered_by(history, place)]["content"], reply))
    ]


def exchange_at(history: History, reply: int) -> range:
    """The places of a reply, and of all that was said since the one before it."""
    start = answered_by(history, reply)
    while start and history[start - 1]["role"] != "assistant":
        start -= 1
    return range(start, reply + 1)


def blanked(trace: Trace, places: Collection[int]) -> Trace:
    """Without the words of those messages. The very same trace if they had none."""
    history = [*trace.history]
    for place in places:
        blank = rewritten(history[place], lambda text: text and FORGOTTEN, NAMES)
        history[place] = cast("Message", blank)
    if tuple(history) == trace.history:
        return trace
    # A step repeats its user's last words.
    is_gone = is_new_prompt(history, trace.prompt) > is_new_prompt(trace.history, trace.prompt)
    return replace(trace, history=tuple(history), prompt=FORGOTTEN if is_gone else trace.prompt)


def _exchange(speaker: Mark, question: str, reply: str) -> Mark | None:
    """As in linking, a long reply is enough, since a history may lack the question's passages."""
    if not reply or (speaker == _NOBODY and len(question) + len(reply) < TELLING):
        return None
    asked = question.strip() if speaker == _NOBODY or len(reply) < TELLING else ""
    return "exchange", digest([speaker[1], asked, reply]).hex()


def _at_depth(mark: Mark, call: Trace) -> Mark:
    return "exchange", f"{mark[1]} after {len(call.history)}"
