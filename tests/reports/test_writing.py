import json
from dataclasses import replace
from datetime import timedelta

import pytest

from oodguard._incidents.deploys import mark_deploy
from oodguard._ingest.store import totals
from oodguard._reports import writing
from oodguard._reports.forms import FORMS
from oodguard._reports.writing import report_on
from oodguard._scoring.assessing import score_pending
from oodguard._trace.records import Period
from tests.reports.stage import MONDAY, WEEK, add_incident, scored, spread, travel
from tests.traffic import fit, store, usual

THE_WEEK = Period(MONDAY, MONDAY + WEEK)
FRIDAY = MONDAY + timedelta(days=4)
DAY = timedelta(days=1)


def blocks(report, key):
    return next(section.blocks for section in report.sections if section.key == key)


def test_a_quiet_week_is_steady_and_stands_beside_the_last(workspace):
    scored(workspace, spread(usual(70, seed=1), MONDAY - WEEK) + spread(usual(140), MONDAY))
    report = report_on(workspace, None, THE_WEEK)
    assert (report.verdict, report.findings) == ("steady", [])
    assert all(section.key in writing.SECTIONS for section in report.sections)
    figures, days, _ = blocks(report, "volume")
    assert (figures.figures[0].value, figures.figures[0].previous) == (140, 70)
    assert [(bar.value, bar.previous) for bar in days.bars] == [(20, 10)] * 7
    mmd, wasserstein = blocks(report, "distances")[1:3]
    assert all(bar.value is not None and bar.tone == "plain" for bar in mmd.bars + wasserstein.bars)
    words = [len(trace.reasoning.split()) for trace in usual(140)]
    assert blocks(report, "reasoning")[0].figures[0].value == pytest.approx(sum(words) / 140)


def test_reasoning_without_spaces_is_counted_in_words(workspace):
    traces = [replace(trace, reasoning="我们先算总数" * 10) for trace in usual(20)]
    scored(workspace, spread(traces, MONDAY))
    figures = blocks(report_on(workspace, None, THE_WEEK), "reasoning")[0].figures
    assert figures[1].value == 60


def test_a_troubled_week_says_what_happened(any_workspace):
    workspace = any_workspace
    quiet = spread(usual(100, seed=1), MONDAY - WEEK) + spread(usual(105), MONDAY)
    scored(workspace, quiet + spread(travel(40), FRIDAY, DAY))
    mark_deploy(workspace, "default", "v42", time=FRIDAY - timedelta(hours=1), note="new router")
    incident = add_incident(workspace, FRIDAY, examples=(206, 9_999))
    report = report_on(workspace, None, THE_WEEK)

    assert report.verdict == "needs_action"
    assert "incident 1 has been open" in report.summary[0]
    by_day, by_axis = blocks(report, "flags")[2:4]
    assert [bar.label for bar in by_day.bars if bar.tone == "warning"] == ["Fri 06"]
    assert by_axis.bars[0].value == pytest.approx(40 / 145, abs=0.02)
    for chart in blocks(report, "distances")[1:3]:
        assert max(chart.bars, key=lambda bar: bar.value).label == "Fri 06"
    topic = blocks(report, "topics")[0]
    assert topic.title.startswith("New topic")
    assert "flight" in topic.keywords
    assert topic.lines == ("About 0% last week; 0% in the baseline.",)
    assert [quote.trace_id for quote in blocks(report, "incidents")[1].quotes] == ["travel-0"]
    assert blocks(report, "deploys")[1].rows == (
        ("Thu 5 Mar 23:00", "v42: new router", str(incident.id)),
    )
    figures = json.loads(FORMS["json"](report))["figures"]
    assert figures["traces"] == {"value": 145, "previous": 100}
    assert figures["open_incidents"]["value"] == 1
    for render in (FORMS["html"], FORMS["markdown"]):
        assert "zanzibar" in render(report)
        assert "zanzibar" not in render(report.without_text())


@pytest.mark.parametrize(
    ("traces", "score", "said"),
    [
        ([], True, "No trace arrived this week."),
        (spread(usual(5), MONDAY - WEEK), True, "The last one is from 2026-02-28."),
        (spread(usual(30), MONDAY), True, "needs 100 scored traces, and there are 30"),
        (spread(usual(150), MONDAY), False, "Only 0 of 150 traces could be judged"),
        (spread(usual(1) * 150, MONDAY), True, "too few distinct prompts"),
    ],
)
def test_too_little_data_is_never_steady(workspace, traces, score, said):
    fit(workspace)
    store(workspace, traces)
    if score:
        score_pending(workspace)
    report = report_on(workspace, None, THE_WEEK)
    assert report.verdict == "insufficient_data"
    assert said in " ".join(report.summary)
    assert "Too little data" in FORMS["html"](report)


def test_counts_come_from_totals(workspace):
    scored(workspace, spread(usual(60), MONDAY))
    with workspace.database.write() as connection:
        totals.add(connection, "default", [(FRIDAY, n, 10**6) for n in ("received", "scored")])
    page = FORMS["markdown"](report_on(workspace, None, THE_WEEK))
    assert "1,000,060" in page


def test_a_broken_section_spares_the_others(workspace, monkeypatch):
    monkeypatch.setitem(writing.SECTIONS, "topics", lambda scope: 1 / 0)
    report = report_on(workspace, None, THE_WEEK)
    assert "topics could not be worked out" in report.summary[1]
    assert blocks(report, "deploys")


def test_the_command_covers_the_last_seven_days_in_each_form(run, workspace, tmp_path):
    store(workspace, usual(3), app="support")
    assert "Only 0 of 3 traces" in run("report").out
    assert run("report", "--json").json["app"] == "support"
    assert run("report", "--format", "markdown").out.startswith("# Weekly report: support")
    for name, start in [("r.html", "<!DOCTYPE"), ("r.MD", "# Weekly"), ("r.json", "{")]:
        assert run("report", "--output", tmp_path / name).code == 0
        assert (tmp_path / name).read_text(encoding="utf-8").lstrip().startswith(start)
    assert json.loads((tmp_path / "r.json").read_bytes())["verdict"] == "insufficient_data"
    assert run("report", "list", "--json").json == []


def test_a_sent_report_can_be_listed_and_fetched(run, any_workspace):
    sent = run("report", "--send", "--since", "2d", "--json").json
    assert [row["id"] for row in run("report", "list", "--json").json] == [1]
    assert "Too little data" in run("report", "list").out
    assert run("report", "show", 1, "--json").json == sent


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--output", "r.pdf"], "choose with --format"),
        (["--output", "absent/r.html"], "a folder that exists"),
        (["--since", "1d", "--until", "2d"], "must be before"),
        (["--since", "0001-01-01"], "within the years"),
        (["--app", "absent"], "There is no app 'absent'"),
        ([], "Choose with --app among: a, b"),
        (["--json", "--format", "html"], "both claim standard output"),
        (["show", 7], "There is no report 7"),
    ],
)
def test_a_mistake_exits_with_2_and_says_why(run, workspace, arguments, message):
    for app in "ab":
        store(workspace, usual(1), app=app)
    failed = run("report", *arguments)
    assert (failed.code, failed.out) == (2, "")
    assert message in failed.err


def test_an_unknown_time_zone_is_refused(run, monkeypatch):
    monkeypatch.setenv("OODGUARD_REPORT__TIMEZONE", "Europe")
    assert "report.timezone: must be an IANA time zone" in run("report").err
