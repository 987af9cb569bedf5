"""What each side scored on a group of questions."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from oodguard._audit.grading import PARTS, Grade
from oodguard._audit.intervals import LEVEL, Estimate, difference_of, mean_of
from oodguard._audit.plan import Question
from oodguard._audit.styles import Style

Places = Sequence[int]
"""Of questions, in the audit's list of them."""

METRICS = ("exact_match", "edit_distance", "bleu")


@dataclass(frozen=True, slots=True)
class Measures:
    replies: int
    accuracy: Estimate
    change: Estimate | None
    """In accuracy, from the same rows as they are and in the first style."""
    output_tokens: float | None
    """The mean, where the target counts them."""
    parts: Mapping[str, Mapping[str, Estimate]]
    """By part of the reply, then by metric."""


@dataclass(frozen=True, slots=True)
class Slice:
    label: str
    position: float | None
    """Where it lies on an axis of numbers."""
    sides: tuple[Measures | None, ...]
    """None for a side that gave no reply here."""
    difference: Estimate | None
    """In accuracy: the first side's less the second's, on the questions that both answered."""


@dataclass(frozen=True, slots=True)
class Group:
    label: str
    places: Places
    position: float | None = None


class Sheet:
    """Every question, with each side's grade for it, or None where its call failed."""

    def __init__(
        self, questions: Sequence[Question], grades: Sequence[Sequence[Grade | None]]
    ) -> None:
        self.questions, self.grades = questions, grades
        self._style = questions[0].style
        self.plain = self.where(lambda question: not question.change, self._style)
        self._plain_accuracy = [self._by_row(side) for side in range(len(grades))]

    def where(self, test: Callable[[Question], object], style: Style | None = None) -> list[int]:
        return [
            place
            for place, question in enumerate(self.questions)
            if test(question) and style in (None, question.style)
        ]

    def changed(self, family: str) -> list[int]:
        return self.where(lambda question: question.change and question.change.family == family)

    def graded(self, side: int, places: Places) -> list[Grade]:
        return [grade for place in places if (grade := self.grades[side][place])]

    def accuracy(self, side: int, places: Places, level: float = LEVEL) -> Estimate | None:
        return mean_of(((grade.unit, grade.right) for grade in self.graded(side, places)), level)

    def change(self, side: int, places: Places) -> Estimate | None:
        plain = self._plain_accuracy[side]
        return difference_of(
            (grade.unit, grade.right - plain[grade.question.row.digest])
            for grade in self.graded(side, places)
            if grade.question.row.digest in plain
        )

    def difference(self, places: Places, level: float = LEVEL) -> Estimate | None:
        if len(self.grades) < 2:
            return None
        pairs = ((self.grades[0][place], self.grades[1][place]) for place in places)
        return difference_of(((a.unit, a.right - b.right) for a, b in pairs if a and b), level)

    def wrong_reasoning(self, side: int) -> Estimate | None:
        """The share of right answers with a flaw, among those whose reasoning can be read."""
        grades = self.graded(side, self.plain)
        return mean_of((g.unit, bool(g.flaw)) for g in grades if g.right and g.reply.reasoning)

    def measure(self, group: Group) -> Slice:
        sides = tuple(self._measures(side, group.places) for side in range(len(self.grades)))
        return Slice(group.label, group.position, sides, self.difference(group.places))

    def _measures(self, side: int, places: Places) -> Measures | None:
        if not (accuracy := self.accuracy(side, places)):
            return None
        grades = self.graded(side, places)
        tokens = [grade.reply.output_tokens for grade in grades if grade.reply.output_tokens]
        varied = all(
            grade.question.change or grade.question.style != self._style for grade in grades
        )
        return Measures(
            replies=len(grades),
            accuracy=accuracy,
            change=self.change(side, places) if varied else None,
            output_tokens=fmean(tokens) if tokens else None,
            parts={part: found for part in PARTS if (found := _metrics(grades, part))},
        )

    def _by_row(self, side: int) -> dict[str, float]:
        answers = defaultdict(list)
        for grade in self.graded(side, self.plain):
            answers[grade.question.row.digest].append(grade.right)
        return {row: fmean(rights) for row, rights in answers.items()}


def _metrics(grades: Sequence[Grade], part: str) -> dict[str, Estimate]:
    scored = [(grade.unit, grade.parts[part]) for grade in grades if part in grade.parts]
    return {
        metric: estimate
        for metric in METRICS
        if (estimate := mean_of((unit, getattr(scores, metric)) for unit, scores in scored))
    }
