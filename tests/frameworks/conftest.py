import pytest

from oodguard._sdk import results, steps
from oodguard._trace.memo import Recent
from tests.frameworks.model import Model
from tests.sdk.conftest import django_settings, strict_sdk  # noqa: F401


@pytest.fixture
def model(monkeypatch):
    """Each numbers its replies from 1, so no test may remember another's."""
    monkeypatch.setattr(steps, "_shown", Recent())
    monkeypatch.setattr(results, "follows_all", False)
    with Model() as started:
        yield started
