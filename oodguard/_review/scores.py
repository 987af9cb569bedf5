"""Giving scores to stored traces and sessions, whichever of the two comes first."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from sqlalchemy import Connection

from oodguard._core.storable import storable_id, storable_text
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._ingest.intake import store_rows
from oodguard._ingest.protocols import BadRow
from oodguard._ingest.redaction import kept_text
from oodguard._ingest.store import traces
from oodguard._ingest.tombstones import was_forgotten
from oodguard._review.rules.sessions import link_to
from oodguard._review.store import scores, sessions
from oodguard._review.store.scores import StoredScore
from oodguard._scoring.ratings import Rating, series_name
from oodguard._scoring.store import ratings
from oodguard._trace.records import DEFAULT_APP, Trace
from oodguard._trace.scores import MOST_SCORES, Score

Outcome = Literal["added", "repeated", "rejected"]
"""A score is rejected where its trace has no room for another name."""

NO_ROOM = f"A trace has the limit of {MOST_SCORES} scores already. Send fewer names."

# A few paragraphs, which is all that a reviewer will read.
_LONGEST_REASON = 2_000


def record_scores(
    workspace: Workspace, connection: Connection, given: Sequence[Score]
) -> list[Outcome]:
    """Stores them in the caller's transaction, and says what became of each.

    The newest score of a name holds, so one that is sent twice, or overtaken, changes nothing. It
    is about the newest trace or session with that id, or the first to arrive.
    """
    outcomes: dict[int, Outcome] = {}
    found: defaultdict[str, dict[int, StoredScore]] = defaultdict(dict)
    for place, score in enumerate(given):
        stored = _with_its_trace(connection, score, _storable(workspace, score))
        if stored.trace and stored.app:
            found[stored.app][place] = stored
        else:
            outcomes[place] = _wait(connection, score, stored)
    for app in sorted(found):
        outcomes |= zip(found[app], attach(connection, app, [*found[app].values()]), strict=True)
    for place, score in enumerate(given):
        if outcomes[place] == "rejected":
            _keep_rejected(workspace, connection, score)
    return [outcomes[place] for place in range(len(given))]


def attach(
    connection: Connection,
    app: str,
    given: Sequence[StoredScore],
    good: Literal["high", "low"] | None = None,
    model: str | None = None,
) -> list[Outcome]:
    """Gives each to its `trace`, and to the monitors. Only a judge has `good` and `model`."""
    apps.lock(connection, app)
    keys = {score.trace or 0 for score in given}
    values = traces.scores_of(connection, keys)
    held = {(each.trace, each.name): each for each in scores.on_traces(connection, keys)}
    outcomes: list[Outcome] = []
    changed: dict[tuple[int, str], StoredScore] = {}
    for score in given:
        key, old = score.trace or 0, held.get((score.trace, score.name))
        overtaken = not score.judge and old and score.time < old.time
        if (own := values.get(key)) is None or overtaken:
            outcomes.append("repeated")
        elif not score.judge and score.name not in own and len(own) >= MOST_SCORES:
            outcomes.append("rejected")
        else:
            outcomes.append("repeated" if own.pop(score.name, None) == score.value else "added")
            own |= {} if score.value is None else {score.name: score.value}
            held[key, score.name] = changed[key, score.name] = score
    scores.put(connection, [*changed.values()])
    traces.set_scores(connection, {key: values[key] for key, _ in changed})
    for (key, name), score in changed.items():
        chance = score.chance if score.judge else 1.0
        series = series_name(name, score.judge, model)
        ratings.add(connection, app, key, Rating("score", series, score.value, chance, good))
    return outcomes


def attach_early(connection: Connection, app: str, by_key: Mapping[int, Trace]) -> None:
    """Gives traces the scores that came before them."""
    if not scores.any_waits(connection):
        return
    calls = sorted(by_key.items())
    keys = {
        "trace_id": {i: key for key, call in calls for i in (call.response_id, call.id) if i},
        "session": {storable_id(call.session): key for key, call in calls if call.session},
    }
    early = [
        replace(score, app=app, trace=named[getattr(score, by)])
        for by, named in keys.items()
        for score in scores.take_waiting(connection, app, by, named)
    ]
    if early:
        attach(connection, app, early)


def kept_reason(workspace: Workspace, reason: str | None) -> str | None:
    """Redacted before it is cut, since half a secret is not known for one."""
    kept = kept_text(workspace, storable_text(reason)) if reason else None
    return kept and kept[:_LONGEST_REASON]


def _storable(workspace: Workspace, score: Score) -> StoredScore:
    return StoredScore(
        app=score.app,
        trace_id="" if score.session else storable_id(score.trace_id),
        session=storable_id(score.session) if score.session else None,
        time=score.time,
        name=score.name,
        value=score.value,
        reason=kept_reason(workspace, score.reason),
    )


def _with_its_trace(connection: Connection, score: Score, stored: StoredScore) -> StoredScore:
    if score.key:
        return replace(stored, trace=score.key)
    if not score.session:
        named = traces.named(connection, stored.trace_id, score.app)
        return replace(stored, trace=named.key, app=named.app) if named else stored
    if not (newest := sessions.newest_call(connection, storable_text(score.session), score.app)):
        return stored
    # A session that has gone on since its last score of this name still has only the one.
    last = scores.last_on_session(connection, newest.app, str(stored.session), score.name)
    key = last if last and _one_session(connection, last, newest.key) else newest.key
    return replace(stored, trace=key, app=newest.app)


def _one_session(connection: Connection, earlier: int, later: int) -> bool:
    """Of two calls with one session id. Until they are scored, only their own fields tell."""
    if sessions.of_calls(connection, [later]):
        return earlier in sessions.calls_with(connection, later)
    if len(pair := traces.by_keys(connection, {earlier, later})) < 2:
        return False
    link = link_to(pair[0].trace, pair[1].trace)
    shared = any(each.shared for each in sessions.of_calls(connection, [earlier]))
    return link == "continues" or (link == "stands_alone" and not shared)


def _wait(connection: Connection, score: Score, stored: StoredScore) -> Outcome:
    session = score.session and storable_text(score.session)
    if was_forgotten(connection, replace(score, trace_id=stored.trace_id, session=session)):
        return "repeated"
    last = {each.name: each for each in scores.waiting_like(connection, stored)}
    if old := last.get(stored.name):
        if stored.time < old.time or stored.value == old.value:
            return "repeated"
    elif len(last) >= MOST_SCORES:
        return "rejected"
    scores.put(connection, [stored])
    return "added"


def _keep_rejected(workspace: Workspace, connection: Connection, score: Score) -> None:
    """Among the rejected rows, where `doctor` shows it."""
    about = {"session": score.session} if score.session else {"trace_id": score.trace_id}
    text = json.dumps(about | {"scores": {score.name: score.value}})
    row = BadRow(source="feedback", line=None, reason=NO_ROOM, text=text)
    store_rows(workspace, connection, score.app or DEFAULT_APP, [row])
