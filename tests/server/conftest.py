from contextlib import ExitStack

import pytest

from tests import seams
from tests.processes import Port


@pytest.fixture
def connect():
    """A client of an API with these settings. It runs in this process and opens no socket."""
    with ExitStack() as stack:

        def connect(**flags):
            workspace = stack.enter_context(seams.open_workspace(**flags))
            return seams.api_client(workspace, raise_server_exceptions=False)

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
