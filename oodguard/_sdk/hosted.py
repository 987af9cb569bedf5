"""What a watched function has seen of the calls inside it, so that none is recorded again."""

import re
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from oodguard._trace.records import Status

Trace = dict[str, Any]

# A host may be a loop that runs for days. An agent's result may show every call of a long run,
# while a text is made from the latest few answers.
_CALLS_KEPT, _ANSWERS_KEPT = 4096, 256
# Two texts on one subject share many words and pairs of words, and few longer phrases.
_PHRASE = 3
_WORD = re.compile(r"\w+")


class Hosted:
    def __init__(self) -> None:
        self.open: set[object] = set()
        self.failed = False
        self.unrecorded = False
        self.by_client = False
        """The host asks through a wrapped client, so its own calls are among these."""
        self._marks: deque[tuple[str | None, int]] = deque(maxlen=_CALLS_KEPT)
        self._answers: deque[str] = deque(maxlen=_ANSWERS_KEPT)
        self._last_called_tools = False

    def add(self, trace: Trace) -> None:
        self._marks.append(_mark(trace))
        if answer := trace.get("answer"):
            self._answers.append(answer)
        self._last_called_tools = bool(trace.get("tool_calls"))
        self.failed |= trace.get("status") == "failed"

    def merge(self, inner: "Hosted") -> None:
        self._marks += inner._marks.copy()
        self._answers += inner._answers.copy()
        self._last_called_tools = inner._last_called_tools
        self.failed |= inner.failed
        self.unrecorded |= inner.unrecorded

    def leaves_out(self, status: Status | None, trace: Trace, handed: str | None) -> bool:
        """Whether the host ended in a way that none of them shows, as by asking a model itself."""
        if self.unrecorded:
            return False
        if status == "failed":
            return not self.failed
        if status or self.open:
            return False
        if trace.get("response_id"):
            return bool(self.unseen([trace]))
        answer = trace.get("answer")
        # What follows a call of a tool is its result, and data is put together from the answers.
        if not answer or self.by_client or self._last_called_tools or answer.startswith(("{", "[")):
            return False
        return not _is_made_from(answer, [*self._answers.copy(), *filter(None, [handed])])

    def unseen(self, traces: Sequence[Trace]) -> list[Trace]:
        """Each call inside stands for one trace: that with its id, or else one that says the same.

        Frameworks lose ids, or make up their own.
        """
        if self.unrecorded:
            return []
        marks = self._marks.copy()
        sayings = {reply_id: said for reply_id, said in marks if reply_id}
        left = Counter(said for _, said in marks)
        new = []
        for trace in traces:
            reply_id, said = _mark(trace)
            said = said if left[said] else sayings.get(reply_id or "", said)
            if left[said]:
                left[said] -= 1
            else:
                new.append(trace)
        return new


class Strays:
    """The latest calls of wrapped clients that had no host.

    A thread does not inherit its context, so one may yet turn up in what a watched function gives.
    """

    def __init__(self) -> None:
        self.latest = 0
        """When the last one ended, in nanoseconds since 1970."""
        self._calls: deque[tuple[int, str, str | None, int, int, str]] = deque(maxlen=_ANSWERS_KEPT)

    def add(self, app: str, trace: Trace) -> None:
        self.latest = time.time_ns()
        self._calls.append((self.latest, app, *_mark(trace), hash(trace["prompt"]), trace["id"]))

    def take(self, app: str, trace: Trace, since: int) -> str | None:
        """The id of one that says the same, under the same provider's id or to the same prompt."""
        reply_id, said = _mark(trace)
        for call in reversed(self._calls.copy()):
            ended, its_app, its_id, it_said, prompt, trace_id = call
            if ended < since:
                break
            is_same = its_id == reply_id if its_id and reply_id else prompt == hash(trace["prompt"])
            if is_same and (its_app, it_said) == (app, said):
                with suppress(ValueError):  # Another thread has taken it.
                    self._calls.remove(call)
                    return trace_id
        return None


strays = Strays()


def _mark(trace: Trace) -> tuple[str | None, int]:
    calls = ((call["name"], call["arguments"]) for call in trace.get("tool_calls", ()))
    return trace.get("response_id"), hash((trace.get("answer") or "", *calls))


def _is_made_from(text: str, answers: Sequence[str]) -> bool:
    """Whether it quotes one of them, is part of one, or has half of its words from them.

    >>> [_is_made_from(text, ["Label: billing"]) for text in ("BILLING", "Ask the billing desk.")]
    [True, False]
    """
    lines = {*text.splitlines()}
    for answer in reversed(answers):
        # A short one, such as a label, may well turn up in the middle of another reply.
        is_long = len(answer.split(maxsplit=_PHRASE)) > _PHRASE
        if text.endswith(answer) or answer in lines or (is_long and answer in text):
            return True
        if not text.isascii() and text in answer:  # Not every script has spaces between words.
            return True
    words = _words(text)
    longest = min(_PHRASE, len(words))
    known: set[tuple[str, ...]] = set()
    for theirs in filter(None, map(_words, answers)):
        known.update(_phrases(theirs, min(longest, len(theirs))))
    taken = {
        at + offset
        for length in range(1, longest + 1)
        for at, phrase in enumerate(_phrases(words, length))
        if phrase in known
        for offset in range(length)
    }
    return 2 * len(taken) >= len(words)


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _phrases(words: Sequence[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[at:] for at in range(length)), strict=False)
