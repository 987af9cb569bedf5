"""The style of a text: its mix of characters, its common words and marks, its start and end.

What is measured is how these traits depart from those for similar prompts. How far they do is
scored. In which direction, as a vector, is what shows that many replies have changed alike.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from oodguard._scoring.measures.base import Measure, Scoring, Signal, completed
from oodguard._scoring.measures.expectation import Expectation
from oodguard._scoring.measures.lengths import answer_text, has_comparable_reasoning, reasoning_text
from oodguard._scoring.measures.prose import reply_of
from oodguard._scoring.measures.table import Columns, Floats
from oodguard._scoring.prompts.query import Query, in_batches
from oodguard._scoring.text.shapes import shares
from oodguard._scoring.text.words import UNSPACED, both_ends, quoted
from oodguard._trace.records import Trace

FULL_LENGTH = 127
"""No style vector is longer, so that no one text can move a window far. It fits a byte."""

# In characters. A longer text would use nearly every common word, and so say less.
_READ = 2_000
_TOKEN = re.compile(rf"[{UNSPACED}]|[^\W\d_{UNSPACED}]{{1,20}}|\d+|\*\*|\n\n|[^\w ]")
# A habit is in this share of the texts, or a window of a few dozen calls would not have it once.
_LEAST_SHARE = 0.04
# Enough texts to tell that share, and habits few enough for a small baseline to tell their ties.
_MOST_TEXTS, _MOST_HABITS = 1_000, 96
# A word that comes with the prompt's more often than this tells the topic, and not the style.
_MOST_ECHOED = 0.6
# A model that never used these marks would otherwise show nothing when its successor does.
_MARKS = ("\n", "\n\n", "**", "#", "\\", "`", "-", ":", "{", "!", "Step", "I")
_CHARACTERS = {
    "upper_share": "capitals",
    "digit_share": "digits",
    "symbol_share": "symbols",
    "space_share": "spaces",
    "line_share": "line breaks",
    "non_ascii_share": "non-ASCII characters",
}
# A trait that the baseline never varies is taken to vary as a habit of one text in fifty does.
_LEAST_VARIANCE = 0.02
# Shares enter by their square roots, scaled so that the least deviation is 0.02 in the root.
_ROOT_SCALE = math.sqrt(_LEAST_VARIANCE) / 0.02
# Where the baseline's texts are all alike, one small slip must still not be a full-length vector.
_LEAST_RADIUS = 2.0

# How a reply is laid out, which tells models apart in any language: numbered lists, bullets, bold
# type, headings, a line that leads in to a block, and spaces at the end of a line.
_LAYOUT = [*map(re.compile, (r"\n *\d+[.)] ", r"\n *[-*•] ", r"\*\*", r"\n#", r"[:：]\n", r" \n"))]
LAYOUT_WIDTH = len(_LAYOUT) + 2
"""So many leading parts of a style vector rest on the layout and the size of the text alone."""

Text = Callable[[Trace], str]


def habits(text: str) -> set[str]:
    """
    >>> sorted(habits("So: 12 eggs."))
    ['.', '.$', '0', ':', 'So', '^So', 'eggs']
    """
    tokens = _TOKEN.findall(both_ends(text, _READ))
    if not tokens:
        return set()
    found = {"0" if token[0].isdigit() else token for token in set(tokens)}
    first, last = ("0" if token[0].isdigit() else token for token in (tokens[0], tokens[-1]))
    return found | {f"^{first}", f"{last}$"}


@dataclass(frozen=True, eq=False)
class Style:
    vocabulary: list[str]
    norm: Expectation
    deviations: Floats
    """The standard deviation of each trait's error. Not the layout's: length has its own score."""
    whitening: Floats
    radius: float
    """The length of a whitened error that makes a full-length vector: the usual one."""

    @classmethod
    def fit(cls, queries: Sequence[Query], text: Text) -> Self | None:
        vocabulary = _vocabulary(queries[:: len(queries) // _MOST_TEXTS + 1], text)
        traits = _traits(queries, text, vocabulary)
        if not (norm := Expectation.fit(queries, traits)):
            return None
        errors = traits - np.vstack([norm.predict(some)[0] for some in in_batches(queries)])
        covariance = np.cov(errors, rowvar=False)
        own = np.diag(covariance)
        # With few texts for each trait, most correlations are noise.
        trust = len(errors) / (len(errors) + 2 * len(own))
        shrunk = trust * covariance + np.diag((1 - trust) * own + _LEAST_VARIANCE)
        # Triangular, so that each part of a vector rests only on the traits up to its own.
        whitening = np.linalg.inv(np.linalg.cholesky(shrunk)).T
        radius = float(np.median(np.linalg.norm(errors @ whitening, axis=1)))
        deviations = np.sqrt(own + _LEAST_VARIANCE)[LAYOUT_WIDTH:]
        return cls(vocabulary, norm, deviations, whitening, max(radius, _LEAST_RADIUS))

    def compare(self, queries: Sequence[Query], text: Text) -> tuple[Floats, Floats]:
        """Each text's traits, and those for similar prompts."""
        return _traits(queries, text, self.vocabulary), self.norm.predict(queries)[0]


def _vocabulary(queries: Sequence[Query], text: Text) -> list[str]:
    counts, echoes = Counter[str](), Counter[str]()
    for query in queries:
        used = habits(text(reply_of(query)))
        counts.update(used)
        echoes.update(used & habits(query.text))
    least = max(_LEAST_SHARE * len(queries), 2)
    own = [h for h, count in counts.items() if count >= least and echoes[h] <= _MOST_ECHOED * count]
    own.sort(key=lambda habit: (-counts[habit], habit))
    return [*dict.fromkeys([*_MARKS, *own])][:_MOST_HABITS]


def _traits(queries: Sequence[Query], text: Text, vocabulary: Sequence[str]) -> Floats:
    """The layout, one for each of `_CHARACTERS`, and then 1 or 0 for each habit."""
    first_habit = LAYOUT_WIDTH + len(_CHARACTERS)
    places = {habit: n for n, habit in enumerate(vocabulary, first_habit)}
    traits = np.zeros((len(queries), first_habit + len(vocabulary)))
    for row, query in zip(traits, queries, strict=True):
        said = text(reply_of(query))
        mix = shares(read := both_ends(said, _READ))
        row[:first_habit] = [
            math.log1p(len(said)),
            math.log1p(said.count("\n\n")),
            *(mark.search(read) is not None for mark in _LAYOUT),
            *(_ROOT_SCALE * math.sqrt(mix[name]) for name in _CHARACTERS),
        ]
        row[[places[habit] for habit in habits(said) & places.keys()]] = 1
    return traits


def _measure(style: Style | None, queries: Sequence[Query], part: str, text: Text) -> Columns:
    if not style:
        return {}
    errors = np.subtract(*style.compare(queries, text))
    white = errors @ style.whitening
    lengths = np.maximum(np.linalg.norm(white, axis=1, keepdims=True), style.radius)
    vectors = np.rint(white / lengths * FULL_LENGTH).astype(np.int8)
    vectors[~vectors.any(axis=1), 0] = 1  # All zero is kept for "no text".
    if part == "answer":  # No single answer is scored on its style.
        return {"answer_style": vectors}
    # Not whitened: that flatters the rows it was fitted to, and the flag's threshold may use them.
    distances = np.linalg.norm(errors[:, LAYOUT_WIDTH:] / style.deviations, axis=1)
    return {"reasoning_style": vectors, "reasoning_style_distance": distances}


def _explain(style: Style | None, query: Query) -> str:
    assert style, "only then is there a distance to explain"
    traits, expected = (each[0, LAYOUT_WIDTH:] for each in style.compare([query], reasoning_text))
    furthest = int((abs(traits - expected) / style.deviations).argmax())
    seen, usual = traits[furthest], max(expected[furthest], 0)
    if furthest < len(_CHARACTERS):
        noun = [*_CHARACTERS.values()][furthest]
        return (
            f"the reasoning is built differently: {(seen / _ROOT_SCALE) ** 2:.1%} {noun}; "
            f"similar prompts get about {(usual / _ROOT_SCALE) ** 2:.1%}"
        )
    habit = _in_words(style.vocabulary[furthest - len(_CHARACTERS)], seen=bool(seen))
    return (
        f"the reasoning is worded differently: it does {habit}; "
        f"for similar prompts about {min(usual, 1):.0%} do"
    )


def _in_words(habit: str, *, seen: bool) -> str:
    """A word that the text lacks is another user's, and a quote of it would outlive `forget`.

    >>> [_in_words(habit, seen=True) for habit in ("^So", "0$")]
    ["open with 'So'", 'end with a number']
    >>> [_in_words(habit, seen=False) for habit in ("$", "^Ana")]
    ["not use '$'", 'not open with a certain word']
    """
    verb = "use"
    if len(habit) > 1 and habit[0] == "^":
        verb, habit = "open with", habit[1:]
    elif len(habit) > 1 and habit[-1] == "$":
        verb, habit = "end with", habit[:-1]
    what = "a number" if habit == "0" else quoted([habit])
    if seen:
        return f"{verb} {what}"
    return f"not {verb} {'a certain word' if habit.isalpha() else what}"


def _has_answer(query: Query) -> bool:
    """Lost reasoning may have moved into the answer, which then has no length of its own."""
    swollen = query.columns.get("reasoning_lost") and "answer_ratio" not in query.columns
    return completed(query.trace) and bool(answer_text(query.trace)) and not swollen


REASONING_STYLE = Measure(
    applies=has_comparable_reasoning,
    fit=partial(Style.fit, text=reasoning_text),
    measure=partial(_measure, part="reasoning", text=reasoning_text),
    columns=("reasoning_style", "reasoning_style_distance"),
    scorings={
        "odd_reasoning": Scoring(
            axis="reasoning",
            column="reasoning_style_distance",
            signal=Signal(0.5, weight=0.2),
            explain=_explain,
        )
    },
)

ANSWER_STYLE = Measure(
    applies=_has_answer,
    fit=partial(Style.fit, text=answer_text),
    measure=partial(_measure, part="answer", text=answer_text),
    columns=("answer_style",),
)
