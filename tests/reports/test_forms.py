import json
import shutil
from dataclasses import replace

import pytest

from oodguard._core.documents.blocks import (
    Bar,
    Bars,
    Examples,
    Figure,
    Figures,
    Quote,
    Section,
    Sentence,
    Table,
    Takeaway,
)
from oodguard._reports.forms import FORMS
from oodguard._reports.report import Report
from oodguard._trace.errors import InputError
from tests.reports.stage import MONDAY, WEEK

HOSTILE = '</p><img src=x onerror="alert(1)"><script>alert(1)</script> ![a](b) | `c` &lt; {{7*7}}'


def report_of(*blocks, findings=()):
    return Report(
        app="support",
        since=MONDAY,
        until=MONDAY + WEEK,
        timezone="UTC",
        created_at=MONDAY + WEEK,
        sections=(Section("test", "Test", blocks, findings),),
    )


def saying(text):
    return report_of(
        Sentence(text),
        Figures((Figure(text, 1, 2),)),
        Table(text, (text, text), ((text, text),)),
        Bars(text, (Bar(text, 0.5, 0.25), Bar(text, None)), "share"),
        Examples(text, (text,), (text,), (Quote(text, text),)),
        findings=(Takeaway("changed", text),),
    )


def test_bars_are_drawn_to_one_scale():
    bars = Bars("Bars", (Bar("a", 2, 8), Bar("b", None, -1)))
    assert bars.lengths() == [(0.25, 1), (0, 0)]
    assert replace(bars, least_scale=16).lengths()[0] == (0.125, 0.5)
    assert 'width="25%"' in FORMS["html"](report_of(bars))


def test_a_crowded_report_still_fits_an_email():
    card = Examples("Topic", quotes=(Quote("id", '"' * 100_000),) * 5)
    page = FORMS["html"](report_of(*[card] * 30))
    assert len(page.encode()) < 100_000
    assert page.count("Topic") == 30
    assert "Shortened" in page


def test_json_has_the_findings_and_the_keyed_figures_and_no_drawing():
    figures = Figures.keyed(traces=Figure("Traces", 5, None))
    report = report_of(
        figures, *saying("a").sections[0].blocks, findings=(Takeaway("changed", "x"),)
    )
    data = json.loads(FORMS["json"](report))
    assert data.pop("findings") == [{"section": "test", "level": "changed", "text": "x"}]
    assert data.pop("figures") == {"traces": {"value": 5, "previous": None}}
    assert list(data) == ["app", "since", "until", "timezone", "created_at", "verdict"]


def test_the_stored_form_gives_the_report_back():
    report = saying(HOSTILE)
    data = json.loads(json.dumps(report.to_dict()))
    assert Report.from_dict(data) == report
    with pytest.raises(InputError, match="newer"):
        Report.from_dict(data | {"format": 2})


@pytest.mark.parametrize(
    ("levels", "verdict"),
    [
        ([], "steady"),
        (["changed", "insufficient_data"], "insufficient_data"),
        (["changed", "needs_action", "insufficient_data"], "needs_action"),
    ],
)
def test_the_gravest_finding_is_the_verdict(levels, verdict):
    assert report_of(findings=tuple(Takeaway(level, level) for level in levels)).verdict == verdict


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_it_fits_a_phone_and_fetches_nothing():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, events = browser.new_page(viewport={"width": 340, "height": 700}), []
        page.on("request", events.append)
        page.on("dialog", lambda dialog: (events.append(dialog), dialog.dismiss()))
        page.set_content(FORMS["html"](saying(HOSTILE + "W" * 300)))
        edges = page.evaluate("[...document.all].map(e => e.getBoundingClientRect().right)")
        assert HOSTILE in page.inner_text("body")
    assert max(edges) <= 340
    assert events == []
