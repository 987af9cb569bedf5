"""A stored baseline that another release fitted."""

import sqlite3
import threading
from dataclasses import replace

import pytest
import sqlalchemy as sa

from oodguard import Trace
from oodguard._scoring import baselines, sampling, upgrading
from oodguard._scoring.assessing import assess, score_pending
from oodguard._scoring.conformal import archive
from oodguard._scoring.conformal.fitting import with_screen
from oodguard._scoring.embedding.vocabulary import vocabulary_of
from oodguard._scoring.loaded import unload
from oodguard._scoring.store import baselines as stored
from oodguard._trace.errors import InputError
from tests import seams, traffic
from tests.scoring import hashed
from tests.scoring.test_archive import outdated


def save_outdated(workspace, fitted, measurement=1):
    info = baselines.save(workspace, "default", fitted, "another release").info
    data = outdated(archive.to_bytes(fitted), measurement)
    old = replace(info, digest=stored.digest_of(data))
    with workspace.database.write() as connection:
        stored.replace(connection, info, old, data)
    unload(old)
    return old


def stored_digests(workspace):
    return [info.digest for info in baselines.list_baselines(workspace, "default")[0]]


@pytest.fixture
def fits(monkeypatch):
    """A list that grows with each fit. What is put in it first runs before the first fit ends."""
    derive, steps = upgrading.derive, []

    def counted(*arguments):
        steps.append(lambda: None)
        if len(steps) == 2:
            steps[0]()
        return derive(*arguments)

    monkeypatch.setattr(upgrading, "derive", counted)
    return steps


def test_it_is_fitted_again_once_and_keeps_its_number(any_workspace, fits):
    old = save_outdated(any_workspace, traffic.fitted())
    threads = [threading.Thread(target=baselines.upgrade_all, args=[any_workspace]) for _ in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    unload(old)
    new = baselines.active_baseline(any_workspace, "default").info
    assert (len(fits), replace(new, digest=old.digest)) == (1, old)
    assert new.digest != old.digest
    traffic.store(any_workspace, traffic.usual(5))
    assert score_pending(any_workspace) == 5


@pytest.mark.usefixtures("hashed_words")
def test_one_that_is_over_todays_limit_opens_whole(workspace):
    calls = [replace(call, expected=f"{call.id:>20000}") for call in traffic.usual(100)]
    old = save_outdated(workspace, hashed.fit(calls))
    seams.configure(workspace, baseline={"max_megabytes": 1})
    assert [*baselines.active_baseline(workspace, "default").fitted.members] == calls
    assert stored_digests(workspace) != [old.digest]


@pytest.mark.usefixtures("hashed_words")
def test_one_that_can_no_longer_be_stored_is_served_whole_from_memory(workspace, fits, monkeypatch):
    old = save_outdated(workspace, hashed.fit(traffic.usual(100)))
    fits.append(lambda: monkeypatch.setattr(archive, "_LARGEST", 50_000))
    assert len(baselines.active_baseline(workspace, "default").fitted.members) == 100
    assert stored_digests(workspace) == [old.digest]


def test_an_upgrade_never_brings_back_what_was_forgotten_meanwhile(workspace, fits):
    old = save_outdated(workspace, traffic.fitted())
    data = archive.to_bytes(traffic.fitted(100))

    def forget():
        with workspace.database.write() as connection:
            new = replace(old, size=100, digest=stored.digest_of(data))
            stored.replace(connection, old, new, data)

    fits.append(forget)
    assert len(baselines.active_baseline(workspace, "default").fitted.members) == 100
    assert stored_digests(workspace) == [stored.digest_of(data)]


def test_a_database_that_is_read_only_is_served_from_memory(any_workspace, fits):
    old = save_outdated(any_workspace, traffic.fitted())

    @sa.event.listens_for(any_workspace.database.engine, "connect")
    def read_only(connection, _record):
        on_sqlite = isinstance(connection, sqlite3.Connection)
        connection.execute(
            "PRAGMA query_only = ON" if on_sqlite else "SET default_transaction_read_only = on"
        )
        connection.commit()

    any_workspace.database.close()
    for _ in range(2):
        assert assess(any_workspace, "default", [Trace(prompt=traffic.ODD)])[0].assessment.flagged
    assert (len(fits), stored_digests(any_workspace)) == (1, [old.digest])


def test_what_a_newer_release_fitted_is_used_and_left_alone(workspace):
    old = save_outdated(workspace, traffic.fitted(), archive.MEASUREMENT + 1)
    assert baselines.active_baseline(workspace, "default").info == old
    assert stored_digests(workspace) == [old.digest]


def test_a_screen_is_fitted_again_too(workspace, embedder):
    save_outdated(workspace, with_screen(traffic.fitted(100), vocabulary_of(embedder)))
    assert baselines.active_baseline(workspace, "default").fitted.screen


def test_one_whose_model_is_gone_opens_from_its_own_vectors(workspace):
    save_outdated(workspace, replace(hashed.fit(traffic.usual(60)), embedder_name="./gone"))
    assert baselines.active_baseline(workspace, "default").fitted.oddest(1)


def test_one_that_needs_a_model_that_is_gone_can_be_fitted_with_todays(workspace, embedder):
    fitted = with_screen(traffic.fitted(60), vocabulary_of(embedder))
    save_outdated(workspace, replace(fitted, embedder_name="./gone", fingerprint="another"))
    with pytest.raises(InputError, match=r"no model folder at './gone'.*baseline fit --refit"):
        baselines.active_baseline(workspace, "default")
    new = baselines.fit(workspace, "default", baselines.sample_members(workspace, "default"))
    assert (new.version, new.info.size) == (2, 60)


def test_the_usual_share_of_failed_calls_outlasts_every_refit(workspace):
    calls = traffic.usual(90) + traffic.usual(10, seed=1, status="failed")
    save_outdated(workspace, hashed.fit(calls))
    workspace.embedder = hashed.HASHED
    upgraded = baselines.active_baseline(workspace, "default").fitted
    fewer = sampling.without(baselines.sample_members(workspace, "default"), ["0-0"])
    refitted = baselines.fit(workspace, "default", fewer).fitted
    assert (upgraded.failure_rate, refitted.failure_rate) == (0.1, 0.1)
