import json
from dataclasses import fields

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from oodguard import Trace
from tests.seams import stored

JSON = {"content-type": "application/json"}


def ingest(client, rows, app=None, **headers):
    body = json.dumps({"app": app, "traces": rows})
    reply = client.post("/v1/ingest", content=body, headers=JSON | headers)
    assert reply.status_code == 200, reply.text
    return reply.json()


def counts(receipt):
    return receipt["added"], receipt["repeated"], receipt["rejected"]


def test_every_field_is_stored_as_sent_and_a_repeat_adds_nothing(any_client, any_workspace):
    row = {
        "id": "t1",
        "time": "2026-03-14T09:30:00+01:00",
        "prompt": "17 * 23?",
        "system": "Be brief.",
        "reasoning": "17 * 20 + 17 * 3",
        "reasoning_kind": "summary",
        "answer": "391",
        "model": "m",
        "session": "s",
        "user": "u",
        "status": "aborted",
        "tool_calls": [{"name": "multiply", "arguments": "[17, 23]"}],
        "output_tokens": 9,
        "tags": {"team": "maths"},
    }
    assert counts(ingest(any_client, [row], "maths")) == (1, 0, 0)
    assert counts(ingest(any_client, [row], "maths")) == (0, 1, 0)
    assert stored(any_workspace, "maths") == [Trace.from_dict(row)]


def test_rows_with_no_id_or_time_are_repeats_only_under_an_idempotency_key(client):
    rows, key = [{"prompt": "hi"}, {"prompt": "hi"}], {"idempotency-key": "first"}
    assert [counts(ingest(client, rows)) for _ in range(2)] == [(2, 0, 0)] * 2
    assert [counts(ingest(client, rows, **key)) for _ in range(2)] == [(2, 0, 0), (0, 2, 0)]
    assert counts(ingest(client, rows, **{"idempotency-key": "later"})) == (2, 0, 0)


def test_timed_rows_with_no_id_are_repeats_in_any_batch(client):
    rows = [{"prompt": "hi", "time": f"2026-03-14T09:3{minute}:00Z"} for minute in range(3)]
    ingest(client, rows[:2])
    assert counts(ingest(client, rows[1:])) == (1, 1, 0)


def test_bad_rows_never_sink_a_batch(any_client, any_workspace):
    deep = json.loads("[" * 150 + "]" * 150)
    rows = [
        {"prompt": "first"},
        {"answer": "no prompt\ud800\0"},
        None,
        {"prompt": deep},
        {"prompt": "a\0b\ud800", "input_tokens": 10**30},
    ]
    receipt = ingest(any_client, rows)
    assert counts(receipt) == (2, 0, 3)
    assert [error["row"] for error in receipt["errors"]] == [2, 3, 4]
    assert "prompt" in receipt["errors"][0]["reason"]
    assert [trace.prompt for trace in stored(any_workspace)] == ["first", "ab\ufffd"]

    ingest(any_client, rows)
    assert 'oodguard_rejected_rows{app="default"} 3.0' in any_client.get("/metrics").text


def test_a_bad_row_is_kept_without_its_media(client, run):
    ingest(client, [{"picture": "data:image/png;base64," + "QUJD" * 500}])
    [kept] = run("rejected", "list", "--json").json
    assert json.loads(kept["text"]) == {"picture": "[image]"}


def test_a_bad_byte_or_an_endless_number_costs_no_other_row(client):
    body = b'[{"prompt": "caf\xe9"}, {"prompt": "x", "n": ' + b"9" * 5000 + b"}]"
    assert client.post("/v1/ingest", content=body, headers=JSON).json()["added"] == 2


def test_a_bare_list_of_untidy_rows_goes_to_the_app_in_the_address(client, workspace):
    rows = [{"question": "2 + 2?", "response": "<think>Add.</think>4"}]
    assert client.post("/v1/ingest?app=maths", json=rows).status_code == 200
    [trace] = stored(workspace, "maths")
    assert (trace.prompt, trace.reasoning, trace.answer) == ("2 + 2?", "Add.", "4")


def test_an_empty_batch_is_fine_and_makes_no_app(client):
    assert counts(ingest(client, [], "ghost")) == (0, 0, 0)
    assert "ghost" not in client.get("/metrics").text


@pytest.mark.parametrize(
    "body",
    [{"prompt": "hi"}, {"traces": {}}, {"app": 3, "traces": []}, {"app": "<b>", "traces": []}],
)
def test_a_body_that_is_no_batch_is_explained(client, body):
    reply = client.post("/v1/ingest", json=body)
    assert reply.status_code == 422
    assert "app" in reply.json()["detail"]


def test_too_many_rows_are_refused_whole(client, workspace):
    assert client.post("/v1/ingest", json=[{"prompt": "x"}] * 20_001).status_code == 413
    assert stored(workspace) == []


def test_a_failure_before_the_commit_acknowledges_and_stores_nothing(
    client, workspace, monkeypatch
):
    def fail(*_):
        raise RuntimeError("a private detail")

    monkeypatch.setattr("oodguard._ingest.store.totals.add", fail)
    reply = client.post("/v1/ingest", json=[{"prompt": "hi"}])
    assert reply.status_code == 500
    assert "private" not in reply.text
    assert stored(workspace) == []


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=5
)
any_rows = st.dictionaries(st.sampled_from([f.name for f in fields(Trace)]), values).map(
    {"prompt": "hi"}.__or__
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(rows=st.lists(any_rows | values, max_size=4))
def test_any_rows_are_each_accounted_for(any_client, rows):
    assert sum(counts(ingest(any_client, rows))) == len(rows)
