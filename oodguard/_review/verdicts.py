"""Keeping each trace's current verdict, and the totals that count it, in step with its history."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from sqlalchemy import Connection

from oodguard._core.scored import Scored
from oodguard._core.store import apps
from oodguard._ingest.store import traces
from oodguard._review.rules.precedence import current_verdict, own_verdict
from oodguard._review.store import current_verdicts, error_totals, verdicts
from oodguard._review.store.error_totals import Contribution
from oodguard._scoring.prior import forecast, stratum_of
from oodguard._scoring.store import assessments
from oodguard._trace.records import Trace
from oodguard._trace.verdicts import Verdict


def full_history(connection: Connection, key: int, trace: Trace) -> list[Verdict]:
    """Oldest first, starting with what the trace says of itself."""
    own = own_verdict(trace)
    return ([own] if own else []) + verdicts.on_trace(connection, key)


def judge_admitted(connection: Connection, app: str, by_key: Mapping[int, Trace]) -> None:
    """Gives new traces the verdicts in their own rows, and those that came before them."""
    own = {
        key: current
        for key, trace in by_key.items()
        if (verdict := own_verdict(trace)) and (current := current_verdict([verdict]))
    }
    current_verdicts.add(connection, app, own)
    _attach_early(connection, app, by_key)


def count_scored(connection: Connection, app: str, by_key: Mapping[int, Scored]) -> None:
    """Adds traces to the error totals, once their assessments are stored in this transaction."""
    known = current_verdicts.by_keys(connection, by_key)
    entries = [
        Contribution(
            time, stratum_of(scored.assessment), forecast(scored.assessment), known.get(key)
        )
        for key, scored in by_key.items()
        if (time := scored.trace.time)
    ]
    error_totals.change(connection, app, entries)
    # If a verdict and its trace were committed at the same moment, neither found the other then.
    _attach_early(connection, app, {key: scored.trace for key, scored in by_key.items()})


def settle(connection: Connection, app: str, keys: Collection[int]) -> None:
    """Works out the current verdict of traces whose history has changed."""
    if not keys:
        return
    apps.lock(connection, app)
    for stored in traces.by_keys(connection, keys):
        key, trace = stored.key, stored.trace
        before = current_verdicts.by_keys(connection, [key]).get(key)
        after = current_verdict(full_history(connection, key, trace))
        current_verdicts.remove(connection, key)
        current_verdicts.add(connection, app, {key: after} if after else {})
        if (counted := assessments.as_counted(connection, key)) and trace.time:
            entry = Contribution(trace.time, *counted, verdict=before)
            error_totals.change(connection, app, [replace(entry, verdict=after)], removed=[entry])


def _attach_early(connection: Connection, app: str, by_key: Mapping[int, Trace]) -> None:
    keys = {trace.id: key for key, trace in sorted(by_key.items()) if trace.id}
    settle(connection, app, verdicts.attach_early(connection, app, keys))
