"""The items of the review queue. Each is known by the key of its trace, or its session's lead."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from oodguard._core.store.schema import Key, UtcTime, metadata, pages, upsert, within
from oodguard._ingest.store import traces
from oodguard._review.rules.weights import Selected
from oodguard._review.store import sessions
from oodguard._scoring.prior import stratum
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period

table = sa.Table(
    "review_items",
    metadata,
    sa.Column(
        "trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("app", sa.Text, nullable=False),
    sa.Column("added_at", UtcTime, nullable=False),
    sa.Column("sampled", sa.Boolean, nullable=False),
    sa.Column("chance", sa.Double, nullable=False),
    sa.Column("picked_at", UtcTime),
    # A sampled item waits at this pick's place. No foreign key: the pick may be deleted.
    sa.Column("escort", sa.BigInteger),
    # A random number that breaks ties, and places a sampled item that has no escort.
    sa.Column("lot", sa.Double, nullable=False),
    sa.Column("topic", sa.Integer, nullable=False),
    sa.Column("keywords", sa.JSON, nullable=False),
    sa.Column("assignee", sa.Text),
    sa.Column("leased_by", sa.Text),
    sa.Column("leased_until", UtcTime),
    sa.Column("skipped_by", sa.JSON, nullable=False, default=[]),
    sa.Column("reviewed_at", UtcTime),
    sa.Index(None, "reviewed_at", "added_at"),
    sa.Index(None, "app", "added_at"),
)

duplicates = sa.Table(
    "review_duplicates",
    metadata,
    sa.Column(
        "trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("item", Key, sa.ForeignKey(table.c.trace, ondelete="CASCADE"), nullable=False),
    sa.Index(None, "item"),
)

# More than a list shows, so that listing never reads whole prompts.
_PROMPT_START = 400
_own = assessments.table
_escort = assessments.table.alias("escort")
_shared_place = sa.func.coalesce(_escort.c.priority, table.c.lot)
# Read from the assessments each time, so that a change of risk moves the item at once.
_place = sa.case(
    # A pick has none once a new baseline has found it usual.
    (~table.c.sampled, sa.func.coalesce(_own.c.priority, 0)),
    (table.c.picked_at.is_not(None) & (_own.c.priority > _shared_place), _own.c.priority),
    else_=_shared_place,
)
_items = table.join(traces.table).join(_own, _own.c.trace == table.c.trace)


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """What may be shown before the verdict: nothing here tells how the item was selected."""

    key: int
    app: str
    trace_id: str
    session: str | None
    time: datetime
    prompt: str
    """Its start."""
    tags: Mapping[str, str]
    topic: int
    keywords: Sequence[str]
    """Of the topic."""
    added_at: datetime
    assignee: str | None
    leased_by: str | None
    leased_until: datetime | None
    skipped_by: Sequence[str]
    reviewed_at: datetime | None

    def holder(self, now: datetime) -> str | None:
        return self.leased_by if self.leased_until and self.leased_until > now else None


@dataclass(frozen=True, slots=True)
class Selection:
    """Why an item is in the queue."""

    sampled: bool
    """Whether it was drawn at random. If not, it was picked for its risk."""
    chance: float
    duplicates: int
    """How many near-duplicates it stands for."""


_FROM_TRACE = {
    "key": table.c.trace,
    "trace_id": traces.table.c.id,
    "session": traces.table.c.session,
    "time": traces.table.c.time,
    "tags": traces.table.c.tags,
}
_COLUMNS = dict(table.c.items()) | _FROM_TRACE
_NAMES = [each.name for each in fields(Item) if each.name != "prompt"]
_ITEM = sa.select(*(_COLUMNS[name].label(name) for name in _NAMES))


def add(connection: sa.Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    """A pick that is later drawn into the sample stays one item."""
    if rows:
        insert = upsert(connection, table)
        drawn = {name: insert.excluded[name] for name in ("sampled", "chance", "escort")}
        connection.execute(
            insert.on_conflict_do_update(index_elements=table.primary_key, set_=drawn), rows
        )


def move(connection: sa.Connection, leads: Mapping[int, int]) -> None:
    """Hands the items of former leads on to the new ones, with all that has become of them."""
    moved = [key for page in pages(leads) for key in among(connection, page)]
    for old, new in ((key, leads[key]) for key in moved):
        row = connection.execute(table.select().where(table.c.trace == old)).mappings().one()
        connection.execute(table.insert(), dict(row) | {"trace": new})
        connection.execute(duplicates.update().where(duplicates.c.item == old).values(item=new))
        escorted = table.c.reviewed_at.is_(None) & (table.c.escort == old)
        connection.execute(table.update().where(escorted).values(escort=new))
        connection.execute(table.delete().where(table.c.trace == old))


def add_duplicates(connection: sa.Connection, items: Mapping[int, int]) -> None:
    if items:
        rows = [{"trace": key, "item": item} for key, item in items.items()]
        connection.execute(upsert(connection, duplicates).on_conflict_do_nothing(), rows)


def among(connection: sa.Connection, keys: Collection[int]) -> Sequence[int]:
    """Those of the traces that are items."""
    return connection.scalars(sa.select(table.c.trace).where(table.c.trace.in_(list(keys)))).all()


def update(connection: sa.Connection, keys: Collection[int], **values: object) -> None:
    if keys:
        connection.execute(table.update().where(table.c.trace.in_(list(keys))).values(**values))


def find(connection: sa.Connection, key: int) -> Item | None:
    query = _ITEM.select_from(_items).where(table.c.trace == key)
    return next(_read(connection, query), None)


def waiting(connection: sa.Connection, app: str | None, since: datetime) -> Iterator[Item]:
    """The open items that were added after `since`, in the order in which they are served."""
    query = _ITEM.select_from(_items.outerjoin(_escort, _escort.c.trace == table.c.escort))
    query = query.where(_in_app(app), table.c.reviewed_at.is_(None), table.c.added_at > since)
    return _read(connection, query.where(traces.HAS_TEXT).order_by(_place.desc(), table.c.lot))


def reviewed(connection: sa.Connection, app: str | None) -> Iterator[Item]:
    """The last reviewed first."""
    query = _ITEM.select_from(_items).where(_in_app(app), table.c.reviewed_at.is_not(None))
    return _read(connection, query.order_by(table.c.reviewed_at.desc(), table.c.trace))


def lease(
    connection: sa.Connection, key: int, reviewer: str, now: datetime, until: datetime
) -> bool:
    """False if the item was reviewed or taken in the meantime."""
    free = table.c.leased_until.is_(None) | (table.c.leased_until <= now)
    taking = table.update().where(
        table.c.trace == key, table.c.reviewed_at.is_(None), free | (table.c.leased_by == reviewer)
    )
    return bool(connection.execute(taking.values(leased_by=reviewer, leased_until=until)).rowcount)


def release_all(connection: sa.Connection, reviewer: str) -> None:
    held = table.update().where(table.c.reviewed_at.is_(None), table.c.leased_by == reviewer)
    connection.execute(held.values(leased_by=None, leased_until=None))


def selection(connection: sa.Connection, key: int) -> Selection | None:
    count = sa.select(sa.func.count()).where(duplicates.c.item == key).scalar_subquery()
    query = sa.select(table.c.sampled, table.c.chance, count).where(table.c.trace == key)
    row = connection.execute(query).first()
    return Selection(*row) if row else None


def picks_since(connection: sa.Connection, app: str, since: datetime) -> list[int]:
    """Also those that were in the sample first."""
    query = sa.select(table.c.trace).where(
        table.c.app == app, table.c.added_at > since, table.c.picked_at.is_not(None)
    )
    return list(connection.scalars(query.order_by(table.c.trace)))


def count_reviewed(connection: sa.Connection, app: str, period: Period) -> int:
    query = sa.select(sa.func.count()).where(table.c.app == app, table.c.reviewed_at.is_not(None))
    return connection.scalar(query.where(within(table.c.reviewed_at, period))) or 0


def selected(connection: sa.Connection, app: str, period: Period, limit: int) -> list[Selected]:
    """The newest items whose traces are of the period, each with what became of it."""
    query = sa.select(
        table,
        *(_own.c[name] for name in ("flagged", "failed_check", "forecast", "priority")),
        sessions.CORRECT,
        sessions.VOLUNTEERED,
    ).select_from(sessions.with_cases(table.join(_own, _own.c.trace == table.c.trace)))
    # Through a subquery, so that the few items lead the plan and not the many assessments.
    newest = sa.select(table.c.trace).where(table.c.app == app)
    newest = newest.order_by(table.c.added_at.desc()).limit(limit).correlate(None)
    query = query.where(table.c.trace.in_(newest), within(_own.c.time, period))
    return [
        Selected(
            key=row.trace,
            stratum=stratum(flagged=row.flagged, failed_check=row.failed_check),
            forecast=row.forecast,
            priority=row.priority,
            chance=row.chance if row.sampled else None,
            added_at=row.added_at,
            picked_at=row.picked_at,
            reviewed_at=row.reviewed_at,
            skipped=bool(row.skipped_by),
            wrong=None if row.correct is None else not row.correct,
            volunteered=bool(row.volunteered),
        )
        for row in connection.execute(query.order_by(table.c.trace))
    ]


def _in_app(app: str | None) -> sa.ColumnElement[bool]:
    return table.c.app == app if app else sa.true()


def _read(connection: sa.Connection, query: sa.Select[Any]) -> Iterator[Item]:
    for row, prompt in traces.with_text(connection, query, "prompt"):
        fields: dict[str, Any] = dict(zip(_NAMES, row, strict=False))
        yield Item(prompt=prompt[:_PROMPT_START], tags=fields.pop("tags") or {}, **fields)
