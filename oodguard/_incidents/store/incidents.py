"""Stored incidents."""

from dataclasses import asdict, replace
from typing import Any

import sqlalchemy as sa

from oodguard._core.store import apps
from oodguard._core.store.schema import Key, UtcTime, metadata
from oodguard._incidents.answers import Answers
from oodguard._incidents.incident import Evidence, Incident, NewTraffic
from oodguard._trace.records import Period

table = sa.Table(
    "incidents",
    metadata,
    sa.Column("id", Key, primary_key=True),
    sa.Column("app", sa.Text, sa.ForeignKey(apps.table.c.name), nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("severity", sa.Text, nullable=False),
    sa.Column("baseline", sa.Integer),
    sa.Column("onset", UtcTime, nullable=False),
    sa.Column("opened_at", UtcTime, nullable=False),
    sa.Column("resolved_at", UtcTime),
    sa.Column("resolution", sa.Text),
    sa.Column("onset_row", sa.BigInteger),
    sa.Column("row", sa.BigInteger),
    sa.Column("resolved_row", sa.BigInteger),
    sa.Column("evidence", sa.JSON, nullable=False),
    sa.Column("acknowledged_at", UtcTime),
    sa.Column("acknowledged_by", sa.Text),
    sa.Column("silenced_until", UtcTime),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("new_traffic", sa.JSON(none_as_null=True)),
    sa.Column("answers", sa.JSON(none_as_null=True)),
    sa.Index(None, "app", "resolved_at"),
    sqlite_autoincrement=True,  # An alert's link must never open another incident.
)


def add(connection: sa.Connection, incident: Incident) -> Incident:
    """Returns it with its id."""
    insert = table.insert().values(_values(incident)).returning(table.c.id)
    return replace(incident, id=connection.execute(insert).scalar_one())


def update(connection: sa.Connection, incident: Incident) -> None:
    connection.execute(table.update().where(table.c.id == incident.id).values(_values(incident)))


def find(connection: sa.Connection, incident_id: int, *, lock: bool = False) -> Incident | None:
    """With `lock`, no one else can change it until the transaction ends."""
    if not 0 < incident_id < 2**63:
        return None
    query = table.select().where(table.c.id == incident_id)
    return next(iter(_fetch(connection, query.with_for_update() if lock else query)), None)


def unresolved(connection: sa.Connection, app: str | None = None) -> list[Incident]:
    """Of one app or of all, oldest first."""
    return _fetch(connection, _of(app).where(table.c.resolved_at.is_(None)))


def during(connection: sa.Connection, app: str | None, period: Period) -> list[Incident]:
    """Those that overlap the period from onset to resolution, oldest first."""
    query = _of(app)
    if period.until:
        query = query.where(table.c.onset < period.until)
    if period.since:
        query = query.where(table.c.resolved_at.is_(None) | (table.c.resolved_at >= period.since))
    return _fetch(connection, query)


def _of(app: str | None) -> sa.Select[Any]:
    query = table.select().order_by(table.c.onset, table.c.id)
    return query if app is None else query.where(table.c.app == app)


def _values(incident: Incident) -> dict[str, Any]:
    return {name: value for name, value in asdict(incident).items() if name != "id"}


def _fetch(connection: sa.Connection, query: sa.Select[Any]) -> list[Incident]:
    return [_from_row(dict(row)) for row in connection.execute(query).mappings()]


def _from_row(row: dict[str, Any]) -> Incident:
    row["answers"] = Answers.from_dict(row["answers"] or {})
    row["new_traffic"] = row["new_traffic"] and NewTraffic(**row["new_traffic"])
    return Incident(evidence=Evidence.from_dict(row.pop("evidence")), **row)
