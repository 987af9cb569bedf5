import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from oodguard._admin.status import status
from oodguard._core.settings.alerts import DAYS
from oodguard._core.settings.settings import load_settings
from oodguard._core.store import apps
from oodguard._incidents import alerts
from oodguard._reports import sending
from oodguard._reports.sending import list_reports, send_due
from oodguard._scoring.assessing import score_pending
from oodguard._server.worker import loop
from oodguard._trace.errors import UnavailableError
from oodguard._wiring import workspace_for
from tests.incidents.servers import smtp_server
from tests.processes import wait_for
from tests.reports.stage import MONDAY, WEEK, add_incident, scored, spread, travel
from tests.traffic import fit, store, usual

RUN = MONDAY + WEEK + timedelta(hours=9)
MINUTE = timedelta(minutes=1)


def install(workspace, when=MONDAY):
    with workspace.database.write() as connection:
        apps.ensure(connection, "default", when)


def look(workspace, now):
    return send_due(workspace, now, running_since=now)


def configured(**settings):
    return workspace_for(load_settings(**settings))


@pytest.fixture
def mailbox():
    with smtp_server() as server:
        yield server


def test_each_week_is_reported_once_at_its_hour(any_workspace):
    install(any_workspace)
    moments = [RUN - MINUTE, RUN, RUN + MINUTE, RUN + WEEK - MINUTE, RUN + WEEK]
    assert [look(any_workspace, now) for now in moments] == [0, 1, 0, 0, 1]
    assert [(r.since, r.until) for r in list_reports(any_workspace, None, 9)] == [
        (MONDAY + WEEK, MONDAY + 2 * WEEK),
        (MONDAY, MONDAY + WEEK),
    ]


def test_a_long_stop_is_made_up_for_by_one_report(workspace):
    install(workspace)
    later = RUN + 5 * WEEK + timedelta(days=2)
    assert [look(workspace, later), look(workspace, later)] == [1, 0]
    assert list_reports(workspace, None, 9)[0].until == MONDAY + 6 * WEEK


def test_a_new_install_waits_for_its_first_week(workspace):
    assert look(workspace, RUN) == 0
    install(workspace, RUN - MINUTE)
    assert [look(workspace, RUN + MINUTE), look(workspace, RUN + WEEK)] == [0, 1]


@pytest.mark.parametrize("change", [{"hour": 10}, {"day": "friday"}, {"timezone": "Asia/Tokyo"}])
def test_a_changed_schedule_does_not_repeat_a_week(workspace, change):
    install(workspace)
    look(workspace, RUN)
    with configured(report=change) as changed:
        assert look(changed, RUN + timedelta(days=1)) == 0


def test_it_waits_a_while_for_the_queue_to_be_scored(workspace):
    install(workspace)
    fit(workspace)
    store(workspace, spread(usual(5), MONDAY) + spread(usual(5), MONDAY + WEEK))
    assert look(workspace, RUN) == 0
    assert send_due(workspace, RUN + 31 * MINUTE, running_since=MONDAY) == 1
    assert look(workspace, RUN + WEEK) == 0
    score_pending(workspace)
    assert look(workspace, RUN + WEEK) == 1


def test_two_workers_that_both_wrote_it_send_it_once(any_workspace, mailbox, monkeypatch):
    install(any_workspace)
    both_written, publish = threading.Barrier(2, timeout=60), sending.publish
    monkeypatch.setattr(sending, "publish", lambda *a: (both_written.wait(), publish(*a))[1])

    def work(_):
        with configured(alerts={"channels": {"mail": mailbox.channel}}) as own:
            return look(own, RUN), alerts.deliver_due(own)

    with ThreadPoolExecutor(2) as pool:
        assert sorted(sent for sent, _ in pool.map(work, range(2))) == [0, 1]
    assert len(mailbox.received) == len(list_reports(any_workspace, None, 9)) == 1


def test_a_report_whose_alert_was_not_queued_is_still_due(workspace, monkeypatch):
    def fail(*_):
        raise UnavailableError("The disk is full.")

    install(workspace)
    with monkeypatch.context() as patch:
        patch.setattr(alerts, "enqueue", fail)
        with pytest.raises(UnavailableError):
            look(workspace, RUN)
    assert look(workspace, RUN) == 1


def test_it_arrives_by_mail_and_quotes_prompts_only_where_allowed(mailbox):
    trusted = {"include_text": True, "to": ["trusted@example.com"]}
    channels = {"usual": mailbox.channel, "trusted": mailbox.channel | trusted}
    channels["pager"] = mailbox.channel | {"severities": ["page"]}
    with configured(alerts={"channels": channels}) as workspace:
        install(workspace)
        scored(workspace, spread(travel(30), MONDAY))
        add_incident(workspace, MONDAY, examples=(1,))
        look(workspace, RUN)
        assert alerts.deliver_due(workspace) == 2
    for mail in mailbox.received:
        assert mail["Subject"] == "[report] default: Weekly report: needs action"
        text, html = (mail.get_body([kind]).get_content() for kind in ("plain", "html"))
        assert "Traces: 30" in text
        assert "Volume and gaps" in html
        quoted = mail["To"] == "trusted@example.com"
        assert ("zanzibar" in text, "zanzibar" in html) == (quoted, quoted)


def test_the_scheduler_makes_up_for_a_missed_run_and_retries(home, monkeypatch):
    monkeypatch.setenv("TZ", "Not/AZone")
    monkeypatch.setattr(loop, "_FIRST_LOOK", timedelta(0))
    monkeypatch.setattr(loop, "_LOOK_AGAIN", timedelta(seconds=0.05))
    looks, shown = [], []

    def fail_at_first(*arguments, **options):
        looks.append(None)
        if len(looks) == 1:
            raise UnavailableError("The model is away.")
        if len(looks) == 2:
            shown.extend(status(workspace).problems)
        send_due(*arguments, **options)

    monkeypatch.setattr(loop, "send_due", fail_at_first)
    now, stop = datetime.now(UTC), threading.Event()
    with configured(report={"day": DAYS[now.weekday() - 3]}) as workspace:
        install(workspace, now - 9 * WEEK)
        thread = threading.Thread(target=loop.run_schedule, args=(workspace, stop))
        thread.start()
        try:
            wait_for(lambda: len(looks) > 3, "the scheduler to look again")
        finally:
            stop.set()
            thread.join()
        assert len(list_reports(workspace, None, 9)) == 1
        assert (shown, status(workspace).problems) == (["report: The model is away."], [])


def test_one_app_whose_report_fails_costs_no_other_its_own(workspace, monkeypatch):
    with workspace.database.write() as connection:
        for name in ("broken", "sound"):
            apps.ensure(connection, name, RUN - 9 * WEEK)
    write = sending.write_report
    monkeypatch.setattr(
        sending, "write_report", lambda *a: write(*a) if a[1] == "sound" else {}[a[1]]
    )
    with pytest.raises(KeyError, match="broken"):
        look(workspace, RUN)
    assert [each.app for each in list_reports(workspace, None, 9)] == ["sound"]


def test_the_schedule_can_be_switched_off(home):
    with configured(report={"enabled": False}) as workspace:
        loop.run_schedule(workspace, threading.Event())
    assert not home.exists()
