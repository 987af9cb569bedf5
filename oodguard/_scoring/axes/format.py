"""The format axis: is the prompt written or wrapped differently? Embeddings do not see this."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Self

from oodguard._records import AxisName
from oodguard._scoring.axes.base import Reading, Signal
from oodguard._scoring.axes.shapes import kinds, outline, script_of, shares
from oodguard._scoring.axes.usual import count_units, counted, span, unseen, usual_ranges
from oodguard._scoring.axes.wording import Spelling, WordOrder
from oodguard._scoring.query import Query
from oodguard._scoring.text import both_ends, quoted, sentences

_BLANK = r"\s\x00-\x08\u00ad\u200b-\u200f\u2060\ufeff"
_ODD_GAP = re.compile(rf"(?! [^{_BLANK}])[{_BLANK}]+")
_MARK = re.compile(rf"[^\w{_BLANK}]|_")
_OTHER_LETTER = re.compile(r"[^\W\x00-\x7f]")
_DIGITS = re.compile(r"\b[0-9a-fA-F-]*\d[0-9a-fA-F-]*+|\d+")
# A form in at least this share of units is not rare at all.
_COMMON = 0.05


@dataclass(frozen=True, slots=True)
class _Form:
    """A prompt's surface, as items that can be counted across the baseline."""

    marks: Counter[str]
    gaps: Counter[str]
    """Whitespace other than one space, and invisible characters."""
    letters: Counter[str]
    """Kinds of letter outside ASCII."""
    ends: tuple[str, ...]
    triples: list[str]
    """Of the outline."""

    @classmethod
    def of(cls, query: Query) -> Self:
        text = kinds(query.text)
        shape = outline(text.strip())
        return cls(
            marks=Counter(_MARK.findall(shape)),
            gaps=Counter(gap[:3] for gap in _ODD_GAP.findall(text)),
            letters=Counter(() if text.isascii() else _OTHER_LETTER.findall(text)),
            ends=(
                f"starts {shape[:1]}",
                f"starts {shape[:3]}",
                f"ends {shape[-1:]}",
                f"ends {shape[-3:]}",
            ),
            triples=[*{shape[start : start + 3]: 0 for start in range(len(shape) - 2)}],
        )


@dataclass(frozen=True, eq=False)
class FormatAxis:
    name: ClassVar[AxisName] = "format"
    signals: ClassVar[dict[str, Signal]] = {
        "new_template": Signal(0.02),
        "new_system_prompt": Signal(0.02),
        "upper_case": Signal(0.01, weight=0.1),
        "lower_case": Signal(0.1, weight=0.1),
        "odd_spacing": Signal(0.1, weight=0.2),
        "markup": Signal(0.5, weight=0.2),
        "wrapping": Signal(1.0, weight=0.2),
        "other_script": Signal(0.05, weight=0.1),
        "odd_spelling": Signal(0.01, weight=0.2),
        "odd_layout": Signal(0.2, weight=0.1),
        "noise_words": Signal(0.2),
    }

    units: int
    forms: dict[str, int]
    """In how many units each item of a `_Form` stands."""
    templates: dict[str, int]
    systems: dict[str, int]
    ranges: dict[str, tuple[float, float]]
    spelling: Spelling
    order: WordOrder

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self:
        def items(query: Query) -> Iterable[str]:
            form = _Form.of(query)
            return *form.marks, *form.gaps, *form.letters, *form.ends, *form.triples

        return cls(
            units=len({query.unit for query in queries}),
            forms=count_units(queries, items),
            templates=count_units(queries, lambda query: [query.parts.template]),
            systems=count_units(queries, _system_sentences),
            ranges=usual_ranges([shares(query.text) for query in queries[:5_000]]),
            spelling=Spelling.fit(queries),
            order=WordOrder.fit(queries),
        )

    def measure(self, query: Query) -> Reading:
        form, mix, size = _Form.of(query), shares(query.text), len(query.text)
        new_template = float(len(unseen([query.parts.template], self.templates, query)))
        capitals = mix["upper_share"] * size
        signals = {
            "new_template": new_template,
            "new_system_prompt": math.log1p(len(self._new_system_sentences(query))),
            "upper_case": capitals / (size + 10),
            "lower_case": 0.0 if capitals or not query.text.islower() else math.log1p(size / 10),
            "odd_spacing": self._weigh(form.gaps, query, 0.2) / (len(query.terms) + 5),
            "markup": sum(
                self._rarity(mark, query) * math.sqrt(min(n, 9)) for mark, n in form.marks.items()
            ),
            "wrapping": sum(self._rarity(end, query) for end in form.ends),
            "other_script": self._weigh(form.letters, query) / (size + 10),
            "odd_spelling": sum(self.spelling.oddities(query).values())
            / (len(set(query.terms)) + 10),
            "odd_layout": sum(self._rarity(triple, query) for triple in form.triples)
            / math.sqrt(len(form.triples) + 5),
            "noise_words": self.order.noise(query),
        }
        gaps = form.gaps.total() / max(len(query.terms), form.gaps.total(), 1)
        return Reading(signals, mix | {"odd_space_share": gaps, "new_template": new_template})

    def explain(self, query: Query, code: str) -> str:
        form, text = _Form.of(query), query.text.strip()
        match code:
            case "new_template":
                return _template_change(query)
            case "new_system_prompt":
                return _system_change(self._new_system_sentences(query))
            case "upper_case" | "lower_case":
                share = shares(query.text)["upper_share"]
                usual = span(*self.ranges["upper_share"], ".0%")
                return f"{share:.0%} of its characters are capitals; usual is {usual}"
            case "odd_spacing":
                gaps = quoted(self._rarest(form.gaps, query), 3)
                return f"unusual spacing in {counted(form.gaps.total(), 'place')}: {gaps}"
            case "markup":
                return f"symbols that usual prompts seldom have: {self._rare_marks(form, query)}"
            case "wrapping":
                return f"begins or ends unlike usual prompts: {text[:16]!r} … {text[-16:]!r}"
            case "other_script":
                return (
                    f"has {self._rare_script(form, query)} letters, which usual prompts seldom do"
                )
            case _:
                return self._explain_wording(query, code, form)

    def _explain_wording(self, query: Query, code: str, form: _Form) -> str:
        if code == "odd_spelling":
            odd = self.spelling.oddities(query)
            words = quoted(sorted(odd, key=lambda word: -odd[word]))
            return f"another language, typos or gibberish: {words}"
        if code == "noise_words":
            odds = self.order.odds(query)
            stray = [query.tokens[place] for place in (-odds).argsort()[:4] if odds[place] > 1]
            return f"words that seem out of place: {quoted(stray) or 'several'}"
        known = len(form.triples) - len(unseen(form.triples, self.forms, query))
        return (
            f"an unusual pattern of punctuation, case and spacing: "
            f"{known / max(len(form.triples), 1):.0%} of it matches the baseline's forms"
        )

    def _rarity(self, item: str, query: Query) -> float:
        count = self.forms.get(item, 0) - query.in_fit
        common = _COMMON * self.units + 1
        return math.log(common / (count + 0.5)) if count + 0.5 < common else 0.0

    def _weigh(self, items: Counter[str], query: Query, least: float = 0.0) -> float:
        return sum(n * (least + self._rarity(item, query)) for item, n in items.items())

    def _rarest(self, items: Counter[str], query: Query) -> list[str]:
        return sorted(items, key=lambda item: -self._rarity(item, query))

    def _rare_marks(self, form: _Form, query: Query) -> str:
        rare = [mark for mark in self._rarest(form.marks, query) if self._rarity(mark, query)]
        written = {kinds(mark): mark for mark in query.text}
        return quoted([written.get(mark, mark) for mark in rare], 6)

    def _rare_script(self, form: _Form, query: Query) -> str:
        letter = max(
            form.letters, key=lambda k: form.letters[k] * self._rarity(k, query), default="é"
        )
        names = {"LATIN": "accented", "CJK": "Chinese or Japanese"}
        return names.get(script_of(letter)) or script_of(letter).capitalize()

    def _new_system_sentences(self, query: Query) -> list[str]:
        """None where either side has no system prompt, since many logs leave it out."""
        if not self.systems:
            return []
        known = _system_sentences(query)
        return [known[key] for key in unseen(known, self.systems, query)]


def _system_sentences(query: Query) -> dict[str, str]:
    return _keyed_sentences(both_ends(query.trace.system or "", 64_000))


@lru_cache(maxsize=64)
def _keyed_sentences(system: str) -> dict[str, str]:
    """By a hash that ignores dates and ids. Their number is there too, so that a cut shows."""
    parts = [part.strip() for part in sentences(system) if part.strip()]
    keyed = {
        f"{zlib.crc32(_DIGITS.sub('0', part).encode(errors='replace')):x}": part for part in parts
    }
    return keyed | {f"{len(parts)} sentences": ""} if parts else {}


def _system_change(new: list[str]) -> str:
    if written := [*filter(None, new)]:
        return (
            f"the system prompt has {counted(len(written), 'new sentence')}: {quoted(written, 1)}"
        )
    return "the system prompt has lost or repeated some of its usual sentences"


def _template_change(query: Query) -> str:
    if query.parts.core == query.trace.prompt:
        return "it lacks the template that usual prompts have"
    return "its template differs from the usual ones: a part is edited, added or missing"
