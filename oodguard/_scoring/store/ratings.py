"""The ratings of each app's traces: the one way in for whatever is learned of an answer."""

from collections.abc import Mapping
from dataclasses import asdict

import sqlalchemy as sa

from oodguard._core.scored import Scored
from oodguard._core.store.schema import Key, metadata, upsert
from oodguard._ingest.store import traces
from oodguard._scoring.measures.late import LateResult
from oodguard._scoring.ratings import Rating, own_ratings
from oodguard._scoring.store import assessments

table = sa.Table(
    "ratings",
    metadata,
    sa.Column(
        "trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("rater", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("app", sa.Text, nullable=False),
    sa.Column("value", sa.Double),
    sa.Column("chance", sa.Double),
    sa.Column("good", sa.Text),
    # By the monitors, which set it in the transaction that saves their state.
    sa.Column("read", sa.Boolean, nullable=False, default=False),
    sa.Index(None, "app", "read", "rater", "name", "trace"),
)


def add(
    connection: sa.Connection, app: str, key: int, rating: Rating, shown: LateResult | None = None
) -> None:
    """For a trace that is stored, scored or not. `shown` joins its assessment, if it has one.

    It replaces the trace's earlier rating in that series, and the monitors count only one of them.
    """
    insert = upsert(connection, table).values(trace=key, app=app, **asdict(rating))
    chance = sa.func.coalesce(table.c.chance, insert.excluded.chance)
    again = {"value": rating.value, "good": rating.good, "chance": chance}
    connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=again))
    if shown:
        assessments.add_late(connection, key, shown)


def add_own(connection: sa.Connection, app: str, by_key: Mapping[int, Scored]) -> None:
    """Those in the rows of traces that have just been scored. One that came by `add` stays."""
    rows = [
        {"trace": key, "app": app} | asdict(rating)
        for key, scored in by_key.items()
        for rating in own_ratings(scored.trace)
    ]
    if rows:
        connection.execute(upsert(connection, table).on_conflict_do_nothing(), rows)
