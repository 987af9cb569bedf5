"""Each app's risk models. The newest one for a baseline is the one in force."""

from dataclasses import asdict, dataclass
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store import apps
from oodguard._core.store.schema import UtcTime, metadata

table = sa.Table(
    "risk_models",
    metadata,
    sa.Column("app", sa.Text, sa.ForeignKey(apps.table.c.name), primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("baseline", sa.Integer, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("judged", sa.BigInteger, nullable=False),
    sa.Column("wrong", sa.BigInteger, nullable=False),
    sa.Column("applied_to", sa.BigInteger),
    sa.Column("document", sa.Text, nullable=False),
    sa.Index(None, "app", "baseline", "version"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRow:
    app: str
    version: int
    baseline: int
    created_at: datetime
    judged: int
    """How many verdicts the app had at the time, and `wrong` of them."""
    wrong: int
    applied_to: int | None
    """The position up to which stored risk has been brought in line. None once that is done."""
    document: str


_IN_FORCE = (
    table.select()
    .where(table.c.app == sa.bindparam("app"), table.c.baseline == sa.bindparam("baseline"))
    .order_by(table.c.version.desc())
    .limit(1)
)


def add(connection: sa.Connection, row: ModelRow) -> None:
    connection.execute(table.insert(), asdict(row))


def in_force(connection: sa.Connection, app: str, baseline: int) -> ModelRow | None:
    row = connection.execute(_IN_FORCE, {"app": app, "baseline": baseline}).mappings().first()
    return ModelRow(**row) if row else None


def newest(connection: sa.Connection, app: str, limit: int) -> list[ModelRow]:
    query = table.select().where(table.c.app == app).order_by(table.c.version.desc())
    return [ModelRow(**row) for row in connection.execute(query.limit(limit)).mappings()]


def set_applied(connection: sa.Connection, row: ModelRow, position: int | None) -> None:
    same = table.update().where(table.c.app == row.app, table.c.version == row.version)
    connection.execute(same.values(applied_to=position))
