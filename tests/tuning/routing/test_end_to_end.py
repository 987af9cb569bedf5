"""The real SDK, model, server and worker."""

import httpx
import pytest

import oodguard
from oodguard._sdk import local
from tests import seams
from tests.processes import Api, Port
from tests.tuning.routing.support import MODES, SUM, TASTE, questions


@oodguard.watch
def ask(question):
    return "an answer"


def route(prompt):
    return oodguard.route(prompt, modes=MODES, timeout=120)


def serve_and_judge(count):
    verdicts = {}
    for prompt, good in questions(count):
        choice = route(prompt)
        assert (choice.reason, choice.probability) == ("explored", 0.5)
        ask(prompt)
        verdicts[oodguard.last_trace_id()] = choice == good
    for trace_id, correct in verdicts.items():
        oodguard.feedback(trace_id, correct=correct)
    assert oodguard.flush(120)


def assert_learned():
    for prompt, good in ((SUM, "cot"), (TASTE, "direct")):
        choice = route(prompt)  # Whichever is drawn, its probability shows what was learned.
        assert choice.reason == ("best" if choice == good else "explored")
        assert choice.probability == pytest.approx(float(choice == good), abs=0.1)


def test_with_no_server(run):
    serve_and_judge(80)
    assert run("worker", "--once").code == 0
    assert_learned()
    local._workspaces.popitem()[1].database.close()


@pytest.mark.slow
def test_through_a_server_that_restarts(any_workspace, run, tmp_path, monkeypatch):
    token = seams.new_token(any_workspace, "service", "check", "ingest", "feedback")
    with Port() as port, Api(tmp_path / "api.log", port) as api:
        monkeypatch.setenv("OODGUARD_URL", api.url)
        assert route(SUM).reason == "fallback"
        assert httpx.post(f"{api.url}/v1/route", json={}, trust_env=False).status_code == 401
        monkeypatch.setenv("OODGUARD_TOKEN", token)
        serve_and_judge(80)
        assert run("worker", "--once").code == 0
        assert_learned()
        api.kill()
        assert route(SUM).reason == "fallback"
        api.start()
        assert_learned()


@pytest.mark.usefixtures("hashed_words")
def test_the_route_takes_messages_and_refuses_bad_menus(workspace):
    client = seams.api_client(workspace)
    asked = {"prompt": [{"role": "user", "content": "\x00 hello"}], "personas": ["only"]}
    reply = client.post("/v1/route", json=asked)
    assert reply.json() == {"choice": "only", "probability": 1, "reason": "best"}
    for wrong in ({"modes": MODES}, {"personas": ["a"] * 99}, {"safe": ""}, {"token_price": -1}):
        assert client.post("/v1/route", json=asked | wrong).status_code == 422
