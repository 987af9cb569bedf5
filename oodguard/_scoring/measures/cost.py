"""What a call cost, beside what a call with a similar prompt usually does.

Unlike latency, it is not set against the reply's length: longer replies raise the bill as surely as
a dearer model does. It has an axis of its own, which no flag rests on.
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

# Short of 2, so that a cost which has doubled passes it more often than not.
_DEAR = 1.7


class Cost(Ratio):
    proportional = slice(1, 2)  # The depth of the turn.

    @staticmethod
    def logs(queries: Sequence[Query]) -> Floats:
        return np.log([query.trace.cost or 1 for query in queries])

    @staticmethod
    def given(queries: Sequence[Query]) -> Floats:
        """Not the system prompt or the passages, whose growth is one of the things to be found."""
        return np.log1p([(query.words, len(query.trace.history)) for query in queries])


def _measure(cost: Cost | None, queries: Sequence[Query]) -> Columns:
    return {"cost_ratio": cost.ratios(queries)} if cost else {}


def _explain(cost: Cost | None, query: Query) -> str:
    assert cost, "only then is there a ratio to explain"
    usual = cost.usual(query)
    return f"cost {query.trace.cost:.3g}; a call with a similar prompt costs about {usual:.3g}"


COST = Measure(
    # A cost of 0 is a cache's reply, or that of a model whose price the log does not know.
    applies=lambda query: (query.trace.cost or 0) > 0 and completed(query.trace),
    fit=Cost.fit,
    measure=_measure,
    columns=("cost_ratio",),
    scorings={
        "costly_call": Scoring(
            axis="cost",
            column="cost_ratio",
            least=math.log(_DEAR),
            signal=Signal(0.3),
            explain=_explain,
        )
    },
    watches={
        "cost": Watch(
            # A provider's cache of prompts is cold in quiet hours, so some calls are allowed.
            Excess(column="cost_ratio", least=math.log(_DEAR), floor=0.1, common=True),
            kind="cost_drift",
            phrase=f"costing over {_DEAR} times what similar prompts do",
        )
    },
    tickets={
        "cost_drift": Ticket(
            "Model calls cost more",
            "Compare the examples' token counts with the usual ones, and look for a change of "
            "model, price, reasoning effort, system prompt or caching at the onset. If it is here "
            "to stay, run `oodguard baseline fit --since 7d --include-incidents`.",
        )
    },
)
