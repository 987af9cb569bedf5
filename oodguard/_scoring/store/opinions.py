"""The second opinions on stored traces."""

from dataclasses import asdict
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import Key, UtcTime, metadata, upsert
from oodguard._ingest.store import traces
from oodguard._scoring.opinion import SecondOpinion

table = sa.Table(
    "opinions",
    metadata,
    sa.Column(
        "trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("app", sa.Text, nullable=False),
    sa.Column("asked_at", UtcTime, nullable=False),
    sa.Column("finished", sa.Boolean, nullable=False),
    sa.Column("tries", sa.Integer, nullable=False),
    sa.Column("opinion", sa.JSON, nullable=False),
    sa.Index(None, "app", "asked_at"),
)


def save(
    connection: sa.Connection,
    app: str,
    key: int,
    opinion: SecondOpinion,
    now: datetime,
    *,
    finished: bool,
) -> bool:
    """False if it has a finished one. The worker tries a few times more where it is not."""
    values = {"asked_at": now, "finished": finished, "opinion": asdict(opinion)}
    insert = upsert(connection, table).values(trace=key, app=app, tries=1, **values)
    again = values | {"tries": table.c.tries + 1}
    once = insert.on_conflict_do_update(
        index_elements=["trace"], set_=again, where=~table.c.finished
    )
    return connection.scalar(once.returning(table.c.trace)) is not None


def of(connection: sa.Connection, key: int) -> SecondOpinion | None:
    stored = connection.scalar(sa.select(table.c.opinion).where(table.c.trace == key))
    return SecondOpinion(**stored) if stored else None


def newest(connection: sa.Connection, app: str, limit: int) -> list[SecondOpinion]:
    query = sa.select(table.c.opinion).where(table.c.app == app)
    query = query.order_by(table.c.asked_at.desc()).limit(limit)
    return [SecondOpinion(**stored) for stored in connection.scalars(query)]
