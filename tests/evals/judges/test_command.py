"""Trying a judge by hand."""

from dataclasses import replace
from datetime import timedelta

import pytest

from tests import seams, traffic
from tests.chat_model import chat_model  # noqa: F401
from tests.evals.judges.support import record_in, saying, sums_right
from tests.evals.targets.server import FakeModel, Fault
from tests.review.support import LONG_AGO, arrive


@pytest.fixture
def server():
    with FakeModel(saying(sums_right)) as model:
        yield model


@pytest.fixture
def log(tmp_path):
    right, wrong = traffic.usual(2, correct=True, session="s")
    later = {"answer": "1", "correct": False, "time": LONG_AGO + timedelta(minutes=1)}
    return traffic.write_log(
        tmp_path / "log.jsonl", [replace(wrong, **later), replace(right, time=LONG_AGO)]
    )


def at(server):
    return "--target", server.url, "--model", "m"


def test_a_question_is_tried_on_a_file_and_compared_with_its_labels(run, server, log):
    assert run("judge", "Is it right?", log, *at(server), "--dry-run", "--json").json["calls"] == 2
    assert not server.requests
    done = run("judge", "Is it right?", log, *at(server), "--json")
    said = [(each["id"], each["answer"], each["score"], each["reason"]) for each in done.json_lines]
    assert said == [("0-1", "no", 0, "It reads so."), ("0-0", "yes", 1, "It reads so.")]
    assert "Of 1 that the log marks wrong, it faults 1." in done.err
    assert "Of 1 that the log marks right, it faults 0." in done.err


@pytest.mark.usefixtures("hashed_words")
def test_a_shipped_judge_reads_the_same_session_in_a_file_and_in_the_store(
    run, server, log, workspace
):
    assert "no: It reads so." in run("judge", "task_done", log, *at(server)).out
    arrive(workspace, [])
    run("ingest", log)
    [stored] = run("judge", "task_done", *at(server), "--json", "--fresh").json_lines
    assert (stored["id"], stored["session"]) == ("0-1", "s")
    in_file, in_store = (record_in(each.prompt) for each in server.requests)
    assert in_file == in_store
    assert (len(in_file), in_file[-1]["text"]) == (4, "1")
    assert not seams.every_row(workspace)["scores"]


@pytest.mark.parametrize(
    ("name", "fault", "named"),
    [
        ("task_dun", None, "one of task_done"),
        ("task_done", Fault(401), "cannot be used"),
        ("task_done", None, "no verdict in the form asked for"),
    ],
)
def test_a_judge_that_cannot_work_says_why(run, server, log, name, fault, named):
    server.reply, server.fault = lambda seen: "Yes", lambda number, seen: fault
    done = run("judge", name, log, *at(server))
    assert (done.code, named in " ".join(done.err.split())) == (2, True)


@pytest.mark.slow
@pytest.mark.usefixtures("hashed_words")
def test_a_real_model_is_asked_and_each_reply_is_read_or_counted(workspace, chat_model):  # noqa: F811
    """This shows the plumbing, and not a judge's quality: SmolLM2 is far too small to judge."""
    arrive(workspace, traffic.usual(2))
    target = {"url": chat_model.url, "model": chat_model.model, "max_tokens": 12, "temperature": 0}
    judges = {"answer_supported": {"target": "small", "sample_rate": 1}}
    seams.configure(workspace, targets={"small": target}, judges=judges)
    seams.judge(workspace)
    rows = seams.every_row(workspace)
    assert [bool(row.reply["answer"]) for row in rows["replies"]] == [True, True]
    assert len(rows["scores"]) == 2
    assert all(row.problem is None or row.problem.startswith("the reply") for row in rows["scores"])
    assert not rows["verdicts"]
