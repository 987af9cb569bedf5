"""Puts scored traces, and the baseline's own, in their places in the stream."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from oodguard._core.scored import Scored
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._drift.monitors.sketches import Sketcher, usual_vectors
from oodguard._drift.monitors.turns import count_turns
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.kept import kept_for_monitors
from oodguard._scoring.conformal.units import call_key
from oodguard._scoring.measures.stored import table_of
from oodguard._scoring.measures.table import Floats, Ints, Table
from oodguard._trace.records import Trace

_MARK = np.dtype([("time", "f8"), ("session", "i8"), ("prompt", "i8"), ("identity", "i8")])


class Observer:
    def __init__(self, baseline: FittedBaseline) -> None:
        self.baseline, self._reference = baseline, reference_of(baseline)
        self.usual = self._reference.usual

    @cached_property
    def traces(self) -> list[Trace]:
        """The baseline's traces that `usual` is of."""
        members = [*self.baseline.members]
        return [members[row] for row in self.baseline.usual.members]

    def is_member(self, trace: Trace) -> bool:
        return _identity(trace) in self._reference.identities

    def observe(self, scored: Sequence[Scored], rows: Sequence[int]) -> Observations:
        """Each entry depends on its own trace alone, so the batch makes no difference."""
        topics = np.array([each.topic for each in scored], np.int64)
        columns = table_of(self.baseline.measured(scored))
        columns = self._reference.sketcher.added_to(columns, [each.vector for each in scored])
        calls = _placed(_marks(each.trace for each in scored), topics, columns)
        return replace(calls, rows=np.array(rows, np.int64))


@dataclass(frozen=True, slots=True)
class Reference:
    """All that the monitors know of a baseline."""

    usual: Usual
    sketcher: Sketcher
    identities: frozenset[int]
    times: Floats
    """Of every member."""


@kept_for_monitors
def reference_of(baseline: FittedBaseline) -> Reference:
    own, marks = baseline.usual, _marks(baseline.members)
    sketcher = Sketcher(vectors := usual_vectors(baseline))
    seen = _placed(marks[own.members], own.topics, sketcher.added_to(own.columns, vectors))
    seen = replace(seen, turns=_turns(marks)[own.members])
    usual = Usual(seen, own.units, baseline.failure_rate, baseline.stock_prompts)
    return Reference(usual, sketcher, frozenset(marks["identity"].tolist()), marks["time"])


def _marks(traces: Iterable[Trace]) -> NDArray[np.void]:
    """What places each in the stream. Six bytes of a hash survive any JSON reader."""
    return np.array(
        [
            (
                trace.time.timestamp() if trace.time else math.nan,
                session_key(trace.session),
                int.from_bytes(call_key(trace)[:6]),
                _identity(trace),
            )
            for trace in traces
        ],
        _MARK,
    )


def _identity(trace: Trace) -> int:
    return hash((trace.id, trace.time, trace.prompt))


def _placed(marks: NDArray[np.void], topics: Ints, columns: Table) -> Observations:
    return replace(
        Observations.of(columns),
        times=marks["time"],
        sessions=marks["session"],
        prompts=marks["prompt"],
        topics=topics,
    )


def _turns(marks: NDArray[np.void]) -> Ints:
    """Counted as those of live traffic are. Traces that have no time keep their order."""
    order, turns = np.argsort(marks["time"], kind="stable"), np.empty(len(marks), np.int64)
    sessions = marks["session"][order]
    turns[order] = count_turns({}, sessions, prompts=order, known_sessions=len(set(sessions)))
    return turns


def session_key(session: str | None) -> int:
    """0 for none."""
    if not session:
        return 0
    return int.from_bytes(hashlib.blake2b(session.encode(errors="replace"), digest_size=6).digest())
