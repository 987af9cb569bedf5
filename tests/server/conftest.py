from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from oodguard._records import Period, Trace
from oodguard._server.api import create_api
from oodguard._settings.settings import load_settings
from oodguard._store import traces
from oodguard._usecases import baselines
from oodguard._usecases.workspace import Workspace
from tests.processes import Port

OWN = "http://127.0.0.1:8318"


@pytest.fixture
def connect():
    """A client of an API with these settings. It runs in this process and opens no socket."""
    with ExitStack() as stack:

        def connect(**flags):
            workspace = stack.enter_context(Workspace(load_settings(**flags)))
            return TestClient(create_api(workspace), OWN, raise_server_exceptions=False)

        yield connect


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def any_client(any_workspace, connect):
    return connect()


@pytest.fixture
def port():
    held = Port()
    yield held
    held.close()


def stored(workspace, app="default"):
    with workspace.database.read() as connection:
        return [each.trace for each in traces.stream(connection, app, Period())]


def usual_prompts():
    things = [
        "card",
        "account",
        "loan",
        "transfer",
        "deposit",
        "balance",
        "statement",
        "mortgage",
        "cheque",
        "fee",
    ]
    asks = (
        "how do I check my {}",
        "what happened to my {}",
        "can you help with my {}",
        "please explain my {} to me",
        "I have a question about my {}",
        "where can I see my {}",
    )
    return [
        f"{ask.format(thing)} {when}"
        for thing in things
        for ask in asks
        for when in ("today", "this week", "from last month")
    ]


def fit_baseline(workspace, app="default"):
    usual = [Trace(prompt=prompt) for prompt in usual_prompts()]
    return baselines.fit(workspace, app, baselines.sample(workspace, usual, "a test"))
