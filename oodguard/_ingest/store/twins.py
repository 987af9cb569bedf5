"""The stored calls that the SDK and a tracer may both have seen."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from oodguard._core.store.schema import pages
from oodguard._ingest.store.traces import table

_SHAPES = {True: f"{'_' * 32}-{'_' * 16}", False: "_" * 32}
"""Of the id of a span's call, and of the SDK's."""
_FACTS = sa.select(
    *(table.c[name] for name in ("key", "id", "time", "latency", "response_id", "tags"))
).where(table.c.id.like(sa.bindparam("shape")))
_DURING = _FACTS.where(
    table.c.app == sa.bindparam("app"),
    table.c.time.between(sa.bindparam("since"), sa.bindparam("until")),
)
# Spelt so that SQLite does not prefer the app's index.
_BY_RESPONSE = _FACTS.where(
    table.c.app + "" == sa.bindparam("app"),
    table.c.response_id.in_(sa.bindparam("these", expanding=True)),
)


def near(
    connection: sa.Connection,
    app: str,
    period: tuple[datetime, datetime] | None,
    response_ids: Collection[str],
    *,
    of_spans: bool,
) -> list[sa.Row[Any]]:
    """A tracer's calls, or the SDK's, that began in the period or have one of the ids."""
    asked = {"app": app, "shape": _SHAPES[of_spans]}
    queries = [(_BY_RESPONSE, {"these": page}) for page in pages(response_ids)]
    found = [row for query, more in queries for row in connection.execute(query, asked | more)]
    if period:
        found += connection.execute(_DURING, asked | {"since": period[0], "until": period[1]})
    return [*{row.key: row for row in found}.values()]


def rename(connection: sa.Connection, key: int, trace_id: str, identity: bytes) -> None:
    named = table.update().where(table.c.key == key).values(id=trace_id, identity=identity)
    connection.execute(named)
