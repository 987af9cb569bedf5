"""What anyone says of an answer: a person, another model, a probe, a judge or an evaluation."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from oodguard._scoring.text.answers import same_answer
from oodguard._trace.records import Trace

Rater = Literal["verdict", "opinion", "probe", "score"]

LOG, FEEDBACK, REVIEW = "log", "feedback", "review"
"""The names of verdicts: in the trace's own row, from the application, and from the queue."""

_VERDICTS = {LOG: "the log's verdicts", FEEDBACK: "feedback", REVIEW: "the review's sample"}
_OTHERS = {"opinion": "second opinions of '{}'", "probe": "probes of '{}'", "score": "score '{}'"}
_LONGEST_NAME = 64


class Series(NamedTuple):
    """Ratings that can be compared with each other."""

    rater: Rater
    name: str

    @property
    def is_volunteered(self) -> bool:
        """Whether someone else chose which calls to judge, perhaps because they were wrong."""
        return self.rater == "verdict" and self.name != REVIEW

    def __str__(self) -> str:
        """What its ratings are, as the subject of a sentence."""
        name = self.name.partition("\n")[0][:_LONGEST_NAME]
        return _VERDICTS[name] if self.rater == "verdict" else _OTHERS[self.rater].format(name)


@dataclass(frozen=True, slots=True)
class Rating:
    rater: Rater
    name: str
    """The score's, the target's or the verdict's, as `series_name` gives it."""
    value: float | None
    """A score is on any scale. For the others 1 is wrong, a disagreement or wholly unsteady.
    None takes an earlier one back."""
    chance: float | None = 1.0
    """With which a random sample took the call, or 1 where oodguard did not choose it. None for
    one that was picked only for being suspect, and so says nothing of the traffic."""
    good: Literal["high", "low"] | None = None
    """Of a score from 0 to 1 whose meaning is known, such as a judge's."""

    @property
    def series(self) -> Series:
        return Series(self.rater, self.name)


def series_name(name: str, *asked: str | None) -> str:
    """Another question or model begins a new series, or the change would pass for drift."""
    return "\n".join([name, *filter(None, asked)])


def says_correct(trace: Trace) -> bool | None:
    """What a trace says of itself, through `correct` or `expected`."""
    if trace.correct is not None or not trace.expected or trace.answer is None:
        return trace.correct
    # A tool call is an answer, and not one that text can be compared with.
    called = trace.tool_calls and not trace.answer
    return None if called else same_answer(trace.answer, trace.expected)


def own_ratings(trace: Trace) -> list[Rating]:
    """Those in its row."""
    ratings = [Rating("score", name, value) for name, value in trace.scores.items()]
    if (correct := says_correct(trace)) is not None:
        ratings.append(Rating("verdict", LOG, float(not correct)))
    return ratings
