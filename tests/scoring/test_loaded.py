"""Many apps' baselines in one process."""

import pytest

from oodguard._core.cache import bytes_of
from oodguard._drift.monitoring import tracker_for
from oodguard._scoring import baselines, loaded
from oodguard._scoring.conformal import archive
from oodguard._scoring.conformal.members import Members
from oodguard._trace.errors import InputError
from oodguard._wiring import workspace_for
from tests import traffic
from tests.scoring import hashed

APPS = [f"app-{n}" for n in range(20)]


@pytest.fixture(scope="module")
def fitted():
    return hashed.fit(traffic.usual(60), flag_rate=0.1)


@pytest.fixture
def loads(workspace, fitted, monkeypatch):
    """A list that grows whenever one of the apps' baselines is read from the database."""
    read, found = archive.Archive.fitted, []
    data = archive.to_bytes(fitted)
    monkeypatch.setattr(archive, "to_bytes", lambda _: data)
    monkeypatch.setattr(archive.Archive, "fitted", lambda self: found.append(1) or read(self))
    monkeypatch.setattr(loaded, "_reloads", type(loaded._reloads)())
    for app in APPS:
        loaded.unload(baselines.save(workspace, app, fitted, "test").info)
    return found


def test_apps_that_take_turns_are_loaded_once(workspace, loads):
    for app in APPS * 2:
        baselines.active_baseline(workspace, app)
    assert (len(loads), loaded.check_room(workspace)) == (len(APPS), 0)


def test_past_the_bound_some_stay_and_the_worker_says_so(workspace, loads):
    size = bytes_of(baselines.active_baseline(workspace, APPS[0]).fitted)
    less = workspace.settings.baseline.model_copy(update={"cache_megabytes": 22 * size / 10**6})
    with workspace_for(workspace.settings.model_copy(update={"baseline": less})) as small:
        for app in APPS * 6:
            baselines.active_baseline(small, app)
        assert len(APPS) + 30 <= len(loads) < 5 * len(APPS)
        with pytest.raises(InputError, match=r"Raise baseline\.cache_megabytes"):
            loaded.check_room(small)


def test_a_baseline_that_is_loaded_again_is_used_without_its_members(workspace, loads, monkeypatch):
    first = baselines.active_baseline(workspace, APPS[0])
    engine, calls = tracker_for(workspace, first).engine, traffic.usual(5, seed=1)
    loaded.unload(first.info)
    monkeypatch.setattr(Members, "_part_file", lambda _: pytest.fail("It read the members."))
    again = baselines.active_baseline(workspace, APPS[0])
    assert again.fitted is not first.fitted
    assert tracker_for(workspace, again).engine is engine
    assert all(each.assessment.neighbors for each in again.fitted.assess(calls, hashed.HASHED))
