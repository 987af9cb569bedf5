import pytest

from tests.drift.support import CHANNELS


@pytest.fixture
def channels(home):
    home.mkdir()
    (home / "oodguard.toml").write_text(CHANNELS)
