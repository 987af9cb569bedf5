"""From stored traces to incidents and alerts, with the real model."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

import pytest

from oodguard._core.settings.settings import load_settings
from oodguard._core.store import apps
from oodguard._drift import monitoring
from oodguard._drift.backtest import backtest
from oodguard._drift.store import monitor_states
from oodguard._drift.watching import run_monitors
from oodguard._incidents import incidents
from oodguard._incidents.deploys import mark_deploy
from oodguard._incidents.latest_calls import how_it_is_now
from oodguard._ingest.store import traces
from oodguard._reports.forms import to_html
from oodguard._reports.writing import report_on
from oodguard._scoring import baselines
from oodguard._scoring.assessing import score_pending
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.embedding.loading import load_embedder
from oodguard._server.dashboard.timeline import close_up
from oodguard._server.worker.loop import CatchUp
from oodguard._trace.errors import ConflictError, InputError
from oodguard._trace.records import Period
from oodguard._trace.textless import NOT_KEPT
from tests import traffic
from tests.drift.support import CHANNELS, START, collapsed, news, quiet, timed, work

pytestmark = pytest.mark.usefixtures("channels")


def wordy(count, seed=2):
    more = (
        "That is one way to see it, but it seems wise to go over every part of the question again"
    )
    return [
        replace(each, reasoning=f"{each.reasoning} {more}. We were told: {each.prompt} It holds.")
        for each in quiet(count, seed)
    ]


@cache
def accepting_baseline():
    return fit_baseline(wordy(80, seed=50), load_embedder())


def events(workspace):
    return [alert.event.partition("-")[0] for alert in news(workspace)]


def test_a_collapse_pages_once_with_its_evidence_and_resolves(any_workspace):
    workspace = any_workspace
    traffic.fit(workspace)
    mark_deploy(workspace, "default", "v2", time=START)
    assert work(workspace, timed(quiet(40))) == []
    (incident,) = work(workspace, timed(collapsed(30), 40))
    assert (incident.kind, incident.severity) == ("reasoning_collapse", "page")
    assert 41 <= incident.onset_row < incident.row <= 65
    assert incident.evidence.size.startswith("100% with under a third of the reasoning, usually 0%")
    assert incident.evidence.involved["model"].startswith("small: 100%")

    shown = incidents.details(workspace, incident.id)
    assert [deploy.version for deploy in shown.deploys] == ["v2"]
    assert shown.examples[0].trace.reasoning == "Just add them."
    assert "Adding the two" in shown.examples[0].neighbor.reasoning
    (plain,), (quoting,) = news(workspace), news(workspace, "quoting")
    assert plain.facts["Nearest deploy"].startswith("v2, ")
    assert "How many" not in repr(plain)
    assert "nearest usual" in quoting.content.examples[0]

    (ended,) = work(workspace, timed(quiet(500, seed=3), 70))
    assert (ended.resolution, ended.onset) == ("recovered", incident.onset)
    assert ended.evidence.size.startswith("100%")
    assert events(workspace) == ["opened", "resolved"]


def test_restarts_between_small_batches_give_what_a_backtest_gives(workspace, monkeypatch):
    traffic.fit(workspace)
    log = timed(quiet(40) + collapsed(30))
    (replayed,) = backtest(workspace, "default", log).incidents
    assert work(workspace) == news(workspace) == []
    monkeypatch.setattr(monitoring, "_BATCH", 3)
    (live,) = work(workspace, log)
    assert (live.row, live.onset) == (replayed.incident.row, replayed.incident.onset)


def test_of_two_workers_on_one_batch_only_one_counts(any_workspace, monkeypatch):
    workspace = any_workspace
    traffic.fit(workspace)
    traffic.store(workspace, timed(collapsed(30)))
    score_pending(workspace)
    real = monitoring.tracker_for

    def overtaken(*arguments):
        monkeypatch.setattr(monitoring, "tracker_for", real)
        assert run_monitors(workspace) == 0  # The lease keeps it out.
        with workspace.database.read() as connection:
            app = apps.find(connection, "default")
        # As if it had run out.
        assert monitoring.monitor_app(workspace, app, datetime.now(UTC)) == (30, None)
        return real(*arguments)

    monkeypatch.setattr(monitoring, "tracker_for", overtaken)
    assert len(work(workspace)) == 1
    assert events(workspace) == ["opened"]
    with workspace.database.read() as connection:
        assert monitor_states.progress(connection, "default").revision == 1


def test_a_new_baseline_resolves_an_incident_only_if_it_accepts_the_change(workspace):
    traffic.fit(workspace, provisional=True)
    (ticket,) = work(workspace, timed(wordy(60)))
    incidents.silence(workspace, ticket.id, timedelta(hours=1))
    traffic.fit(workspace)
    work(workspace)
    (page,) = work(workspace, timed(wordy(3, seed=4), 60))
    assert (ticket.severity, page.severity, page.id) == ("ticket", "page", ticket.id)
    assert page.status(datetime.now(UTC)) == "firing"

    baselines.save(workspace, "default", accepting_baseline(), "the new model")
    (ended,) = work(workspace, timed(wordy(30, seed=5), 63))
    assert ended.resolution == "new_baseline"
    assert events(workspace) == ["opened", "silenced", "raised", "resolved"]


@pytest.mark.parametrize("keep_text", [True, False])
def test_an_incident_outlives_a_state_that_cannot_be_read_on(workspace, keep_text):
    traffic.fit(workspace)
    (incident,) = work(workspace, timed(collapsed(30)))
    with workspace.database.write() as connection:
        monitor_states.save(connection, "default", engine={"format": 1})
        if not keep_text:
            connection.execute(traces.table.update().values(prompt=NOT_KEPT))
    (same,) = work(workspace, timed(collapsed(30, seed=3), 30))
    assert (same.id, same.resolved_at) == (incident.id, None)
    assert work(workspace, timed(quiet(180), 60))[0].resolution == "recovered"
    assert events(workspace) == ["opened", "resolved"]


@pytest.mark.parametrize(
    ("harm", "figure"),
    [
        ({"status": "failed", "reasoning": None, "answer": None}, "100% failed, usually 0%"),
        ({"reasoning": "Just add them.", "answer": ""}, "Now 100% with no answer"),
    ],
)
def test_a_new_harm_is_told_through_a_silence_with_its_own_figures(workspace, harm, figure):
    traffic.fit(workspace)
    (incident,) = work(workspace, timed(collapsed(30)))
    incidents.silence(workspace, incident.id, timedelta(days=2))
    found = work(workspace, timed(traffic.usual(30, seed=3, **harm), 30))
    *_, silenced, told = news(workspace)
    assert (silenced.state, told.state, told.severity) == ("silenced", "firing", "page")
    assert told.summary.startswith(figure)
    lines = [line for each in found for line in (each.evidence.size, *each.evidence.moved)]
    assert not any(line.startswith("0%") for line in lines)


def failing(count, one_in, seed):
    down = {"status": "failed", "reasoning": None, "answer": None}
    return [t if n % one_in else replace(t, **down) for n, t in enumerate(quiet(count, seed))]


def test_a_fault_that_spreads_is_told_through_a_silence_once(workspace):
    traffic.fit(workspace)
    (incident,) = work(workspace, timed(failing(120, one_in=6, seed=2)))
    incidents.silence(workspace, incident.id, timedelta(days=2))
    retries = [replace(t, prompt="Why?") for t in failing(30, one_in=1, seed=5)]
    work(workspace, timed(retries + failing(30, one_in=6, seed=3), 120))
    assert events(workspace) == ["opened", "silenced"]
    (incident,) = work(workspace, timed(failing(100, one_in=1, seed=4), 180))
    assert events(workspace) == ["opened", "silenced", "raised"]
    assert news(workspace)[-1].summary.startswith("Now 100% failed")
    assert "(failed: 30)" in how_it_is_now(workspace, incident)


def test_a_collapse_that_joins_another_harm_pages_once_and_is_counted_from_its_start(workspace):
    traffic.fit(workspace)
    refusing = [replace(t, answer="I'm sorry, but I can't help with that.") for t in quiet(30, 3)]
    work(workspace, timed(quiet(40) + refusing))
    for number, call in enumerate(timed(collapsed(40), 70)):
        (incident,) = work(workspace, [call])
        if number == 15:
            incidents.silence(workspace, incident.id, timedelta(days=2))
    assert events(workspace) == ["opened", "raised", "silenced"]
    assert incident.evidence.size.startswith("100% with under a third of the reasoning")
    assert incident.onset_row <= 45

    work(workspace, timed([replace(t, answer="") for t in quiet(20, seed=5)], 110))
    assert news(workspace)[-1].title == "The answers have changed"


def test_no_tag_value_leaves_unless_its_channel_lists_the_tag(workspace):
    traffic.fit(workspace)
    tags = {"user_email": "ana: a@example.com", "region": "eu-west"}
    (incident,) = work(workspace, timed(quiet(30) + [replace(t, tags=tags) for t in collapsed(30)]))
    assert incident.evidence.involved["tag.user_email"].startswith("ana: a@example.com: 100%")
    (plain,), (quoting,) = news(workspace), news(workspace, "quoting")
    assert plain.facts["Involved tag.region"].startswith("one value, withheld: 100% of these calls")
    assert quoting.facts["Involved tag.region"].startswith("eu-west: 100%")
    report = to_html(report_on(workspace, "default", Period()))
    assert "tag.user_email" in report
    assert "example.com" not in repr([plain, quoting]) + report
    assert "eu-west" not in repr(plain) + report


def test_a_deploy_marked_after_the_alarm_is_listed_and_told(any_workspace, run):
    workspace = any_workspace
    traffic.fit(workspace)
    mark_deploy(workspace, "default", "innocent", time=START - timedelta(hours=3))
    (incident,) = work(workspace, timed(collapsed(30)))
    for _ in range(2):
        mark_deploy(workspace, "default", "guilty", time=incident.opened_at + timedelta(seconds=9))
    mark_deploy(workspace, "default", "unrelated", time=START + timedelta(days=1))
    shown = run("incident", "show", incident.id, "--json").json
    assert [each["version"] for each in shown["deploys"]] == ["guilty", "innocent"]
    assert shown["deploy"]["version"] == "guilty"
    assert events(workspace) == ["opened", "updated"]
    facts = news(workspace)[-1].facts
    assert facts["Nearest deploy"].endswith("after the onset and after the alarm")
    assert facts["Other deploys"].startswith("innocent, 3")


def test_acknowledging_silencing_and_resolving_by_hand(workspace):
    traffic.fit(workspace)
    (incident,) = work(workspace, timed(collapsed(30)))
    incidents.silence(workspace, incident.id, timedelta(minutes=5))
    work(workspace, now=datetime.now(UTC) + timedelta(minutes=6))
    incidents.acknowledge(workspace, incident.id, "first")
    assert incidents.acknowledge(workspace, incident.id, "second").acknowledged_by == "first"
    with pytest.raises(InputError, match="at most 90 days"):
        incidents.silence(workspace, incident.id, timedelta(days=91))
    incidents.resolve(workspace, incident.id)
    with pytest.raises(ConflictError):
        incidents.acknowledge(workspace, incident.id, "late")
    assert events(workspace) == ["opened", "silenced", "unsilenced", "acknowledged", "resolved"]
    again, _ = work(workspace, timed(collapsed(30, seed=6), 30))
    assert (again.id, again.resolved_at) == (incident.id + 1, None)


def test_a_backlog_opens_and_resolves(any_workspace):
    workspace, later = any_workspace, datetime.now(UTC) + timedelta(minutes=20)
    traffic.fit(workspace)
    traffic.store(workspace, quiet(3))
    run_monitors(workspace)
    assert news(workspace) == []
    while run_monitors(workspace, later):
        pass
    (incident,) = work(workspace, now=later)
    assert (incident.kind, incident.resolution) == ("backlog", "recovered")
    assert events(workspace) == ["opened", "resolved"]


@pytest.mark.parametrize("live", [True, False])
def test_no_data_opens_only_for_a_live_app_and_ends_with_the_next_trace(workspace, live):
    traffic.fit(workspace)
    traffic.store(
        workspace, [replace(t, time=START + timedelta(minutes=n)) for n, t in enumerate(quiet(170))]
    )
    with workspace.database.write() as connection:
        if live:
            connection.execute(traces.table.update().values(received_at=traces.table.c.time))
    assert work(workspace, now=START + timedelta(minutes=175)) == []
    found = work(
        workspace, now=START + timedelta(hours=5) if live else datetime.now(UTC) + timedelta(2)
    )
    assert [each.kind for each in found] == ["no_data"] * live
    assert [each.resolution for each in work(workspace, quiet(1, seed=7))] == ["recovered"] * live


def test_deleted_traces_stop_nothing_and_leave_no_example(workspace):
    traffic.fit(workspace)
    (incident,) = work(workspace, timed(collapsed(30)))
    traffic.store(workspace, timed(collapsed(30, seed=8), 30))
    score_pending(workspace)
    with workspace.database.write() as connection:
        connection.execute(traces.table.delete())
    work(workspace)
    assert incidents.details(workspace, incident.id).examples == ()
    with workspace.database.read() as connection:
        position = monitor_states.progress(connection, "default").position
        assert position == apps.find(connection, "default").position
    (ended,) = work(workspace, timed(quiet(500, seed=3), 60))
    assert ended.resolution == "recovered"


def test_a_channel_that_is_added_later_hears_of_a_firing_page(workspace, home):
    traffic.fit(workspace)
    work(workspace, timed(collapsed(30)))
    catch_up = CatchUp(workspace.settings)
    late = '[alerts.channels.late]\ntype = "slack"\nurl = "http://127.0.0.1:9/never-sent"\n'
    (home / "oodguard.toml").write_text(CHANNELS + late)
    workspace.change_settings(load_settings(home))
    for _ in range(2):
        catch_up(workspace.current())
    assert [alert.event for alert in news(workspace, "late")] == events(workspace) == ["opened"]


def test_a_single_run_of_the_worker_tells_a_new_channel_too(workspace, home, run):
    traffic.fit(workspace)
    work(workspace, timed(collapsed(30)))
    late = '[alerts.channels.late]\ntype = "slack"\nurl = "http://127.0.0.1:9/never-sent"\n'
    (home / "oodguard.toml").write_text(CHANNELS + late)
    run("worker", "--once")
    assert [alert.event for alert in news(workspace, "late")] == ["opened"]


def test_a_rollback_shows_at_once_and_is_not_taken_for_the_cause(workspace, run):
    traffic.fit(workspace)
    mark_deploy(workspace, "default", "v1", time=START - timedelta(days=9))
    mark_deploy(workspace, "default", "culprit", time=START - timedelta(minutes=20))
    (incident,) = work(workspace, timed(collapsed(30)))
    assert "a mean of 3 words" in how_it_is_now(workspace, incident)
    mark_deploy(workspace, "default", "v1", time=START + timedelta(seconds=90))
    (incident,) = work(workspace, timed(quiet(30), 30))
    assert incident.resolved_at is None
    assert "a mean of 3 words" not in how_it_is_now(workspace, incident)
    shown = run("incident", "show", incident.id).out
    assert "Of the newest 30 calls" in shown
    assert shown.index("culprit, 20 min before") < shown.index("v1, ")
    words = [step.counts["reasoning_words"] for step in close_up(workspace, incident).steps]
    assert words[:3] == [30] * 3
    assert min(words[3:]) > 60


def test_a_baseline_with_no_reasoning_says_what_it_cannot_see(run, tmp_path):
    log = tmp_path / "prompts.jsonl"
    log.write_text("".join(json.dumps({"prompt": each.prompt}) + "\n" for each in quiet(30)))
    assert "a collapse or another change in it cannot be seen" in run("baseline", "fit", log).err


@pytest.mark.parametrize(("mode", "shown"), [("cot", 1), ("direct", 0), ("another", 0)])
def test_an_example_is_shown_beside_the_nearest_usual_trace_in_its_mode(mode, shown, embedder):
    (scored,) = traffic.fitted().assess(traffic.usual(1, mode=mode), embedder)
    ids = [neighbor.id for neighbor in scored.assessment.neighbors]
    members = [
        replace(member, mode="direct" if member.id == ids[0] else "cot")
        for member in traffic.fitted().members
    ]
    two_modes = replace(traffic.fitted(), members=members)
    assert incidents._most_alike(two_modes, scored).id == ids[shown]
