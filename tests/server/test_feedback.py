import pytest

from oodguard._review.store import verdicts
from tests import seams
from tests.seams import stored


def give(client, app=None, **verdict):
    reply = client.post(
        "/v1/feedback", json={"app": app, "verdicts": [{"trace_id": "t1"} | verdict]}
    )
    assert reply.status_code == 200, reply.text
    return reply.json()["added"]


def history(workspace, trace_id="t1", app=None):
    with workspace.database.read() as connection:
        return verdicts.history(connection, trace_id, app)


def test_a_verdict_may_come_before_its_trace_and_is_stored_once(any_client, any_workspace):
    secret = seams.new_token(any_workspace, "shop", "feedback")
    any_client.headers["authorization"] = f"Bearer {secret}"
    said = {"id": "v1", "time": "2026-03-14T10:00:00+01:00", "correct": False, "in_scope": True}
    assert give(any_client, **said, answer="39\x001", note="slip") == 1
    assert give(any_client, **said, answer="39\x001", note="slip") == 0

    [verdict] = history(any_workspace, app="any")
    assert (verdict.author, verdict.source) == ("shop", "feedback")
    assert verdict.time.isoformat() == "2026-03-14T09:00:00+00:00"
    assert (verdict.correct, verdict.in_scope) == (False, True)
    assert (verdict.answer, verdict.note) == ("391", "slip")


def test_with_no_id_a_retry_is_a_repeat_but_a_change_of_mind_is_kept(any_client, any_workspace):
    said = [True, True, False, False, True]
    assert [give(any_client, correct=correct) for correct in said] == [1, 0, 1, 0, 1]
    assert [verdict.correct for verdict in history(any_workspace)] == [True, False, True]


@pytest.mark.parametrize("verdict_id", [None, "v1"])
def test_apps_that_share_a_trace_id_keep_their_own_verdicts(client, workspace, verdict_id):
    assert [give(client, app, id=verdict_id, correct=True) for app in "aba"] == [1, 1, 0]
    assert [verdict.app for verdict in history(workspace, app="b")] == ["b"]


def test_a_very_long_id_still_finds_its_trace(any_client, any_workspace):
    long_id = "".join(map(str, range(3000)))
    any_client.post("/v1/ingest", json=[{"id": long_id, "prompt": "hi"}])
    give(any_client, trace_id=long_id, correct=True)
    [trace] = stored(any_workspace)
    assert len(history(any_workspace, trace.id)) == 1


@pytest.mark.parametrize(
    ("verdict", "named"),
    [
        ({"trace_id": "t1", "corect": False}, "give at least one of correct"),
        ({"correct": False}, "either trace_id or session"),
        ({"trace_id": "t", "session": "s", "correct": False}, "either trace_id or session"),
        ({"trace_id": "t1", "correct": "maybe"}, "verdicts.0.correct"),
        ({"trace_id": "t1", "correct": True, "time": "0001-01-01T00:00+09:00"}, "verdicts.0.time"),
    ],
)
def test_an_unusable_verdict_is_explained(client, workspace, verdict, named):
    reply = client.post("/v1/feedback", json={"verdicts": [verdict]})
    assert reply.status_code == 422
    assert named in reply.json()["detail"]
    assert history(workspace) == []
