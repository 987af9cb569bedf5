import multiprocessing
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from oodguard._admin.store.copying import all_tables
from oodguard._core.store import database as database_module
from oodguard._core.store import write_turns
from oodguard._core.store.database import Database
from oodguard._trace.errors import InputError, UnavailableError
from tests.processes import wait_for


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path / 'data' / 'oodguard.db'}"


def test_the_migrations_build_exactly_the_declared_schema(any_workspace):
    with any_workspace.database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "oodguard_schema"})
        assert compare_metadata(context, all_tables()) == []


def test_a_database_from_a_newer_release_is_refused_untouched(url):
    database = Database(url)
    with database.write() as connection:
        connection.execute(sa.text("UPDATE oodguard_schema SET version_num = '9999'"))

    with pytest.raises(InputError, match=r"newer release.*9999.*Upgrade oodguard"):
        Database(url)

    with database.read() as connection:
        assert connection.scalar(sa.text("SELECT version_num FROM oodguard_schema")) == "9999"
    database.close()


def open_and_close(url):
    Database(url).close()
    return True


def test_processes_that_start_together_migrate_once(url):
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        assert pool.map(open_and_close, [url] * 3, chunksize=1) == [True] * 3


def test_a_failed_transaction_leaves_nothing(any_workspace):
    with pytest.raises(RuntimeError), any_workspace.database.write() as connection:  # noqa: PT012
        connection.execute(sa.text("DELETE FROM oodguard_schema"))
        raise RuntimeError
    with any_workspace.database.read() as connection:
        assert connection.scalar(sa.text("SELECT count(*) FROM oodguard_schema")) == 1


def test_a_held_lock_gives_a_retryable_error(url, monkeypatch):
    monkeypatch.setattr(database_module, "WAIT_SECONDS", 0.05)
    database, change = (
        Database(url),
        sa.text("UPDATE oodguard_schema SET version_num = version_num"),
    )
    with database.write() as holder:
        holder.execute(change)
        with pytest.raises(UnavailableError, match="lock"), database.write() as waiter:
            waiter.execute(change)
    database.close()


def test_threads_that_never_stop_writing_let_another_process_in(tmp_path, monkeypatch):
    monkeypatch.setattr(write_turns, "_LONGEST_RUN_SECONDS", 0.05)
    busy, other = Database(tmp_path / "one.db"), Database(tmp_path / "one.db")
    began, got_in, writes = threading.Event(), threading.Event(), []

    def flood():
        while not got_in.is_set() and len(writes) < 100:
            with busy.write():
                began.set()
                writes.append(got_in.wait(0.05))

    with ThreadPoolExecutor(3) as pool:
        floods = [pool.submit(flood) for _ in range(3)]
        began.wait()
        for _ in range(3):
            seen = len(writes)
            wait_for(lambda: len(writes) > seen or all(f.done() for f in floods), "a write")  # noqa: B023
            with other.write():
                pass
        got_in.set()
    assert len(writes) < 30
    busy.close()
    other.close()


def test_a_stalled_write_loses_its_locks_and_can_be_retried(postgres_url, monkeypatch):
    database = Database(postgres_url)
    change = sa.text("UPDATE oodguard_schema SET version_num = version_num")
    monkeypatch.setattr(database_module, "_STALLED_SECONDS", 1)
    with pytest.raises(UnavailableError), database.write() as stalled:  # noqa: PT012
        stalled.execute(change)
        monkeypatch.undo()
        with database.write() as waiter:
            passed = waiter.execute(change).rowcount
        stalled.execute(change)
    assert passed == 1
    database.close()


def test_both_ends_watch_for_a_silent_peer_unless_the_url_says_otherwise(postgres_url):
    database = Database(f"{postgres_url}?keepalives_count=7")
    with database.read() as connection:
        given = connection.connection.driver_connection.info.get_parameters()
        assert (given["keepalives_idle"], given["keepalives_count"]) == ("15", "7")
        assert connection.scalar(sa.text("SHOW tcp_keepalives_idle")) == "15"
    database.close()


@pytest.mark.parametrize("name", ["what?", "100%20sure"])
def test_the_database_is_in_the_data_folder_whatever_its_name(run, tmp_path, monkeypatch, name):
    monkeypatch.setenv("OODGUARD_HOME", str(tmp_path / name))
    (tmp_path / name).mkdir()
    assert run("database", "backup", tmp_path / name / "copy.db").code == 0
    assert [each.name for each in tmp_path.iterdir()] == [name]
    assert {"oodguard.db", "copy.db"} <= {each.name for each in (tmp_path / name).iterdir()}


def test_the_data_folder_is_private(workspace, home):
    workspace.database  # noqa: B018
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in home.iterdir()} == {0o600}


def test_a_file_that_is_no_database_is_named(tmp_path):
    path = tmp_path / "oodguard.db"
    path.write_text("prompt,answer\n" * 100)
    with pytest.raises(UnavailableError, match=r"oodguard\.db is damaged"):
        Database(f"sqlite:///{path}")


def test_a_password_stays_out_of_errors(postgres_url):
    url = postgres_url.replace("@", ":hunter2@") + "_absent"
    with pytest.raises(UnavailableError, match="does not exist") as error:
        Database(url)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("text", ["mysql://u:hunter2@db/x", "hunter2", "sqlite://"])
def test_an_unusable_url_says_what_is_expected(text):
    with pytest.raises(InputError, match="must look like") as error:
        Database(text)
    assert "hunter2" not in str(error.value)
