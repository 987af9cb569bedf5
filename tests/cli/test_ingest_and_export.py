import csv
import gzip
import io
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from oodguard import Trace
from oodguard._ingest.ingest import ingest_files
from tests import traffic
from tests.connectors.logs import append, lines, rows_in, stored, write

BAD = b'{"prompt": "cut'
FULL = Trace(
    id=" 007",
    time=datetime(2026, 1, 31, 14, 30, 0, 123456, tzinfo=UTC),
    prompt='[{"role": "user", "content": "=1+1"}]',
    system="None",
    reasoning="@SUM(A1)\nSo.",
    reasoning_kind="summary",
    reasoning_tokens=0,
    answer="'-5. The answer is <think>no</think>",
    model="m",
    mode="-",
    persona="+tutor",
    context="\t=cmd",
    session="s",
    user="null",
    finish_reason="length",
    status="aborted",
    tool_calls=({"name": "add", "arguments": '{"a": 1}'},),
    input_tokens=1,
    output_tokens=2,
    tags={"model": "x", "api_key": "é"},
    expected="-5",
    correct=False,
    latency=1e-05,
)


@pytest.fixture
def added(run, tmp_path):
    """Ingests rows as a file of that name, and returns how many were new."""

    def added(name, *rows):
        result = run("ingest", write(tmp_path / name, lines(*rows)), "--json")
        assert result.code == 0, result.err
        return result.json["added"]

    return added


def rejected_lines(run):
    return [row["line"] for row in run("rejected", "list", "--json").json]


def test_it_says_what_it_took_and_did(run, tmp_path):
    path = write(tmp_path / "a.csv", "Question,Response\nWhy?,So.\n,Alone\n")
    result = run("ingest", path)
    assert result.code == 0
    assert "took prompt from 'Question', answer from 'Response'" in result.err
    assert "a.csv, line 3: the prompt ('Question') is empty" in result.err
    assert "Added 1 trace to 'default'" in result.out
    assert "Kept 1 bad row" in result.out
    assert "1 already stored" in run("ingest", path).out


def test_the_same_file_adds_nothing_however_it_comes(
    any_workspace, run, added, tmp_path, monkeypatch
):
    assert added("a.jsonl", "x", "y", "x") == 3
    assert added("a.jsonl", "x", "y", "x") == added("renamed", "x", "y", "x") == 0
    packed = write(tmp_path / "a.gz", gzip.compress(lines("x", "y", "x")))
    as_csv = write(tmp_path / "a.csv", "question\nx\ny\nx\n")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines("x", "y", "x"))))
    counts = run("ingest", packed, as_csv, "-", "--json").json
    assert counts == {"app": "default", "added": 0, "repeated": 9, "rejected": 0, "scored": 0}
    assert run("ingest", packed, "--app", "other", "--json").json["added"] == 3


def test_a_grown_log_adds_only_its_new_rows(added):
    assert added("a", "x") == 1
    assert added("a", "x", "y") == 1
    assert added("a.1", "x", "y", "x", "z") == 2
    assert added("older copy", "x", "y") == 0


@pytest.mark.parametrize("name", ["today", "tomorrow"])
@pytest.mark.parametrize("tomorrow", ["x", "xy", "xw", "wxyz", "xywz", "zyx"])
def test_a_prompt_asked_again_tomorrow_is_new(added, name, tomorrow):
    assert added("today", *"xyz") == 3
    assert added(name, *tomorrow) == len(tomorrow)
    assert added("today", *"xyz") == added(name, *tomorrow) == 0


def test_a_log_of_one_row_does_not_claim_tomorrows(added):
    assert added("today", "x") == 1
    assert added("tomorrow", "x", "y") == 2
    assert added("tomorrow", "x", "y") == added("today", "x") == 0


def test_timed_rows_are_known_in_overlapping_exports(added):
    x, y, z = ({"prompt": "again", "time": f"2026-01-0{day}"} for day in (1, 2, 3))
    assert added("one", x, y, y) == 3
    assert added("two", y, y, z) == 1


@pytest.mark.parametrize(
    ("before", "after", "new"),
    [(["x", BAD, "z"], "xyz", 1), (["x", BAD, "z"], "xz", 0), ([BAD, "y", BAD], "xyzw", 3)],
)
def test_a_mended_file_adds_only_what_was_mended(any_workspace, run, added, before, after, new):
    added("a", *before)
    added("renamed", *before)
    assert rejected_lines(run) == [n for n, row in enumerate(before, start=1) if row == BAD]
    assert added("a", *after) == new
    assert rejected_lines(run) == []


def test_tomorrows_file_does_not_clear_todays_bad_rows(run, added):
    added("a", "x", BAD, "y")
    added("a", "v", "w", "z")
    assert rejected_lines(run) == [2]


def test_an_interrupted_run_is_finished_by_the_next(workspace, tmp_path):
    def interrupt(batch):
        raise KeyboardInterrupt

    path = write(tmp_path / "a", lines(*(f"q{n % 7}" for n in range(1500))))
    with pytest.raises(KeyboardInterrupt):
        ingest_files(workspace, "default", [str(path)], on_batch=interrupt)
    append(path, lines("q0"))
    counts = ingest_files(workspace, "default", [str(path)]).counts
    assert (counts.added, counts.repeated) == (501, 1000)


def test_kept_rows_can_be_listed_retried_and_cleared(any_workspace, run, added, tmp_path):
    added("a", "x", {"prompt": "y", "date": "01/02/2026"}, b"\x1b[2J\0oops", {"said": "z"})
    listing = run("rejected", "list").out
    assert "oops" in listing
    assert "\x1b" not in listing
    assert run("rejected", "retry", "--map", "date_order=dmy", "--json").json["added"] == 1
    assert run("rejected", "retry", "--map", "prompt=said", "--json").json["added"] == 1
    assert rejected_lines(run) == [3]
    assert run("ingest", tmp_path / "a", "--map", "date_order=dmy", "--json").json["added"] == 0
    assert run("rejected", "clear", "--json").json["cleared"] == 2
    assert sorted(trace.prompt for trace in stored(any_workspace)) == ["x", "y", "z"]


def test_one_unusable_file_does_not_hold_up_the_others(run, tmp_path):
    result = run("ingest", tmp_path / "missing", write(tmp_path / "a", lines("x")), tmp_path)
    assert result.code == 2
    assert "Added 1 trace" in result.out
    assert "missing: no such file" in result.err
    assert "it is a folder" in result.err


def test_it_scores_what_it_stored_and_exports_the_flagged(workspace, run, tmp_path):
    traffic.fit(workspace)
    path = write(tmp_path / "a", lines(traffic.usual(1)[0].prompt, traffic.ODD))
    assert run("ingest", path, "--no-score", "--json").json["scored"] == 0
    assert [row["assessment"] for row in run("export").json_lines] == [None, None]
    assert run("ingest", path, "--json").json["scored"] == 2
    [row] = run("export", "--flagged").json_lines
    assert (row["prompt"], row["assessment"]["flagged"]) == (traffic.ODD, True)
    [row] = csv.DictReader(io.StringIO(run("export", "--flagged", "--csv").out))
    assert row["flagged"] == "true"
    assert row["reasons"]


@pytest.mark.parametrize("form", ["--json", "--csv"])
def test_an_export_gives_the_same_traces_again(workspace, run, tmp_path, form):
    traffic.store(workspace, [FULL, Trace(prompt="Only this", answer="So. The answer is 4.")])
    path = write(tmp_path / "export", run("export", form).out)
    assert rows_in(path) == stored(workspace)
    assert stored(workspace)[0] == FULL
    assert run("ingest", path, "--json").json["added"] == 0


def test_an_export_has_every_field_and_keeps_to_its_period(workspace, run):
    traffic.store(workspace, [FULL, Trace(prompt="x", time=datetime(2026, 2, 2, tzinfo=UTC))])
    [row] = run("export", "--since", "2026-02-01", "--until", "2026-02-03").json_lines
    assert list(row) == [*FULL.to_dict(), "assessment"]
    assert row["answer"] is row["tags"] is None
    assert "default" in run("export", "--app", "typo").err


def test_no_csv_cell_is_a_formula(workspace, run):
    prompts = ["=1+1", "+A1", "-A1", "@A1", " =1", "\t=1", "\n=1", "＝1"]
    traffic.store(workspace, [replace(FULL, prompt=prompt) for prompt in prompts])
    rows = list(csv.DictReader(io.StringIO(run("export", "--csv").out)))
    assert [row["prompt"] for row in rows] == [f"'{prompt}" for prompt in prompts]
    assert rows[0]["expected"] == "-5"
