"""Finds the text that many prompts share, so that it can be set aside."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Self

from rapidfuzz.distance import Prefix

from oodguard._scoring.text.words import both_ends, sentences

MARK = "\ue000"

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_ONE = (
    r"(?:\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    r"|T?\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[AaPp][Mm]\b)?"
    r"|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b"
    rf"|(?:{_DAY} )?{_MONTH}(?: {_DAY},?)? \d{{4}}|{_MONTH} {_DAY}\b)"
)
# The look-ahead lets the search skip most characters at once.
_DATE = re.compile(rf"(?=[\dADFJM-OSTW{MARK}])(?:{_ONE}|{MARK})")

# People begin alike by chance for a few words. A shared run this long was written by a program.
_LONG = 40
# A shorter run is a template only if nearly every prompt has it.
_NEARLY_ALL = 0.95
# An app may have many templates, each rare. Under four units, a shared start is coincidence.
_LEAST_SHARE = 0.005
_LEAST_UNITS = 4
# Inside a prompt, a sentence is template text if this share of prompts have it.
_INNER_SHARE = 0.4
# In characters. It bounds the time on a prompt that holds whole documents.
_SEARCH_LIMIT = 64_000


def undated(text: str) -> str:
    """With one mark for each date, weekday and time.

    >>> undated("Friday, March 7, 2031 at 9:05 pm") == undated("Sunday, 2031-11-30 at 23:59:01")
    True
    """
    return _DATE.sub(MARK, text)


def dated_position(text: str, position: int) -> int:
    """Where a position in `undated(text)` lies in the text itself."""
    for date in _DATE.finditer(text):
        if date.start() >= position:
            break
        position += len(date[0]) - 1
    return position


@dataclass(frozen=True, slots=True)
class Parts:
    """A call as it is scored. `Templates` fills in what the prompt tells, and `Reader` the rest."""

    core: str
    """The prompt without its template and passages."""
    template: tuple[str, ...] = ()
    """Names for what was set aside, in part and in whole. An edit changes several of them."""
    loose: int = 0
    """Template sentences found outside a whole prefix or suffix. An edit leaves many."""
    whole: str = ""
    """What the core was cut from."""
    passages: tuple[str, ...] | None = ()
    """None where there is no telling whether the call had any."""
    system: str | None = None
    """The system message without its passages, where it may have held some."""
    context: str = ""
    """The earlier turn that a follow-up leans on."""
    conversation: str = ""
    """What passages should be about: the core and the turns before it, newest first."""

    @property
    def embedded(self) -> str:
        return f"{self.core} {self.context}" if self.context else self.core


@dataclass(frozen=True)
class Templates:
    prefixes: list[str]
    """Longest first, as are the suffixes. All template text is held without its dates."""
    suffixes: list[str]
    shared: frozenset[str]
    """Template sentences, known wherever they stand: around a date, or in an edited prefix."""

    @classmethod
    def learn(cls, prompts: Sequence[str], units: Sequence[int]) -> Self:
        """From distinct prompts. Text shared only within one session is not a template."""
        prompts = [undated(prompt) for prompt in prompts]
        prefixes = _shared_starts(prompts, units)
        rests = [prompt[len(_start_of(prompt, prefixes)) :] for prompt in prompts]
        suffixes = [end[::-1] for end in _shared_starts([rest[::-1] for rest in rests], units)]
        shared = {part.strip() for affix in prefixes + suffixes for part in sentences(affix)}
        inner = [rest.removesuffix(_end_of(rest, suffixes)) for rest in rests]
        return cls(prefixes, suffixes, frozenset(shared | _shared_sentences(inner, units)))

    def split(self, prompt: str) -> Parts:
        if not (self.prefixes or self.suffixes or self.shared):
            return Parts(prompt, _names(None, None, 0), 0, prompt)
        prefix, start = self._prefix_of(prompt)
        rest = prompt[start:]
        plain = undated(rest) if self._dated and self.suffixes else rest
        suffix = _end_of(plain, self.suffixes)
        end = len(prompt) - len(suffix)
        if MARK in suffix:
            end = start + dated_position(rest, len(plain) - len(suffix))
        inner = prompt[start:end]
        core, dropped = self._without_shared(inner)
        first = self.prefixes.index(prefix) if prefix else None
        last = self.suffixes.index(suffix) if suffix else None
        core = core if core.strip() else inner if inner.strip() else prompt
        return Parts(core, _names(first, last, dropped), dropped, prompt)

    def _prefix_of(self, prompt: str) -> tuple[str, int]:
        """With where it ends in the prompt."""
        if self._dated and len(prompt) > _SEARCH_LIMIT:
            ends = ((prefix, _end_of_dated(prefix, prompt)) for prefix in self.prefixes)
            return next((found for found in ends if found[1]), ("", 0))
        prefix = _start_of(undated(prompt) if self._dated else prompt, self.prefixes)
        return prefix, dated_position(prompt, len(prefix)) if MARK in prefix else len(prefix)

    def _without_shared(self, text: str) -> tuple[str, int]:
        """The text less its long runs of template sentences, and how many sentences went."""
        if not self.shared or len(text) < _LONG:
            return text, 0
        if len(text) > _SEARCH_LIMIT:
            half = _SEARCH_LIMIT // 2
            head, early = self._without_shared(text[:half])
            tail, late = self._without_shared(text[-half:])
            return head + text[half:-half] + tail, early + late
        kept: list[str] = []
        dropped = 0
        for is_shared, group in groupby(sentences(text), self._is_shared):
            run = list(group)
            if is_shared and sum(map(len, run)) >= _LONG:
                dropped += len(run)
            else:
                kept += run
        return "".join(kept), dropped

    def _is_shared(self, sentence: str) -> bool:
        return (undated(sentence) if self._dated else sentence).strip() in self.shared

    @cached_property
    def _dated(self) -> bool:
        return any(MARK in sentence for sentence in self.shared)


@lru_cache(maxsize=1024)
def _names(prefix: int | None, suffix: int | None, dropped: int) -> tuple[str, ...]:
    first, last = f"prefix {prefix}", f"suffix {suffix}"
    return first, last, f"{first}, {dropped} inside", f"{first}, {dropped} inside, {last}"


def _start_of(text: str, prefixes: list[str]) -> str:
    return next(filter(text.startswith, prefixes), "")


def _end_of_dated(prefix: str, text: str) -> int:
    """Where the prefix ends in the text, or 0. Dates are sought only where the prefix has them.

    >>> [_end_of_dated(f"On {MARK}: ", text) for text in ("On 2031-11-30: hi", "On time: hi")]
    [15, 0]
    """
    position = 0
    for place, piece in enumerate(prefix.split(MARK)):
        if place:
            if not (date := _DATE.match(text, position)):
                return 0
            position = date.end()
        if not text.startswith(piece, position):
            return 0
        position += len(piece)
    return position


def _end_of(text: str, suffixes: list[str]) -> str:
    return next(filter(text.endswith, suffixes), "")


def _shared_starts(texts: Sequence[str], units: Sequence[int]) -> list[str]:
    least = max(_LEAST_UNITS, math.ceil(_LEAST_SHARE * len(set(units))))
    rows = sorted(zip(texts, units, strict=True))
    found = set()
    if len(set(units)) >= 2 * _LEAST_UNITS:
        found.add(_common_start(rows))
    pending = [(rows, max(map(len, found), default=0))]
    while pending:
        group, known = pending.pop()
        for branch in _branches(group, known + _LONG):
            if len({unit for _, unit in branch}) >= least:
                start = _common_start(branch)
                if len(start) >= known + _LONG // 2:
                    found.add(start)
                pending.append((branch, max(len(start), known + _LONG)))
    worded = (start for start in found if start.strip(" \n.?!。？！"))
    return sorted(worded, key=lambda start: (-len(start), start))


def _branches(rows: list[tuple[str, int]], depth: int) -> Iterator[list[tuple[str, int]]]:
    """Groups of the sorted rows that agree on their first `depth` characters, and go on."""
    longer = (row for row in rows if len(row[0]) > depth)
    return (list(group) for _, group in groupby(longer, lambda row: row[0][:depth]))


def _common_start(rows: list[tuple[str, int]]) -> str:
    """The longest start that nearly all of the sorted rows have, not ending inside a word."""
    span = math.ceil(_NEARLY_ALL * len(rows)) - 1
    firsts = range(0, len(rows) - span, len(rows) // 400 + 1)
    end, start = max(
        (Prefix.similarity(rows[first][0], rows[first + span][0]), rows[first][0])
        for first in firsts
    )
    while end and start[end - 1].isalnum() and start[end - 1] < "\u0e00":
        end -= 1
    return start[:end]


def _shared_sentences(texts: Sequence[str], units: Sequence[int]) -> set[str]:
    sample = list(dict(zip(units, texts, strict=True)).values())
    sample = sample[:: len(sample) // 1_000 + 1]
    counts = Counter(
        part
        for text in sample
        for part in {each.strip() for each in sentences(both_ends(text, _SEARCH_LIMIT))}
    )
    least = max(2 * _LEAST_UNITS, _INNER_SHARE * len(sample))
    return {part for part, count in counts.items() if count >= least}
