"""Finds a tool that gives every run one result, whatever it is asked, as a stale cache does."""

from dataclasses import replace

import numpy as np

from oodguard._drift.monitors.excess import passes
from oodguard._drift.monitors.observations import Observations
from oodguard._scoring.measures.base import Excess
from oodguard._scoring.measures.table import Floats, Table
from oodguard._scoring.measures.tool_habits import SLOTS
from oodguard._scoring.measures.tools import KEYS

# Results, of all tools: enough to hold a few of a tool that each run calls once.
_MEMORY = 64

# Each tool is tested apart, so one that always says "OK" has that for its usual rate. Live runs
# bunch by subject more than a baseline's do, and the floor leaves room for that.
TESTS = {
    f"constant_{slot}": Excess(column="constant", among=("slot", slot), floor=0.15, clumped=True)
    for slot in range(SLOTS)
}


def marked(recent: list[list[int]], calls: Observations) -> Observations:
    """With 1 for a result that two other calls, of other runs, have just had."""
    results, asked = calls.columns["result_key"], calls.columns["result_asked_key"]
    runs = np.where(calls.sessions, calls.sessions, calls.prompts)
    marks = np.full(len(calls), np.nan)
    for row in np.flatnonzero(~np.isnan(results)).tolist():
        result, call, run = int(results[row]), int(asked[row]), int(runs[row])
        others = {other for seen, other, by in recent if seen == result and by != run}
        marks[row] = len(others - {call}) >= 2
        recent.append([result, call, run])
        del recent[:-_MEMORY]
    columns = {"constant": marks, "slot": results // KEYS}
    return replace(calls, columns=Table(columns, np.arange(len(calls))))


def constant(test: Excess, calls: Observations, *_: Observations) -> Floats:
    return passes(test, None, marked([], calls))
