"""Traces that arrive late or out of order hide nothing, and page only for harm that goes on."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from oodguard._core.store import apps
from oodguard._drift import monitoring
from oodguard._drift.store import monitor_states
from oodguard._drift.watching import run_monitors
from oodguard._incidents import incidents
from oodguard._scoring.assessing import score_batch, score_pending
from oodguard._trace.records import Period
from tests import traffic
from tests.drift.support import collapsed, news, quiet, work

pytestmark = pytest.mark.usefixtures("channels")

MINUTE = timedelta(minutes=1)


def ending(hours_ago, calls, apart=5 * MINUTE):
    end = datetime.now(UTC) - timedelta(hours=hours_ago)
    return [replace(t, time=end - apart * (len(calls) - 1 - n)) for n, t in enumerate(calls)]


def states(found):
    return [(each.kind, each.severity, each.resolution) for each in found]


PAGING = [("reasoning_collapse", "page", None)]
OVER = [("reasoning_collapse", "ticket", "recovered")]


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(monitoring, "_BATCH", 40)


def test_a_second_hosts_log_shows_a_collapse_that_goes_on(any_workspace):
    workspace = any_workspace
    traffic.fit(workspace)
    assert work(workspace, ending(0, quiet(10))) == []
    host_b = ending(0.5, quiet(60, seed=3) + collapsed(40))
    (incident,) = found = work(workspace, host_b)
    assert states(found) == PAGING
    assert host_b[60].time <= incident.onset <= host_b[62].time
    assert {e.trace.reasoning for e in incidents.details(workspace, incident.id).examples} == {
        "Just add them."
    }
    assert news(workspace)[-1].severity == "page"

    # Live traffic takes the incident over, and ends it.
    assert states(work(workspace, collapsed(30, seed=4))) == PAGING
    (ended,) = work(workspace, quiet(180, seed=5))
    assert (ended.id, ended.resolution) == (incident.id, "recovered")


def test_harm_in_thin_traffic_pages_though_the_last_calls_happen_to_be_sound(workspace):
    traffic.fit(workspace)
    log = ending(0, quiet(20) + collapsed(30) + quiet(3, seed=3), apart=60 * MINUTE)
    assert states(work(workspace, log)) == PAGING


def test_two_changes_in_one_late_log_are_two_incidents(workspace):
    traffic.fit(workspace)
    work(workspace, ending(0, quiet(10)))
    log = collapsed(30) + quiet(200, seed=3) + collapsed(30, seed=4) + quiet(300, seed=5)
    found = work(workspace, ending(24, log, apart=timedelta(seconds=1)))
    assert states(found) == OVER * 2
    assert sorted(each.onset_row for each in found) == pytest.approx([11, 241], abs=3)


@pytest.mark.parametrize(("order", "live_first"), [(1, False), (-1, False), (-1, True)])
def test_harm_that_is_over_is_a_ticket(workspace, order, live_first):
    traffic.fit(workspace)
    work(workspace, quiet(5 * live_first, seed=7))
    log = ending(1, quiet(20) + collapsed(50) + quiet(180, seed=3), apart=MINUTE / 4)
    (incident,) = found = work(workspace, log[::order])
    assert states(found) == OVER
    assert log[20].time <= incident.onset <= log[22].time
    assert {alert.severity for alert in news(workspace)} == {"ticket"}


def test_harm_that_has_just_stopped_is_a_ticket_until_it_resolves(workspace):
    traffic.fit(workspace)
    found = work(workspace, ending(1, collapsed(30) + quiet(45)))
    assert states(found) == [("reasoning_collapse", "ticket", None)]
    assert states(work(workspace, quiet(20, seed=3))) == states(found)
    assert states(work(workspace, collapsed(25, seed=4))) == PAGING


def test_an_old_collapse_pages_nobody_for_sharing_a_batch_with_live_traces(workspace):
    traffic.fit(workspace)
    (incident,) = work(workspace, ending(24 * 30, collapsed(30)) + quiet(5))
    assert incident.severity == "ticket"


def test_an_older_log_does_not_resolve_what_a_newer_one_shows(workspace):
    traffic.fit(workspace)
    work(workspace, quiet(5))
    assert states(work(workspace, ending(0.5, collapsed(30)))) == PAGING
    assert states(work(workspace, ending(3.1, collapsed(30, seed=3)))) == PAGING


def test_a_late_host_tells_of_a_new_harm_through_a_silence_and_of_its_recovery(workspace):
    traffic.fit(workspace)
    work(workspace, quiet(5))
    (incident,) = work(workspace, ending(1, collapsed(30)))
    incidents.silence(workspace, incident.id, timedelta(days=1))
    empty = [replace(each, answer="") for each in collapsed(30, seed=3)]
    work(workspace, ending(0.9, empty, MINUTE / 6))
    assert news(workspace)[-1].summary.startswith("Now 100% with no answer")
    (ended,) = work(workspace, ending(0.5, quiet(200, seed=4), MINUTE / 10))
    assert ended.resolution == "recovered"


def test_an_old_log_that_ends_in_a_collapse_is_a_ticket_beside_newer_traffic(workspace):
    traffic.fit(workspace)
    work(workspace, quiet(5))
    log = ending(24 * 30, collapsed(30))
    (incident,) = found = work(workspace, log)
    assert states(found) == OVER
    assert incident.resolved_at == log[-1].time


@pytest.mark.parametrize("apart", [MINUTE / 60, 5 * MINUTE], ids=["live", "late"])
def test_a_newest_first_log_that_ends_in_a_collapse_pages(workspace, apart):
    traffic.fit(workspace)
    assert states(work(workspace, ending(0, quiet(120) + collapsed(30), apart)[::-1])) == PAGING


def test_two_hosts_with_one_collapse_have_one_incident_from_the_earlier_onset(workspace):
    traffic.fit(workspace)
    work(workspace, ending(0, collapsed(30)))
    host_b = ending(0.5, collapsed(60, seed=3))
    (incident,) = work(workspace, host_b)
    assert incident.onset <= host_b[2].time
    assert len(news(workspace)) == 1


def test_a_replayed_page_ends_once_hours_of_usual_traffic_have_followed(workspace, monkeypatch):
    monkeypatch.setattr("oodguard._drift.reconciling._CALLS_TO_CLEAR", 20)
    traffic.fit(workspace)
    work(workspace, ending(5, quiet(5)))
    assert states(work(workspace, ending(6, collapsed(30)))) == PAGING
    assert states(work(workspace, quiet(5, seed=3))) == PAGING
    failed = traffic.usual(20, seed=6, status="failed")
    assert PAGING[0] in states(work(workspace, failed))
    assert work(workspace, quiet(20, seed=4))[-1].resolution == "recovered"


def test_live_traces_page_while_a_backfill_is_scored_which_is_read_in_the_end(workspace):
    traffic.fit(workspace)
    traffic.store(workspace, ending(48, traffic.usual(300, seed=5, answer="")))
    score_batch(workspace, "default")
    traffic.store(workspace, collapsed(30))
    score_batch(workspace, "default")
    while run_monitors(workspace):
        pass
    assert states(incidents.list_incidents(workspace, None, Period())) == PAGING
    with workspace.database.read() as connection:  # Retention and the no-text mode wait for this.
        assert monitor_states.progress(connection, "default").position == 0

    while run_monitors(workspace, datetime.now(UTC) + 11 * MINUTE):
        pass
    assert len(incidents.list_incidents(workspace, None, Period())) == 2
    score_pending(workspace)
    assert states(work(workspace)) == [*PAGING, ("answer_drift", "ticket", "recovered")]
    with workspace.database.read() as connection:
        read = monitor_states.progress(connection, "default").position
        assert read == apps.find(connection, "default").position == 330


def test_a_backtest_replays_a_newest_first_log_in_order_of_time(workspace, run, tmp_path):
    traffic.fit(workspace)
    log = traffic.write_log(tmp_path / "log.jsonl", ending(9, quiet(90) + collapsed(30))[::-1])
    (incident,) = run("backtest", log, "--json").json["incidents"]
    assert incident["resolved_row"] is None
    assert incident["row"] < 28 <= incident["onset_row"] <= 30
