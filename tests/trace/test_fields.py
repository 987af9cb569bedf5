"""Follows every declared field through, so that a new one is covered with no new test."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import get_args, get_origin

import pytest

import oodguard
from oodguard import Trace
from oodguard._ingest.spool import drain_spool
from oodguard._sdk import ending, outbox
from oodguard._trace.declaration import Label, UserText, declared_fields
from oodguard._trace.records import FIELDS, FIRST_FIELDS, TEXT_FIELDS, fields_holding
from tests import seams, traffic
from tests.connectors.logs import lines, write

SECRET = "4242 4242 4242 4242"
MARKER = "zqxmarker"
WORDED = fields_holding(UserText, Label)
PLAIN = {int: 7, float: 1.5, bool: True, datetime: datetime.now(UTC).isoformat()}


def sample(kind, text):
    """A JSON value of that type, with the text wherever it has room for any."""
    origin, parts = get_origin(kind), get_args(kind)
    if kind is FIELDS["tool_calls"].type:
        return [{"name": "pay", "arguments": text}]
    if kind is FIELDS["tools"].type:
        return [{"name": "pay", "description": text, "parameters": text}]
    if kind is FIELDS["history"].type:
        calls = [{"name": "pay", "arguments": text, "id": "c1"}]
        return [
            {"role": "user", "content": text},
            {"role": "assistant", "content": "", "tool_calls": calls},
            {"role": "tool", "content": text, "name": "pay", "tool_call_id": "c1", "error": True},
            {"role": "assistant", "content": text},
        ]
    if origin is tuple:
        return [sample(parts[0], text)]
    if origin is Mapping:
        return {"content": sample(parts[1], text)}
    return parts[0] if parts else PLAIN.get(kind, text)


def row(words):
    return {
        name: sample(field.type, f"{name} {words}" if name in WORDED else name)
        for name, field in FIELDS.items()
    }


SAID = row(f"{MARKER} pays with {SECRET}, at more length than a label has room for")
REDACTED = json.loads(json.dumps(SAID).replace(SECRET, "[redacted:card]"))


def exported(run):
    """Without the tags that a file's columns leave beside the later fields."""
    rows = [{name: each[name] for name in FIELDS} for each in run("export").json_lines]
    for each in rows:
        for name in FIELDS.keys() - FIRST_FIELDS:
            (each["tags"] or {}).pop(name, None)
    return rows


@pytest.fixture(params=["file", "api", "spool"])
def store(request, workspace, run, tmp_path):
    def store(given):
        if request.param == "file":
            run("ingest", write(tmp_path / "log.jsonl", lines(given)))
        elif request.param == "api":
            seams.api_client(workspace).post("/v1/ingest", json=[given])
        else:
            outbox.outbox().put(("trace", "default", given))
            drain_spool(workspace)

    yield store
    outbox.close_all()


def test_a_field_must_say_what_it_holds():
    @dataclass
    class Undeclared:
        history: str

    with pytest.raises(TypeError, match="Say what history holds"):
        list(declared_fields(Undeclared))


def test_every_field_comes_back_with_its_secret_redacted(workspace, store, run):
    store(SAID)
    assert exported(run) == [REDACTED]
    assert seams.rows_holding(workspace, SECRET) == set()


def test_every_field_is_made_storable(any_workspace, run, tmp_path):
    run("ingest", write(tmp_path / "log.jsonl", lines(row("a\x00b\ud800"))))
    assert exported(run) == [row("ab\N{REPLACEMENT CHARACTER}")]


@pytest.mark.parametrize("options", [[], ["--csv"]])
def test_every_field_is_read_back_from_an_export(workspace, run, tmp_path, options):
    traffic.store(workspace, [Trace.from_dict(SAID)])
    copy = write(tmp_path / "copy", run("export", *options).out)
    assert run("ingest", copy, "--json").json["added"] == 0
    run("ingest", copy, "--app", "copy")
    assert seams.stored(workspace, "copy") == [Trace.from_dict(REDACTED)]


def test_an_export_without_the_later_fields_is_still_taken_as_it_is(run, tmp_path):
    old = dict.fromkeys(FIRST_FIELDS) | {"id": " 1", "prompt": "Q", "answer": "<think>a</think>b"}
    run("ingest", write(tmp_path / "old.jsonl", lines(old | {"assessment": None})))
    [found] = exported(run)
    assert (found["id"], found["answer"]) == (old["id"], old["answer"])


def test_no_words_outlast_the_no_text_mode(workspace):
    traffic.fit(workspace)
    seams.configure(workspace, privacy={"keep_text": False})
    traffic.store(workspace, [Trace.from_dict(SAID)])
    seams.score(workspace)
    seams.monitor(workspace)
    assert seams.rows_holding(workspace, MARKER)
    seams.drop_text(workspace)
    assert seams.rows_holding(workspace, MARKER) == set()


def test_no_words_outlast_forget(workspace, run, home):
    traffic.store(workspace, [Trace.from_dict(SAID)])
    assert run("forget", "--user", SAID["user"], "--yes").code == 0
    assert seams.files_holding(home, MARKER) == []


def test_a_mask_sees_every_text(workspace, run, monkeypatch):
    # As if the decorator had read them all from the call.
    monkeypatch.setattr(
        ending, "trace_fields", lambda *_, **__: {name: SAID[name] for name in TEXT_FIELDS}
    )
    oodguard.watch(mask=lambda text: text.replace(MARKER, "someone"))(lambda prompt: "So.")("Why?")
    drain_spool(workspace)
    outbox.close_all()
    [found] = exported(run)
    assert all(f"{name} someone" in str(found[name]) for name in TEXT_FIELDS)


def test_the_spool_refuses_a_wrong_type_in_any_field(workspace):
    names = FIELDS.keys() - {"id", "time"}  # Without these it is no record at all.
    for name in names:
        outbox.outbox().put(("trace", "default", SAID | {"id": name, name: [[1]]}))
    assert drain_spool(workspace) == 0
    outbox.close_all()
    assert seams.drops(workspace) == {("default", "unreadable"): len(names)}
