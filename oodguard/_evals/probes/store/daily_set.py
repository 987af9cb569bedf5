"""The daily set: its first replies, and how each day's compared with them."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from datetime import date, datetime

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, upsert, within
from oodguard._evals.probes.stability.swap import SwapTest
from oodguard._evals.targets.calls import Owner
from oodguard._evals.targets.store import replies
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.records import Period

first_replies = sa.Table(
    "first_replies",
    metadata,
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("setup", sa.Text, primary_key=True),
    sa.Column("member", sa.Integer, primary_key=True),
    sa.Column("repeat", sa.Integer, primary_key=True),
    *replies.owner_columns(),
    # Null where the target would not answer, so that it is not asked again and again.
    sa.Column("reply", sa.JSON(none_as_null=True)),
)

checks = sa.Table(
    "daily_checks",
    metadata,
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("setup", sa.Text, primary_key=True),
    sa.Column("time", UtcTime, nullable=False),
    sa.Column("swapped", sa.Boolean, nullable=False),
    sa.Column("test", sa.JSON, nullable=False),
)


@dataclass(frozen=True, slots=True)
class DailyCheck:
    day: date
    setup: str
    time: datetime
    swapped: bool
    test: SwapTest

    @property
    def conclusive(self) -> bool:
        """Whether the day says anything of the model: enough was asked, or a change showed."""
        return self.swapped or self.test.is_evidence


def first(connection: sa.Connection, app: str, setup: str) -> dict[int, dict[int, Reply | None]]:
    """By the row's place among the baseline's members, then by repeat."""
    query = first_replies.select().where(first_replies.c.app == app, first_replies.c.setup == setup)
    found: dict[int, dict[int, Reply | None]] = defaultdict(dict)
    for row in connection.execute(query):
        found[row.member][row.repeat] = row.reply and replies.from_stored(row.reply)
    return dict(found)


def add_first(
    connection: sa.Connection,
    app: str,
    setup: str,
    place: tuple[int, int],
    owner: Owner,
    reply: Reply | None,
) -> None:
    row = {"app": app, "setup": setup, "member": place[0], "repeat": place[1]}
    row |= replies.owner_values(owner) | {"reply": reply and replies.as_stored(reply)}
    insert = upsert(connection, first_replies).values(row)
    unanswered = first_replies.c.reply.is_(None)
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=first_replies.primary_key,
            set_={"reply": insert.excluded.reply},
            where=unanswered,
        )
    )


def delete_other_setups(connection: sa.Connection, app: str, setup: str) -> None:
    stale = (first_replies.c.app == app) & (first_replies.c.setup != setup)
    connection.execute(first_replies.delete().where(stale))


def add_check(connection: sa.Connection, app: str, check: DailyCheck) -> bool:
    """False if another worker has made that day's."""
    insert = upsert(connection, checks).on_conflict_do_nothing().returning(checks.c.day)
    return connection.execute(insert, asdict(check) | {"app": app}).first() is not None


def checks_during(
    connection: sa.Connection, app: str, period: Period, limit: int = 400
) -> list[DailyCheck]:
    """Newest first."""
    query = checks.select().where(checks.c.app == app, within(checks.c.time, period))
    return [
        DailyCheck(row.day, row.setup, row.time, row.swapped, SwapTest(**row.test))
        for row in connection.execute(query.order_by(checks.c.time.desc()).limit(limit))
    ]
