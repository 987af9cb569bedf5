"""Puts scored traces, and the baseline's own, in their places in the stream."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oodguard._core.scored import Scored
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._drift.monitors.sketches import Sketcher, usual_vectors
from oodguard._drift.monitors.turns import count_turns
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.units import call_key
from oodguard._scoring.measures.stored import table_of
from oodguard._scoring.measures.table import Floats, Ints, Table
from oodguard._trace.records import Trace


class Observer:
    def __init__(self, baseline: FittedBaseline) -> None:
        self.baseline, own, members = baseline, baseline.usual, [*baseline.members]
        self.traces = [members[row] for row in own.members]
        """The baseline's traces that `usual` is of."""
        self._sketcher = Sketcher(vectors := usual_vectors(baseline))
        seen = _placed(self.traces, own.topics, self._sketcher.added_to(own.columns, vectors))
        seen = replace(seen, turns=_turns(members)[own.members])
        self.usual = Usual(seen, own.units, baseline.failure_rate, baseline.stock_prompts)

    def observe(self, scored: Sequence[Scored], rows: Sequence[int]) -> Observations:
        """Each entry depends on its own trace alone, so the batch makes no difference."""
        topics = np.array([each.topic for each in scored], np.int64)
        columns = table_of(self.baseline.measured(scored))
        columns = self._sketcher.added_to(columns, [each.vector for each in scored])
        calls = _placed([each.trace for each in scored], topics, columns)
        return replace(calls, rows=np.array(rows, np.int64))


def _placed(traces: Sequence[Trace], topics: Ints, columns: Table) -> Observations:
    return replace(
        Observations.of(columns),
        times=_times(traces),
        sessions=_sessions(traces),
        prompts=_keys([*map(call_key, traces)]),
        topics=topics,
    )


def _turns(traces: Sequence[Trace]) -> Ints:
    """Counted as those of live traffic are. Traces that have no time keep their order."""
    order, turns = np.argsort(_times(traces), kind="stable"), np.empty(len(traces), np.int64)
    sessions = _sessions(traces)[order]
    turns[order] = count_turns({}, sessions, prompts=order, known_sessions=len(set(sessions)))
    return turns


def _times(traces: Sequence[Trace]) -> Floats:
    return np.array([trace.time.timestamp() if trace.time else math.nan for trace in traces])


def _sessions(traces: Sequence[Trace]) -> Ints:
    return np.array([session_key(trace.session) for trace in traces], np.int64)


def session_key(session: str | None) -> int:
    """0 for none."""
    if not session:
        return 0
    return int.from_bytes(hashlib.blake2b(session.encode(errors="replace"), digest_size=6).digest())


def _keys(digests: Sequence[bytes]) -> Ints:
    # Six bytes survive any JSON reader.
    return np.array([int.from_bytes(digest[:6]) for digest in digests], np.int64)
