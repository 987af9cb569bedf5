"""The length axis: is the problem larger, smaller or more involved than usual?"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from oodguard._scoring.axes.base import Reading
from oodguard._scoring.axes.usual import usual_ranges
from oodguard._scoring.measures.base import Signal
from oodguard._scoring.measures.expectation import Expectation
from oodguard._scoring.measures.table import Floats
from oodguard._scoring.prompts.query import Query
from oodguard._scoring.text.words import counted, sentences, span, words
from oodguard._trace.records import AxisName

_QUESTION = re.compile(r"[?？؟]+(?!\w*=)")


@dataclass(frozen=True, eq=False)
class LengthAxis:
    name: ClassVar[AxisName] = "length"
    signals: ClassVar[dict[str, Signal]] = {
        "long_prompt": Signal(0.05),
        "short_prompt": Signal(0.05, weight=0.5),
        "long_for_topic": Signal(0.5, weight=0.3, fallback=True),
        "short_for_topic": Signal(0.5, weight=0.2, fallback=True),
        "many_parts": Signal(0.15, weight=0.3),
        "many_questions": Signal(0.3),
        "many_numbers": Signal(0.2, weight=0.3),
        "large_number": Signal(0.5),
    }

    ranges: dict[str, tuple[float, float]]
    similar: Expectation | None

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self:
        return cls(
            ranges=usual_ranges(map(_sizes, queries)),
            similar=Expectation.fit(queries, _log_words(queries), sizes=[0] * len(queries)),
        )

    def measure(self, queries: Sequence[Query]) -> list[Reading]:
        if not self.similar:
            return [_read(query, None) for query in queries]
        expected, spread = _for_topic(self.similar, queries)
        return [*map(_read, queries, ((_log_words(queries) - expected) / spread).tolist())]

    def explain(self, query: Query, code: str) -> str:
        sizes = _sizes(query)

        def against_usual(name: str, noun: str) -> str:
            return f"{counted(sizes[name], noun)}; usual is {span(*self.ranges[name])}"

        match code:
            case "long_for_topic" | "short_for_topic" if self.similar:
                expected, spread = _for_topic(self.similar, [query])
                usual = span(*np.expm1(np.r_[expected - 2 * spread, expected + 2 * spread]).clip(0))
                return f"{counted(query.words, 'word')}; similar prompts have {usual}"
            case "long_prompt" if sizes["prompt_characters"] / 12 > query.words:
                return against_usual("prompt_characters", "character")
            case "many_parts":
                return f"{against_usual('prompt_parts', 'part')} (sentences or lines)"
            case "many_questions" if sizes["prompt_questions"] > self.ranges["prompt_questions"][1]:
                return against_usual("prompt_questions", "question")
            case "many_questions":
                return (
                    f"goes on for {counted(_words_after_question(query), 'word')} after a question"
                )
            case "many_numbers":
                return against_usual("prompt_numbers", "number")
            case "large_number" if sizes["number_digits"] > self.ranges["number_digits"][1]:
                return f"a number with {against_usual('number_digits', 'digit')}"
            case "large_number":
                return f"a number with {against_usual('significant_digits', 'significant digit')}"
            case _:
                return against_usual("prompt_words", "word")


def _log_words(queries: Sequence[Query]) -> Floats:
    return np.array([math.log1p(query.words) for query in queries])


def _for_topic(similar: Expectation, queries: Sequence[Query]) -> tuple[Floats, Floats]:
    """Lengths within about 5% are alike. A prompt's own size cannot help to foretell it."""
    return similar.predict_one(queries, resolution=0.05, sizes=[0] * len(queries))


def _read(query: Query, deviation: float | None) -> Reading:
    sizes = _sizes(query)
    size = math.log1p(sizes["prompt_words"])
    signals = {
        # Characters count a little, so that a blob with no spaces is long too.
        "long_prompt": max(size, math.log1p(sizes["prompt_characters"] / 12)),
        "short_prompt": -size,
        "many_parts": math.log1p(sizes["prompt_parts"]),
        "many_questions": math.log(max(1, sizes["prompt_questions"]))
        + math.log1p(_words_after_question(query) / 10),
        "many_numbers": math.log1p(sizes["prompt_numbers"]),
        # Round numbers are easy at any size, so significant digits count as much again.
        "large_number": (sizes["number_digits"] + sizes["significant_digits"]) / 2,
    }
    if deviation is not None:
        signals |= {"long_for_topic": deviation, "short_for_topic": -deviation}
    return Reading(signals, sizes)


def _sizes(query: Query) -> dict[str, float]:
    numbers = [t.replace(",", "").replace(".", "") for t in query.tokens if t[0].isdigit()]
    unread = query.unread
    return {
        "prompt_words": query.words,
        "prompt_characters": float(len(query.parts.core)),
        "prompt_parts": len(sentences(query.text)) * unread,
        "prompt_questions": len(_QUESTION.findall(query.text)) * unread,
        "prompt_numbers": len(numbers) * unread,
        "number_digits": float(max([0, *map(len, numbers)])),
        "significant_digits": float(max([0, *[len(n.strip("0")) for n in numbers]])),
    }


def _words_after_question(query: Query) -> int:
    first = _QUESTION.search(query.text)
    return len(words(query.text[first.end() :])) if first else 0
