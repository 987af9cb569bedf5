import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from oodguard import Trace
from oodguard._admin.forget import erasing, members
from oodguard._admin.store import erasure
from oodguard._admin.store.copying import all_tables
from oodguard._core.workspace import Workspace
from oodguard._evals.probes.stability.results import ProbeResult, VariantResult
from oodguard._evals.probes.store import daily_set, probes
from oodguard._evals.targets.calls import Owner
from oodguard._evals.targets.store import replies
from oodguard._incidents import incidents
from oodguard._incidents.incident import Evidence, Incident
from oodguard._ingest.known_logs import owner_digest, row_digest
from oodguard._ingest.otlp.steps import Supply
from oodguard._ingest.receiving import receive_rows
from oodguard._ingest.spool import drain_spool
from oodguard._ingest.store import pending, steps
from oodguard._reports.sending import publish
from oodguard._reports.writing import report_on
from oodguard._review import reviewing
from oodguard._review.store import queue
from oodguard._review.verdicts import record_feedback
from oodguard._scoring import assessing, baselines
from oodguard._scoring.opinion import SecondOpinion
from oodguard._scoring.store import assessments, opinions
from oodguard._sdk import segments, wire
from oodguard._trace.errors import ConflictError, NoBaselineError
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.records import Period
from oodguard._trace.scores import Score
from oodguard._trace.verdicts import Verdict
from tests import seams, traffic
from tests.admin.privacy.support import APP, MARKER, THEN, USER, assert_gone, fit, forget, theirs
from tests.seams import rows_holding

REACHED = {
    *("traces", "pending", "assessments", "quotes", "baselines", "verdicts", "current_verdicts"),
    *("review_items", "probes", "replies", "first_replies", "incidents", "reports", "outbox"),
    *("rejected", "parts", "span_steps", "opinions", "scores"),
}
NO_USERS_TEXT = {
    "counts and figures": "totals running_totals error_totals responses spending drops "
    "daily_checks review_days probed_baseline_rows ratings revised span_locks",
    "digests": "logs monitor_states risk_models tombstones tombstone_key routed routers "
    "review_sessions session_calls uncounted_uses",
    "salted digests, and the operators' paths": "dataset_files dataset_lines",
    "the operators' own names and words": "apps accounts sessions tokens deploys heartbeats "
    "positions leases audit_log pauses",
}


@pytest.fixture(autouse=True)
def _quoting_channel(home):
    home.mkdir()
    (home / "oodguard.toml").write_text(
        '[alerts.channels.a]\ntype = "slack"\nurl = "http://127.0.0.1:9/never-sent"\n'
        "include_text = true\n"
    )


def spool(home, url, *records):
    segments.start_segment(
        segments.folder_for(home, url), b"".join(map(wire.encode, records))
    ).close()


@pytest.fixture
def everywhere(any_workspace, run, home, tmp_path):
    """Stores the marker wherever text can go, beside other people's traffic. Gives the files."""
    workspace, now = any_workspace, datetime.now(UTC)
    usual = traffic.write_log(tmp_path / "usual.jsonl", traffic.usual(150, 9) + theirs(25, 8))
    run("baseline", "fit", usual)
    others = traffic.usual(60, 1, user="other", time=THEN)
    log = traffic.write_log(tmp_path / f"{MARKER}.jsonl", theirs(5, 2) + others)
    with log.open("a") as file:
        file.write(f'{{"user": "{USER}", "prompt": "cut off\n')
    run("ingest", log)
    traffic.store(workspace, [Trace(id="x", prompt=f"Ж{MARKER}Ж ☃☃ {{}}", user=USER, time=THEN)])
    seams.score(workspace)
    seams.monitor(workspace)
    traffic.store(workspace, theirs(1, 3, passages=(MARKER,)), "unscored")
    reviewing.give_verdict(workspace, 1, "ana", correct=False, answer=MARKER, note=MARKER)

    def score(trace_id):
        return Score(trace_id=trace_id, time=now, name="helpful", value=0, reason=MARKER)

    owner, reply = Owner(None, "b1", None, USER), Reply(answer=MARKER)
    swap = VariantResult("swap_context", "", moved=True, answer=MARKER, sent=MARKER)
    involved = {"tag.account": f"{MARKER}: 80% of these calls, 0% of others"}
    evidence = Evidence(size="", involved=involved, keywords=(MARKER,), examples=(1,), next_step="")
    with workspace.database.write() as connection:
        pending.set_aside(connection, 67, f"ValueError: {MARKER}")
        quoting = [("check", "false_step", MARKER)]
        assessments.amend(connection, [1], lambda _, detail: detail._replace(reasons=quoting))
        span = {"trace_id": "t", "span_id": "s", "parent_id": None, "end": 1, "user": USER}
        steps.put(connection, [(Supply(kind="tool", result=MARKER, **span), None)], now)
        early = Verdict(trace_id="spooled", time=now, author="app", note=MARKER)
        record_feedback(workspace, connection, [early, *map(score, ("spooled", "x"))])
        replies.keep(connection, "digest", owner, reply, now, now + timedelta(hours=1))
        daily_set.add_first(connection, APP, "setup", (0, 0), owner, reply)
        probes.save(connection, APP, 1, "t", ProbeResult(id="1", answer=MARKER), now, finished=True)
        opinion = SecondOpinion(target="t", answer=MARKER)
        opinions.save(connection, APP, 1, opinion, now, finished=True)
        result = ProbeResult(id="10", answer="7", variants=(swap,))
        probes.save(connection, APP, 10, "t", result, now, finished=True)
        item = {"app": APP, "added_at": now, "sampled": True, "chance": 1, "lot": 0, "topic": 0}
        item["keywords"] = [MARKER]
        queue.add(connection, [item | {"trace": key} for key in (2, 10)])
        opened = Incident(
            app=APP,
            kind="input_drift",
            severity="page",
            onset=THEN,
            opened_at=THEN,
            evidence=evidence,
        )
        incidents.record(workspace, connection, None, opened, now)
    publish(workspace, report_on(workspace, APP, Period(THEN, THEN + timedelta(days=7))))
    call = {"id": "spooled", "time": THEN.isoformat(), "prompt": MARKER, "user": USER}
    note = {"id": "v", "time": THEN.isoformat(), "trace_id": "x", "note": MARKER}
    kept = wire.Record("trace", APP, call | {"id": "kept", "prompt": "hello", "user": "other"})
    spool(home, "", wire.Record("trace", APP, call), wire.Record("verdict", APP, note), kept)
    spool(home, "http://127.0.0.1:9", wire.Record("trace", APP, call))
    return usual, log


def test_every_table_with_text_is_accounted_for():
    """A new table belongs in `everywhere` and REACHED, unless no user's text can get into it."""
    textual = {
        table.name
        for table in all_tables().sorted_tables
        if any(isinstance(c.type, sa.String | sa.JSON | sa.LargeBinary) for c in table.c)
    }
    assert textual == REACHED | set(" ".join(NO_USERS_TEXT.values()).split())


def test_a_marker_stored_everywhere_is_forgotten_for_good(any_workspace, everywhere, run, home):
    assert rows_holding(any_workspace, MARKER) == REACHED
    planned = run("forget", "--user", USER, "--json").json
    assert rows_holding(any_workspace, MARKER) == REACHED

    done = run("forget", "--user", USER, "--yes", "--json")
    assert_gone(any_workspace, home)
    assert MARKER not in done.out + done.err
    counts = done.json["counts"]
    assert counts == planned["counts"]
    assert [what for what in counts if not counts[what]] == ["histories"]  # Of a trace only.
    assert (counts["traces"], counts["baseline_members"], counts["spooled_records"]) == (7, 25, 3)
    active = baselines.active_baseline(any_workspace, APP)
    assert (active.version, len(active.fitted.members)) == (1, 150)

    usual, log = everywhere
    assert run("ingest", log).code == run("baseline", "fit", usual).code == 0
    with any_workspace.database.write() as connection:
        again = Verdict(trace_id="x", time=THEN, author="app", note=MARKER)
        record_feedback(any_workspace, connection, [again])
    assert drain_spool(any_workspace) == seams.score(any_workspace) == 1
    assert seams.monitor(any_workspace)
    assert_gone(any_workspace, home)
    assert [row["user"] for row in run("export").json_lines] == ["other"] * 61


def test_a_run_that_is_cut_off_at_each_step_is_finished_by_the_next(
    any_workspace, everywhere, home, monkeypatch
):
    def die(*_, **__):
        raise KeyboardInterrupt

    for owner, step in [
        (erasing, "scrub_copies"),
        (members, "_restart_monitors"),
        (erasure, "delete_traces"),
        (any_workspace.database, "wipe_free_space"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, step, die)
            with pytest.raises(KeyboardInterrupt):
                forget(any_workspace)
    forget(any_workspace)
    assert_gone(any_workspace, home)


@pytest.mark.parametrize(("kind", "name"), [("user", "u"), ("session", "s"), ("trace", "t")])
def test_only_calls_from_after_the_erasure_are_stored(workspace, kind, name):
    old = Trace(id="t", session="s", user="u", prompt="old", time=THEN)
    traffic.store(workspace, [old, Trace(id="t2", session="s2", user="u2", prompt="other")])
    assert forget(workspace, kind, name).counts["traces"] == 1
    assert traffic.store(workspace, [old, replace(old, time=None)], "another").added == 0
    assert traffic.store(workspace, [replace(old, time=datetime.now(UTC))]).added == 1


def test_new_calls_with_no_time_are_stored_and_replays_are_not(any_workspace, run, tmp_path):
    def ingest(name, *calls):
        log = traffic.write_log(tmp_path / name, [replace(call, user="u") for call in calls])
        return run("ingest", log, "--json").json["added"]

    old = Trace(prompt=f"{MARKER} Pwd=tulip7;"), Trace(id="1", prompt=f"{MARKER} too")
    unread = traffic.write_log(tmp_path / "unread", [Trace(prompt=MARKER, user="u")])
    assert ingest("monday", *old) == 2
    forget(any_workspace, "user", "u")

    assert run("ingest", unread, "--json").json["added"] == 0
    assert ingest("copy", *reversed(old)) == 0
    new = Trace(prompt="new"), Trace(id="1", prompt="its id is used again")
    assert ingest("monday", *old, *new) == 2
    assert ingest("monday", *old, *new, Trace(prompt="newer")) == 1
    assert rows_holding(any_workspace, MARKER) == set()


def test_a_new_call_over_http_may_say_what_an_erased_one_said(workspace):
    def post(key):
        return receive_rows(workspace, APP, [{"prompt": "hello", "user": "u"}], key).added

    assert post(b"first") == 1
    forget(workspace, "user", "u")
    assert [post(key) for key in (b"first", b"second", None)] == [0, 1, 1]


def test_a_replay_is_known_though_its_text_had_been_dropped(workspace):
    old = Trace(id="1", prompt=MARKER, user="u")
    fit(workspace, traffic.usual(30))
    traffic.store(workspace, [old])
    seams.score(workspace)
    seams.configure(workspace, privacy={"keep_text": False})
    assert seams.drop_text(workspace, datetime.now(UTC) + timedelta(days=2))
    forget(workspace, "user", "u")
    assert [traffic.store(workspace, [old], app).added for app in (APP, "another")] == [0, 0]


@pytest.mark.parametrize("ahead", [timedelta(hours=14), timedelta(days=3_650)])
def test_a_clock_that_ran_ahead_costs_no_later_call(workspace, ahead):
    old = Trace(prompt=MARKER, user="u", time=datetime.now(UTC) + ahead)
    traffic.store(workspace, [old])
    forget(workspace, "user", "u")
    new = Trace(prompt="new", user="u", time=datetime.now(UTC))
    assert [traffic.store(workspace, [each]).added for each in (old, new)] == [0, 1]
    assert len(fit(workspace, [*traffic.usual(30), old]).fitted.members) == 30


def test_a_copy_in_a_baseline_with_no_owners_goes_and_needs_no_model(workspace, monkeypatch):
    (own,) = theirs(1, 1)
    usual = [
        *traffic.usual(100),
        Trace(prompt=own.prompt, reasoning=own.reasoning, answer=own.answer),
    ]
    fit(workspace, usual)
    traffic.store(workspace, [own])
    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "embedder", None)
        forget(workspace)
    assert len(baselines.active_baseline(workspace, APP).fitted.members) == 100
    assert len(fit(workspace, usual).fitted.members) == 100


def test_a_baseline_with_too_few_members_left_is_erased(workspace, run, home):
    fit(workspace, traffic.usual(5) + theirs(30, 1))
    traffic.store(workspace, traffic.usual(40, 2, time=THEN))
    seams.score(workspace)
    assert "too few members" in run("forget", "--user", USER, "--yes").out
    assert_gone(workspace, home)
    with pytest.raises(NoBaselineError, match="baseline fit"):
        baselines.active_baseline(workspace, APP)
    assert "erased by `forget`" in run("baseline", "use", 1).err

    assert fit(workspace, traffic.usual(50)).version == 2
    seams.monitor(workspace)
    assert report_on(workspace, APP, Period(THEN, THEN + timedelta(days=7))).sections


def test_work_in_flight_brings_nothing_back(workspace, home, monkeypatch):
    before = fit(workspace, traffic.usual(50) + theirs(30, 1))
    traffic.store(workspace, traffic.usual(30, seed=1))
    held = seams.after_first_call(monkeypatch, assessing, "_assess_each", lambda: forget(workspace))
    seams.score(workspace)
    assert MARKER in json.dumps([each.assessment.to_dict() for each in held[0].values()])
    with pytest.raises(ConflictError):
        baselines.save(workspace, APP, before.fitted, "fitted before the erasure")
    assert_gone(workspace, home)
    with workspace.database.read() as connection:
        assert len(assessments.after(connection, APP, 0, 100)) == 30


@pytest.mark.parametrize("changed_by", ["redaction", "dropping its text"])
@pytest.mark.parametrize(("kind", "name"), [("user", USER), ("trace", "own")])
def test_a_files_record_of_a_row_goes_though_the_stored_trace_differs(
    workspace, run, tmp_path, changed_by, kind, name
):
    card = " to 4111 1111 1111 1111" * (changed_by == "redaction")
    own = Trace(id="own", prompt=f"Bill me{card}.", user=USER, time=THEN)
    log = traffic.write_log(tmp_path / "log.jsonl", [own, *traffic.usual(3)])
    fit(workspace, traffic.usual(30, 1))
    run("ingest", log)
    if not card:
        seams.configure(workspace, privacy={"keep_text": False})
        assert seams.drop_text(workspace, datetime.now(UTC) + timedelta(days=2))
    digests = row_digest(own), owner_digest(("user", USER))
    assert [rows_holding(workspace, each) for each in digests] == [{"logs"}] * 2

    assert forget(workspace, kind, name).counts["file_records"] == 1
    assert [rows_holding(workspace, each) for each in digests] == [set()] * 2
    run("ingest", log)
    assert len(run("export").json_lines) == 3


@pytest.mark.parametrize("flags", [(), ("--user", "a", "--trace", "b"), ("--user", "")])
def test_it_needs_one_name(run, flags):
    assert run("forget", *flags, "--yes").code == 2
