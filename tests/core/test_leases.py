from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from oodguard._core import leases
from oodguard._core.leases import lease
from oodguard._core.store import leases as stored
from oodguard._scoring.warm_up import WarmUp
from tests import seams, traffic
from tests.processes import wait_for


def is_free(workspace, name="report"):
    with lease(workspace, name) as held:
        return held


def until(workspace):
    with workspace.database.read() as connection:
        return connection.scalar(sa.select(stored.table.c.until))


def test_one_holds_it_at_a_time_and_gives_it_up_even_on_an_error(any_workspace):
    with pytest.raises(KeyError), lease(any_workspace, "report") as held:  # noqa: PT012
        assert held
        assert not is_free(any_workspace)
        assert not is_free(any_workspace)
        assert is_free(any_workspace, "another")
        raise KeyError
    assert is_free(any_workspace)


def test_it_passes_on_from_a_holder_that_has_died(any_workspace):
    now = datetime.now(UTC)
    for runs_out, free in ((now + timedelta(hours=1), False), (now, True)):
        with any_workspace.database.write() as connection:
            assert stored.take(connection, "report", "dead", now, runs_out)
        assert is_free(any_workspace) == free


def test_it_is_renewed_while_the_work_goes_on(workspace, monkeypatch):
    monkeypatch.setattr(leases, "_TERM", timedelta(seconds=0.1))
    with lease(workspace, "report"):
        first = until(workspace)
        wait_for(lambda: until(workspace) > first, "a renewal")


def test_work_that_hangs_loses_it_and_cannot_release_its_successor(any_workspace, monkeypatch):
    with ExitStack() as successor:
        with monkeypatch.context() as patch, ExitStack() as hanging:
            patch.setattr(leases, "_TERM", timedelta(seconds=0.1))
            patch.setattr(leases, "_LONGEST_HOLD", timedelta(0))
            hanging.enter_context(lease(any_workspace, "report"))
            wait_for(lambda: is_free(any_workspace), "the lease to run out")
            patch.undo()
            assert successor.enter_context(lease(any_workspace, "report"))
        assert not is_free(any_workspace)


def test_a_first_baseline_is_left_to_the_worker_that_is_fitting_it(workspace):
    workspace.settings = seams.settings(baseline={"warm_up": 100})
    traffic.store(workspace, traffic.usual(100))
    with lease(workspace, "warm_up/default"):
        assert WarmUp()(workspace) == 0
    assert WarmUp()(workspace) == 1
