"""What each target has been asked for on each UTC day."""

from dataclasses import dataclass
from datetime import date

import sqlalchemy as sa

from oodguard._core.store.schema import metadata, upsert

table = sa.Table(
    "spending",
    metadata,
    sa.Column("target", sa.Text, primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("calls", sa.BigInteger, nullable=False),
    sa.Column("tokens", sa.BigInteger, nullable=False),
)


@dataclass(frozen=True, slots=True)
class Spending:
    calls: int = 0
    tokens: int = 0

    def __neg__(self) -> "Spending":
        return Spending(-self.calls, -self.tokens)


def on(connection: sa.Connection, target: str, day: date, use: str | None = None) -> Spending:
    query = sa.select(table.c.calls, table.c.tokens).where(_row(_account(target, use), day))
    return Spending(*connection.execute(query).first() or ())


def add(
    connection: sa.Connection,
    target: str,
    day: date,
    more: Spending,
    cap: Spending | None = None,
    use: str | None = None,
) -> bool:
    """False, with nothing added, if that would pass the cap. One statement checks and adds."""
    account = _account(target, use)
    connection.execute(
        upsert(connection, table).on_conflict_do_nothing(),
        {"target": account, "day": day, "calls": 0, "tokens": 0},
    )
    calls, tokens = table.c.calls + more.calls, table.c.tokens + more.tokens
    update = table.update().where(_row(account, day)).values(calls=calls, tokens=tokens)
    if cap:
        update = update.where(calls <= cap.calls, tokens <= cap.tokens)
    return connection.execute(update).rowcount == 1


def _account(target: str, use: str | None) -> str:
    """A use's part of a target's total has a row of its own."""
    return f"{target}\nfor {use}" if use else target


def _row(account: str, day: date) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.target == account, table.c.day == day)
