"""Finding traces, newest first. One call reads a bounded stretch, however many are stored."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from oodguard._core.store.schema import within
from oodguard._ingest.store import parts, texts, traces
from oodguard._scoring.store import assessments
from oodguard._trace.declaration import texts_in
from oodguard._trace.records import Period

_traces, _scores = traces.table.c, assessments.table.c
_SEARCHED = ("prompt", "answer", "reasoning")


class Place(NamedTuple):
    """A place in an app's traces. Times tie, so the key completes the order."""

    time: datetime
    key: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Search:
    app: str
    period: Period = Period()  # noqa: RUF009
    only: Literal["flagged", "failed_check"] | None = None
    text: str = ""
    """In the prompt, reasoning, answer, history, tools or passages."""
    model: str = ""
    session: str = ""
    user: str = ""
    tag: str = ""
    """`name=value`, or a name alone."""


@dataclass(frozen=True, slots=True)
class Matches:
    keys: list[int]
    onward: Place | None
    """Where the next call goes on; None at the end."""
    gave_up: bool
    """Whether it stopped because it had read all that it may, and not at a full page."""


def find(
    connection: sa.Connection, search: Search, before: Place | None, *, most: int, reach: int
) -> Matches:
    """Up to `most` matches among the `reach` traces that come before a place."""
    last = connection.execute(_places(search, before).offset(reach - 1).limit(1)).first()
    edge = Place._make(last) if last else None
    query = _places(search, before, edge).where(*_conditions(search))
    if search.only == "flagged":
        query = query.join(traces.table, _traces.key == _scores.trace)
    if search.text:
        with closing(_holding(connection, query, search.text)) as places:
            found = [*islice(places, most + 1)]
    else:
        found = [Place._make(row) for row in connection.execute(query.limit(most + 1))]
    keys = [place.key for place in found[:most]]
    if len(found) > most:
        return Matches(keys, found[most - 1], gave_up=False)
    return Matches(keys, edge, gave_up=edge is not None)


def _holding(
    connection: sa.Connection, query: sa.Select[Any], text: str
) -> Generator[Place, None, None]:
    """The database reads a short text. The rest is read here, and a list once for a page."""
    in_short = sa.or_(*(_contains(_traces[name], text, connection.dialect) for name in _SEARCHED))
    unread = (column.is_not(None) for column in (_traces.texts, *traces.ROOTS))
    query = query.where(sa.or_(in_short, *unread))
    query = query.add_columns(in_short, *traces.PACKED, *traces.ROOTS)
    folded = text.casefold()
    with connection.execute(query.execution_options(yield_per=traces.FETCHED)) as result:
        for page in result.partitions():
            rows: Sequence[Sequence[Any]] = page
            unpacked = texts.unpack(connection, [(row[3], row[4]) for row in rows], _SEARCHED)
            in_own = [
                row[2] or any(folded in each.casefold() for each in fields.values())
                for row, fields in zip(rows, unpacked, strict=True)
            ]
            pairs = [*zip(rows, in_own, strict=True)]
            unsure = (root for row, own in pairs if not own for root in row[5:] if root)
            holders = parts.holding(connection, unsure, partial(_says, folded))
            for (time, key, _, _, _, *roots), own in pairs:
                if own or not holders.isdisjoint(roots):
                    yield Place(time, key)


def _says(folded: str, item: object) -> bool:
    return any(folded in text.casefold() for name, text in texts_in(item) if name != "role")


def _places(search: Search, before: Place | None, last: Place | None = None) -> sa.Select[Any]:
    """An index alone answers this. Flagged traces have their own, so a search of them goes far."""
    if search.only == "flagged":
        time, key = _scores.time, _scores.trace
        query = sa.select(time, key).where(_scores.app == search.app, _scores.flagged == sa.true())
    else:
        time, key = _traces.time, _traces.key
        query = sa.select(time, key).where(_traces.app == search.app)
    # One bound on each side: given two, SQLite may take the wider for its index.
    since, until = search.period.since, search.period.until
    if before and before.time in search.period:
        query = query.where(time <= before.time, (time < before.time) | (key < before.key))
        until = None
    if last:
        query = query.where(time >= last.time, (time > last.time) | (key >= last.key))
        since = None
    return query.where(within(time, Period(since, until))).order_by(time.desc(), key.desc())


def _conditions(search: Search) -> list[sa.ColumnElement[bool]]:
    exact = {"model": search.model, "session": search.session, "user": search.user}
    conditions = [_traces[name] == value for name, value in exact.items() if value]
    if search.tag:
        name, equals, value = search.tag.partition("=")
        tag = _traces.tags[name.strip()].as_string()
        conditions.append(tag == value.strip() if equals else tag.is_not(None))
    if search.only == "failed_check":
        conditions.append(sa.exists().where(_scores.trace == _traces.key, _scores.failed_check))
    return conditions


def _contains(
    column: sa.ColumnElement[str], text: str, dialect: sa.Dialect
) -> sa.ColumnElement[bool]:
    """In any letter case, although SQLite's LIKE knows the cases of ASCII letters alone."""
    if text.isascii() or dialect.name != "sqlite":
        return column.icontains(text, autoescape=True)
    cases = ({form for form in (c, c.lower(), c.upper()) if len(form) == 1} for c in text)
    pattern = "".join("^" if each == {"^"} else f"[{''.join(each)}]" for each in cases)
    return column.bool_op("GLOB")(f"*{pattern}*")
