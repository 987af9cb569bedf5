"""Tests that more of a window's calls show a fault that the monitors watch for.

They read the measures' columns, so a watch that a measure declares is tested here too.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.stats import hypergeom

from oodguard._drift.window.comparisons import Difference
from oodguard._drift.window.results import Part
from oodguard._scoring.measures.base import Excess, Watch
from oodguard._scoring.measures.lengths import VANISHED
from oodguard._scoring.measures.registry import MEASURES
from oodguard._scoring.measures.table import Table

# By the kind of incident. Latency and cost move with the hour, so a window's would always differ.
_PARTS: Mapping[str, Part] = {
    "reasoning_collapse": "reasoning",
    "generic_reasoning": "reasoning",
    "model_swap": "answers",
    "tool_failures": "tools",
    "agent_loop": "tools",
    "tool_drift": "tools",
    "retrieval_failure": "retrieval",
    "ungrounded_answers": "retrieval",
}
# What the tests of the replies' text cannot see.
_OF_REPLIES = {
    "vanished": Watch(
        Excess(column="reasoning_ratio", sign=-1, least=-VANISHED - 1),
        "reasoning_collapse",
        "with no reasoning where it is due",
    ),
    "new_model": Watch(Excess(column="new_model"), "model_swap", "from a new model"),
}


def watches_of(part: Part) -> Iterator[tuple[str, Watch]]:
    declared = (pair for measure in MEASURES.values() for pair in measure.watches.items())
    return (pair for pair in (*_OF_REPLIES.items(), *declared) if _PARTS.get(pair[1].kind) == part)


def compare_fault(watch: Watch, usual: Table, window: Table, least: int) -> Difference | None:
    """Fisher's exact test. None if no call shows it, or under `least` on a side could have."""
    test = watch.test
    before, now = (test.sign * each[test.column] for each in (usual, window))
    sizes = [int((~np.isnan(each)).sum()) for each in (before, now)]
    if min(sizes) < least:
        return None
    usually, hits = (int((each > test.least).sum()) for each in (before, now))
    if not usually + hits:
        return None
    p_value = float(hypergeom.sf(hits - 1, sum(sizes), usually + hits, sizes[1]))
    share, usual_share = hits / sizes[1], usually / sizes[0]
    message = f"{share:.1%} {watch.phrase} ({hits:,} of {sizes[1]:,}), usually {usual_share:.1%}"
    blame = np.where(now > test.least, 1 + now - test.least, 0)
    return Difference(share, usual_share, message, max(p_value, 1e-10), blame)
