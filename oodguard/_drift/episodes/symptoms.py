"""For each signal: which calls show it, and how to say so."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oodguard._drift.monitors.collapse import COLLAPSED
from oodguard._drift.monitors.observations import CHECKS, INPUT_AXES, ODD, Floats, Observations

_TOPIC_GROWTH = 1.3


@dataclass(frozen=True, slots=True)
class Symptom:
    phrase: str
    """Follows a percentage."""
    shows: Callable[[Observations], Floats]
    """1 or 0 for each call, and NaN where it does not apply."""


def symptom_of(signal: str, since: Observations, usual: Observations) -> Symptom:
    """`since` is the traffic since the onset, from which a window test's direction is read."""
    if signal == "mix":
        return _grown_topics(since, usual)
    if signal.endswith("_style"):
        return _new_style(signal, since, usual)
    return _FIXED[signal]


def topic_shares(calls: Observations, usual: Observations) -> Floats:
    count = int(usual.topics.max()) + 1
    return np.bincount(calls.topics, minlength=count)[:count] / max(len(calls), 1)


def _above(values: Floats, mark: float) -> Floats:
    return np.where(np.isnan(values), np.nan, values > mark)


def _grown_topics(since: Observations, usual: Observations) -> Symptom:
    grown = np.flatnonzero(topic_shares(since, usual) > _TOPIC_GROWTH * topic_shares(usual, usual))
    return Symptom(
        "in the topics that grew", lambda calls: np.isin(calls.topics, grown).astype(np.float64)
    )


def _new_style(column: str, since: Observations, usual: Observations) -> Symptom:
    direction = getattr(since, column).sum(axis=0, dtype=np.float64)

    def leaning(calls: Observations) -> Floats:
        styles = getattr(calls, column)
        return np.where(styles.any(axis=1), styles @ direction, np.nan)

    mark = float(np.nanquantile(leaning(usual), 0.95))
    part = "reasoning" if column == "reasoning_style" else "answers"
    return Symptom(f"with {part} in a new style", lambda calls: _above(leaning(calls), mark))


def _axis(column: int) -> Symptom:
    return Symptom(
        f"unusual on the {INPUT_AXES[column]} axis",
        lambda calls: _above(calls.oddness[:, column], ODD - 1e-9),
    )


def _check(code: str, phrase: str) -> Symptom:
    return Symptom(phrase, lambda calls: calls.checks[:, CHECKS.index(code)])


def _length(phrase: str, column: str, sign: int, mark: float = math.log(2)) -> Symptom:
    return Symptom(phrase, lambda calls: _above(sign * getattr(calls, column), mark))


_FIXED = {name: _axis(column) for column, name in enumerate(INPUT_AXES)} | {
    "collapsed": _length("with under a third of the reasoning", "reasoning_ratio", -1, COLLAPSED),
    "shorter_reasoning": _length("with far less reasoning", "reasoning_ratio", -1, math.log(1.7)),
    "longer_reasoning": _length("with over twice the reasoning", "reasoning_ratio", +1),
    "shorter_answers": _length("with an answer under half the length", "answer_ratio", -1),
    "longer_answers": _length("with an answer over twice the length", "answer_ratio", +1),
    "cut_off": _check("cut_off", "cut off"),
    "no_answer": _check("no_answer", "with no answer"),
    "refusal": _check("refusal", "refused"),
    "loop": _check("loop", "stuck in a loop"),
    "failed": _check("failed", "failed"),
    "generic": Symptom("with no use of the user's context", lambda calls: calls.generic),
    "lost": Symptom("with reasoning hidden or absent", lambda calls: calls.lost),
    "unrecorded": Symptom("with no reply recorded", lambda calls: calls.unrecorded),
}
