"""Whether the reasoning makes no use of the user's context.

The check of that name is silent where generic reasoning is the rule, and this column is not.
"""

from collections.abc import Sequence

import numpy as np

from oodguard._scoring.checks.generic_reasoning import UsualContexts, finished_use
from oodguard._scoring.measures.base import Excess, Measure, Watch
from oodguard._scoring.measures.table import Columns
from oodguard._scoring.prompts.query import Query


def _measure(usual: UsualContexts, queries: Sequence[Query]) -> Columns:
    uses = (finished_use(query.trace, usual.known) for query in queries)
    return {"reasoning_generic": np.array([use.generic if use else np.nan for use in uses], float)}


GENERIC = Measure(
    applies=lambda query: bool(query.trace.context),
    fit=lambda queries: UsualContexts.of([query.trace for query in queries]),
    measure=_measure,
    columns=("reasoning_generic",),
    watches={
        "generic": Watch(
            # Words are matched, so a few users with rare profiles look generic to any model.
            Excess(column="reasoning_generic", floor=0.05),
            kind="generic_reasoning",
            phrase="with no use of the user's context",
        )
    },
    share=0.02,
)
