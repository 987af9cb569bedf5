"""Statements that take many rows or many keys."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

# Fewer rows do not repay compiling the statement, which SQLAlchemy's own path does only once.
_LEAST_ROWS = 32
_KEYS_A_PAGE = 500


def pages(keys: Iterable[Any]) -> Iterator[list[Any]]:
    """Lists short enough for an IN clause. Sorted, so that writers lock rows in one order."""
    ordered = sorted(keys)
    return (ordered[at : at + _KEYS_A_PAGE] for at in range(0, len(ordered), _KEYS_A_PAGE))


def execute_many(
    connection: sa.Connection, statement: sa.Insert | sa.Update, rows: Sequence[Mapping[str, Any]]
) -> None:
    """As `connection.execute`, without the work that SQLAlchemy does on each row's parameters.

    Every row must have every parameter, and its text must be storable.
    """
    if len(rows) < _LEAST_ROWS:
        if rows:
            connection.execute(statement, rows)
        return
    dialect = connection.dialect
    compiled = statement.compile(dialect=dialect, column_keys=list(rows[0]))
    names = compiled.positiontup or list(rows[0])
    columns = []
    for name in names:
        values = [row[name] for row in rows]
        convert = _converter(compiled.binds[name].type, dialect)
        columns.append([*map(convert, values)] if convert else values)
    ordered = [*zip(*columns, strict=True)]
    connection.exec_driver_sql(
        compiled.string,
        ordered if dialect.positional else [dict(zip(names, row, strict=True)) for row in ordered],
    )


def _converter(kind: sa.types.TypeEngine[Any], dialect: sa.Dialect) -> Callable[[Any], Any] | None:
    if not isinstance(kind, sa.JSON):
        return kind.dialect_impl(dialect).bind_processor(dialect)
    # It writes a float ten times as fast as the standard library, and just as exactly.
    return lambda value: None if value is None and kind.none_as_null else to_json(value).decode()
