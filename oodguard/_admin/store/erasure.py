"""Finding and deleting a subject's rows, and the copies of their text in other rows."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence, Set
from datetime import datetime
from typing import Any

import numpy as np
import sqlalchemy as sa

from oodguard._core.storable import storable_id
from oodguard._core.store import apps
from oodguard._core.store.schema import pages
from oodguard._drift.monitors.crowding import without_prompts
from oodguard._drift.store import monitor_states
from oodguard._evals.probes.store import daily_set, probes
from oodguard._evals.targets.store import replies
from oodguard._incidents.store import incidents, outbox
from oodguard._ingest.privacy.subject import Subject
from oodguard._ingest.store import logs, parts, rejected, traces
from oodguard._reports import store
from oodguard._review.store import queue, scores, verdicts
from oodguard._scoring.store import assessments
from oodguard._tuning.routing.store import routers

Rewrite = Callable[[Any], Any]

_PAGE = 500
_DEPENDENTS = {
    "assessments": assessments.table,
    "verdicts": verdicts.table,
    "review_items": queue.table,
    "probes": probes.table,
}
_DOCUMENTS = {
    "incidents": (incidents.table.c.evidence, incidents.table.c.app, "opened_at"),
    "reports": (store.table.c.document, store.table.c.app, "since"),
    "probes": (probes.table.c.result, probes.table.c.app, "probed_at"),
    "alerts": (outbox.table.c.alert, outbox.table.c.alert["app"].as_string(), "created_at"),
}


def lock(connection: sa.Connection, app: str) -> None:
    """Before its traces are deleted or rewritten. In this order, or a writer could deadlock."""
    parts.lock(connection, app)
    apps.lock(connection, app)


def traces_of(
    connection: sa.Connection, subject: Subject
) -> Iterator[tuple[traces.StoredTrace, bytes]]:
    """Each with its identity."""
    held = traces.table.c
    theirs = held[subject.field] == subject.name
    if subject.kind == "trace":
        theirs |= held.key.in_(_earlier_calls_of_row(connection, subject.name))
    query = sa.select(*traces.COLUMNS, held.identity).where(theirs)
    rows = traces.in_time_order(connection, query)
    return ((stored, row.identity) for stored, row in traces.whole(connection, rows))


def _earlier_calls_of_row(connection: sa.Connection, row_id: str) -> list[int]:
    """Whoever logged a row knows it by one id, however many calls it was taken apart into."""
    held, numbered = traces.table.c, re.compile(re.escape(row_id) + r"#\d+")
    named = sa.select(held.app, held.session).where(held.id == row_id, held.session.is_not(None))
    calls = sa.select(held.key, held.id).where(held.id.startswith(row_id, autoescape=True))
    return [
        key
        for app, session in connection.execute(named.distinct()).all()
        for key, call_id in connection.execute(calls.where(traces.in_session(app, session)))
        if numbered.fullmatch(call_id)
    ]


def histories_in_session(
    connection: sa.Connection, app: str, session: str, since: datetime | None
) -> Sequence[int]:
    """The keys of its calls that have one."""
    held = traces.table.c
    later = traces.in_session(app, session), held.time >= since, held.history.is_not(None)
    return connection.scalars(sa.select(held.key).where(*later)).all()


def zero_vectors(connection: sa.Connection, keys: Collection[int]) -> None:
    """A prompt's gist can be recovered from its vector."""
    assessments.amend_vectors(connection, keys, np.zeros_like)


def delete_traces(connection: sa.Connection, keys: Collection[int], *, dry: bool) -> Counter[str]:
    """The rows that belong to a trace go with it, by cascade. Returns the counts."""
    counts = Counter(
        {
            name: _delete(connection, table, table.c.trace.in_(keys), dry=True)
            for name, table in _DEPENDENTS.items()
        }
    )
    counts["traces"] = _delete(connection, traces.table, traces.table.c.key.in_(keys), dry=True)
    if not dry:
        routers.erase_learned_from(connection, keys)
        traces.delete(connection, keys)
    return counts


def delete_early_feedback(
    connection: sa.Connection, by: str, ids: Collection[str], *, dry: bool
) -> int:
    """`by` is `trace_id` or `session`."""
    spelt = {*ids, *map(storable_id, ids)}
    return sum(
        _delete(connection, table, table.c.trace.is_(None) & table.c[by].in_(spelt), dry=dry)
        for table in (verdicts.table, scores.table)
    )


def drop_reasons(connection: sa.Connection, app: str, session: str) -> None:
    """Of its calls' scores. Whoever gave one may have read, and may quote, any of the calls."""
    calls = sa.select(traces.table.c.key).where(traces.in_session(app, session))
    update = scores.table.update().where(scores.table.c.trace.in_(calls))
    connection.execute(update.values(reason=None))


def delete_replies(
    connection: sa.Connection,
    subject: Subject,
    refitted: Collection[str],
    *,
    whole: bool,
    dry: bool,
) -> int:
    """`whole` empties the cache: a reply is kept under its first asker, who may be another."""
    owner = "trace_id" if subject.kind == "trace" else subject.kind
    cached, first = replies.table, daily_set.first_replies
    in_cache = sa.true() if whole else cached.c[owner] == subject.name
    in_daily_set = (first.c[owner] == subject.name) | first.c.app.in_(refitted)
    count = _delete(connection, cached, in_cache, dry=dry)
    return count + _delete(connection, first, in_daily_set, dry=dry)


def rejected_texts(connection: sa.Connection) -> Iterator[tuple[int, str]]:
    query = sa.select(rejected.table.c.key, rejected.table.c.text)
    for row in connection.execute(query.execution_options(yield_per=_PAGE)):
        yield row.key, row.text


def blank_log_rows(connection: sa.Connection, digests: Set[str], *, dry: bool) -> int:
    """A blanked row stands for any row, so the log is still known by its others."""
    table, changes = logs.table, []
    for log in connection.execute(table.select().execution_options(yield_per=_PAGE)):
        rows = [
            (row, aliases) if digests.isdisjoint([row, *aliases.split()]) else (None, "")
            for row, aliases in zip(log.head, log.aliases, strict=True)
        ]
        if (head := [row for row, _ in rows]) != log.head:
            same = table.update().where(table.c.app == log.app, table.c.key == log.key)
            first_row, kept = next(filter(None, head), ""), [aliases for _, aliases in rows]
            changes.append(same.values(head=head, aliases=kept, first_row=first_row))
    for change in [] if dry else changes:
        connection.execute(change)
    return len(changes)


def rewrite(
    connection: sa.Connection,
    documents: str,
    apps: Sequence[str],
    change: Rewrite,
    *,
    dry: bool,
    before: datetime | None = None,
) -> int:
    """Passes the apps' incidents, reports, probes or alerts through `change`. Counts changes."""
    column, app, time = _DOCUMENTS[documents]
    old_enough = column.table.c[time] < before if before else sa.true()
    (key,) = column.table.primary_key
    count = 0
    for page in pages(connection.scalars(sa.select(key).where(app.in_(apps), old_enough)).all()):
        query = sa.select(key, column).where(key.in_(page))
        for which, old in connection.execute(query if dry else query.with_for_update()).all():
            new = change(old)
            count += new != old
            if new != old and not dry:
                connection.execute(
                    sa.update(column.table).where(key == which).values({column: new})
                )
    return count


def interrupt_monitors(connection: sa.Connection, apps: Sequence[str]) -> None:
    """A worker that has read rows and not yet committed what it made of them must read again."""
    states = monitor_states.table
    update = states.update().where(states.c.app.in_(apps))
    connection.execute(update.values(revision=states.c.revision + 1))


def drop_sketches(connection: sa.Connection, apps: Sequence[str]) -> None:
    """Of recent prompts, after `interrupt_monitors`. Nothing says whose each one is, so all go."""
    for app in apps:
        if state := monitor_states.engine_state(connection, app):
            monitor_states.save(connection, app, engine=without_prompts(state))


def _delete(
    connection: sa.Connection, table: sa.Table, where: sa.ColumnElement[bool], *, dry: bool
) -> int:
    if dry:
        return connection.scalar(sa.select(sa.func.count()).select_from(table).where(where)) or 0
    return connection.execute(table.delete().where(where)).rowcount
