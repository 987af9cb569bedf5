"""The running worker's monitors, which put off what they can."""

import threading

import pytest

from oodguard._core import rounds
from oodguard._core.rounds import AppsFailedError, Rounds
from oodguard._drift import watching
from oodguard._drift.store import monitor_states
from oodguard._drift.watching import Monitors, run_monitors
from oodguard._scoring.assessing import score_pending
from tests import traffic
from tests.drift.support import collapsed, quiet, timed
from tests.drift.test_monitoring import events

pytestmark = pytest.mark.usefixtures("channels")


@pytest.fixture
def job(monkeypatch):
    """It saves an app's first batch, and puts off the next for good."""
    monkeypatch.setattr(watching, "_SAVES_A_SECOND", 1e-6)
    monkeypatch.setattr(rounds, "_PATIENCE_SECONDS", 600)
    return Monitors()


def saved(workspace):
    with workspace.database.read() as connection:
        position = monitor_states.progress(connection, "default").position
        return position, monitor_states.engine_state(connection, "default")["main"]["rows"]


def test_quiet_batches_are_saved_later_and_news_at_once(any_workspace, job):
    workspace = any_workspace
    traffic.fit(workspace)
    calls = iter([*quiet(9), *collapsed(30)])

    def read(job, count):
        traffic.store(workspace, [next(calls) for _ in range(count)])
        score_pending(workspace)
        return job(workspace)

    assert [read(job, 2), read(job, 2), job(workspace), saved(workspace)] == [2, 2, 0, (2, 2)]
    # Another worker reads them again, and the first then goes on from what that one saved.
    assert (read(run_monitors, 2), saved(workspace)) == (4, (6, 6))
    assert (read(job, 3), saved(workspace)) == (3, (6, 6))
    read(job, 30)
    assert (events(workspace), saved(workspace)) == (["opened"], (39, 39))


def test_what_was_put_off_is_saved_with_no_more_traffic(workspace, job, monkeypatch):
    traffic.fit(workspace)
    for call in quiet(2):
        traffic.store(workspace, [call])
        score_pending(workspace)
        job(workspace)
    assert saved(workspace) == (1, 1)
    monkeypatch.setattr(watching, "_SAVES_A_SECOND", 1e6)
    assert (job(workspace), job(workspace), saved(workspace)) == (1, 0, (2, 2))


def test_late_traces_that_wait_for_their_stretch_are_no_work(workspace, job):
    traffic.fit(workspace)
    job(workspace)
    traffic.store(workspace, timed(quiet(2)))
    score_pending(workspace)
    traffic.store(workspace, timed(quiet(1, seed=2)))
    assert [job(workspace), job(workspace)] == [1, 0]


def test_a_slow_app_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(rounds, "_PATIENCE_SECONDS", 0.01)
    job, release, begun = Rounds(), threading.Event(), []
    steps = {"slow": lambda: begun.append(1) or 100 * release.wait(), "quick": lambda: 1}
    done = 0
    while done < 3:
        done += job.run(steps)
    assert begun == [1]
    monkeypatch.setattr(rounds, "_HANGS_AFTER_SECONDS", 0)
    with pytest.raises(AppsFailedError, match="In app 'slow': a step has been running"):
        job.run({"slow": steps["slow"]})
    monkeypatch.undo()
    release.set()
    while done < 100:
        done += job.run({})


def test_a_broken_app_is_told_of_while_the_others_go_on(monkeypatch):
    monkeypatch.setattr(rounds, "_PATIENCE_SECONDS", 60)
    job, tries = Rounds(), []
    for _ in range(2):
        with pytest.raises(AppsFailedError, match="In app 'a': ZeroDivisionError") as raised:
            job.run({"a": lambda: tries.append(1) or 1 // 0, "b": lambda: 5})
        assert raised.value.done == 5
    assert tries == [1]
