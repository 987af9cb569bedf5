"""How long a call took, beside what a reply of its length usually takes at that time of day.

A provider's load moves latency by the hour, and says nothing of the answer. So latency has an axis
of its own, which no flag rests on, and only a lasting change of several times opens a ticket.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oodguard._scoring.measures.base import (
    Excess,
    Measure,
    Scoring,
    Signal,
    Ticket,
    Watch,
    completed,
)
from oodguard._scoring.measures.expectation import Expectation
from oodguard._scoring.measures.table import Columns, Floats
from oodguard._scoring.prompts.query import Query
from oodguard._scoring.text.words import estimated_tokens
from oodguard._trace.records import Trace

# Between a provider's busy hour, which may double latency, and a tripling, which must be seen.
_SLOW = 2.5
# Nobody waits for less, in seconds, and a cache or a stub varies tenfold below it.
_INSTANT = 0.1


@dataclass(frozen=True, eq=False)
class Latency:
    norm: Expectation
    median_error: float
    """Cache hits pull a mean far below what the other calls take."""

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self | None:
        if not (norm := Expectation.fit(queries, _log_seconds(queries), _given(queries))):
            return None
        return cls(norm, float(np.median(cls(norm, 0).ratios(queries))))

    def ratios(self, queries: Sequence[Query]) -> Floats:
        """The log of each latency over the expected one."""
        given = _given(queries)
        expected = self.norm.predict(queries, given)[0][:, 0] + self.median_error
        # A call that is larger than any of the baseline's may be slower in proportion.
        beyond = (given - self.norm.trend.highs)[:, :2].clip(0).max(axis=1)
        return np.asarray(_log_seconds(queries) - expected - beyond)


def _log_seconds(queries: Sequence[Query]) -> Floats:
    return np.log([max(query.trace.latency or 0, _INSTANT) for query in queries])


def _given(queries: Sequence[Query]) -> Floats:
    """The logs of the tokens written and read, and the time of day as a point on a circle."""
    return np.array([(*_log_tokens(query.trace), *_on_the_clock(query.trace)) for query in queries])


def _log_tokens(trace: Trace) -> tuple[float, float]:
    """The text's own length serves whether or not the provider counts them."""
    arguments = (call.get("arguments") for call in trace.tool_calls)
    thought = max(trace.reasoning_tokens or 0, estimated_tokens(trace.reasoning))
    written = max(trace.output_tokens or 0, thought + estimated_tokens(trace.answer, *arguments))
    return math.log(1 + written), math.log(1 + estimated_tokens(trace.system, trace.prompt))


def _on_the_clock(trace: Trace) -> tuple[float, float]:
    if not trace.time:
        return 0, 0
    angle = math.tau * (trace.time.hour + trace.time.minute / 60) / 24
    return math.cos(angle), math.sin(angle)


def _measure(latency: Latency | None, queries: Sequence[Query]) -> Columns:
    return {"latency_ratio": latency.ratios(queries)} if latency else {}


def _explain(latency: Latency | None, query: Query) -> str:
    assert latency, "only then is there a ratio to explain"
    usual = math.exp(_log_seconds([query])[0] - latency.ratios([query])[0])
    return f"took {query.trace.latency:,.1f} s; a reply of its length takes about {usual:,.1f} s"


LATENCY = Measure(
    applies=lambda query: query.trace.latency is not None and completed(query.trace),
    fit=Latency.fit,
    measure=_measure,
    columns=("latency_ratio",),
    scorings={
        "slow_reply": Scoring(
            axis="latency",
            column="latency_ratio",
            least=math.log(_SLOW),
            signal=Signal(0.3),
            explain=_explain,
        )
    },
    watches={
        "latency": Watch(
            # Jitter in a busy hour puts a quarter of the calls past the mark. With that allowed,
            # the test fires only where over half of them are.
            Excess(column="latency_ratio", least=math.log(_SLOW), floor=0.25),
            kind="latency_drift",
            phrase=f"taking over {_SLOW} times as long for their length",
        )
    },
    tickets={
        "latency_drift": Ticket(
            "Model calls have become slow",
            "Check the provider's status, and look for a change of model, region, gateway or "
            "retries at the onset. If this is a busy hour that the baseline lacks, or is here to "
            "stay, run `oodguard baseline fit --since 7d --include-incidents`.",
        )
    },
)
