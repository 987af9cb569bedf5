"""The cheap cases of `benchmarks.limits`, and the limits that no other test reaches."""

import io
import json
import re
import zipfile

import pytest

from benchmarks import hostile, patterns
from oodguard._ingest.otlp import wire as otlp
from oodguard._ingest.sources import read_file
from oodguard._scoring.conformal import archive
from oodguard._sdk import segments, wire
from oodguard._trace.payloads import fields
from tests import seams, traffic
from tests.scoring import hashed

CHEAP = ("levels", "900,000 spans", "left open", "repeats")


@pytest.mark.parametrize(
    "case",
    [case for case in hostile.CASES if any(words in case.name for words in CHEAP)],
    ids=lambda case: case.name,
)
def test_hostile_input_is_answered_in_the_stated_words(case, workspace, tmp_path):
    (path := tmp_path / "input").write_bytes(case.content())
    assert case.expected in case.door(workspace, path)


@pytest.mark.parametrize("layout", ["%s\n%s\n%s\n", "[\n%s,\n%s,\n%s\n]"])
def test_a_row_with_too_many_brackets_costs_only_itself(layout, tmp_path, monkeypatch):
    monkeypatch.setattr(fields, "MOST_BRACKETS", 2_000)
    rows = [{"prompt": "a"}, {"prompt": "b", "x": [[]] * 20_000}, {"prompt": "c"}]
    (path := tmp_path / "log.json").write_text(layout % tuple(map(json.dumps, rows)))
    first, bad, last = (row for batch in read_file(str(path)) for row in batch.rows)
    assert (first.prompt, last.prompt) == ("a", "c")
    assert "opening brackets" in bad.reason
    assert fields.from_json(json.dumps(rows[1])) == json.dumps(rows[1])


def test_an_export_may_hold_just_the_stated_number_of_spans():
    assert otlp.decode(hostile.json_export([{}] * otlp.SPANS.most), otlp.SPANS, protobuf=False)
    empty_resources = json.dumps({"resourceSpans": [{}] * (otlp.SPANS.most + 1)}).encode()
    with seams.refused("20,000 spans"):
        otlp.decode(empty_resources, otlp.SPANS, protobuf=False)


def test_requests_make_apps_only_up_to_the_limit(workspace):
    workspace.settings = seams.settings(server={"max_apps": 2})
    client = seams.api_client(workspace)

    def send(app, rows=({"prompt": "hello"},)):
        return client.post("/v1/ingest", json={"app": app, "traces": rows})

    assert send("first").is_success
    spans = [hostile.span(app=app) for app in ("second", "third", "first")]
    export = client.post("/v1/traces", json=json.loads(hostile.json_export(spans))).json()
    assert export["partialSuccess"]["rejectedSpans"] == "1"
    assert "server.max_apps" in send("fourth").json()["detail"]
    assert send("fourth", rows=[]).is_success  # How the SDK tells a bad record from a bad server.
    assert send("second").is_success
    assert [each.app for each in seams.status(workspace).apps] == ["first", "second"]


def test_an_overlong_line_in_the_spool_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "_LONGEST_LINE", 200)
    kept, long = (wire.drops_record("shop", reason, 1) for reason in ("kept", "long" * 100))
    path = tmp_path / f"1{segments.SUFFIX}"
    path.write_bytes(b"".join(map(wire.encode, [long, kept, long])).rstrip())
    with segments.claim(path) as segment:
        assert [record.body["reason"] for record in segment.read()] == ["unreadable", "kept"]


def test_a_baseline_that_is_too_large_is_neither_written_nor_read(monkeypatch):
    baseline = hashed.fit(traffic.usual(200))
    data = archive.to_bytes(baseline)
    monkeypatch.setattr(archive, "_LARGEST", len(data) - 1)
    with seams.refused("The limits are"):
        archive.to_bytes(baseline)
    with seams.refused("The limits are"):
        archive.from_bytes(data)


def test_a_baseline_that_is_too_large_to_store_is_sampled_down(monkeypatch):
    baseline = hashed.fit(traffic.usual(200))
    monkeypatch.setattr(archive, "_LARGEST", len(archive.to_bytes(baseline)) * 2 // 3)
    smaller, data = archive.within_limits(baseline, lambda: hashed.HASHED)
    prompts = {member.prompt for member in archive.from_bytes(data).members}
    assert 80 < len(smaller.members) < 133
    assert f"kept a random {len(smaller.members)} of 200 traces" in " ".join(smaller.notes)
    assert {example for topic in smaller.topics for example in topic.examples} <= prompts


def test_a_baseline_that_inflates_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(archive, "_ALWAYS_INFLATED", 0)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("model.json", b" " * 2**20)
    with seams.refused("inflates"):
        archive.from_bytes(buffer.getvalue())


def test_the_search_for_patterns_finds_each_kind():
    found = {each.name: each for each in patterns.every_pattern()}
    assert found.keys() >= patterns.ON_SHORT_TEXT
    assert found["oodguard._ingest.otlp.wire._HEX"].anchored
    assert any(re.fullmatch(r"oodguard\._sdk\.segments:\d+", name) for name in found)
