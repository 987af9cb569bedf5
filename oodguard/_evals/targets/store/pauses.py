"""Why the worker has stopped asking a target on an app's behalf, and until when."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, upsert

table = sa.Table(
    "pauses",
    metadata,
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("duty", sa.Text, primary_key=True),
    sa.Column("problem", sa.Text, nullable=False),
    sa.Column("until", UtcTime),
)


@dataclass(frozen=True, slots=True)
class Pause:
    problem: str
    until: datetime | None
    """None for a spent cap, which needs no rest: the day's end lifts it."""


def find(connection: sa.Connection, app: str, duty: str) -> Pause | None:
    row = connection.execute(sa.select(table.c.problem, table.c.until).where(_row(app, duty)))
    return next((Pause(*each) for each in row.all()), None)


def save(connection: sa.Connection, app: str, duty: str, pause: Pause | None) -> None:
    if pause is None:
        connection.execute(table.delete().where(_row(app, duty)))
        return
    values = {"problem": pause.problem, "until": pause.until}
    insert = upsert(connection, table).values(app=app, duty=duty, **values)
    connection.execute(insert.on_conflict_do_update(index_elements=["app", "duty"], set_=values))


def _row(app: str, duty: str) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.app == app, table.c.duty == duty)
