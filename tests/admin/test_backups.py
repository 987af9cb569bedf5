import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from oodguard._admin.backups import back_up
from oodguard._admin.store.copying import all_tables
from tests import seams
from tests.traffic import fit, store, usual


def fill(workspace):
    fit(workspace)
    store(workspace, usual(5, tags={"region": "eu"}))
    seams.score(workspace)
    seams.monitor(workspace)
    store(workspace, usual(2, seed=1))


def contents(workspace):
    with workspace.database.read() as connection:
        return {
            name: connection.execute(table.select().order_by(*table.primary_key)).all()
            for name, table in all_tables().tables.items()
            if name != "audit_log"  # The copying itself is entered in it.
        }


def assert_carries_on_from(old):
    with seams.open_workspace() as new:
        assert new.database.location != old.database.location
        assert contents(new) == contents(old)
        assert store(new, usual(6, tags={"region": "eu"})).added == 1
        assert seams.score(new) == 3


def test_a_backup_of_either_database_restores_whole(any_workspace, run, tmp_path, monkeypatch):
    fill(any_workspace)
    assert run("database", "backup", tmp_path / "backup.db", "--json").json["traces"] == 7
    before = (tmp_path / "backup.db").read_bytes()
    assert "holds data" in run("database", "restore", tmp_path / "backup.db").err

    monkeypatch.delenv("OODGUARD_DATABASE_URL", raising=False)
    monkeypatch.setenv("OODGUARD_HOME", str(tmp_path / "new"))
    assert run("database", "restore", tmp_path / "backup.db").code == 0
    assert_carries_on_from(any_workspace)
    assert (tmp_path / "backup.db").read_bytes() == before


def test_sqlite_moves_to_postgres(workspace, postgres_url, run, monkeypatch):
    fill(workspace)
    assert "Set database_url" in run("database", "move").err
    monkeypatch.setenv("OODGUARD_DATABASE_URL", postgres_url)
    assert run("database", "move").code == 0
    assert_carries_on_from(workspace)


def test_a_database_in_use_is_not_moved(workspace, run, tmp_path, monkeypatch):
    run("worker", "--once")
    monkeypatch.setenv("OODGUARD_DATABASE_URL", f"sqlite:///{tmp_path}/other.db")
    assert "Stop it" in run("database", "move").err


def test_a_backup_is_one_snapshot_while_traces_arrive(any_workspace, tmp_path):
    fill(any_workspace)
    seeds = iter(range(2, 1000))
    copied = back_up(
        any_workspace, tmp_path / "b.db", lambda _: store(any_workspace, usual(1, next(seeds)))
    ).rows
    assert (copied["traces"], copied["assessments"], copied["pending"]) == (7, 5, 2)


def test_a_failed_backup_leaves_no_file(workspace, tmp_path):
    fill(workspace)
    (tmp_path / "backups").mkdir()
    with pytest.raises(ZeroDivisionError):
        back_up(workspace, tmp_path / "backups" / "b.db", lambda _: 1 / 0)
    assert list((tmp_path / "backups").iterdir()) == []


def test_only_a_backup_is_restored_and_none_is_overwritten(run, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE theirs (x)")
    for name in ("other.db", "absent.db"):
        assert "is not a backup" in run("database", "restore", tmp_path / name).err
    assert "exists already" in run("database", "backup", tmp_path / "other.db").err


def test_a_copy_cannot_turn_sql_null_into_json_null():
    columns = [column for table in all_tables().tables.values() for column in table.c]
    nullable = [c for c in columns if isinstance(c.type, sa.JSON) and c.nullable]
    assert [str(column) for column in nullable if not column.type.none_as_null] == []
