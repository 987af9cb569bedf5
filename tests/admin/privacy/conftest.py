import pytest


@pytest.fixture(autouse=True)
def _hashed(hashed_words):
    """No test here turns on the meaning of words."""
