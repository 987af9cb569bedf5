"""Joining calls into sessions, in whichever order they come.

A call continues the one whose history, prompt and reply are its own history, or the one that its
`previous_response_id` names. By its text, a call is continued once, and again only by a retry. So
two strangers who both said "Hi" and got the same greeting each keep a first call of their own.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from operator import attrgetter, itemgetter
from typing import Any, TypeVar, cast

from oodguard._core.batches import size_of
from oodguard._core.storable import digest
from oodguard._ingest.sessions.endings import Ending, Sequel, ending_of, repeats_question, sequel_of
from oodguard._trace.history import MADE_SESSION, TOOL_RESULTS, Message, as_sent, named_results
from oodguard._trace.records import MOST_ITEMS, Trace
from oodguard._trace.textless import has_text

_Row = TypeVar("_Row")

LONGEST_SESSION = 1_000
"""An id on more calls is a constant, such as a worker's, and no conversation."""
MOST_ALIKE = 200
"""Calls with one last exchange that are compared, newest first. It bounds the cost of a "Hi"."""
# What `linked` keeps in memory: digests of so many calls, and so much whole.
_MOST_KNOWN = 50_000
_MOST_HELD_ROWS, _MOST_HELD_BYTES = 5_000, 64 * 2**20


@dataclass(slots=True, eq=False, kw_only=True)
class Call:
    """What linking knows of a call. Linking changes `session`, `ending` and `sequel`."""

    name: bytes
    """A digest. A session is named after its first call."""
    time: datetime | None
    user: str | None
    session: str | None
    response_id: str | None
    previous_response_id: str | None
    ending: Ending | None = None
    sequel: Sequel | None = None
    """Until the call before it is found."""
    trace: Trace | None = None
    """While it is at hand, for the next call to inherit from."""


def made_session(first_call: bytes) -> str:
    return MADE_SESSION + first_call[-12:].hex()


def call_of(secret: bytes, trace: Trace, name: bytes) -> Call:
    return Call(
        name=name,
        time=trace.time,
        user=trace.user,
        session=trace.session,
        response_id=trace.response_id,
        previous_response_id=trace.previous_response_id,
        ending=ending_of(secret, trace),
        sequel=sequel_of(secret, trace) if trace.history else None,
        trace=trace,
    )


class Linker:
    def __init__(
        self, secret: bytes = b"", recall: Callable[[Call], Trace | None] = attrgetter("trace")
    ) -> None:
        self._secret, self._recall = secret, recall
        self._calls: dict[Hashable, dict[Call, None]] = {}
        self.merged: dict[str, str] = {}
        """Made sessions that turned out to be the rest of another."""

    def link(self, call: Call) -> None:
        """To the calls that are known, before it or after."""
        assert call.trace
        if named := self._named(("response", call.previous_response_id), call):
            self._join(named[0], call)
            call.trace = _inheriting(call.trace, named[0].trace)
            call.user, call.sequel = call.trace.user, None
            call.ending = call.ending and ending_of(self._secret, call.trace)
        elif call.sequel:
            self._look_back(call, call.sequel)
        for later in self._named(("previous", call.response_id), call):
            self._join(call, later)
        if call.ending:
            self._look_ahead(call, call.ending)
        self.know(call)

    def know(self, call: Call) -> None:
        for key in _keys(call):
            self._calls.setdefault(key, {})[call] = None

    def drop(self, call: Call) -> None:
        for key in _keys(call):
            alike = self._calls.get(key, {})
            alike.pop(call, None)
            if not alike:
                self._calls.pop(key, None)

    def name_now(self, session: str | None) -> str | None:
        while session in self.merged:
            session = self.merged[session]
        return session

    def session_of(self, call: Call) -> str | None:
        call.session = self.name_now(call.session)
        return call.session

    def linked_trace(self, call: Call) -> Trace:
        assert call.trace
        session = self.session_of(call)
        return call.trace if session == call.trace.session else replace(call.trace, session=session)

    def _look_back(self, call: Call, sequel: Sequel) -> None:
        for key in (sequel.ending.key, sequel.ending.key ^ sequel.asked):
            if earlier := self._best((each, call) for each in self._newest(("ending", key))):
                self._continue(*earlier, claim=key == sequel.ending.key)
                return

    def _look_ahead(self, call: Call, ending: Ending) -> None:
        waiting = ("sequel", ending.key)
        if waiting in self._calls and (
            pair := self._best((call, c) for c in self._newest(waiting))
        ):
            self._continue(*pair, claim=True)

    def _best(self, pairs: Iterable[tuple[Call, Call]]) -> tuple[Call, Call] | None:
        ranked = [(rank, pair) for pair in pairs if (rank := self._rank(*pair))]
        for (same_question, *_), pair in sorted(ranked, key=itemgetter(0), reverse=True):
            if same_question:
                return pair
            earlier, later = map(self._recall, pair)
            if earlier and later and repeats_question(later, earlier):
                return pair
        return None

    def _rank(self, earlier: Call, later: Call) -> tuple[bool, ...]:
        """What speaks for it, weightiest first. Nothing if the one cannot follow the other."""
        assert earlier.ending
        assert later.sequel
        ending, named = earlier.ending, later.sequel.ending
        if not named.is_trimmed_from(ending):
            return ()
        if earlier.time and later.time and earlier.time > later.time:
            return ()
        return (
            named.question == ending.question,
            bool(later.session) and self.session_of(earlier) == self.session_of(later),
            named.context == ending.context,
            named.setting == ending.setting,
        )

    def _continue(self, earlier: Call, later: Call, *, claim: bool) -> None:
        """Once it is claimed, an ending is known only to a call that says the same thing next."""
        assert earlier.ending
        assert later.sequel
        self._join(earlier, later)
        self.drop(earlier)
        self.drop(later)
        if claim:
            earlier.ending = earlier.ending._replace(key=earlier.ending.key ^ later.sequel.asked)
        later.sequel = None
        self.know(earlier)
        self.know(later)

    def _join(self, earlier: Call, later: Call) -> None:
        first, second = self.session_of(earlier), self.session_of(later)
        earlier.session = first or second or made_session(earlier.name)
        later.session = second or earlier.session
        if later.session != earlier.session and later.session.startswith(MADE_SESSION):
            self.merged[later.session] = earlier.session

    def _named(self, key: tuple[str, str | None], call: Call) -> list[Call]:
        """Never another user's call, whose text must go when they are forgotten."""
        found = self._newest(key) if key in self._calls else ()
        return [each for each in found if not call.user or each.user in (None, call.user)]

    def _newest(self, key: Hashable) -> Iterator[Call]:
        return islice(reversed(self._calls.get(key, {})), MOST_ALIKE)


def linked(rows: Iterable[_Row]) -> Iterator[_Row]:
    """The rows in their order, with each trace in its session. It needs no database.

    Rows are held back for a while, since a first call has no session until the second is seen.
    """
    linker, known = Linker(), deque[Call]()
    held, size = deque[tuple[_Row, Call | None, int]](), 0

    def release() -> _Row:
        nonlocal size
        row, call, its_size = held.popleft()
        size -= its_size
        if call:
            row, call.trace = cast("_Row", linker.linked_trace(call)), None
        return row

    for number, row in enumerate(rows):
        if isinstance(row, Trace):
            known.append(call_of(b"", row, digest([number, row.id, str(row.time)])))
            linker.link(known[-1])
            held.append((row, known[-1], size_of(row)))
            size += held[-1][2]
        else:
            held.append((row, None, 0))
        while len(held) > _MOST_HELD_ROWS or (size > _MOST_HELD_BYTES and len(held) > 1):
            yield release()
        if len(known) > _MOST_KNOWN:
            linker.drop(known.popleft())
        if len(linker.merged) > _MOST_KNOWN:
            for call in known:
                linker.session_of(call)
            linker.merged.clear()
    while held:
        yield release()


def _keys(call: Call) -> list[Hashable]:
    keys = {
        "ending": call.ending and call.ending.key,
        "sequel": call.sequel and call.sequel.ending.key,
        "response": call.response_id,
        "previous": call.previous_response_id,
    }
    return [pair for pair in keys.items() if pair[1]]


def _inheriting(trace: Trace, earlier: Trace | None) -> Trace:
    """With the history that the provider kept for it, and the user whose words are in that."""
    if not earlier or any(each["role"] == "assistant" for each in trace.history):
        return trace  # It brought its own, as an export does.
    reply: Any = {"role": "assistant", "content": earlier.answer or ""}
    if earlier.tool_calls:
        reply["tool_calls"] = [*map(dict, earlier.tool_calls)]
    history: list[Message] = as_sent(earlier.history, earlier.prompt)
    history += named_results([reply, *trace.history])
    prompt = earlier.prompt if trace.prompt == TOOL_RESULTS and has_text(earlier) else trace.prompt
    user = trace.user or earlier.user
    return replace(trace, prompt=prompt, history=tuple(history[-MOST_ITEMS:]), user=user)
