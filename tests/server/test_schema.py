"""Schemathesis sends the server what its OpenAPI schema allows, and what it forbids.

For a longer search, set SCHEMATHESIS_OPTIONS, as in "--max-examples=100 --phases=coverage,fuzzing".
"""

import os
import subprocess
import sys
import threading

import pytest
import uvicorn

from oodguard._core.settings.server import ServerSettings
from oodguard._server.run import bound_url, listen
from tests import seams
from tests.review.support import queue_ten

pytestmark = pytest.mark.slow

pytest.importorskip("schemathesis", reason="needs the test extra")

QUICK = "--max-examples=3 --phases=fuzzing --no-shrink"
CONFIG = """
seed = {seed}
suppress-health-check = ["all"]
request-timeout = 120
generation = {{ database = "none", with-security-parameters = false }}
dictionaries.items.values = {items}
parameters = {{ item.dictionary = "items", "body.item".dictionary = "items" }}

[checks]
# No schema can say that a chat has a user's text, or that a choice is among those listed.
positive_data_acceptance.enabled = false
negative_data_rejection.expected-statuses = [400, 404, 405, 413, 415, 422]
# Until a token has been made, loopback needs none.
ignored_auth.enabled = {guarded}
missing_required_header.enabled = {guarded}
"""


@pytest.fixture
def url(hashed_words, workspace):
    queued = queue_ten(workspace)
    settings = ServerSettings(port=0)
    server = uvicorn.Server(uvicorn.Config(seams.api(queued), log_config=None))
    with listen(settings) as listener:
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()
        yield bound_url(settings, listener)
        server.should_exit = True
        serving.join()


@pytest.mark.parametrize("guarded", [False, True], ids=["anonymous", "token"])
def test_the_api_keeps_to_its_schema(guarded, url, workspace, run, tmp_path):
    items = [each["item"] for each in run("review", "list", "--json").json]
    config = CONFIG.format(seed=1 + guarded, items=items, guarded=str(guarded).lower())
    (tmp_path / "schemathesis.toml").write_text(config)
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis as run; run()"]
    command += ["run", f"{url}/openapi.json", f"--url={url}"]
    command += os.environ.get("SCHEMATHESIS_OPTIONS", QUICK).split()
    if guarded:
        secret = seams.new_token(workspace, "tester", *seams.SCOPES)
        command.append(f"--header=Authorization: Bearer {secret}")
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout, done.stderr)  # noqa: T201
    assert done.returncode == 0
