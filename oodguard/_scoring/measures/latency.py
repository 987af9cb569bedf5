"""How long a call took, beside what a reply of its length usually takes at that time of day.

A provider's load moves latency by the hour, and says nothing of the answer. So latency has an axis
of its own, which no flag rests on, and only a lasting change of several times opens a ticket.
"""

import math
from collections.abc import Sequence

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
from oodguard._scoring.measures.ratio import Ratio
from oodguard._scoring.measures.table import Columns, Floats
from oodguard._scoring.prompts.query import Query
from oodguard._scoring.text.words import estimated_tokens
from oodguard._trace.records import Trace

# Between a provider's busy hour, which may double latency, and a tripling, which must be seen.
_SLOW = 2.5
# Nobody waits for less, in seconds, and a cache or a stub varies tenfold below it.
_INSTANT = 0.1


class Latency(Ratio):
    proportional = slice(2)  # The tokens.

    @staticmethod
    def logs(queries: Sequence[Query]) -> Floats:
        return np.log([max(query.trace.latency or 0, _INSTANT) for query in queries])

    @staticmethod
    def given(queries: Sequence[Query]) -> Floats:
        """The logs of the tokens written and read, and the time of day as a point on a circle."""
        return np.array([(*_log_tokens(q.trace), *_on_the_clock(q.trace)) for q in queries])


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
    usual = latency.usual(query)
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
