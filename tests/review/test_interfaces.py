import io

import pytest

from oodguard._review import reviewing
from tests import seams
from tests.review.support import ALL, arrive, labelled, odd
from tests.traffic import write_log


def test_the_commands_take_an_item_from_queue_to_estimate(workspace, run):
    arrive(workspace, odd(3, answer="\x1b[2J[red]7"))
    assert len(run("review", "list", "--json").json) == 3
    assert run("review", "assign", "--to", "ana", "--json").json == {"assigned": 3}
    assert "ana" in run("review", "list").out
    assert run("review", "next", "--as", "bo", "--json").json is None
    shown = run("review", "next", "--as", "ana").out
    assert "[2J[red]7" in shown
    assert "\x1b" not in shown
    key = run("review", "next", "--as", "ana", "--json").json["item"]
    assert run("review", "verdict", key, "--as", "bo", "--right").code == 2
    said = run("review", "verdict", key, "--as", "ana", "--wrong", "--out-of-scope", "--note", "hm")
    assert "wrong, out of scope, by ana. It was flagged" in said.out
    assert run("review", "estimates", "--json").json["overall"]["wrong"] == 1
    assert "The oldest has waited" in run("review", "estimates").out
    assert run("review", "undo", "--as", "ana", "--json").json["verdict"] is None
    assert "(undone)" in run("review", "history", key).out
    assert run("review", "skip", key, "--as", "ana").code == 0


def test_reviewing_in_the_terminal(workspace, run, monkeypatch):
    arrive(workspace, odd(3))
    monkeypatch.setattr("sys.stdin", io.StringIO("?\nr\n\nu\nw\nn\n42\ns\nq\n"))
    assert run("review", "start", "--as", "ana").code == 0
    (closed,) = run("review", "list", "--reviewed", "--json").json
    verdict = run("review", "history", closed["item"], "--json").json["verdict"]
    assert (verdict["correct"], verdict["in_scope"], verdict["answer"]) == (False, False, "42")
    assert {item.leased_by for item in reviewing.list_items(workspace, ALL)} == {None}


def test_risk_fit_puts_risk_into_score(workspace, run, tmp_path):
    arrive(workspace, labelled(150))
    log = write_log(tmp_path / "log.jsonl", labelled(1, seed=3))
    assert run("score", log, "--json").json["risk"] is None
    assert "Used for whole traces" in run("risk", "fit").out
    assert 0 < run("score", log, "--json").json["risk"] < 1
    assert run("risk", "list", "--json").json[0]["full"]["auroc"] > 0.7
    assert "whole traces" in run("risk", "list").out


@pytest.fixture
def client(queued):
    secret = seams.new_token(queued, "desk", "review")
    client = seams.api_client(queued, secret)
    client.base_url = client.base_url.join("/v1/review/")
    return client


def keys_in(value):
    if isinstance(value, list):
        return [keys_in(each) for each in value]
    return {key: keys_in(each) for key, each in value.items()} if isinstance(value, dict) else None


def test_the_api_and_the_commands_give_the_same_keys(client, run):
    def compare(response, *command):
        assert keys_in(response.json()) == keys_in(run("review", *command, "--json").json)
        assert not any(f'"{name}"' in response.text for name in ("key", "leased_by", "volunteered"))

    compare(shown := client.post("next", json={}), "next", "--as", "desk")
    item = shown.json()["item"]
    compare(client.post("verdict", json={"item": item, "correct": False}), "history", item)
    compare(client.get("items"), "list")
    compare(client.get("estimates"), "estimates")


def test_the_api_does_the_same(client):
    assert len(client.get("items", params={"limit": 3, "tag": "team=tax"}).json()) == 3
    item = {"item": client.post("next", json={}).json()["item"]}
    wrong = item | {"correct": False}
    assert client.post("verdict", json=wrong | {"reviewer": "bo"}).status_code == 409
    assert client.post("verdict", json=item).status_code == 422
    assert client.post("verdict", json=wrong).json()["verdict"]["author"] == "desk"
    assert client.get("estimates", params={"since": "2019-01-01"}).json()["overall"]["wrong"] == 1
    assert client.post("undo", json=item).json()["verdict"] is None
    assert len(client.get("history", params=item).json()["history"]) == 1
    assert client.post("skip", json=item).status_code == 204
    assert client.post("assign", json={"to": "bo"}).json() == {"assigned": 10}
    assert client.post("next", json={}).json() is None
    assert client.get("history", params={"item": 10**30}).status_code == 404
