import csv
import gzip
import io
import json
import tracemalloc
from datetime import UTC, datetime

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from oodguard import Trace
from oodguard._ingest.files.header import Header
from oodguard._ingest.files.table import read_table
from oodguard._ingest.rows.finding import _by_column
from oodguard._ingest.rows.record import LONGEST_ROW
from oodguard._ingest.sources import read_file, read_files
from oodguard._trace.errors import InputError
from tests import seams
from tests.connectors.logs import (
    batch_input,
    batch_output,
    lines,
    notes_on,
    outline,
    rows_in,
    write,
)

ROWS = [
    {"question": 'Is the "café" open; today, or not?', "answer": "Yes"},
    {"question": "Two\nlines", "answer": "18"},
    {"question": "Où est la gare?", "answer": "Tout droit"},
]
TRACES = [Trace(prompt=row["question"], answer=row["answer"]) for row in ROWS]
reusing_tmp_path = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def table(separator=",", rows=ROWS):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=separator, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def parquet(columns):
    sink = io.BytesIO()
    pyarrow.parquet.write_table(columns, sink)
    return sink.getvalue()


BY_COLUMN = {name: [row[name] for row in ROWS] for name in ROWS[0]}
FORMS = {
    "json lines": lines(*ROWS),
    "with blank lines and remarks": b"# calls\n\n" + lines(*ROWS).replace(b"\n", b"\r\n \r\n"),
    "titled": b"Questions\n" + lines(*ROWS),
    "joined by cat": b"".join(b"\xef\xbb\xbf" + lines(row) for row in ROWS),
    "lost newlines": lines(*ROWS).replace(b"\n", b"", 1),
    "spare commas": lines(*ROWS).replace(b"}", b",},"),
    "array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped": json.dumps({"meta": {"links": [{"rel": "next"}]}, "data": ROWS, "page": 1}),
    "wrapped under a field's name": json.dumps({"questions": ROWS}, indent=0),
    "pages": lines({"data": ROWS[:2]}, {"data": ROWS[2:]}),
    "lists by column": json.dumps(BY_COLUMN),
    "pandas' default": json.dumps({name: dict(enumerate(c)) for name, c in BY_COLUMN.items()}),
    "csv": table(),
    "tsv": table("\t"),
    "semicolons": "sep=;\n" + table(";"),
    "pipes": table("|"),
    "titles and empty rows": "Questions,\nExported on Monday,\n,\n" + table() + ",\n\nTotal,3\n",
    "header again": table() + "question,answer\n",
    "crlf and bom": table().replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": table("\t").encode("utf-16"),
    "utf-16 with no bom": json.dumps(ROWS, ensure_ascii=False).encode("utf-16-be"),
    "cp1252": table().encode("cp1252"),
    "parquet": parquet(pyarrow.table(BY_COLUMN)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("way", ["plain", "gzip", "stdin"])
def test_every_form_gives_the_same_traces_whatever_its_name(form, way, tmp_path, monkeypatch):
    path = write(tmp_path / "calls.dat", FORMS[form])
    if way == "gzip":
        write(path, gzip.compress(path.read_bytes()))
    if way == "stdin":
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert rows_in("-" if way == "stdin" else path) == TRACES


@pytest.mark.parametrize(
    ("encoding", "prompt"),
    [
        ("cp1251", "Сколько яблок осталось у Маши после того, как она отдала три?"),
        ("cp932", "りんごは全部でいくつありますか。答えを教えてください。"),
    ],
)
def test_other_scripts_in_legacy_encodings(encoding, prompt, tmp_path):
    path = write(tmp_path / "a.csv", table(rows=[{"prompt": prompt}] * 3).encode(encoding))
    assert outline(rows_in(path)) == [prompt] * 3
    assert f"read as {encoding}" in notes_on(path)


@pytest.mark.parametrize("prompt", ["é", "ÀÉÎÕÜ àéîõü", "∀x∈ℝ: x²≥0", "\x1b[31mred", "Ã©"])
@pytest.mark.parametrize("rows_before", [0, 600])
def test_utf8_is_read_as_utf8_however_odd_or_late(prompt, rows_before, tmp_path):
    path = write(tmp_path / "a.csv", "prompt\n" + ("word " * 99 + "\n") * rows_before + prompt)
    assert outline(rows_in(path))[-1] == prompt


def test_a_late_byte_that_does_not_fit_is_pointed_out(tmp_path):
    path = write(tmp_path / "a.csv", b"prompt\n" + (b"word " * 99 + b"\n") * 1200 + b"caf\xe9\n")
    assert "line 1202 has \N{REPLACEMENT CHARACTER}" in notes_on(path)
    assert outline(rows_in(path, "encoding=cp1252"))[-1] == "café"


def test_damaged_utf8_is_named_as_a_cause_with_its_mend(tmp_path):
    whole = '{"prompt": "Как сбросить пароль?"}'.encode()
    path = write(tmp_path / "a.jsonl", lines(whole, whole[:-4], whole))
    assert "give --map encoding=utf-8" in notes_on(path)
    assert outline(rows_in(path, "encoding=utf-8"))[::2] == ["Как сбросить пароль?"] * 2


def test_an_encoding_can_be_named(tmp_path):
    path = write(
        tmp_path / "a.csv", "prompt\nCzy to jest łatwe zadanie dla ucznia\n".encode("cp1250")
    )
    assert "łatwe" in rows_in(path, "encoding=cp1250")[0].prompt


@reusing_tmp_path
@given(
    st.lists(st.text("ab \"',;|\t\n{}[]#=é", min_size=1).map("x{}".format), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
)
def test_what_a_csv_writer_wrote_comes_back(tmp_path, prompts, separator):
    text = table(separator, [{"prompt": prompt, "model": "m"} for prompt in prompts])
    assert outline(rows_in(write(tmp_path / "a", text))) == prompts


@reusing_tmp_path
@given(st.sampled_from(sorted(FORMS)), st.data())
def test_damage_anywhere_is_reported_and_never_crashes(tmp_path, form, data):
    content = write(tmp_path / "a", FORMS[form]).read_bytes()
    at = data.draw(st.integers(0, len(content)))
    damaged = content[:at] + data.draw(st.binary(max_size=3)) + content[at + 2 :]
    try:
        rows = rows_in(write(tmp_path / "a", damaged))
    except InputError as error:
        rows = [error]
    assert rows or form == "parquet"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (lines("a", b'{"prompt": "cut', "", {"other": 1}, b"7", "b"), ["a", 2, 3, 4, 5, "b"]),
        (lines(b'{"prompt": "cut', "a"), [1, "a"]),
        ('[\n {"prompt": "a"},\n {"prompt": oops},\n {"prompt": "b"}\n]', ["a", 3, "b"]),
        ('[{"prompt": "a"}, {"prompt": "x"y"}, {"prompt": "b"}]', ["a", 1, "b"]),
        ('[\n {\n  "prompt": "a"\n },\n {\n  "prompt": "cu', ["a", 5]),
        ('{"data": [\n {"prompt": "a"},\n {"prompt": },\n {"prompt": "b"}\n]}', ["a", 3, "b"]),
        ('id,prompt\n1,"a\na"\n2,one,too many\n3,\n4,b\n', ["a\na", 4, 5, "b"]),
        ('id,prompt\n1,"never closed\n2,a\n3,"b"\n', [2, "a", "b"]),
        ("prompt,answer,model\na,1,m\nb\ncut,sho", ["a", "b", 4]),
        ('prompt\tanswer\n"Hi" he said\t1\n"open\t2\nb\t3\n', ['"Hi" he said', '"open', "b"]),
        ("prompt\nOne, two, three\nquestion, answer\n", ["One, two, three", "question, answer"]),
        (lines("a", b"[" * 150 + b"]" * 150, b"[" * 100_000, "b"), ["a", 2, 3, "b"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_row_keeps_its_place_and_line_and_the_rest_go_in(content, expected, tmp_path):
    assert outline(rows_in(write(tmp_path / "a", content))) == expected


@pytest.mark.parametrize(
    "form",
    [
        '{"prompt": "a"}\n{"prompt": "X"}\n{"prompt": "b"}',
        '[{"prompt": "a"}, {"prompt": "X"}, {"prompt": "b"}]',
        "id,prompt\n1,a\n2,X\n3,b\n",
    ],
)
def test_a_row_over_the_limit_is_refused_alone(form, tmp_path):
    first, bad, last = rows_in(write(tmp_path / "a", form.replace("X", "x" * (LONGEST_ROW + 9))))
    assert (first.prompt, last.prompt) == ("a", "b")
    assert "16 MiB" in bad.reason
    assert len(bad.text) <= 1000


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,utterance\n1,book a table\n", ["'id', 'utterance'", "--map prompt=utterance"]),
        ("text,kind\nhello,chat\nwhat time is it,question\nbye,chat\n", ["'text', 'kind'"]),
        ("text,kind\nhelp,request\nhi,chat\nstop,request\n", ["'text', 'kind'"]),
        ("Only one line", ["'Only one line'", "--map"]),
        ("Weekly log\n\nid;What was asked\n1;book a table\n2;hi\n", ["'prompt=What was asked'"]),
        ("what is the time, please?\nbook a table\nhello\n", ["--map prompt=1"]),
        (lines({"body": {"said": "book a table"}, "n": 1}), ["--map prompt=body.said"]),
        (b"PK\x03\x04....", ["save the sheet as CSV"]),
        (bytes(range(1, 256)) * 9, ["not text"]),
        (gzip.compress(lines(*ROWS), mtime=0)[:12], ["cut short"]),
        (FORMS["parquet"][:-9], ["damaged"]),
        (gzip.compress(b"x" * 2**20, mtime=0) * 80, ["inflates more than 500 times"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unusable_file_gets_the_cause_and_the_mend(content, words, tmp_path):
    with seams.refused() as refusal:
        rows_in(write(tmp_path / "a", content))
    assert all(word in str(refusal.value) for word in words), refusal.value


def test_a_file_with_no_header_is_read_by_column_number(tmp_path):
    path = write(tmp_path / "a", "what is the time, please?\nbook a table\nhello\n")
    assert outline(rows_in(path, "prompt=1")) == path.read_text().splitlines()
    path = write(tmp_path / "b", "7,book a table\n8,hello\n")
    assert rows_in(path, "prompt=2", "id=1")[0] == Trace(id="7", prompt="book a table")


def test_rows_before_the_cut_of_a_gzip_file_are_read(tmp_path):
    packed = gzip.compress(lines(*(f"Question {n}" for n in range(500))))
    batches = read_file(write(tmp_path / "a", packed[:-100]))
    assert len(next(batches).rows) > 300
    with seams.refused("cut short"):
        next(batches)


def test_parquet_keeps_its_types(tmp_path):
    columns = {
        "messages": [[{"role": "user", "content": "Why?"}]],
        "time": pyarrow.array([1_767_225_600_000_000_123], pyarrow.timestamp("ns", "Asia/Tokyo")),
        "tags": pyarrow.array([[("a", "b")]], pyarrow.map_(pyarrow.string(), pyarrow.string())),
        "output_tokens": [float("nan")],
    }
    assert rows_in(write(tmp_path / "a", parquet(pyarrow.table(columns)))) == [
        Trace(prompt="Why?", time=datetime(2026, 1, 1, tzinfo=UTC), tags={"a": "b"})
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_batch_input_and_output_are_joined_in_either_order(order, tmp_path):
    asked = write(tmp_path / "in", lines(*batch_input("a", "b", "unanswered")))
    said = write(tmp_path / "out", lines(*batch_output("b", "unasked", "a")))
    rows = [row for batch in read_files([asked, said][::order]) for row in batch.rows]
    assert {row.prompt: row.answer for row in rows if isinstance(row, Trace)} == {
        "Ask a": "Say a",
        "Ask b": "Say b",
        "Ask unanswered": None,
    }
    assert [(row.source, row.line) for row in rows if not isinstance(row, Trace)] == [
        (str(said), 2)
    ]


def test_a_large_array_is_never_held_whole(tmp_path):
    path = write(tmp_path / "a", json.dumps([{"prompt": "x" * 4000}] * 8_000))
    rows_in(write(tmp_path / "warm-up", lines("a")))
    tracemalloc.start()
    try:
        count = sum(len(batch.rows) for batch in read_file(path))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 8_000
    assert peak < path.stat().st_size * 0.7


def test_short_rows_do_not_each_cost_as_much_as_a_wide_header():
    names = ["prompt", *(f"c{n}" for n in range(1_000))]
    table = read_table(["header\n", "Why?\n"], Header(",", tuple(names), 1, False, True))
    by_column = _by_column({name: {} for name in names} | {"prompt": {"0": "Why?"}})
    for [row] in ([record.value for record in table], by_column):
        assert row["prompt"] == "Why?"
        assert len(row) < 200
