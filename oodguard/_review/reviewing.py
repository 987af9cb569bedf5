"""Working through the review queue: listing, leasing, judging, undoing and assigning."""

import uuid
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from sqlalchemy import Connection

from oodguard._core.scored import Scored
from oodguard._core.storable import storable_id, storable_text
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._ingest.redaction import kept_text
from oodguard._ingest.store import traces
from oodguard._ingest.store.traces import StoredTrace
from oodguard._review.rules.filters import Filter
from oodguard._review.rules.precedence import CurrentVerdict, current_verdict
from oodguard._review.rules.sessions import turns_before, turns_of
from oodguard._review.shown_scores import ShownScore, shown_scores
from oodguard._review.store import queue, sessions, verdicts
from oodguard._review.store.queue import Item, Selection
from oodguard._review.verdicts import full_history, settle
from oodguard._scoring.baselines import load_baseline
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.scorer import FLAGGING
from oodguard._scoring.opinion import SecondOpinion
from oodguard._scoring.store import assessments, opinions
from oodguard._trace.errors import ConflictError, InputError, NotFoundError
from oodguard._trace.history import Message
from oodguard._trace.records import Assessment, Neighbor, Reason, Shift, Trace
from oodguard._trace.verdicts import Verdict

# Room for an e-mail address.
LONGEST_NAME = 200
# Time to read a long trace. An item whose reviewer has walked away soon goes to another.
_LEASE = timedelta(minutes=15)
# Room for a whole corrected reasoning.
_LONGEST_TEXT = 100_000
# Of a BIGINT. The drivers raise on a larger number instead of finding nothing.
_LARGEST_KEY = 2**63 - 1


@dataclass(frozen=True, slots=True, kw_only=True)
class ReviewCase:
    """An item as a reviewer sees it. A flagged one and a sampled one have the same parts."""

    item: Item
    trace: Trace
    """Of a session, its most suspect call."""
    before: tuple[Message, ...]
    after: tuple[Message, ...]
    """With `before`, the rest of the conversation or run."""
    reasons: tuple[Reason, ...]
    """What is most unusual about it, however slight, and its failed checks."""
    shift: Shift | None
    neighbors: tuple[Neighbor, ...]
    scores: tuple[ShownScore, ...] = ()
    """Empty on the blind sample and on some picks, which is why `trace` comes without its own."""
    second_opinion: SecondOpinion | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgedTrace:
    """A trace's verdicts, with the facts that the blind review hides until it is judged."""

    key: int
    app: str
    trace_id: str
    verdict: CurrentVerdict | None
    history: tuple[Verdict, ...]
    """Oldest first, with those that were undone."""
    assessment: Assessment | None
    """None while the trace waits in the queue, as is `selection`."""
    selection: Selection | None
    scores: tuple[ShownScore, ...]
    second_opinion: SecondOpinion | None


def list_items(
    workspace: Workspace, chosen: Filter, *, reviewed: bool = False, limit: int | None = None
) -> list[Item]:
    """The open items in the order in which they are served, or the reviewed ones, last first."""
    with workspace.database.read() as connection:
        if reviewed:
            return list(
                islice(filter(chosen.matches, queue.reviewed(connection, chosen.app)), limit)
            )
        return list(islice(_open_items(workspace, connection, chosen), limit))


def next_item(workspace: Workspace, reviewer: str, chosen: Filter) -> ReviewCase | None:
    """Leases the next item. Asking again gives the same one, and renews the lease.

    Items assigned to the reviewer come first. Those of others come only if the filter names them.
    """
    reviewer, now = _valid_name(reviewer), datetime.now(UTC)
    with workspace.database.write() as connection:
        free = [
            item
            for item in _open_items(workspace, connection, chosen)
            if item.holder(now) in (None, reviewer)
            and item.assignee in (None, reviewer, chosen.assignee)
            and reviewer not in item.skipped_by
        ]
        free.sort(key=lambda item: (item.holder(now) is None, item.assignee is None))
        until = now + _LEASE
        item = next((i for i in free if queue.lease(connection, i.key, reviewer, now, until)), None)
        if item is None:
            return None
        (stored,) = assessments.by_keys(connection, [item.key])
        keys = sessions.calls_with(connection, item.key)
        others = {each.key: each for each in traces.by_keys(connection, keys)}
        scores = shown_scores(connection, others[item.key], keys, item.key)
        opinion = opinions.of(connection, item.key)
    place, calls = keys.index(item.key), [others[key].trace for key in keys]
    leased = replace(item, leased_by=reviewer, leased_until=until)
    case = _case(workspace, leased, stored.scored, calls[:place], calls[place + 1 :])
    trace = replace(case.trace, scores={})
    return replace(case, trace=trace, scores=scores, second_opinion=opinion)


def give_verdict(
    workspace: Workspace,
    key: int,
    reviewer: str,
    *,
    correct: bool | None = None,
    in_scope: bool | None = None,
    answer: str | None = None,
    reasoning: str | None = None,
    note: str | None = None,
    overrule: bool = False,
    whole_session: bool | None = None,
) -> JudgedTrace:
    """Judges any stored trace, and closes the item that it or its session has.

    The verdict is on the whole session by default if the trace is its item, if the reviewer holds
    that item, whose number changes when a more suspect call comes, or if it replaces such a one.

    Raises ConflictError if another reviewer holds it or, without `overrule`, has judged it.
    """
    reviewer, now = _valid_name(reviewer), datetime.now(UTC)
    said: dict[str, Any] = {"correct": correct, "in_scope": in_scope}
    written = {"answer": answer, "reasoning": reasoning, "note": note}
    said |= {name: kept_text(workspace, _valid_text(text)) for name, text in written.items()}
    if all(value is None for value in said.values()):
        raise InputError("A verdict must say something: right or wrong, in scope or not, a note.")
    with workspace.database.write() as connection:
        stored = _lock_for(connection, key, reviewer, now)
        item = _find_item(connection, key)
        last = next(reversed(_standing_reviews(connection, key)), None)
        if whole_session is None:
            is_item = item and (item.key == key or item.holder(now) == reviewer)
            whole_session = bool(is_item or (last and last.session))
        said["session"] = stored.trace.session if whole_session else None
        if last and last.author != reviewer and not overrule:
            raise ConflictError(
                f"{last.author} has already judged item {key}. Overrule it if you disagree."
            )
        # A retry, or a second click, must not take two undos to take back.
        if not last or last != replace(last, author=reviewer, **said):
            verdict = Verdict(
                id=uuid.uuid4().hex,
                app=stored.app,
                trace_id=stored.trace.id or "",
                time=max(now, last.time) if last else now,
                author=reviewer,
                source="review",
                **said,
            )
            verdicts.add(connection, verdict, key)
            settle(connection, stored.app, [key])
            closed = [item.key] if item and (whole_session or item.key == key) else []
            queue.update(connection, closed, reviewed_at=now, leased_by=None, leased_until=None)
        return _outcome(workspace, connection, stored)


def undo(workspace: Workspace, reviewer: str, key: int | None = None) -> JudgedTrace:
    """Takes back the reviewer's last verdict, on that trace or on any.

    An item left with no review opens again, and is the reviewer's next.
    """
    reviewer, now = _valid_name(reviewer), datetime.now(UTC)
    with workspace.database.write() as connection:
        if key is None and (key := verdicts.last_reviewed(connection, reviewer)) is None:
            raise NotFoundError(f"{reviewer} has no verdict to undo.")
        stored = _lock_for(connection, key, reviewer, now)
        standing = _standing_reviews(connection, key)
        if not (own := [verdict for verdict in standing if verdict.author == reviewer]):
            raise NotFoundError(f"{reviewer} has no verdict on item {key} to undo.")
        settle(connection, stored.app, [verdicts.mark_undone(connection, own[-1], now)])
        item = _find_item(connection, key)
        if item and item.reviewed_at and not _standing_reviews(connection, item.key):
            queue.release_all(connection, reviewer)
            queue.update(connection, [item.key], reviewed_at=None, skipped_by=[])
            queue.lease(connection, item.key, reviewer, now, now + _LEASE)
        return _outcome(workspace, connection, stored)


def skip(workspace: Workspace, key: int, reviewer: str) -> None:
    """Leaves an item to the other reviewers."""
    reviewer = _valid_name(reviewer)
    with workspace.database.write() as connection:
        _lock_for(connection, key, reviewer, datetime.now(UTC))
        item = _item(connection, key)
        queue.update(
            connection,
            [item.key],
            skipped_by=sorted({*item.skipped_by, reviewer}),
            assignee=None if item.assignee == reviewer else item.assignee,
            leased_by=None,
            leased_until=None,
        )


def release(workspace: Workspace, reviewer: str) -> None:
    """Ends the reviewer's leases, so that others can take those items."""
    with workspace.database.write() as connection:
        queue.release_all(connection, _valid_name(reviewer))


def assign(workspace: Workspace, to: str | None, chosen: Filter, keys: Collection[int] = ()) -> int:
    """Assigns the named items, or else all open ones that match. `to=None` unassigns them."""
    to = None if to is None else _valid_name(to)
    with workspace.database.write() as connection:
        named = {_item(connection, key).key for key in keys}
        wanted = named or {item.key for item in _open_items(workspace, connection, chosen)}
        # Clear the skips, or an item would never reach an assignee who had skipped it.
        queue.update(connection, wanted, assignee=to, **{"skipped_by": []} if to else {})
    return len(wanted)


def last_call(workspace: Workspace, session_id: str, app: str | None) -> int:
    """The key of the newest trace with that session id."""
    with workspace.database.read() as connection:
        if found := sessions.newest_call(connection, storable_text(session_id), app):
            return int(found.key)
    raise NotFoundError(
        f"No stored trace has the session {session_id[:100]!r}. Check the id and --app."
    )


def key_of(workspace: Workspace, trace_id: str, app: str | None) -> int:
    """The key of the newest trace with that id."""
    with workspace.database.read() as connection:
        if found := traces.named(connection, storable_id(trace_id), app):
            return int(found.key)
    raise NotFoundError(f"No stored trace has the id {trace_id[:100]!r}. Check the id and the app.")


def history(workspace: Workspace, key: int) -> JudgedTrace:
    with workspace.database.read() as connection:
        return _outcome(workspace, connection, _trace(connection, key))


def _open_items(workspace: Workspace, connection: Connection, chosen: Filter) -> Iterator[Item]:
    return filter(chosen.matches, queue.waiting(connection, chosen.app, expiry(workspace)))


def expiry(workspace: Workspace) -> datetime:
    """Items added before this have left the queue."""
    return datetime.now(UTC) - timedelta(days=workspace.settings.review.expire_days)


def baseline_behind(
    workspace: Workspace, app: str, assessment: Assessment
) -> FittedBaseline | None:
    """The baseline that made the assessment. None if it was erased or cannot be read."""
    try:
        return load_baseline(workspace, app, assessment.baseline).fitted
    except (InputError, NotFoundError):
        return None


def _case(
    workspace: Workspace,
    item: Item,
    scored: Scored,
    earlier: Sequence[Trace],
    later: Sequence[Trace],
) -> ReviewCase:
    assessment = scored.assessment
    unusual = [reason for reason in assessment.reasons if reason.axis != "check"]
    explained = any(reason.axis in FLAGGING for reason in unusual)
    if not explained and (baseline := baseline_behind(workspace, item.app, assessment)):
        # Only flagged traces always have a reason, so showing none would reveal a sampled item.
        strongest = baseline.explain(scored.trace, scored.vector)
        unusual = [reason for reason in strongest if reason.axis in FLAGGING] + unusual
    return ReviewCase(
        item=item,
        trace=scored.trace,
        before=tuple(turns_before(scored.trace, earlier)),
        after=tuple(turns_of(later)),
        reasons=(*unusual, *(reason for reason in assessment.reasons if reason.axis == "check")),
        shift=assessment.shift,
        neighbors=assessment.neighbors,
    )


def _outcome(workspace: Workspace, connection: Connection, stored: StoredTrace) -> JudgedTrace:
    key, item = stored.key, _find_item(connection, stored.key)
    blind = item and not item.reviewed_at and item.added_at > expiry(workspace)
    scored = [] if blind else assessments.by_keys(connection, [key])
    calls = sessions.calls_with(connection, key)
    said = full_history(connection, key, stored.trace, calls)
    return JudgedTrace(
        key=key,
        app=stored.app,
        trace_id=stored.trace.id or "",
        verdict=current_verdict(said),
        history=tuple(said),
        assessment=scored[0].scored.assessment if scored else None,
        selection=queue.selection(connection, item.key) if item and not blind else None,
        scores=shown_scores(connection, stored, calls, item.key if item and blind else None),
        second_opinion=opinions.of(connection, stored.key),
    )


def _lock_for(connection: Connection, key: int, reviewer: str, now: datetime) -> StoredTrace:
    """Locks the trace's app for this transaction. Raises if another reviewer holds the item."""
    stored = _trace(connection, key)
    apps.lock(connection, stored.app)
    item = _find_item(connection, key)
    if item and item.holder(now) not in (None, reviewer):
        raise ConflictError(
            f"{item.leased_by} holds item {key} until {item.leased_until:%H:%M} UTC. Take the next."
        )
    return stored


def _standing_reviews(connection: Connection, key: int) -> list[Verdict]:
    said = verdicts.on_trace(connection, key, sessions.calls_with(connection, key))
    return [verdict for verdict in said if verdict.source == "review" and not verdict.undone_at]


def _trace(connection: Connection, key: int) -> StoredTrace:
    if 0 < key <= _LARGEST_KEY and (found := traces.by_keys(connection, [key])):
        return found[0]
    raise NotFoundError(f"There is no item {key}. `oodguard review list` shows their numbers.")


def _find_item(connection: Connection, key: int) -> Item | None:
    """That of the trace, or of its session."""
    return queue.find(connection, sessions.cases_of(connection, [key]).get(key, key))


def _item(connection: Connection, key: int) -> Item:
    if item := _find_item(connection, _trace(connection, key).key):
        return item
    raise NotFoundError(f"Trace {key} is not in the review queue.")


def _valid_name(reviewer: str) -> str:
    name = storable_text(reviewer).strip()
    if not 0 < len(name) <= LONGEST_NAME:
        raise InputError(f"A reviewer's name takes 1 to {LONGEST_NAME} characters.")
    return name


def _valid_text(text: str | None) -> str | None:
    if text and len(text) > _LONGEST_TEXT:
        raise InputError(f"A note or a correction takes at most {_LONGEST_TEXT:,} characters.")
    return storable_text(text or "").strip() or None
