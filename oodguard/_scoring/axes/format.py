"""The format axis: is the prompt written or wrapped differently? Embeddings do not see this."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

from oodguard._scoring.axes.base import Reading
from oodguard._scoring.axes.spelling import Spelling, WordOrder
from oodguard._scoring.axes.usual import count_units, unseen, usual_ranges
from oodguard._scoring.measures.base import Signal
from oodguard._scoring.prompts.query import Query
from oodguard._scoring.prompts.templates import undated
from oodguard._scoring.text.shapes import kinds, outline, script_of, shares
from oodguard._scoring.text.words import both_ends, counted, quoted, sentences, span
from oodguard._trace.memo import memoised
from oodguard._trace.records import AxisName

_BLANK = r"\s\x00-\x08\u00ad\u200b-\u200f\u2060\ufeff"
_ODD_GAP = re.compile(rf"(?! [^{_BLANK}])[{_BLANK}]+")
_MARK = re.compile(rf"[^\w{_BLANK}]|_")
_OTHER_LETTER = re.compile(r"[^\W\x00-\x7f]")
_NUMBER_OR_ID = re.compile(r"(?<![\da-fA-F-])[a-fA-F-]*+\d[\da-fA-F-]*+")
# A form in at least this share of units is not rare at all.
_COMMON = 0.05
# Even on a new topic, a prompt shares its small words with a baseline in the same language.
_FOREIGN_WORDS = 6
# Typos leave most words known. Another language leaves only names and a few chance matches.
_FOREIGN_SHARE = 0.7
_SCRIPT_NAMES = {"LATIN": "accented", "CJK": "Chinese or Japanese"}


class _Form(NamedTuple):
    """A prompt's surface, as items that can be counted across the baseline."""

    marks: dict[str, int]
    gaps: dict[str, int]
    """Whitespace other than one space, and invisible characters."""
    letters: dict[str, int]
    """Kinds of letter outside ASCII."""
    ends: tuple[str, ...]
    triples: list[str]
    """Of the outline."""

    @classmethod
    def of(cls, query: Query) -> Self:
        text = kinds(query.text)
        shape = outline(text.strip())
        return cls(
            marks=_tally(_MARK.findall(shape)),
            gaps=_tally([gap[:3] for gap in _ODD_GAP.findall(text)]),
            letters={} if text.isascii() else _tally(_OTHER_LETTER.findall(text)),
            ends=(
                f"starts {shape[:1]}",
                f"starts {shape[:3]}",
                f"ends {shape[-1:]}",
                f"ends {shape[-3:]}",
            ),
            triples=[*{shape[start : start + 3]: 0 for start in range(len(shape) - 2)}],
        )


class _Rarities(dict[str, float]):
    """How rare each item of a `_Form` is, worked out when it is first met."""

    def __init__(self, counts: dict[str, int], units: int, *, own: bool) -> None:
        self._counts, self._common, self._own = counts, _COMMON * units + 1, own

    def __missing__(self, item: str) -> float:
        # A repeat in another case or spacing has items that its unit's fit row does not.
        count = max(self._counts.get(item, 0) - self._own, 0)
        rarity = max(math.log(self._common / (count + 0.5)), 0.0)
        if item in self._counts:  # Unknown items are endless.
            self[item] = rarity
        return rarity


@dataclass(frozen=True, eq=False)
class FormatAxis:
    name: ClassVar[AxisName] = "format"
    signals: ClassVar[dict[str, Signal]] = {
        "new_template": Signal(0.05),
        "new_system_prompt": Signal(0.02),
        "upper_case": Signal(0.01, weight=0.1),
        "lower_case": Signal(0.1, weight=0.1),
        "odd_spacing": Signal(0.1, weight=0.2),
        "odd_whitespace": Signal(1.5, weight=0.1),
        "markup": Signal(0.5, weight=0.2),
        "wrapping": Signal(1.0, weight=0.2),
        "other_script": Signal(0.02, weight=0.2),
        "other_language": Signal(0.01, weight=0.2),
        "odd_spelling": Signal(0.01, weight=0.2),
        "odd_layout": Signal(0.2, weight=0.1, fallback=True),
        "noise_words": Signal(0.2, strays=0.02),
    }

    units: int
    forms: dict[str, int]
    """In how many units each item of a `_Form` stands."""
    templates: dict[str, int]
    systems: dict[str, int]
    ranges: dict[str, tuple[float, float]]
    spelling: Spelling
    order: WordOrder
    least_similarity: float
    """A prompt with no neighbour this near is off the usual topics."""

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self:
        def items(query: Query) -> Iterable[str]:
            form = _Form.of(query)
            return *form.marks, *form.gaps, *form.letters, *form.ends, *form.triples

        nearest = sorted(float(query.similarities[0]) for query in queries)
        return cls(
            units=len({query.unit for query in queries}),
            forms=count_units(queries, items),
            templates=count_units(queries, lambda query: query.parts.template),
            systems=count_units(queries, _system_sentences),
            ranges=usual_ranges([shares(query.text) for query in queries[:5_000]]),
            spelling=Spelling.fit(queries),
            order=WordOrder.fit(queries),
            least_similarity=nearest[len(nearest) // 100] - 0.1,
        )

    def measure(self, queries: Sequence[Query]) -> list[Reading]:
        return [*map(self._read, queries, self.order.noise(queries))]

    def _read(self, query: Query, noise: float) -> Reading:
        form, mix, size = _Form.of(query), shares(query.text), len(query.text)
        changes = len(unseen(query.parts.template, self.templates, query))
        capitals, gaps = mix["upper_share"] * size, sum(form.gaps.values())
        rarity = self._rarities[query.in_fit]
        signals = {
            "new_template": changes * (1.0 + query.parts.loose),
            "new_system_prompt": math.log1p(len(self._new_system_sentences(query))),
            "upper_case": capitals / (size + 10),
            "lower_case": 0.0 if capitals or not query.text.islower() else math.log1p(size / 10),
            "odd_spacing": gaps / (len(query.terms) + 5),
            "odd_whitespace": _weigh(form.gaps, rarity),
            "markup": _weigh(form.marks, rarity),
            "wrapping": sum(map(rarity.__getitem__, form.ends)),
            "other_script": sum(n * rarity[kind] for kind, n in form.letters.items()) / (size + 10),
            "odd_layout": sum(map(rarity.__getitem__, form.triples))
            / math.sqrt(len(form.triples) + 5),
            **self._wording(query, noise),
        }
        odd = gaps / max(len(query.terms), gaps, 1)
        return Reading(signals, mix | {"odd_space_share": odd, "new_template": float(changes > 0)})

    def _wording(self, query: Query, noise: float) -> dict[str, float]:
        """A new topic brings new words too. Those are the task axis's to report."""
        oddities, distinct = self.spelling.oddities(query), len(set(query.terms))
        misspelt = sum(oddities.values()) / (distinct + 10)
        foreign = len(oddities) >= max(_FOREIGN_WORDS, _FOREIGN_SHARE * distinct)
        on_topic = query.similarities[0] >= self.least_similarity
        return {
            "other_language": misspelt if foreign else 0.0,
            "odd_spelling": misspelt if on_topic and not foreign else 0.0,
            "noise_words": noise if on_topic and not foreign else -1.0,
        }

    def explain(self, query: Query, code: str) -> str:
        match code:
            case "new_template":
                return _template_change(query)
            case "new_system_prompt":
                return _system_change(self._new_system_sentences(query))
            case "upper_case" | "lower_case":
                share = shares(query.text)["upper_share"]
                usual = span(*self.ranges["upper_share"], ".0%")
                return f"{share:.0%} of its characters are capitals; usual is {usual}"
            case "other_language" | "odd_spelling":
                odd = self.spelling.oddities(query)
                words = quoted(sorted(odd, key=lambda word: -odd[word]))
                if code == "other_language":
                    return f"hardly a word is in the baseline's language: {words}"
                return f"words spelled unlike the baseline's: {words}"
            case "noise_words":
                odds = self.order.odds([query])
                stray = [query.tokens[place] for place in (-odds).argsort()[:4] if odds[place] > 1]
                return f"words that seem out of place: {quoted(stray) or 'several'}"
            case _:
                return self._explain_form(query, code, _Form.of(query))

    def _explain_form(self, query: Query, code: str, form: _Form) -> str:
        match code:
            case "odd_spacing":
                gaps = Counter(form.gaps)
                usual = quoted([gap for gap, _ in gaps.most_common(2)])
                return f"unusual spacing in {counted(gaps.total(), 'place')}: {usual}"
            case "odd_whitespace":
                rare = quoted(self._rare(form.gaps, query), 3)
                return f"whitespace or invisible characters that usual prompts seldom have: {rare}"
            case "markup":
                written = {kinds(mark): mark for mark in query.text}
                rare = quoted([written[mark] for mark in self._rare(form.marks, query)], 6)
                return f"symbols that usual prompts seldom have: {rare}"
            case "wrapping":
                text = query.text.strip()
                shown = repr(text) if len(text) <= 40 else f"{text[:16]!r} … {text[-16:]!r}"
                return f"begins or ends unlike usual prompts: {shown}"
            case "other_script":
                script = script_of(next(iter(self._rare(form.letters, query)), "é"))
                name = _SCRIPT_NAMES.get(script) or script.capitalize()
                return f"has {name} letters, which usual prompts seldom do"
            case _:
                new = len(unseen(form.triples, self.forms, query)) / max(len(form.triples), 1)
                return (
                    "an unusual pattern of punctuation, case and spacing: "
                    f"{1 - new:.0%} of it matches the baseline's forms"
                )

    @cached_property
    def _rarities(self) -> dict[bool, _Rarities]:
        """By `Query.in_fit`."""
        return {own: _Rarities(self.forms, self.units, own=own) for own in (False, True)}

    def _rare(self, items: dict[str, int], query: Query) -> list[str]:
        """The items that are rare at all, weightiest first."""
        rarity = self._rarities[query.in_fit]
        weights = {item: rarity[item] * math.sqrt(n) for item, n in items.items()}
        return sorted(filter(weights.get, weights), key=lambda item: -weights[item])

    def _new_system_sentences(self, query: Query) -> list[str]:
        """None where either side has no system prompt, since many logs leave it out."""
        if not self.systems:
            return []
        known = _system_sentences(query)
        return [known[key] for key in unseen(known, self.systems, query)]


def _tally(items: Iterable[str]) -> dict[str, int]:
    """As a `Counter`, which takes longer to make than most prompts do to count."""
    counts: dict[str, int] = {}
    for item in items:
        counts[item] = counts.get(item, 0) + 1
    return counts


def _weigh(items: dict[str, int], rarity: _Rarities) -> float:
    return sum([rarity[item] * math.sqrt(min(n, 9)) for item, n in items.items()])


def _system_sentences(query: Query) -> dict[str, str]:
    system = query.trace.system if query.parts.system is None else query.parts.system
    return _keyed_sentences(both_ends(system or "", 64_000))


@memoised
def _keyed_sentences(system: str) -> dict[str, str]:
    """By a hash that ignores dates and ids. Their number is there too, so that a cut shows."""
    parts = [part.strip() for part in sentences(system) if part.strip()]
    plain = (_NUMBER_OR_ID.sub("0", undated(part)).encode(errors="replace") for part in parts)
    keyed = {f"{zlib.crc32(text):x}": part for text, part in zip(plain, parts, strict=True)}
    return keyed | {f"{len(parts)} sentences": ""} if parts else {}


def _system_change(new: list[str]) -> str:
    if written := [*filter(None, new)]:
        return (
            f"the system prompt has {counted(len(written), 'new sentence')}: {quoted(written, 1)}"
        )
    return "the system prompt has lost or repeated some of its usual sentences"


def _template_change(query: Query) -> str:
    if query.parts.core == query.parts.whole:
        return "it lacks the template that usual prompts have"
    return "its template differs from the usual ones: a part is edited, added or missing"
