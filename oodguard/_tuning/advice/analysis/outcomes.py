"""Judged traces, reduced to the numbers and labels that advice reads."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oodguard._scoring.checks.endings import cut_off
from oodguard._scoring.conformal.units import Labels, numbered, prompt_key, unit_labels
from oodguard._scoring.text.words import estimated_tokens
from oodguard._trace.memo import holds_users_text
from oodguard._trace.records import Trace
from oodguard._trace.textless import LONGEST_LABEL, has_text
from oodguard._tuning.advice.analysis.instructions import Instructions
from oodguard._tuning.routing.bandit.cost import output_tokens

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Names = NDArray[np.object_]

# Longer than this, an answer holds its own explanation.
_LONGEST_BARE_ANSWER = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """One judged trace. It holds no long text, and NaN stands for a count that is unknown."""

    key: int
    correct: bool
    reviewed: bool
    """Judged only because the review queue picked it."""
    question: str
    """The same for traces with the same context, and the same prompt but for its instructions."""
    session: str | None
    mode: str | None
    persona: str | None
    model: tuple[str | None, str | None]
    """With the side of an audit, whose two sides may be one model under two templates."""
    prompt_size: int
    input_tokens: float
    output_tokens: float
    estimated: bool
    """Whether `output_tokens` was worked out from the text."""
    reasoning_tokens: float
    finished: bool
    answer: str | None
    truth: str | None

    @classmethod
    def of(
        cls,
        key: int,
        trace: Trace,
        instructions: Instructions,
        *,
        correct: bool,
        reviewed: bool = False,
        truth: str | None,
    ) -> Self:
        readable = has_text(trace)
        # A summary's length is not the reasoning's.
        written = readable and trace.reasoning_kind in ("raw", "none")
        reasoning = estimated_tokens(trace.reasoning) if written else math.nan
        reasoning = trace.reasoning_tokens or reasoning
        counted = trace.output_tokens or (readable and not math.isnan(reasoning))
        asked = (
            (instructions.question(trace.prompt), trace.context or "") if readable else (str(key),)
        )
        return cls(
            key=key,
            correct=correct,
            reviewed=reviewed,
            question="".join(prompt_key(part).hex() for part in asked),
            session=trace.session and prompt_key(trace.session).hex(),
            mode=name_of(trace.mode),
            persona=name_of(trace.persona),
            model=(name_of(trace.model), name_of(trace.tags.get("audit"))),
            prompt_size=len(instructions.without(trace.prompt)),
            input_tokens=trace.input_tokens or math.nan,
            output_tokens=(counted and output_tokens(trace)) or math.nan,
            estimated=not trace.output_tokens,
            reasoning_tokens=reasoning,
            finished=bool(trace.answer or trace.tool_calls) and not cut_off(trace),
            answer=name_of(trace.answer) if readable else None,
            truth=name_of(truth) if readable else None,
        )


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Outcomes:
    """The fields of `Outcome` as columns, with each row's topic and unit."""

    correct: Floats
    reviewed: Mask
    question: Labels
    unit: Labels
    """Rows of one session, or of one repeated question, are one observation."""
    topic: Names
    mode: Names
    persona: Names
    model: Labels
    prompt_size: Floats
    input_tokens: Floats
    output_tokens: Floats
    estimated: Mask
    reasoning_tokens: Floats
    finished: Mask
    answer: Names
    truth: Names

    @classmethod
    def of(cls, rows: Sequence[Outcome], topics: Sequence[str | None]) -> Self:
        def columns(kind: type, *names: str) -> dict[str, Any]:
            return {name: np.array([getattr(row, name) for row in rows], kind) for name in names}

        tokens = columns(float, "input_tokens", "output_tokens", "reasoning_tokens")
        if _holds_bare_answers(rows):
            tokens["output_tokens"][:] = math.nan
        return cls(
            question=numbered(row.question for row in rows),
            unit=unit_labels([Trace(prompt=row.question, session=row.session) for row in rows]),
            topic=spelt_alike(topics),
            mode=spelt_alike([row.mode for row in rows]),
            persona=spelt_alike([row.persona for row in rows]),
            model=numbered(row.model for row in rows),
            **columns(float, "correct", "prompt_size"),
            **tokens,
            **columns(bool, "reviewed", "estimated", "finished"),
            **columns(object, "answer", "truth"),
        )

    def where(self, kept: Mask) -> Self:
        rows = np.flatnonzero(kept)
        return type(self)(**{each.name: getattr(self, each.name)[rows] for each in fields(self)})

    def __len__(self) -> int:
        return len(self.correct)

    @property
    def units(self) -> int:
        return len(np.unique(self.unit))


def name_of(text: str | None) -> str | None:
    """Short enough to show and to hold many of. Texts that differ keep different names."""
    if not text or not (name := text.strip()):
        return None
    if len(name) > LONGEST_LABEL:
        name = f"{name[: LONGEST_LABEL - 8]}… {prompt_key(name).hex()[:6]}"
    return _held_once(name)


# Not `sys.intern`, which on Python 3.12 keeps a text for good.
_held_once = holds_users_text(lru_cache(maxsize=10_000)(str))


def commonest(names: Iterable[str | None], most: int) -> list[str]:
    counts = Counter(filter(None, names))
    return sorted(counts, key=lambda name: (-counts[name], name))[:most]


def spelt_alike(names: Sequence[str | None]) -> Names:
    """Names that differ only in letter case take the commonest of their spellings."""
    usual = {name.casefold(): name for name in reversed(commonest(names, len(names)))}
    return np.array([name and usual[name.casefold()] for name in names], object)


def crossed(*columns: Labels | Mask) -> Labels:
    """One label, counting from 0, for each combination of labels that occurs."""
    labels = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        both = labels * (int(column.max(initial=0)) + 1) + column
        labels = np.unique(both, return_inverse=True)[1]
    return labels


def means_by(labels: Labels, values: Floats | Mask) -> Floats:
    """The mean for each of the labels that `crossed` gives."""
    return np.bincount(labels, values) / np.bincount(labels)


def first_rows(labels: Labels) -> Labels:
    return np.unique(labels, return_index=True)[1]


def quantile_bins(values: Floats, count: int) -> Labels:
    """Equal values share a bin, so there may be fewer than `count`."""
    edges = np.quantile(values, np.arange(1, count) / count, method="lower")
    return crossed(np.searchsorted(edges, values))


def _holds_bare_answers(rows: Sequence[Outcome]) -> bool:
    """In a log of final answers alone, their length says nothing of what the calls cost."""
    if any(row.reasoning_tokens > 0 or not row.estimated for row in rows):
        return False
    return 10 * sum(row.output_tokens > _LONGEST_BARE_ANSWER for row in rows) < len(rows)
