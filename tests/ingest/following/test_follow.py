import gzip
import json
import os
import shutil
import time

import pytest

from oodguard import Trace
from oodguard._ingest.following.source import FollowSource
from oodguard._trace.errors import UnavailableError
from oodguard.connectors import Batch
from tests.connectors.logs import append, batch_input, batch_output, lines, outline, write


class Follower:
    """Reads as the worker does. With `restarts` it keeps nothing but the position between looks."""

    def __init__(self, path, restarts=False, **options):
        self.source = FollowSource(str(path), **options)
        self.restarts = restarts
        self.position = self.batches = None
        self.traces = []

    def rows(self):
        if self.restarts or self.batches is None:
            self.batches = self.source.read(self.position)
        rows = []
        while (batch := next(self.batches)) != Batch():
            rows += batch.rows
            self.position = batch.position or self.position
        self.traces += (row for row in rows if isinstance(row, Trace))
        assert len({trace.id for trace in self.traces}) == len(self.traces)
        return rows

    def news(self):
        return outline(self.rows())


def aged(path, seconds=10):
    then = time.time() - seconds
    os.utime(path, (then, then))
    return path


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    return write(tmp_path / "logs" / "app.log", lines("a", "b"))


@pytest.fixture(params=["file", "file, restarting", "folder", "folder, restarting"])
def follower(request, log):
    path = log if "file" in request.param else log.parent
    follower = Follower(path, restarts="restarting" in request.param)
    assert follower.news() == ["a", "b"]
    return follower


def test_only_new_lines_are_read_and_numbered_on(follower, log):
    assert follower.news() == []
    append(log, lines("a", b"oops", "c"))
    assert follower.news() == ["a", 4, "c"]


def test_a_half_written_line_is_waited_for(follower, log):
    line = json.dumps({"prompt": "café"}, ensure_ascii=False).encode()
    append(log, line[:-3])
    aged(log, 3600)
    assert follower.news() == []
    append(log, line[-3:])
    assert follower.news() == ["café"]
    append(log, b"\n" + lines(b"oops"))
    assert follower.news() == [4]


@pytest.mark.parametrize("name", ["app.log.1", "app-20260131.log", "previous"])
def test_rotation_by_rename(follower, log, name):
    rotated = log.rename(log.with_name(name))
    append(rotated, lines("late"))
    aged(rotated)
    write(log, lines("a", "b", "new"))
    assert follower.news() == ["late", "a", "b", "new"]
    append(rotated, lines("later still"))
    assert follower.news() == ["later still"]


def test_rotation_by_copy_and_truncate(follower, log):
    append(log, lines("unread"))
    aged(shutil.copy(log, log.with_name("app.log.1")))
    write(log, lines("a", "longer than all that was read before"))
    assert follower.news() == ["unread", "a", "longer than all that was read before"]


def test_a_look_between_the_copy_and_the_truncation(follower, log):
    shutil.copy(log, log.with_name("app.log.1"))
    assert follower.news() == []
    write(log, b"")
    assert follower.news() == []
    append(log, b"\0" * 32 + lines("a"))  # A writer that does not append leaves a hole.
    assert follower.news() == ["a"]


def test_several_rotations_with_compression_between_two_looks(follower, log):
    aged(write(log.with_name("app.log.2.gz"), gzip.compress(lines("a", "b", "c"))), 20)
    aged(write(log.with_name("app.log.1"), lines("d")))
    log.unlink()
    write(log, lines("e"))
    assert follower.news() == ["c", "d", "e"]
    write(log.with_name("app.log.1.gz"), gzip.compress(lines("d")))
    log.with_name("app.log.1").unlink()
    assert follower.news() == []


def test_a_log_that_is_replaced_by_a_longer_copy_goes_on(follower, log):
    write(log.with_name(".new"), lines("a", "b", "c")).replace(log)
    assert follower.news() == ["c"]


def test_a_rotated_log_that_ends_in_half_a_line_gives_a_bad_row(follower, log):
    append(log, b'{"prompt": "cu')
    aged(log.rename(log.with_name("app.log.1")), 60)
    assert follower.news() == [3]


def test_a_folder_takes_tables_batch_pairs_and_no_other_files(log):
    folder = log.parent
    follower = Follower(folder, restarts=True, from_start=False)
    assert follower.news() == []
    write(folder / "notes.txt", lines("no"))
    write(folder / "out.jsonl", lines(*batch_output("x")))
    write(folder / "in.jsonl", lines(*batch_input("x")))
    aged(write(folder / "day.csv", "question\nc\n"))
    assert {(row.prompt, row.answer) for row in follower.rows()} == {
        ("c", None),
        ("Ask x", "Say x"),
    }
    assert follower.news() == []


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(UnavailableError, match=r"nowhere\.log does not exist"):
        Follower(tmp_path / "nowhere.log").news()


def test_how_a_table_was_read_is_told(tmp_path):
    table = aged(write(tmp_path / "day.csv", "question\nOù est le café ?\n".encode("cp1252")))
    notes = next(batch.notes for batch in FollowSource(str(table)).read() if batch.rows)
    assert any(note.startswith(f"{table}: not valid UTF-8, so read as cp1252") for note in notes)
