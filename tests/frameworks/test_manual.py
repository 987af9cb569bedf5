"""The manual's table says what CI runs, and its recipes record the calls that they make."""

import asyncio
import re
import tomllib
from importlib.metadata import version

import pytest

from tests.docs.pages import ROOT, blocks
from tests.frameworks import programs
from tests.frameworks.model import ANSWER
from tests.sdk.support import drops, traces

pytestmark = pytest.mark.xdist_group("frameworks")

AWS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION")
PAGE = ROOT / "docs" / "integrations.md"
ROWS = re.findall(r"^\|(?:[^|]*\|){3}([^|]*)\| `(tests/\S+)` \|$", PAGE.read_text(), re.MULTILINE)


def test_the_table_has_the_versions_that_are_pinned_and_installed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extra = "\n".join(project["optional-dependencies"]["test"])
    pinned = set(re.findall(r"^([\w-]+)(?:\[.*\])?==([\d.]+)\.\*$", extra, re.MULTILINE))
    stated = {each for runs, _ in ROWS for each in re.findall(r"`(\S+)` ([\d.]+)", runs)}
    assert stated == pinned
    assert {(name, ".".join(version(name).split(".")[:2])) for name, _ in stated} == stated


def test_each_row_names_a_test_and_says_whether_the_software_runs():
    table = PAGE.read_text().partition("| Kind |")[2].partition("\n\n")[0]
    assert len(ROWS) == len(table.splitlines()[2:]) > 0
    for runs, test in ROWS:
        assert (ROOT / test).is_file()
        assert runs.strip() == "Samples" or re.fullmatch(r"( `\S+` [\d.]+,?)+ ", runs)


@pytest.mark.slow
@pytest.mark.usefixtures("django_settings")
def test_the_recipes_record_their_calls(model, monkeypatch):
    from django.test import RequestFactory
    from fastapi.testclient import TestClient

    programs.keep_agents_from_uploading()
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.setenv(name, f"{model.url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", *AWS):
        monkeypatch.setenv(name, "none")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    names = {"__name__": "example"}
    with asyncio.Runner() as runner:  # `run_sync` would leave one open.
        runner.get_loop()
        for _, text in blocks(PAGE, "python"):
            exec(compile(text, "example", "exec"), names)
    asked = {"question": programs.QUESTION, "session_id": "s1"}
    TestClient(names["api"]).post("/chat", json=asked)
    names["site"].test_client().post("/chat", json=asked)
    names["django_chat"](RequestFactory().post("/chat", asked))
    found = [(trace.prompt, trace.answer) for trace in traces()]
    assert found == [(call.prompt, ANSWER) for call in model.calls]
    assert (len(found), drops()) == (10, {})
