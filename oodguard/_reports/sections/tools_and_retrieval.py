"""How an agent's tools and an app's retrieval fared, by the marks that the monitors use."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from oodguard._core.documents.blocks import Block, Figure, Figures, Section, Sentence, Table
from oodguard._core.formatting import number
from oodguard._core.scored import Scored
from oodguard._drift.monitors.excess import passes
from oodguard._drift.monitors.observations import Observations
from oodguard._reports.scope import ReportScope
from oodguard._scoring.measures.registry import MEASURES
from oodguard._scoring.measures.stored import table_of
from oodguard._scoring.measures.tool_results import failure_of
from oodguard._scoring.measures.tools import TOOL_NAME
from oodguard._trace.history import latest_uses
from oodguard._trace.textless import has_text

_MOST_TOOLS = 10

# By a figure's public key, its label and the watch that it counts for.
_OF_TOOLS = {
    "tool_failure_rate": ("Steps with a failing tool", "tool_failures"),
    "tool_loop_rate": ("Tool calls in a loop", "agent_loop"),
    "new_tool_rate": ("Calls of a new tool", "new_tools"),
}
_OF_RETRIEVAL = {
    "no_passages_rate": ("Calls with no passages", "no_passages"),
    "irrelevant_passages_rate": ("With irrelevant passages", "irrelevant_passages"),
    "duplicate_passages_rate": ("With duplicate passages", "duplicate_passages"),
    "ungrounded_rate": ("Ungrounded answers", "ungrounded"),
}


def tools_section(scope: ReportScope) -> Section | None:
    if not (figures := _figures(scope, "tools", _OF_TOOLS)):
        return None
    blocks: list[Block] = [figures]
    uses, errors = _uses_and_errors(scope.sample)
    uses_before, errors_before = _uses_and_errors(scope.last_sample)
    rows = tuple(
        (
            name,
            number(uses[name] / uses.total(), "share"),
            number(errors[name] / uses[name], "share"),
            number(
                errors_before[name] / uses_before[name] if name in uses_before else None, "share"
            ),
        )
        for name in sorted(uses, key=lambda name: (-errors[name], -uses[name], name))[:_MOST_TOOLS]
    )
    if rows:
        columns = ("Tool", "Share of results", "Errors", f"Errors {scope.span.last}")
        blocks.append(Table("", columns, rows, numeric=True))
    if len(uses) > _MOST_TOOLS:
        blocks.append(Sentence("These are the tools with the most errors.", aside=True))
    return Section("tools", "Tools", tuple(blocks))


def retrieval_section(scope: ReportScope) -> Section | None:
    if not (figures := _figures(scope, "retrieval", _OF_RETRIEVAL)):
        return None
    note = "An answer whose passages are irrelevant counts against the passages alone."
    return Section("retrieval", "Retrieval", (figures, Sentence(note, aside=True)))


def _figures(
    scope: ReportScope, measure: str, shown: Mapping[str, tuple[str, str]]
) -> Figures | None:
    """None for an app that the measure does not apply to."""
    periods = [Observations.of(table_of(each)) for each in (scope.sample, scope.last_sample)]
    figures = {}
    for key, (label, watch) in shown.items():
        test = MEASURES[measure].watches[watch].test
        known = (x[~np.isnan(x)] for x in (passes(test, None, calls) for calls in periods))
        this, last = (float(x.mean()) if len(x) else None for x in known)
        if this is not None:
            figures[key] = Figure(label, this, last, "share")
    return Figures.keyed(**figures) if figures else None


def _uses_and_errors(sample: Sequence[Scored]) -> tuple[Counter[str], Counter[str]]:
    """A table goes to every channel, so it names nothing that could be a user's words."""
    # A result that was not kept would pass for a sound one.
    readable = (each.trace for each in sample if has_text(each.trace))
    found = (use for trace in readable for use in latest_uses(trace.history))
    uses = [use if TOOL_NAME.fullmatch(use.name) else use._replace(name="(other)") for use in found]
    return Counter(use.name for use in uses), Counter(use.name for use in filter(failure_of, uses))
