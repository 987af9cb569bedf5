"""What every format promises. A new entry point fails here until it has a sample."""

import contextlib
import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard import Trace
from oodguard._ingest.discovery import formats
from oodguard._ingest.sources import read_file
from tests.connectors.formats.samples import MESSAGES, RECORDS, REQUEST, RESPONSE, TIME
from tests.trace.shapes import damaged

FORMATS = formats()
each_format = pytest.mark.parametrize("name", FORMATS)


def read(path):
    return [row for batch in read_file(str(path)) for row in batch.rows]


def as_table(records):
    """As exports to CSV and Parquet are: the same columns in each row, with JSON in strings."""
    columns = dict.fromkeys(name for record in records for name in record)
    cells = [[record.get(name) for name in columns] for record in records]
    rows = [[json.dumps(v) if isinstance(v, dict | list) else v for v in row] for row in cells]
    return [dict(zip(columns, row, strict=True)) for row in rows]


def write(path, records):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(as_table(records)), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, as_table(records)[0])
            writer.writeheader()
            writer.writerows(as_table(records))
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=2))
    else:
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


@each_format
@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet"])
def test_a_file_gives_the_call_without_flags(name, suffix, tmp_path):
    [trace] = read(write(tmp_path / f"log.{suffix}", RECORDS[name]))
    assert isinstance(trace, Trace)
    assert (trace.system, trace.prompt) == ("Be brief.", "2 + 2?")
    assert (trace.reasoning, trace.reasoning_kind, trace.answer) == ("Add.", "raw", "4")
    assert (trace.model, trace.input_tokens, trace.output_tokens) == ("m", 3, 9)
    assert (trace.time, trace.status) == (TIME, "ok")
    if name not in ("recording", "openai-batch"):
        assert (trace.session, trace.user) == ("s1", "u1")


@each_format
def test_a_repeat_in_another_file_adds_nothing(name, tmp_path, run):
    for file in ("monday.jsonl", "again.json"):
        assert run("ingest", write(tmp_path / file, RECORDS[name])).code == 0
    assert len(run("export").json_lines) == 1


@each_format
def test_only_its_own_format_claims_a_record(name):
    for record in RECORDS[name]:
        assert [other for other, each in FORMATS.items() if each.recognises(record)] == [name]


@each_format
@pytest.mark.parametrize(
    "row",
    [
        {"request": "2 + 2?", "response": "4"},
        {"request": REQUEST, "response": RESPONSE, "correct": True},
        {"id": "1", "model": "m", "messages": MESSAGES, "response": "4", "startTime": 1},
        {"id": "1", "type": "GENERATION", "input": "2 + 2?", "output": "4", "model": "m"},
        {"type": "chat", "trace_id": "t", "start_time": "2026-03-01", "input": "2 + 2?"},
        {"run_type": "nightly", "inputs": "2 + 2?", "outputs": "4", "start_time": "2026-03-01"},
        {"custom_id": "1", "url": "/help", "body": "2 + 2?", "response": "4"},
        {"prompt": "2 + 2?", "call_type": "inbound", "model": "m", "startTime": "2026-03-01"},
        {"data": [{"prompt": "2 + 2?"}], "observations": "none", "runs": 3},
        {},
    ],
)
def test_leaves_ordinary_rows_alone(name, row):
    assert not FORMATS[name].recognises(row)


@each_format
@settings(max_examples=150)
@given(data=st.data())
def test_damaged_records_raise_nothing_but_value_errors(name, data):
    record = data.draw(damaged(data.draw(st.sampled_from(RECORDS[name]))))
    if FORMATS[name].recognises(record):
        with contextlib.suppress(ValueError):
            for row in FORMATS[name].traces(record):
                calls = row.calls.values() if name == "otlp" else [getattr(row, "trace", row)]
                json.dumps([call.to_dict() for call in calls], allow_nan=False)
