"""The first day with default settings, as the README describes it."""

from dataclasses import replace

import pytest

from oodguard import Trace
from tests import traffic
from tests.conftest import shared_rows
from tests.incidents.servers import http_receiver
from tests.processes import Api, Port, Process, wait_for

pytestmark = pytest.mark.slow

APPLICATION = """
import json, sys
import oodguard

@oodguard.watch
def ask(question):
    return f"<think>{call['reasoning']}</think>{call['answer']}"

for call in map(json.loads, open(sys.argv[1])):
    ask(call["prompt"])
"""


def test_a_collapse_on_the_first_day_reaches_the_pager(home, tmp_path, run):
    def call(traces):
        log = traffic.write_log(tmp_path / "calls.jsonl", traces)
        with Process(tmp_path / "application.log", "-c", APPLICATION, str(log)) as application:
            assert application.wait() == 0, application.output

    with http_receiver() as pager:
        home.mkdir()
        channel = f'type = "pagerduty"\nrouting_key = "key"\nurl = "{pager.url}"\n'
        (home / "oodguard.toml").write_text(f"[alerts.channels.pager]\n{channel}")
        with Api(tmp_path / "serve.log", Port(), serve=True):
            call(traffic.usual(1_000))
            call(traffic.usual(40, seed=1, reasoning="Add."))
            event = wait_for(lambda: pager.received, "a page", pause=0.3)[0].json
    assert (event["event_action"], event["payload"]["severity"]) == ("trigger", "critical")
    assert event["payload"]["class"] == "reasoning_collapse"
    assert "provisional" in run("baseline", "list").out


@pytest.fixture(scope="module")
def chats():
    return [
        [
            Trace(prompt=asked["content"], answer=said["content"], session=str(row["id"]))
            for asked, said in zip(row["messages"][::2], row["messages"][1::2], strict=True)
        ]
        for row in shared_rows("mtbench101")[::6]
    ]


def test_real_chats_that_go_wrong_from_the_second_turn_open_an_incident(chats, run, tmp_path):
    def replay(**harm):
        live = [[first, *(replace(t, **harm) for t in later)] for first, *later in chats[::6]]
        log = traffic.write_log(tmp_path / "live.jsonl", [t for chat in live for t in chat])
        return [each["kind"] for each in run("backtest", log, "--json").json["incidents"]]

    usual = [trace for n, chat in enumerate(chats) if n % 6 for trace in chat]
    run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", usual))
    assert replay() == []
    assert replay(answer="I'm sorry, but I can't help with that.") == ["answer_drift"]
    assert replay(answer="") == ["answer_drift"]
