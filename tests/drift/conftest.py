import pytest

CHANNELS = """
[alerts.channels.plain]
type = "slack"
url = "http://127.0.0.1:9/never-sent"
[alerts.channels.quoting]
type = "slack"
url = "http://127.0.0.1:9/never-sent"
include_text = true
include_tags = ["region"]
"""


@pytest.fixture
def channels(home):
    home.mkdir()
    (home / "oodguard.toml").write_text(CHANNELS)
