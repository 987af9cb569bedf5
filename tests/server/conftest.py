from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from oodguard._core.settings.settings import load_settings
from oodguard._ingest.store import traces
from oodguard._server.api import create_api
from oodguard._trace.records import Period
from oodguard._wiring import workspace_for
from tests.processes import Port

OWN = "http://127.0.0.1:8318"


@pytest.fixture
def connect():
    """A client of an API with these settings. It runs in this process and opens no socket."""
    with ExitStack() as stack:

        def connect(**flags):
            workspace = stack.enter_context(workspace_for(load_settings(**flags)))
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
    with Port() as held:
        yield held


def stored(workspace, app="default"):
    with workspace.database.read() as connection:
        return [each.trace for each in traces.stream(connection, app, Period())]
