"""Where an audit's rows come from, beside files: stored traces, and the lab's suite."""

from collections.abc import Iterator
from dataclasses import replace

from oodguard._core.workspace import Workspace
from oodguard._evals.audit.marking.rows import GOLD_REASONING, Keyed
from oodguard._ingest.store import traces
from oodguard._review.rules.precedence import CurrentVerdict
from oodguard._review.store import current_verdicts
from oodguard._trace.records import Period, Trace, answered_by_fallback
from oodguard._trace.textless import has_text


def stored_rows(workspace: Workspace, app: str, period: Period) -> Iterator[Keyed]:
    """The app's traces. A verdict's corrections become the expected answer and reasoning."""
    with workspace.database.read() as connection:
        judged = set()
        for each in current_verdicts.stream(connection, app, period):
            judged.add(each.key)
            if has_text(each.trace):
                yield each.key, _corrected(each.trace, each.verdict)
        for stored in traces.stream(connection, app, period):
            if stored.key not in judged and not answered_by_fallback(stored.trace):
                yield stored.key, stored.trace


def _corrected(trace: Trace, verdict: CurrentVerdict) -> Trace:
    gold = {GOLD_REASONING: verdict.reasoning} if verdict.reasoning else {}
    return replace(
        trace,
        expected=verdict.answer or trace.expected,
        correct=verdict.correct,
        tags={**trace.tags, **gold},
    )
