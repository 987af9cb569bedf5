from dataclasses import replace
from datetime import UTC, datetime, timedelta

from oodguard._core.store import apps
from oodguard._ingest.intake import store_rows
from oodguard._review.selection import fill_queues
from oodguard.connectors import BadRow
from tests import seams, traffic
from tests.review.support import APP, LONG_AGO, arrive, odd
from tests.seams import files_holding, rows_holding

MARKER = "zqxmarker"


def work(workspace, traces, app=APP):
    arrive(workspace, traces, app)
    seams.monitor(workspace)
    while seams.drop_text(workspace):
        pass


def test_scores_stay_and_text_goes(any_workspace, run, home, monkeypatch):
    workspace = any_workspace
    monkeypatch.setenv("OODGUARD_PRIVACY__KEEP_TEXT", "false")
    seams.configure(workspace, privacy={"keep_text": False})
    texts = dict.fromkeys(("system", "reasoning", "context", "persona"), f"{MARKER} " * 10)
    call = {"name": "look_up", "arguments": MARKER}
    calls = odd(40, expected="8", tags={"gold": MARKER * 10}, tool_calls=(call,), **texts)
    work(workspace, [replace(t, prompt=f"{MARKER} {t.prompt}") for t in calls])
    with workspace.database.write() as connection:
        store_rows(workspace, connection, APP, [BadRow(source="", line=1, reason="", text=MARKER)])
    seams.send_feedback(workspace, ["odd0-0"], in_scope=True, note=MARKER)

    assert seams.incidents(workspace)
    assert rows_holding(workspace, MARKER) == set()
    assert files_holding(home, MARKER) == []
    rows = run("export").json_lines
    assert [(r["prompt"], r["assessment"]["flagged"]) for r in rows] == [("[not kept]", True)] * 40
    assert seams.error_rates(workspace).overall.wrong == 40
    assert fill_queues(workspace) == 0
    report = run("report", "--since", "2019-12-30", "--until", "2020-01-06", "--format", "markdown")
    assert "No text is kept" in report.out
    for command in (["drift"], ["baseline", "fit"]):
        assert "privacy.keep_text" in run(*command).err


def test_the_monitors_see_and_say_the_same_without_text(workspace):
    calls = traffic.usual(40, seed=1) + traffic.usual(80, seed=2, reasoning="Just add them.")
    calls = [replace(t, time=LONG_AGO + timedelta(seconds=3 * n)) for n, t in enumerate(calls)]
    found = []
    for app, keep_text in (("with", True), ("without", False)):
        seams.configure(workspace, privacy={"keep_text": keep_text})
        for start in range(0, len(calls), 20):
            work(workspace, calls[start : start + 20], app)
        listed = seams.incidents(workspace, app)
        found.append([(i.kind, i.row, i.onset_row, i.evidence.size) for i in listed])
    assert found[0] == found[1]
    assert found[0][0][0] == "reasoning_collapse"


def test_traces_that_cannot_be_scored_go_after_a_day(workspace):
    seams.configure(workspace, privacy={"keep_text": False})
    traffic.store(workspace, traffic.usual(3, context=MARKER))
    assert seams.drop_text(workspace) == 0
    assert seams.drop_text(workspace, datetime.now(UTC) + timedelta(hours=25)) == 3
    assert rows_holding(workspace, MARKER) == set()
    assert seams.status(workspace).apps[0].dropped == {"expired_unscored": 3}


def test_stuck_monitors_are_waited_for_a_day(workspace):
    seams.configure(workspace, privacy={"keep_text": False})
    arrive(workspace, traffic.usual(3, context=MARKER))
    assert seams.drop_text(workspace) == 0
    assert seams.drop_text(workspace, datetime.now(UTC) + timedelta(hours=25)) == 3
    assert rows_holding(workspace, MARKER) == set()
    assert seams.monitor(workspace)


def test_no_byte_of_text_stays_in_the_files_once_a_long_read_has_ended(workspace, home):
    seams.configure(workspace, privacy={"keep_text": False})
    lengths = [1, 40, 2_000] * 30
    calls = [replace(t, system=MARKER * n) for t, n in zip(traffic.usual(90), lengths, strict=True)]
    arrive(workspace, calls[:60])
    with workspace.database.read() as connection:
        apps.every(connection)
        work(workspace, calls[60:])
        assert rows_holding(workspace, MARKER) == set()
        assert files_holding(home, MARKER)
    seams.drop_text(workspace)
    assert files_holding(home, MARKER) == []
