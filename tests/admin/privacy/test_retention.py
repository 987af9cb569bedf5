from datetime import UTC, datetime, timedelta

from oodguard._admin.retention import Retention
from oodguard._admin.store import expiry, quoting
from oodguard._drift.store import monitor_states
from oodguard._incidents import incidents
from oodguard._incidents.incident import Evidence, Incident
from oodguard._ingest.intake import store_rows
from oodguard._ingest.store import drops, totals
from oodguard._review import reviewing
from oodguard._trace.records import Period
from oodguard.connectors import BadRow
from tests import seams, traffic
from tests.review.support import ALL, APP, LONG_AGO, arrive, fill, odd
from tests.seams import rows_holding

MARKER = "zqxmarker"


def retain(workspace, days_later):
    job, now = Retention(), datetime.now(UTC) + timedelta(days=days_later)
    while job(workspace, now):
        pass


def figures(workspace):
    with workspace.database.read() as connection:
        return totals.summed(connection, APP, Period()), seams.error_rates(workspace)


def test_old_text_goes_and_the_figures_and_reviewed_cases_stay(any_workspace, run, monkeypatch):
    workspace = any_workspace
    monkeypatch.setattr(expiry, "PAGE", 40)
    old = traffic.usual(150, user=MARKER, context=MARKER) + odd(10, user=MARKER)
    arrive(workspace, old)
    fill(workspace)
    items = reviewing.list_items(workspace, ALL)
    for n, item in enumerate(items[::2]):
        reviewing.give_verdict(workspace, item.key, "ana", correct=n % 3 > 0)
    arrive(workspace, traffic.usual(5, seed=1, time=datetime.now(UTC)))
    seams.monitor(workspace)
    before = figures(workspace)
    assert before[1].overall.sampled

    seams.configure(workspace, privacy={"retention_days": 30})
    retain(workspace, days_later=2)

    assert figures(workspace) == before
    rows = run("export").json_lines
    kept = {row["id"] for row in rows if row["user"] == MARKER}
    assert kept == {item.trace_id for item in items[::2]}
    hollow = [row for row in rows if row["prompt"] == "[not kept]"]
    assert {row["id"] for row in hollow} == {item.trace_id for item in items[1::2]}
    assert len(rows) == len(items) + 5
    assert reviewing.list_items(workspace, ALL) == []
    assert run("report", "--since", "2019-12-30", "--until", "2020-01-06", "--json").code == 0
    with workspace.database.read() as connection:
        quoted = {n for row in quoting.after(connection, APP, 0) for n in row.neighbors}
        assert quoting.quote_digests(connection) == quoted

    arrive(workspace, traffic.usual(5, seed=2, time=datetime.now(UTC)))
    seams.monitor(workspace)
    with workspace.database.read() as connection:
        assert monitor_states.progress(connection, APP).position == 170


def test_an_old_log_is_spared_until_it_has_been_monitored(workspace, run):
    arrive(workspace, traffic.usual(3))
    retain(workspace, days_later=999)
    seams.configure(workspace, privacy={"retention_days": 30})
    retain(workspace, days_later=2)
    seams.monitor(workspace)
    retain(workspace, days_later=0)
    assert len(run("export").json_lines) == 3
    retain(workspace, days_later=2)
    assert run("export").json_lines == []


def test_a_trace_that_expires_unscored_is_reported(workspace, run):
    traffic.store(workspace, traffic.usual(3))
    seams.configure(workspace, privacy={"retention_days": 1})
    retain(workspace, days_later=2)
    assert "lost 3 calls (expired_unscored)" in run("status").out


def test_text_outside_the_traces_expires_too(workspace):
    traffic.store(workspace, traffic.usual(1, context=MARKER))
    evidence = Evidence(size="", keywords=(MARKER,), next_step="")
    opened = Incident(
        app=APP,
        kind="input_drift",
        severity="page",
        onset=LONG_AGO,
        opened_at=LONG_AGO,
        evidence=evidence,
    )
    with workspace.database.write() as connection:
        store_rows(workspace, connection, APP, [BadRow(source="x", line=1, reason="", text=MARKER)])
        incidents.record(workspace, connection, None, opened, LONG_AGO)
    assert rows_holding(workspace, MARKER) == {"traces", "rejected", "incidents"}
    seams.configure(workspace, privacy={"retention_days": 30})
    retain(workspace, days_later=31)
    assert rows_holding(workspace, MARKER) == set()


def test_old_reports_of_dropped_calls_become_one_row_a_day(any_workspace, monkeypatch):
    monkeypatch.setattr(expiry, "PAGE", 7)
    midnight = LONG_AGO.replace(hour=0, minute=0)
    times = [midnight + timedelta(hours=n) for n in range(48)] + [datetime.now(UTC)] * 2
    reasons = ("spool_full", "refused")
    sent = [drops.Drops(str(n), APP, reasons[n % 2], n, time) for n, time in enumerate(times)]

    def sums():
        with any_workspace.database.read() as connection:
            first_day = drops.summed(connection, Period(until=midnight + timedelta(days=1)))
            rows = len(connection.execute(drops.table.select()).all())
            return rows, first_day, drops.summed(connection, Period())

    with any_workspace.database.write() as connection:
        drops.add(connection, sent)
    before = sums()
    seams.configure(any_workspace, privacy={"retention_days": 30})
    retain(any_workspace, days_later=0)
    assert sums() == (2 * 2 + 2, *before[1:])


def test_a_job_that_keeps_running_finds_what_has_since_aged_or_settled(any_workspace):
    workspace, job, now = any_workspace, Retention(), datetime.now(UTC)
    seams.configure(workspace, privacy={"retention_days": 30})
    for seed, days_old in enumerate((90, 28, 0), 1):
        arrive(workspace, traffic.usual(2, seed, time=now - timedelta(days=days_old)))
    seams.monitor(workspace)

    def expired_after(days):
        return sum(iter(lambda: job(workspace, now + timedelta(days=days)), 0))

    expired_after(0.5)
    # With no sweep between, which would have it look at every old trace again.
    assert [job(workspace, now + timedelta(days=d)) for d in (0.9, 1.1)] == [0, 2]
    expired_after(1.8)
    assert [job(workspace, now + timedelta(days=d)) for d in (1.9, 2.1)] == [0, 2]
