from contextlib import ExitStack

import pytest

from oodguard._evals.targets import http, runner
from oodguard._evals.targets.opening import find_target, open_runner
from tests.evals.targets.server import FakeModel


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(runner, "_FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(http, "_accepted", {})  # A later server may get the same port.


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server


@pytest.fixture
def connect(request, model):
    """Opens a runner, by default on the fake model. Keywords are the target's settings."""
    with ExitStack() as stack:

        def connect(name=None, *, fresh=False, **settings):
            workspace = request.getfixturevalue("workspace")
            settings = {"model": "m", "calls_per_minute": 1e6, "max_tokens": 100} | settings
            target = find_target(workspace, name or model.url, **settings)
            return stack.enter_context(open_runner(workspace, target, fresh=fresh))

        yield connect
