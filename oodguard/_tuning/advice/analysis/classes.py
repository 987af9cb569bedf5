"""Macro-F1, for tasks whose answers are classes."""

from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np

from oodguard._core.intervals import LEVEL, Bounds
from oodguard._scoring.text.answers import same_answer
from oodguard._tuning.advice.analysis.outcomes import Floats, Outcomes, first_rows

# Room for the intents of a large assistant.
_MOST_CLASSES = 200
# More numbers than a rating scale has are results of sums.
_MOST_NUMBERS = 11
# Answers are classes if nearly all of them recur this often.
_LEAST_A_CLASS = 3
_NEARLY_ALL = 0.95
# Comparisons of an oddly written answer with a class's name, which are slow.
_MOST_READINGS = 4_000
# Ten draws lie beyond each end of the interval.
_DRAWS = 400
_NO_CLASS = -1


@dataclass(frozen=True, slots=True)
class Classes:
    names: tuple[str, ...] = ()
    why_not: str | None = None
    """Why there is no macro-F1. Then there are no names."""


def classes_of(outcomes: Outcomes) -> Classes:
    truths = _truths(outcomes)
    known = np.array([truth is not None for truth in truths])
    if known.mean() < _NEARLY_ALL:
        return Classes(why_not="the true class of some answers is unknown: give `expected`")
    of_questions = (truths[row] for row in first_rows(outcomes.question))
    counts = Counter(filter(None, of_questions))
    common = sum(count for count in counts.values() if count >= _LEAST_A_CLASS)
    numbers = sum(not any(map(str.isalpha, name)) for name in counts)
    if (
        not 2 <= len(counts) <= _MOST_CLASSES
        or numbers > _MOST_NUMBERS
        or common < _NEARLY_ALL * counts.total()
    ):
        return Classes(why_not="the answers are not a few recurring classes")
    if not any(outcomes.answer):
        return Classes(why_not="the answers were not recorded")
    return Classes(tuple(sorted(set(filter(None, truths)))))


def macro_f1(
    outcomes: Outcomes, classes: Classes, rng: np.random.Generator
) -> tuple[float, Bounds] | None:
    """The mean over the true classes that occur, with a Bayesian bootstrap's interval."""
    if not classes.names or not (confusions := _confusions(outcomes, classes.names)):
        return None
    true, said = np.array(list(confusions)).T
    counts = np.array(list(confusions.values()), float)
    present = np.unique(true)
    is_true, is_said = true[:, None] == present, said[:, None] == present

    def score(weights: Floats, unseen_right: Floats, unseen_wrong: Floats) -> Floats:
        hits = 2 * (weights @ (is_true & is_said) + unseen_right)
        both = weights @ is_true + weights @ is_said + 2 * (unseen_right + unseen_wrong)
        return np.asarray(np.mean(hits / np.maximum(both, 1e-12), axis=-1))

    none = np.zeros(1)
    value = float(score(counts, none, none))
    draws = rng.gamma(counts * outcomes.units / len(outcomes), size=(_DRAWS, len(counts)))
    # One more unit, wrong for the low end and right for the high, keeps a small sample's wide.
    unseen = rng.gamma(1 / len(present), size=(_DRAWS, len(present)))
    low = float(np.quantile(score(draws, none, unseen), LEVEL / 2))
    high = float(np.quantile(score(draws, unseen, none), 1 - LEVEL / 2))
    return value, (min(low, value), max(high, value))


def _confusions(outcomes: Outcomes, names: tuple[str, ...]) -> Counter[tuple[int, int]]:
    """How often each true class got each answer. The verdict decides whether the two agree."""
    numbers = {name: number for number, name in enumerate(names)}
    readings = iter(range(_MOST_READINGS // len(names)))

    @cache
    def class_of(answer: str | None) -> int:
        if answer is None or _plain(answer) in numbers or next(readings, None) is None:
            return numbers.get(_plain(answer) or "", _NO_CLASS)
        return next((numbers[name] for name in names if same_answer(answer, name)), _NO_CLASS)

    confusions: Counter[tuple[int, int]] = Counter()
    rows = zip(_truths(outcomes, names), outcomes.answer, outcomes.correct, strict=True)
    for truth, answer, correct in rows:
        if truth is not None:
            true = numbers[truth]
            said = true if correct else class_of(answer)
            confusions[true, said if correct or said != true else _NO_CLASS] += 1
    return confusions


def _truths(outcomes: Outcomes, classes: tuple[str, ...] = ()) -> list[str | None]:
    """A right answer shows its class, and so does a wrong one where there are just two.

    A part of the rows needs the `classes` of the whole: its right answers may all be of one.
    """
    rows = list(zip(outcomes.truth, outcomes.answer, outcomes.correct, strict=True))
    truths = [_plain(truth or (answer if correct else None)) for truth, answer, correct in rows]
    if len(seen := set(classes or filter(None, truths))) != 2:
        return truths
    other: dict[str | None, str] = dict(zip(sorted(seen), sorted(seen, reverse=True), strict=True))
    return [truth or other.get(_plain(row[1])) for truth, row in zip(truths, rows, strict=True)]


def _plain(answer: str | None) -> str | None:
    return answer and (answer.casefold().strip(" .\"'()*") or answer)
