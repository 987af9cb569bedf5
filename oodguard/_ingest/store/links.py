"""The stored calls that new ones may go on from, or lead up to."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from oodguard._core.store.schema import pages
from oodguard._ingest.sessions.endings import MARK, Ending, Sequel
from oodguard._ingest.sessions.linking import MOST_ALIKE, Call
from oodguard._ingest.store.traces import in_session, table

_FACTS = ("time", "user", "session", "response_id", "previous_response_id")
COLUMNS = ("ending", "ending_context", "follows", "follows_context")
_SELECT = sa.select(*(table.c[name] for name in ("key", "app", "identity", *_FACTS, *COLUMNS)))
_ASKED = 8  # Bytes.
_BY = {
    name: _SELECT.where(table.c[name].in_(sa.bindparam("values", expanding=True)))
    .order_by(table.c.key.desc())
    .limit(sa.bindparam("most"))
    for name in ("ending", "follows", "response_id", "previous_response_id")
}


def find(
    connection: sa.Connection, app: str, wanted: Mapping[str, Collection[Any]], spare: int
) -> dict[int, Call]:
    """By key, oldest first: those with a wanted value in a column.

    Of a value that many have, the newest `MOST_ALIKE` and `spare` more are enough.
    """
    found = {
        row.key: _call(row)
        for column, values in wanted.items()
        for page in pages(values)
        for row in _newest(connection, column, set(page), MOST_ALIKE + spare)
        if row.app == app
    }
    return dict(sorted(found.items()))


def columns(call: Call) -> dict[str, Any]:
    """Those that are not null."""
    values: dict[str, Any] = {}
    if call.ending:
        values["ending"], values["ending_context"] = call.ending.key, b"".join(call.ending[1:])
    if call.sequel:
        ending, asked = call.sequel
        values["follows"] = ending.key
        values["follows_context"] = b"".join([asked.to_bytes(_ASKED, signed=True), *ending[1:]])
    return values


def update(connection: sa.Connection, calls: Mapping[int, Call]) -> None:
    blank = dict.fromkeys(COLUMNS)
    rows = [blank | columns(c) | {"row": key, "session": c.session} for key, c in calls.items()]
    if rows:
        connection.execute(table.update().where(table.c.key == sa.bindparam("row")), rows)


def rename(connection: sa.Connection, app: str, sessions: Mapping[str, str | None]) -> None:
    for old, new in sessions.items():
        connection.execute(table.update().where(in_session(app, old)).values(session=new))


def _newest(
    connection: sa.Connection, column: str, values: set[Any], most: int
) -> Iterator[sa.Row[Any]]:
    """A value that fills a page is not asked for again, so it cannot crowd out the others."""
    while values:
        rows = connection.execute(_BY[column], {"values": [*values], "most": most}).all()
        yield from rows
        if len(rows) < most:
            return
        values -= {getattr(row, column) for row in rows}


def _call(row: sa.Row[Any]) -> Call:
    call = Call(name=row.identity, **{name: getattr(row, name) for name in _FACTS})
    if row.ending is not None:
        call.ending = _ending(row.ending, row.ending_context)
    if row.follows is not None:
        asked, context = row.follows_context[:_ASKED], row.follows_context[_ASKED:]
        call.sequel = Sequel(_ending(row.follows, context), int.from_bytes(asked, signed=True))
    return call


def _ending(key: int, marks: bytes) -> Ending:
    return Ending(key, marks[:MARK], marks[MARK : 2 * MARK], marks[2 * MARK :])
