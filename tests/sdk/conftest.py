import django.conf
import pytest

from oodguard._sdk import outbox, question, safety
from tests.sdk.support import Server


@pytest.fixture(autouse=True)
def strict_sdk(home, monkeypatch):
    """The SDK's own errors are raised, and no test inherits another's state."""
    monkeypatch.setattr(safety, "strict", True)
    monkeypatch.setattr(safety, "_last_warned", {})
    monkeypatch.setattr(question, "_warm", set())
    yield
    outbox.close_all()


@pytest.fixture
def server(monkeypatch):
    """A stand-in for the API, which OODGUARD_URL names."""
    with Server() as started:
        monkeypatch.setenv("OODGUARD_URL", started.url)
        yield started
        outbox.close_all()


@pytest.fixture
def django_settings():
    if not django.conf.settings.configured:
        django.conf.settings.configure(ALLOWED_HOSTS=["*"], LOGGING_CONFIG=None)
        django.setup()
