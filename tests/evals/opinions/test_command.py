"""`score --second-opinion`."""

import json
from dataclasses import replace

import pytest

from oodguard import Trace
from tests import seams, traffic
from tests.chat_model import chat_model  # noqa: F401
from tests.evals.probes.test_command import configure
from tests.evals.targets.server import FakeModel, Fault

RIGHT, OTHER = traffic.usual(2)
WRONG = replace(OTHER, answer="1")


@pytest.fixture
def model(home, workspace):
    traffic.fit(workspace)
    with FakeModel() as server:
        configure(home, server.url, retries=0)
        yield server


@pytest.fixture
def score(run, tmp_path):
    def score(traces, *flags):
        return run("score", traffic.write_log(tmp_path / "log.jsonl", traces), *flags)

    return score


def test_disagreement_is_in_the_suspicion_and_is_paid_for_once(score, model, workspace):
    alone = score([RIGHT, WRONG], "--json").json_lines
    flags = ("--second-opinion", "t", "--json")
    assert score([RIGHT, WRONG], *flags, "--dry-run").json["calls"] == 2
    assert not model.requests
    agreed, disputed = score([RIGHT, WRONG], *flags).json_lines
    assert agreed["suspicion"] < alone[0]["suspicion"]
    assert disputed["suspicion"] > alone[1]["suspicion"]
    assert (disputed["score"], disputed["flagged"]) == (alone[1]["score"], alone[1]["flagged"])
    opinion = disputed["second_opinion"]
    assert (opinion["answer"], opinion["disagreement"]) == (OTHER.answer, 1)

    shown = score([RIGHT, WRONG], "--second-opinion", "t").out
    assert f"this row's:   1\n{' ' * 15}  the other's:  {OTHER.answer}" in shown
    assert (len(model.requests), seams.stored(workspace)) == (2, [])


def test_the_target_gets_the_whole_request_redacted_and_none_of_the_answer(score, model):
    history = ({"role": "user", "content": "My card is 4111 1111 1111 1111"},)
    history += ({"role": "assistant", "content": "Hello."},)
    whole = replace(RIGHT, system="Be brief.", history=history, passages=("Eggs are dear.",))
    score([whole], "--second-opinion", model.url, "--model", "m")
    ((system, first, _, last),) = [seen.body["messages"] for seen in model.requests]
    assert (system["content"], last["content"]) == ("Be brief.\n\nEggs are dear.", RIGHT.prompt)
    assert "4111" not in first["content"]


def reply(text, finish="stop"):
    choice = {"message": {"content": text}, "finish_reason": finish}
    return Fault(200, json.dumps({"choices": [choice]}).encode())


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        (Fault(400, b"Bad prompt: a secret"), "HTTP 400"),
        (Fault(500), "HTTP 500"),
        (reply("First 12", "length"), "its reply was cut off at max_tokens"),
        (reply(""), "its reply was empty"),
        (reply("I'm sorry, but I can't help with that."), "it declined to answer"),
    ],
)
def test_a_failed_or_unreadable_opinion_is_none(score, model, fault, problem):
    model.fault = lambda _, seen: seen.prompt == WRONG.prompt and fault
    (alone,) = score([WRONG], "--json").json_lines
    _, row = score([RIGHT, WRONG], "--second-opinion", "t", "--json").json_lines
    assert row["suspicion"] == alone["suspicion"]
    assert [row["second_opinion"][key] for key in ("disagreement", "problem")] == [None, problem]


def test_every_row_is_printed_at_the_cap_and_an_unusable_target_fails(score, home, model):
    configure(home, model.url, daily_calls=2)
    rows = [Trace(prompt="Unanswered"), *traffic.usual(4)]
    capped = score(rows, "--second-opinion", "t", "--json")
    given = [row["second_opinion"]["disagreement"] for row in capped.json_lines]
    assert (capped.code, given.count(0), given.count(None), len(model.requests)) == (0, 2, 3, 2)
    assert "Stopped at the daily cap" in capped.err

    model.fault = lambda *_: Fault(404)
    failed = score(rows, "--second-opinion", model.url, "--model", "other", "--json")
    assert (failed.code, len(failed.json_lines)) == (2, 5)
    assert "--second-opinion" in score(rows, "--model", "m").err


@pytest.mark.slow
@pytest.mark.xdist_group("chat_model")
@pytest.mark.timeout(900)
def test_a_real_model_gives_an_opinion(chat_model, score, workspace):  # noqa: F811
    """This shows the plumbing only. SmolLM2 is far too small for its opinion to be of use."""
    traffic.fit(workspace)
    asked = Trace(prompt="What is the capital of France? Answer in one sentence.", answer="Paris")
    flags = ("--model", chat_model.model, "--max-tokens", "40", "--temperature", "0", "--json")
    rows = score([asked, replace(asked, answer="Lyon")], "--second-opinion", chat_model.url, *flags)
    assert [row["second_opinion"]["disagreement"] for row in rows.json_lines] == [0, 1]
