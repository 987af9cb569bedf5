"""Whatever keeps traffic from being watched shows on every screen, and stops the heartbeat."""

import resource
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from oodguard._admin.blind_spots.dead_man import ping_if_healthy
from oodguard._admin.blind_spots.spots import BlindSpot
from oodguard._admin.blind_spots.survey import blind_spots
from oodguard._admin.blind_spots.watchdog import Watchdog
from oodguard._core.store import database, heartbeats
from oodguard._incidents import alerts
from oodguard._incidents.channels.slack import Slack
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._trace.errors import UnavailableError
from tests import seams
from tests.dashboard.site import open_page, text
from tests.incidents.servers import HANG_UP, http_receiver, smtp_server
from tests.traffic import fit, store, usual

AWAY, DAMAGE, FAILING = (
    BlindSpot(why, "page", "It is so.") for why in ("database", "damage", "jobs")
)


@pytest.fixture
def outside(home, monkeypatch):
    """A dead man's switch at /ping, and a Slack channel for one app at /chat."""
    monkeypatch.setattr(Slack, "spacing", timedelta(0))
    monkeypatch.setattr(database, "_BETWEEN_TRIALS_SECONDS", 0)
    with http_receiver() as server:
        home.mkdir()
        (home / "oodguard.toml").write_text(
            f'[alerts]\nheartbeat_url = "{server.url}/ping"\n[alerts.channels.chat]\n'
            f'type = "slack"\nurl = "{server.url}/chat"\napps = ["default"]\n'
        )
        yield server


@pytest.fixture
def look(workspace, monkeypatch):
    """Runs a watchdog so many seconds from now, on a survey that finds the given spots."""
    start = datetime.now(UTC)

    def run(watchdog, seconds, *spots):
        survey = "oodguard._admin.blind_spots.watchdog.blind_spots"
        monkeypatch.setattr(survey, lambda *_: list(spots))
        watchdog(workspace, start + timedelta(seconds=seconds))

    return run


def pings(workspace, outside):
    before = len(outside.received)
    ping_if_healthy(workspace)
    return len(outside.received) > before


def states(outside):
    return [line.split()[0] for line in headlines(outside)]


def headlines(outside):
    return [each.json["text"] for each in outside.received if each.path == "/chat"]


def client_of(workspace):
    return TestClient(seams.api(workspace), workspace.settings.server.url)


@contextmanager
def no_file_may_grow(workspace):
    """Writes fail in the system, as on a full disk. An empty log has no room to reuse."""
    workspace.database.empty_log()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_shows_everywhere_and_is_told_without_the_outbox(outside, workspace, run):
    fit(workspace)
    run("worker", "--once")
    client, watchdog = client_of(workspace), Watchdog()
    assert run("status", "--json").json["apps"][0]["state"] == "watching"
    assert "Nothing is broken" in run("doctor").out
    assert (client.get("/readyz").status_code, pings(workspace, outside)) == (200, True)

    with no_file_may_grow(workspace):
        ready, metrics = client.get("/readyz"), client.get("/metrics").text
        status, doctor = run("status", "--json").json, run("doctor")
        pinged = pings(workspace, outside)
        outside.replies.append(HANG_UP)
        with pytest.raises(UnavailableError, match="did not reach chat"):
            watchdog(workspace)
        watchdog(workspace)
        watchdog(workspace)
    assert (ready.status_code, doctor.code, pinged) == (503, 1, False)
    assert str(workspace.settings.home) not in ready.text
    assert 'oodguard_blind_spots{app="",reason="disk",severity="page"} 1' in metrics
    assert status["apps"][0]["state"].startswith("not watched")
    assert "cannot be written" in status["problems"][0]

    watchdog(workspace, datetime.now(UTC) + timedelta(seconds=61))
    assert (client.get("/readyz").status_code, pings(workspace, outside)) == (200, True)
    assert states(outside) == ["[page]", "[page]", "[resolved]"]


def test_a_postgresql_that_takes_no_writes_is_not_ready(postgres_url, monkeypatch):
    monkeypatch.setenv("OODGUARD_DATABASE_URL", postgres_url)
    with seams.open_workspace() as workspace:
        assert client_of(workspace).get("/readyz").status_code == 200
        with workspace.database.write() as connection:
            name = postgres_url.rpartition("/")[2]
            connection.execute(
                sa.text(f"ALTER DATABASE {name} SET default_transaction_read_only=on")
            )
    with seams.open_workspace() as workspace:
        assert client_of(workspace).get("/readyz").status_code == 503


def test_a_connection_that_breaks_during_the_trial_write_is_no_full_disk(postgres_url, monkeypatch):
    def restart(connection, _size):
        connection.execute(sa.text("SELECT pg_terminate_backend(pg_backend_pid())"))

    monkeypatch.setenv("OODGUARD_DATABASE_URL", postgres_url)
    monkeypatch.setattr(heartbeats, "try_writing", restart)
    with seams.open_workspace() as workspace:
        assert [spot.reason for spot in blind_spots(workspace, datetime.now(UTC))] == ["database"]


def test_a_role_that_may_only_read_is_told_so(postgres_url, run, monkeypatch):
    monkeypatch.setenv("OODGUARD_DATABASE_URL", postgres_url)
    run("database", "migrate")
    monkeypatch.setenv("OODGUARD_DATABASE_URL", f"{postgres_url}?options=-crole%3Dpg_read_all_data")
    assert "permission denied" in run("status", "--json").json["problems"][0]


def test_a_database_that_is_slow_to_fail_still_pages(outside, look):
    watchdog = Watchdog()
    for seconds in (0, 70, 140):
        look(watchdog, seconds, AWAY)
    assert states(outside) == ["[page]"]


def test_a_sleep_between_two_passing_faults_pages_nobody(outside, look):
    watchdog = Watchdog()
    look(watchdog, 0, FAILING)
    look(watchdog, 9_000, FAILING)
    look(watchdog, 9_010)
    assert states(outside) == []


def test_no_page_resolves_because_the_database_hides_its_cause(outside, look):
    watchdog = Watchdog()
    look(watchdog, 0, DAMAGE)
    look(watchdog, 70, AWAY)
    look(Watchdog(), 80, AWAY)
    look(watchdog, 90, DAMAGE)
    assert states(outside) == ["[page]"]


def test_two_workers_page_once_and_resolve_once(outside, look):
    first, second = Watchdog(), Watchdog()
    look(first, 0, DAMAGE)
    look(second, 8, DAMAGE)
    for watchdog, seconds in ((first, 61), (second, 62), (first, 71), (second, 72)):
        look(watchdog, seconds)
    assert states(outside) == ["[page]", "[resolved]"]


def test_one_full_mailbox_does_not_flood_the_others(workspace, look):
    watchdog = Watchdog()
    with smtp_server() as mailbox:
        team = mailbox.channel | {"to": ["ana@example.com", "bo@example.com"]}
        workspace.settings = seams.settings(alerts={"channels": {"team": team}})
        for seconds in (0, 10, 20):
            mailbox.deferred.add("bo@example.com")
            look(watchdog, seconds, DAMAGE)
    ((message, _),) = alerts.recent(workspace, 9)
    assert (len(mailbox.received), message.status) == (1, "failed")
    assert "bo@example.com" in message.error


@pytest.mark.parametrize(
    ("days_of_room", "retention", "days_ago", "warned"),
    [
        (3, None, 0, True),
        (30, None, 0, False),
        (3, 2, 0, False),
        (3, 30, 0, True),
        (3, None, 9, False),
    ],
)
def test_a_filling_disk_is_told_days_before(
    days_of_room, retention, days_ago, warned, outside, workspace, monkeypatch
):
    monkeypatch.setattr("oodguard._admin.blind_spots.storage.LOW_BYTES", 0)
    workspace.settings = seams.settings(privacy={"retention_days": retention})
    store(
        workspace, usual(100, context="word " * 2_000, time=datetime.now(UTC) - timedelta(days_ago))
    )
    workspace.database.empty_log()
    free = days_of_room * workspace.database.file.stat().st_size
    usage = shutil.disk_usage(workspace.settings.home)._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    Watchdog()(workspace)
    Watchdog()(workspace)  # Another worker, or the same after a restart.
    assert [b"it is full in 3 days" in each.body for each in outside.received] == [True] * warned


def test_with_no_model_the_heartbeat_stops_and_a_page_follows(
    outside, any_workspace, run, monkeypatch, tmp_path
):
    store(any_workspace, usual(3))
    with monkeypatch.context() as patch:
        patch.setenv("OODGUARD_EMBEDDING__MODEL", str(tmp_path))
        assert run("worker", "--once").code == 2
    assert not outside.received

    watchdog, now = Watchdog(), datetime.now(UTC)
    for seconds in range(0, 121, 40):
        assert headlines(outside) == []
        watchdog(any_workspace, now + timedelta(seconds=seconds))
    assert headlines(outside) == ["[page] oodguard: A job of the worker is failing"]

    run("worker", "--once")
    Watchdog()(any_workspace, now + timedelta(minutes=3))
    assert headlines(outside)[1:] == ["[resolved] oodguard: A job of the worker is failing"]
    assert pings(any_workspace, outside)


def test_a_warm_up_is_never_all_clear_and_says_when_it_is_stuck(outside, run, monkeypatch):
    monkeypatch.setenv("OODGUARD_BASELINE__WARM_UP", "50")
    with seams.open_workspace() as workspace:
        store(workspace, usual(20, status="failed"))
        run("worker", "--once")
        assert "not everything is being watched" in run("doctor").out
        assert pings(workspace, outside)

        store(workspace, usual(40, seed=1, status="failed"))
        run("worker", "--once")
        status = run("status", "--json").json
        assert status["apps"][0]["state"] == "stuck in its warm-up"
        assert "50 failed" in status["problems"][0]
        assert (run("doctor").code, pings(workspace, outside)) == (1, False)
        assert "50 failed" in text(open_page(workspace, ""))


def test_an_app_whose_every_trace_is_set_aside_is_not_watched(outside, workspace, run, monkeypatch):
    fit(workspace)
    store(workspace, usual(20))
    monkeypatch.setattr(FittedBaseline, "assess", lambda *_: 1 / 0)
    run("worker", "--once")
    assert headlines(outside) == ["[page] default: Traces could not be scored"]
    assert not pings(workspace, outside)
    assert "unknown Not watched" in text(open_page(workspace, ""))


def test_a_backfill_is_a_note_and_a_live_backlog_a_fault(workspace):
    def backlog_after(minutes):
        later = datetime.now(UTC) + timedelta(minutes=minutes)
        with workspace.database.write() as connection:
            heartbeats.record(connection, heartbeats.Heartbeat("scoring", later))
        return [each.severity for each in blind_spots(workspace, later)]

    fit(workspace)
    store(workspace, usual(3, time=datetime(2020, 1, 1, tzinfo=UTC)))
    assert backlog_after(90) == ["note"]
    store(workspace, usual(3, seed=1))
    assert [backlog_after(minutes)[0] for minutes in (1, 10, 90)] == ["note", "ticket", "page"]
