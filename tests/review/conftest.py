import pytest

from tests.review.support import queue_ten


@pytest.fixture(autouse=True)
def _hashed(hashed_words):
    """No test here turns on the meaning of words."""


@pytest.fixture
def queued(workspace):
    return queue_ten(workspace)
