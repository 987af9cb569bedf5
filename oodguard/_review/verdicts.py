"""Storing feedback, and keeping each trace's current verdict and its totals in step."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain

from sqlalchemy import Connection

from oodguard._core.scored import Scored
from oodguard._core.storable import storable_id, storable_text
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._ingest.intake import RowCounts
from oodguard._ingest.redaction import kept_text
from oodguard._ingest.store import traces
from oodguard._ingest.tombstones import was_forgotten
from oodguard._review import counting, rating, scores
from oodguard._review.rules.precedence import current_verdict, own_verdict
from oodguard._review.scores import Outcome
from oodguard._review.store import current_verdicts, sessions, verdicts
from oodguard._trace.records import Trace
from oodguard._trace.verdicts import Feedback, Verdict


def full_history(
    connection: Connection, key: int, trace: Trace, session: Sequence[int] = ()
) -> list[Verdict]:
    """Oldest first, starting with what the trace says of itself."""
    own = own_verdict(trace)
    return ([own] if own else []) + verdicts.on_trace(connection, key, session)


def judge_admitted(connection: Connection, app: str, by_key: Mapping[int, Trace]) -> None:
    """Gives new traces the verdicts in their own rows, and the feedback that came before them."""
    own = {
        key: current
        for key, trace in by_key.items()
        if (verdict := own_verdict(trace)) and (current := current_verdict([verdict]))
    }
    current_verdicts.add(connection, app, own)
    _attach_early(connection, app, by_key)


def count_scored(connection: Connection, app: str, by_key: Mapping[int, Scored]) -> None:
    """Adds traces to the error totals, once their assessments are stored in this transaction."""
    counting.count(connection, app, by_key)
    # If a verdict and its trace were committed at the same moment, neither found the other then.
    _attach_early(connection, app, {key: scored.trace for key, scored in by_key.items()})


def settle(connection: Connection, app: str, keys: Collection[int]) -> None:
    """Works out the current verdict of traces whose history has changed."""
    if not keys:
        return
    apps.lock(connection, app)
    with counting.recounting(connection, app, keys):
        for stored in traces.each(connection, sorted(keys)):
            history = full_history(connection, stored.key, stored.trace)
            verdict = current_verdict(history)
            rating.rate(connection, app, stored.key, history)
            current_verdicts.remove(connection, stored.key)
            current_verdicts.add(connection, app, {stored.key: verdict} if verdict else {})


def _attach_early(connection: Connection, app: str, by_key: Mapping[int, Trace]) -> None:
    in_order = sorted(by_key.items())
    by_id = {trace.id: key for key, trace in in_order if trace.id}
    by_session = {trace.session: key for key, trace in in_order if trace.session}
    judged = verdicts.attach_early(connection, app, "trace_id", by_id)
    settle(connection, app, judged | verdicts.attach_early(connection, app, "session", by_session))
    scores.attach_early(connection, app, by_key)


_TEXT = ("answer", "reasoning", "note")


def record_entries(workspace: Workspace, entries: Sequence[Sequence[Feedback]]) -> RowCounts:
    """Stores them in one transaction. An entry is added if any part of it is new."""
    with workspace.database.write() as connection:
        outcomes = iter(record_feedback(workspace, connection, [*chain(*entries)]))
    of_each = [{next(outcomes) for _ in entry} for entry in entries]
    rejected = sum("rejected" in each for each in of_each)
    added = sum("added" in each and "rejected" not in each for each in of_each)
    return RowCounts(added, len(entries) - added - rejected, rejected)


def record_feedback(
    workspace: Workspace, connection: Connection, given: Sequence[Feedback]
) -> list[Outcome]:
    """Stores verdicts and scores in the caller's transaction, and says what became of each."""
    said = [each for each in given if isinstance(each, Verdict)]
    numbers = [each for each in given if not isinstance(each, Verdict)]
    judged = iter(_record_verdicts(workspace, connection, said))
    scored = iter(scores.record_scores(workspace, connection, numbers))
    return [next(judged if isinstance(each, Verdict) else scored) for each in given]


def _record_verdicts(
    workspace: Workspace, connection: Connection, given: Iterable[Verdict]
) -> list[Outcome]:
    """Says of each whether it was a repeat.

    A verdict is a repeat if its trace has one with the same id. With no id, it is a repeat if it
    says just what its author last said of that trace. It is about the newest trace with that id, or
    the first to arrive. So it is with a session, whose newest call keeps the verdict.
    """
    outcomes: list[Outcome] = []
    changed: defaultdict[str, set[int]] = defaultdict(set)
    for verdict in (_storable(workspace, each) for each in given):
        outcomes.append("repeated")
        stored = (
            sessions.newest_call(connection, verdict.session, verdict.app)
            if verdict.session
            else traces.by_id(connection, verdict.trace_id, verdict.app)
        )
        if stored is None and was_forgotten(connection, verdict):
            continue
        named = replace(verdict, id=_identity(connection, verdict, stored.key if stored else None))
        if verdicts.add(connection, named, stored.key if stored else None):
            outcomes[-1] = "added"
            if stored:
                changed[stored.app].add(stored.key)
    for app in sorted(changed):
        settle(connection, app, changed[app])
    return outcomes


def _storable(workspace: Workspace, verdict: Verdict) -> Verdict:
    values = asdict(verdict)
    values |= {name: storable_text(text) for name, text in values.items() if isinstance(text, str)}
    values |= {name: kept_text(workspace, values[name]) for name in _TEXT}
    return replace(Verdict(**values), trace_id=storable_id(verdict.trace_id))


def _identity(connection: Connection, verdict: Verdict, key: int | None) -> str | None:
    """The id to store the verdict under. A repeat gets the id of what it repeats."""
    # Verdicts on sessions all have the same, empty, trace id.
    session = [sessions.name_of("", verdict.session).hex()] if verdict.session else []
    if verdict.id:
        # Two apps may use the same trace id and the same verdict id.
        return storable_id(" ".join(filter(None, [verdict.app, *session, verdict.id])))
    if not verdict.session:
        history = verdicts.history(connection, verdict.trace_id, verdict.app)
    elif key is None:
        history = verdicts.before_session(connection, verdict.session, verdict.app)
    else:  # An earlier session may have had the same id, and the same verdict.
        calls = sessions.calls_with(connection, key)
        history = [each for each in verdicts.on_trace(connection, key, calls) if each.session]
        session.append(str(calls[0]))
    last = next((each for each in reversed(history) if _by(each) == _by(verdict)), None)
    if last and _says(last) == _says(verdict):
        return last.id
    # Not random, so that a retry that overtakes its original still collides with it.
    lineage = (last and last.id, verdict.app, verdict.author, _says(verdict), *session)
    return hashlib.blake2b(repr(lineage).encode(), digest_size=16).hexdigest()


def _by(verdict: Verdict) -> tuple[str, str]:
    return verdict.source, verdict.author


def _says(verdict: Verdict) -> tuple[bool | str | None, ...]:
    return verdict.correct, verdict.in_scope, verdict.answer, verdict.note
