"""Rows that a test may treat as independent, chosen the same way on both sides."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import brentq

from oodguard._core.scored import Row, Scored
from oodguard._core.vectors import Vectors
from oodguard._drift.window.permutation import Floats
from oodguard._drift.window.results import ExamplePrompt
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.kept import kept_briefly
from oodguard._scoring.conformal.units import prompt_key
from oodguard._scoring.measures.table import Table
from oodguard._scoring.prompts.nearest import unit_length
from oodguard._trace.records import Assessment, Trace

_EXCERPT = 300


@dataclass(frozen=True, slots=True, eq=False)
class Observation:
    trace: Trace
    key: bytes
    """Equal for repeats of a prompt."""
    vector: Vectors
    topic: int
    assessment: Assessment | None
    """None for the baseline's fit part, whose scores would look too usual."""
    columns: Row = field(default_factory=dict)
    """Empty for the fit part too."""
    member: int | None = None
    """Its row among the baseline's members."""

    @classmethod
    def of(cls, scored: Scored, member: int | None = None) -> "Observation":
        trace, key = scored.trace, prompt_key(scored.trace.prompt)
        return cls(
            trace, key, scored.vector, scored.topic, scored.assessment, scored.features, member
        )

    @property
    def task_score(self) -> float:
        task = self.assessment.axes.get("task") if self.assessment else None
        return task.score if task else 0.0

    def example(self, baseline: FittedBaseline) -> ExamplePrompt:
        return ExamplePrompt(self.trace.id, excerpt(baseline.core(self.trace.prompt)))


def excerpt(text: str) -> str:
    text = text.strip()
    return text if len(text) <= _EXCERPT else text[: _EXCERPT - 1] + "…"


def vectors_of(rows: Sequence[Observation]) -> Vectors:
    return np.array([row.vector for row in rows], dtype=np.float32)


def columns_of(rows: Sequence[Observation], name: str) -> Table:
    """With that column alone, since a row has dozens."""
    return Table.of([{name: row.columns[name]} if name in row.columns else {} for row in rows])


def usual_columns(baseline: FittedBaseline, rows: Sequence[Observation]) -> Table:
    """Of those members that the monitors know, which were measured without their own unit."""
    known = np.isin(baseline.usual.members, [row.member for row in rows if row.member is not None])
    return baseline.usual.columns.take(known)


@kept_briefly
def members_of(baseline: FittedBaseline) -> Sequence[Observation]:
    """The members to compare with. Nothing is embedded."""
    by_row = dict(zip(baseline.calibration_rows.tolist(), baseline.held_out(), strict=True))
    if baseline.screen:
        # Estimates come from the fit part, so only held-out rows get theirs just as traffic does.
        return [*map(Observation.of, by_row.values(), by_row)]
    members = [*baseline.members]  # A stored baseline parses them at each reading.
    keys = [prompt_key(trace.prompt) for trace in members]
    topics = (baseline.fit_vectors @ baseline.topic_centers.T).argmax(axis=1).tolist()
    fitted = zip(baseline.fit_rows, unit_length(baseline.fit_vectors), topics, strict=True)
    places = {keys[row]: (vector, topic) for row, vector, topic in fitted}
    places |= {keys[row]: (each.vector, each.topic) for row, each in by_row.items()}
    return [
        Observation.of(by_row[row], row)
        if row in by_row
        else Observation(trace, key, *places[key], None, member=row)
        for row, (trace, key) in enumerate(zip(members, keys, strict=True))
    ]


@dataclass(frozen=True, slots=True, eq=False)
class Units:
    """One row for each session and each distinct prompt, in random order."""

    rows: list[Observation]
    repeats: Floats
    """How many sessions asked each row's prompt."""

    @classmethod
    def of(
        cls, rows: Sequence[Observation], rng: np.random.Generator, *, by_session: bool = True
    ) -> "Units":
        """A random turn stands for its session. A mean would not do: its spread depends on the
        session's length, and a window cuts sessions short."""
        order: list[int] = rng.permutation(len(rows)).tolist()
        turns = {(by_session and rows[row].trace.session) or row: rows[row] for row in order}
        repeats = Counter(turn.key for turn in turns.values())
        distinct = list({turn.key: turn for turn in turns.values()}.values())
        distinct = [distinct[row] for row in rng.permutation(len(distinct))]
        return cls(distinct, np.array([repeats[row.key] for row in distinct], dtype=np.float64))

    def like(self, other: "Units", rng: np.random.Generator) -> list[Observation]:
        """These rows, thinned to the mix of popular and rare prompts in a sample of other's size.

        The distinct prompts of a large sample are mostly rare ones and those of a small sample
        mostly popular ones, which would read as drift.
        """
        size = len(other.rows)
        if not 0 < size < len(self.rows):
            return self.rows

        def seen(share: float) -> Floats:
            return 1 - (1 - share) ** self.repeats

        chances = seen(brentq(lambda share: seen(share).sum() - size, 0, 1))
        # A few popular prompts may be under-represented, by far less than the sampling error,
        # so that one retry storm does not thin all the rest.
        slack = 0.25 * np.sqrt(size)
        ceiling = brentq(lambda top: np.maximum(chances - top, 0).sum() - slack, 0, 1)
        kept = rng.random(len(chances)) * ceiling < chances
        return [self.rows[row] for row in np.flatnonzero(kept)]
