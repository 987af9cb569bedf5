from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from oodguard._core.store.many import execute_many
from oodguard._core.store.schema import UtcTime

TABLE = sa.Table(
    "many",
    sa.MetaData(),
    sa.Column("key", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("time", UtcTime),
    sa.Column("flag", sa.Boolean),
    sa.Column("blob", sa.LargeBinary),
    sa.Column("text", sa.Text),
    sa.Column("detail", sa.JSON(none_as_null=True)),
)


def row(key):
    return {
        "key": key,
        "time": datetime(2026, 3, 1, microsecond=key, tzinfo=UTC),
        "flag": key % 2 == 0,
        "blob": bytes([key, 0]),
        "text": "%(key)s ? :key '東京'",
        "detail": {'"é\\': [key / 7, 1e-7, 1e22, 2.0, 3]} if key % 3 else None,
    }


@pytest.mark.parametrize("count", [0, 1, 100])
def test_rows_come_back_as_they_were_given(any_workspace, count):
    rows = [row(key) for key in range(count)]
    with any_workspace.database.write() as connection:
        TABLE.create(connection)
        execute_many(connection, TABLE.insert(), rows)
        stored = connection.execute(TABLE.select().order_by(TABLE.c.key)).mappings()
        assert repr([*map(dict, stored)]) == repr(rows)
        nulls = connection.scalars(sa.select(TABLE.c.key).where(TABLE.c.detail.is_(None)))
        assert sorted(nulls) == [*range(0, count, 3)]

        update = TABLE.update().where(TABLE.c.key == sa.bindparam("which"))
        execute_many(connection, update, [{"which": k, "detail": [k]} for k in range(count)])
        details = connection.scalars(sa.select(TABLE.c.detail).order_by(TABLE.c.key))
        assert [*details] == [[key] for key in range(count)]
        TABLE.drop(connection)
