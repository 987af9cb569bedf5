"""Scores from a team's own evaluations, by each way in."""

import json
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

import oodguard
from oodguard._ingest.spool import drain_spool
from oodguard._sdk import outbox
from tests import seams, traffic
from tests.review.support import LONG_AGO, arrive


@pytest.fixture(autouse=True)
def _close_the_spool():
    yield
    outbox.close_all()


def post(workspace, *entries, app=None):
    return seams.api_client(workspace).post("/v1/feedback", json={"app": app, "verdicts": entries})


def scores(workspace, app="default"):
    return {trace.id: trace.scores for trace in seams.stored(workspace, app) if trace.scores}


@pytest.mark.parametrize("stage", ["before it", "once stored", "once scored"])
def test_scores_find_their_trace_once_whenever_they_come(any_workspace, run, stage):
    calls = traffic.usual(2, time=LONG_AGO, scores={"own": 2.0})
    if stage != "before it":
        (arrive if stage == "once scored" else traffic.store)(any_workspace, calls)
    entry = {"trace_id": "0-1", "scores": {"helpful": -1, "safe": True, "failed": None}}
    counts = [post(any_workspace, entry).json() for _ in range(2)]
    assert counts == [{"added": 1, "repeated": 0}, {"added": 0, "repeated": 1}]
    arrive(any_workspace, calls)
    exported = {row["id"]: row["scores"] for row in run("export").json_lines}
    assert exported == {"0-0": {"own": 2}, "0-1": {"own": 2, "helpful": -1, "safe": 1}}
    assert seams.error_rates(any_workspace).overall.judged == 0
    rows = seams.every_row(any_workspace)
    assert not rows["verdicts"]
    monitored = sorted((row.name, row.value, row.chance) for row in rows["ratings"])
    assert monitored == [("helpful", -1, 1), ("own", 2, 1), ("own", 2, 1), ("safe", 1, 1)]


def test_the_sdk_sends_scores_beside_a_verdict_and_leaves_out_nan(workspace):
    ask = oodguard.watch(lambda question: "Yes.")
    ask("Is it?")
    said = {"helpful": np.float32(0.5), "faithful": float("nan"), "polite": np.True_}
    oodguard.feedback(trace_id := oodguard.last_trace_id(), correct=False, scores=said)
    oodguard.feedback(trace_id, scores={"faithful": None})
    drain_spool(workspace)
    assert scores(workspace) == {trace_id: {"helpful": 0.5, "polite": 1}}
    assert [row.correct for row in seams.every_row(workspace)["verdicts"]] == [False]


@pytest.mark.parametrize(
    "bad",
    [{"a": "fine"}, {"a": float("inf")}, {"": 1}, {"a\nb": 1}, {"x" * 101: 1}, [1], {"a": []}],
)
def test_unusable_scores_are_refused_at_each_door(workspace, bad):
    with seams.refused("score"):
        oodguard.feedback("t", scores=bad)
    body = json.dumps({"verdicts": [{"trace_id": "t", "scores": bad}]})
    client, headers = seams.api_client(workspace), {"content-type": "application/json"}
    assert client.post("/v1/feedback", content=body, headers=headers).status_code in (400, 422)


@pytest.mark.parametrize("early", [True, False])
def test_the_newest_score_holds_even_if_an_older_one_comes_later(workspace, early):
    if not early:
        arrive(workspace, traffic.usual(1))
    for hour, value in ((1, 0.1), (3, 0.3), (2, 0.2), (1, 0.1)):
        post(
            workspace, {"trace_id": "0-0", "time": f"2026-01-01T0{hour}:00", "scores": {"q": value}}
        )
    arrive(workspace, traffic.usual(1))
    assert scores(workspace) == {"0-0": {"q": 0.3}}


@pytest.mark.parametrize("add", [arrive, traffic.store], ids=["scored", "unscored"])
def test_a_session_has_one_score_however_it_grows_and_the_next_has_its_own(workspace, add):
    def call(seed, hours):
        add(workspace, traffic.usual(1, seed, session="s", time=LONG_AGO + timedelta(hours=hours)))

    def give(value):
        return post(workspace, {"session": "s", "scores": {"solved": value}}).json()["added"]

    assert give(0) == 1
    call(0, hours=0)
    call(1, hours=1)
    assert (give(0), give(1)) == (0, 1)
    call(2, hours=48)
    assert give(1) == 1
    assert scores(workspace) == {"0-0": {"solved": 1}, "2-0": {"solved": 1}}


def test_a_score_goes_to_its_own_app_and_may_name_the_providers_reply(workspace):
    post(workspace, {"trace_id": "chatcmpl-1", "scores": {"early": 1}}, app="b")
    for app in "ab":
        traffic.store(workspace, traffic.usual(1, response_id="chatcmpl-1"), app)
    post(workspace, {"trace_id": "chatcmpl-1", "scores": {"late": 1}}, app="a")
    assert [scores(workspace, app) for app in "ab"] == [{"0-0": {"late": 1}}, {"0-0": {"early": 1}}]


@pytest.mark.parametrize("early", [True, False])
def test_a_trace_has_room_for_fifty_names_and_the_rest_is_kept_as_rejected(workspace, run, early):
    if not early:
        arrive(workspace, traffic.usual(1))
    entry = {"trace_id": "0-0", "scores": {f"s{n}": n for n in range(50)}}
    assert post(workspace, entry).status_code == 200
    refused = post(workspace, {"trace_id": "0-0", "scores": {"s1": 7, "more": 1}})
    assert (refused.status_code, "limit of 50" in refused.text) == (422, True)
    arrive(workspace, traffic.usual(1))
    assert scores(workspace) == {"0-0": entry["scores"] | {"s1": 7}}
    assert "more" in run("rejected", "list", "--json").out


def test_forget_reaches_waiting_scores_and_refuses_later_ones(workspace, run):
    post(workspace, {"session": "s" * 600, "scores": {"q": 1}})
    arrive(workspace, traffic.usual(1, user="u"))
    post(workspace, {"trace_id": "0-0", "scores": {"q": 1}})
    for subject in (("--session", "s" * 600), ("--user", "u")):
        assert run("forget", *subject, "--yes").code == 0
    assert post(workspace, {"trace_id": "0-0", "scores": {"r": 1}}).json()["added"] == 0
    assert not seams.every_row(workspace)["scores"]


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("a.jsonl", '{"trace_id": "7", "scores": {"q": 0.5, "ok": true}, "correct": false}', ()),
        (
            "a.json",
            '[{"id": 7, "session": "s", "scores.q": 0.5, "scores.ok": 1, "correct": 0}]',
            (),
        ),
        ("long.csv", "Trace ID,Name,Value,Correct\n7,q,0.5,\n7,ok,PASS,no\n7,gap,,no\n", ()),
        (
            "wide.csv",
            "id;q;ok;size;correct\r\n7;0,5;TRUE;3;FALSE",
            ("--column", "q", "--column", "ok"),
        ),
    ],
)
def test_a_file_of_feedback_is_read_in_its_usual_layouts(
    workspace, run, tmp_path, name, text, flags
):
    (tmp_path / name).write_text(text)
    first, again = (run("feedback", tmp_path / name, *flags, "--json").json for _ in range(2))
    assert (first["rejected"], again["added"], again["rejected"]) == (0, 0, 0)
    arrive(workspace, traffic.usual(1, id="7"))
    assert scores(workspace) == {"7": {"q": 0.5, "ok": 1}}
    assert seams.error_rates(workspace).overall.wrong == 1


def test_a_sessions_score_is_not_given_to_the_id_of_its_own_row(workspace, run, tmp_path):
    arrive(workspace, traffic.usual(1, session="s"))
    path = tmp_path / "scores.csv"
    path.write_text("id,traceId,sessionId,name,value\nx1,0-0,,q,0.5\nx2,,s,solved,1\n")
    assert run("feedback", path).code == 0
    assert scores(workspace) == {"0-0": {"q": 0.5, "solved": 1}}


def test_bad_rows_of_feedback_are_named_and_the_others_are_stored(workspace, run, tmp_path):
    arrive(workspace, traffic.usual(1, session="s"))
    path = tmp_path / "feedback.csv"
    path.write_text(
        "id,name,score,reason\n0-0,q,great,\n,q,1,\n0-0,,,\n0-0,q,1,It cites the source."
    )
    done = run("feedback", path)
    assert (done.code, done.out) == (0, "Added 1, repeated 0, rejected 3.\n")
    assert all(f"line {number}:" in done.err for number in (2, 3, 4))
    assert run("feedback", "--session", "s", "--score", "solved=0").code == 0
    shown = run("review", "history", "--trace", "0-0").out
    assert "q: 1. It cites the source.\nsolved: 0, of the session" in shown
    assert run("feedback", "--trace", "0-0", "--score", "q=great").code == 2


def test_a_log_that_is_exported_again_adds_the_scores_that_it_has_gained(workspace, run, tmp_path):
    monday, tuesday = (
        traffic.usual(1, day, id="1", time=LONG_AGO + timedelta(day))[0] for day in (0, 1)
    )
    for gained in ({"early": -1}, {"early": 5, "late": 2}, {"early": -1}):
        log = traffic.write_log(tmp_path / "log.jsonl", [replace(monday, scores=gained), tuesday])
        assert run("ingest", log).code == 0
    assert [trace.scores for trace in seams.stored(workspace)] == [{"early": -1, "late": 2}, {}]


def test_no_score_in_a_trace_can_stop_its_batch_from_being_scored(any_workspace):
    given = {"".join(map(str, range(3_000))): -1, "gap": float("nan")}
    arrive(any_workspace, traffic.usual(1, scores=given))
    assert [row.value for row in seams.every_row(any_workspace)["ratings"]] == [-1]
