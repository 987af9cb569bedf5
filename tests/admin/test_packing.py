"""The rows of 0.1.0 read the same before, while and after they are packed."""

import json
import math
import multiprocessing
import os
import signal
import sqlite3
import tarfile
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command

from oodguard._admin.packing import pack_page
from oodguard._admin.store import unpacked
from oodguard._core.store import database as database_module
from oodguard._core.store import migrate
from oodguard._core.store.database import Database
from oodguard._core.store.schema import metadata
from oodguard._ingest.store import traces
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period
from tests.promises.keep import RELEASES

SYSTEM = " ".join(f"Rule {n * n}: be kind." for n in range(200))


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path, monkeypatch):
    """Of the release's own database, with a long system prompt in each trace."""
    with tarfile.open(RELEASES / "0.1.0.tar.xz") as archive:
        (name,) = (name for name in archive.getnames() if name.endswith("home/oodguard.db"))
        (file := tmp_path / "oodguard.db").write_bytes(archive.extractfile(name).read())
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.executescript("PRAGMA foreign_keys = ON; DELETE FROM traces WHERE key % 5 > 0")
        database.execute("UPDATE traces SET system = ?", [SYSTEM])
    monkeypatch.setattr(unpacked, "PAGE", 20)
    if request.param == "sqlite":
        return f"sqlite:///{file}"
    url, upgrade, old = request.getfixturevalue("postgres_url"), command.upgrade, sa.MetaData()
    source = sa.create_engine(f"sqlite:///{file}")
    target = sa.create_engine(url.replace("postgresql", "postgresql+psycopg", 1))
    with monkeypatch.context() as patch, source.connect() as reading, target.begin() as writing:
        patch.setattr(command, "upgrade", lambda config, _: upgrade(config, "0001"))
        migrate.take_a_step(writing)
        old.reflect(reading, only=["apps", "traces", "assessments", "quotes", "current_verdicts"])
        for table in old.sorted_tables:
            writing.execute(table.insert(), reading.execute(table.select()).mappings().all())
    source.dispose()
    target.dispose()
    return url


def killed_after(owner, name, calls, work):
    """Runs `work` in a process that is sent SIGKILL as it returns from that call."""

    def run():
        function, count = getattr(owner, name), iter(range(1, calls))

        def fatal(*arguments):
            function(*arguments)
            if not next(count, None):
                os.kill(os.getpid(), signal.SIGKILL)

        setattr(owner, name, fatal)
        work()

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL


def pack_all(database):
    while pack_page(database):
        pass


def readings(database):
    with database.read() as connection:
        keys = connection.scalars(sa.select(traces.table.c.key).order_by("key")).all()
        scored = [each.scored for each in assessments.by_keys(connection, keys)]
        return (
            [*assessments.stream(connection, "default", Period())],
            [(each.features, each.vector.tobytes(), each.topic) for each in scored],
            connection.execute(
                metadata.tables["current_verdicts"].select().order_by("trace")
            ).all(),
        )


def test_an_upgrade_that_is_killed_at_each_stage_goes_on_and_changes_nothing(url):
    killed_after(migrate, "take_a_step", 5, lambda: Database(url))
    with closing(Database(url)) as database:
        before = readings(database)
        used = database.bytes_used_and_reusable()[0] if database.file else None
        for stage in "pack", "finish":
            killed_after(unpacked, stage, 2, lambda: pack_all(database))
            assert readings(database) == before
        pack_all(database)
        assert readings(database) == before
        assert all(before)
        with database.read() as connection:
            assert unpacked.last_key(connection) is None
            for empty in traces.table.c.size, assessments.table.c.detail:
                assert not connection.execute(sa.select(empty).where(empty.is_(None))).all()
        if used:
            assert database.bytes_used_and_reusable()[0] < used - len(SYSTEM) * len(before[0])
            with database.read() as connection:
                assert connection.exec_driver_sql("PRAGMA foreign_keys").scalar()


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_any_value_that_the_old_columns_could_hold_is_packed(url):
    odd = json.dumps({"a": math.nan, "b": -math.inf, "c": ""}), json.dumps([["x", "y", "\ud83d"]])
    with closing(Database(url)) as database:
        with database.write() as connection:
            connection.exec_driver_sql("UPDATE assessments SET features = ?", odd[:1])
            connection.exec_driver_sql(
                "UPDATE assessments SET reasons = ? WHERE trace = 5", odd[1:]
            )
        pack_all(database)
        with database.read() as connection:
            first, second = (each.scored for each in assessments.by_keys(connection, [5, 10]))
    assert json.dumps(first.features) == json.dumps(second.features) == odd[0]
    assert first.assessment.reasons[0].message == "?"


def test_a_second_process_waits_for_a_step_however_long_it_takes(url, monkeypatch):
    context = multiprocessing.get_context("fork")
    begun, waited, step = context.Event(), context.Event(), migrate.take_a_step

    def first():
        migrate.take_a_step = lambda connection: (step(connection), begun.set(), waited.wait(30))
        Database(url)

    (process := context.Process(target=first)).start()
    assert begun.wait(30)
    monkeypatch.setattr(database_module, "WAIT_SECONDS", 0.05)
    monkeypatch.setattr(database_module.log, "warning", lambda *_: waited.set())
    Database(url).close()
    process.join()
    assert (waited.is_set(), process.exitcode) == (True, 0)
