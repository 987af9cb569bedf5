"""What the rows of one log show of each other: which of a row's earlier calls are not its own.

A log may have a row for each call with all that came before, or start every row with the same
worked examples. Either way a row looks like a whole conversation until it is seen beside others.
"""

import hashlib
import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from oodguard._ingest.rows.scratch import Scratch
from oodguard._trace.history import is_step
from oodguard._trace.records import Trace

# An opening is worked examples once it leads to this many different prompts, or in a small log to
# one in each row. In mtbench101 and taubench, no more than 3 conversations open alike.
_EXAMPLE_PROMPTS = 5
_FEWEST_EXAMPLE_PROMPTS = 3
# Where fewer than one row in this many starts another, it is by chance, as once in mtbench101's
# 1,388. In a log of growing rows nearly all do.
_BY_CHANCE = 100
# Exchanges that a window of history may drop from one call to the next. Each costs a look-up.
_MOST_DROPPED = 3
# Characters of an answer that tell its call, whose prompt may lose its passages once it is history.
# Shorter ones, such as "Done." or a label, are given to many prompts.
_TELLING_ANSWER = 40
# Many real conversations open with these, and are answered alike.
_GREETING = re.compile(
    r"\W{0,3}(?:hi|hello|hey|good \w{1,9}|start|help|hola|hallo|bonjour|你好)(?: there)?\W{0,3}",
    re.IGNORECASE,
)
_LONG_ROWS, _OVERLAPS = b"rows of several calls", b"rows that start another"


class _Point(NamedTuple):
    """Digests of one call."""

    asked: bytes
    """With all that came before it."""
    answered: bytes
    alone: bytes
    """Of this exchange only."""
    before: bytes
    told: bytes
    """Of what later rows are sure to repeat of this exchange."""


class Overlap:
    """Remembers the rows so far. `survey` gives one that has seen every row, if the log allows."""

    def __init__(self, survey: Callable[[], "Overlap | None"] = lambda: None) -> None:
        self._seen = Scratch()
        self._survey = cache(survey)

    def is_one_run(self, name: str, call: Trace, *, is_agent: bool) -> bool:
        """Whether `run` names this call's run, and not an experiment whose rows begin otherwise.

        A plain call belongs to a run only if another row of it shows a history or a tool.
        """
        said = (each["content"] for each in call.history if each["role"] == "user")
        opening = _digest("run", name, next(said, call.prompt))
        if not is_agent:
            return self._count(opening) > 0
        if self._seen.count(_digest("run", name)) == 1:
            self._seen.count(opening)
        return self._seen.counted(opening) > 0

    def follows_a_request(self, calls: Sequence[Trace]) -> bool:
        """Whether the call before the last has a row that recorded no reply."""
        return self._count(_scope(calls[-1]) + _points(calls)[-2].asked) > 0

    def add(self, calls: Sequence[Trace]) -> int:
        """Returns how many of a row's first calls are other rows', or examples."""
        points, last, scope = _points(calls), calls[-1], _scope(calls[-1])
        # Within a stated session one exchange is proof enough, and outlives a trimmed history.
        ends = [scope + each.told + (b"" if last.session else each.before) for each in points]
        own = scope + points[-1].asked if last.answer is None else ends[-1]
        self._seen.count(own)
        for dropped in range(1, min(_MOST_DROPPED + 1, len(calls))):
            self._seen.count(_window(scope, points[dropped:]))
        if last.id:
            self._seen.count(own + _digest(last.id))
        if self._seen.counted(b"after" + points[-1].answered):
            self._seen.count(_OVERLAPS)
        self._seen.count(b"last" + points[-1].alone)
        examples = self._examples(calls, points) if len(calls) > 1 else 0
        unedited = self._unedited(calls, points)
        return max(unedited, self._in_other_rows(calls, points, ends, own, examples))

    def _unedited(self, calls: Sequence[Trace], points: Sequence[_Point]) -> int:
        """How many first calls it shares with an earlier copy, whose next turn was then edited."""
        last, shared = calls[-1], 0
        # An evaluation gives each model's conversation the id of its question.
        whose = b"copy" + _scope(last) + (b"" if last.session else _digest(last.id, last.model))
        is_certain = bool(last.session or last.id)
        for place, (call, point) in enumerate(zip(calls[:-1], points, strict=False), start=1):
            # Strangers may open alike too, but are hardly told the same at length.
            is_telling = last.user or len(call.answer or "") >= _TELLING_ANSWER
            is_sure = is_certain or (is_telling and not _GREETING.fullmatch(call.prompt))
            if self._seen.count(whose + point.answered) > 1 and is_sure:
                shared = place
        return shared

    def _in_other_rows(
        self,
        calls: Sequence[Trace],
        points: Sequence[_Point],
        ends: Sequence[bytes],
        own: bytes,
        examples: int,
    ) -> int:
        last, scope = calls[-1], _scope(calls[-1])
        for place in reversed(range(examples, len(calls) - 1)):
            for end in (ends[place], scope + points[place].asked):
                if (rows := self._count(end) - (end == own)) > 0:
                    self._seen.count(_OVERLAPS)
                    is_common = place == examples and _GREETING.fullmatch(calls[place].prompt)
                    second = points[place + 1].asked if is_common else None
                    if self._goes_on(last, end, rows, second):
                        return place + 1
        return len(calls) - 1 if self._is_trimmed(scope, points) else examples

    def _is_trimmed(self, scope: bytes, points: Sequence[_Point]) -> bool:
        """Whether all its earlier calls are the end of another row, as in a sliding window."""
        if len(points) == 1:
            return False
        before = _window(scope, points[:-1])
        return self._count(before) > (before == _window(scope, points[1:]))

    def _goes_on(self, last: Trace, end: bytes, rows: int, second: bytes | None) -> bool:
        """Whether a row goes on from the `rows` that end as it begins.

        `second` is what it asked next, where they share only a greeting.
        """
        if last.session or (last.id and self._count(end + _digest(last.id))):
            return True
        if self._count(_OVERLAPS) * _BY_CHANCE < self._count(_LONG_ROWS):
            return False
        # Strangers may open alike, so each row of one call is gone on from once, or retried.
        if second is None or self._seen.counted(b"went on" + second):
            return True
        if is_free := self._seen.count(b"used" + end) <= rows:
            self._seen.count(b"went on" + second)
        return is_free

    def _examples(self, calls: Sequence[Trace], points: Sequence[_Point]) -> int:
        self._seen.count(_LONG_ROWS)
        whose = calls[-1].session or calls[-1].id
        for place in range(1, len(calls)):
            # Edits of one conversation lead on in many ways too.
            is_edit = whose and self._seen.count(_digest(whose) + points[place].before) > 1
            if self._seen.count(b"asked" + points[place].asked) == 1 and not is_edit:
                self._seen.count(b"after" + points[place - 1].answered)
        least = min(_EXAMPLE_PROMPTS, max(_FEWEST_EXAMPLE_PROMPTS, self._count(_LONG_ROWS)))
        examples = 0
        for place in range(1, len(calls)):
            is_greeting = place == 1 and _GREETING.fullmatch(calls[0].prompt)
            if not (is_greeting or is_step(calls[place].history)):
                ways = self._count(b"after" + points[place - 1].answered)
                examples = place if ways >= least else examples
        return len(calls) - 1 if self._are_picked_examples(calls, points) else examples

    def _are_picked_examples(self, calls: Sequence[Trace], points: Sequence[_Point]) -> bool:
        """Whether its earlier calls are from a stock: shown before many prompts, and never last."""
        if any(each.tool_calls or _GREETING.fullmatch(each.prompt) for each in calls[:-1]):
            return False
        shown = {each.alone for each in points[:-1]}
        if self._seen.count(_digest("shown before", calls[-1].prompt)) == 1:
            for each in shown:
                self._seen.count(b"shown" + each)
        return all(
            self._count(b"shown" + each) >= _EXAMPLE_PROMPTS and not self._count(b"last" + each)
            for each in shown
        )

    def _count(self, key: bytes) -> int:
        whole = self._survey()
        return max(self._seen.counted(key), whole._seen.counted(key) if whole else 0)


def _scope(call: Trace) -> bytes:
    return _digest(call.session, call.user)


def _window(scope: bytes, points: Sequence[_Point]) -> bytes:
    return scope + _digest("window", *(each.alone.hex() for each in points))


def _points(calls: Sequence[Trace]) -> list[_Point]:
    points, before = [], b""
    for call in calls:
        results = takewhile(lambda each: each["role"] == "tool", reversed(call.history))
        heard = _digest(call.prompt, *(each["content"] for each in results)).hex()
        made = (each[part] for each in call.tool_calls for part in ("name", "arguments"))
        alone = _digest(heard, call.answer, *made)
        told = _digest(call.answer) if len(call.answer or "") >= _TELLING_ANSWER else alone
        asked, answered = (_digest(before.hex(), each) for each in (heard, alone.hex()))
        points.append(_Point(asked, answered, alone, before, told))
        before = answered
    return points


def _digest(*texts: str | None) -> bytes:
    joined = "\0".join([text or "" for text in texts])
    return hashlib.blake2b(joined.encode(errors="replace"), digest_size=12).digest()
