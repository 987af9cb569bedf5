"""The pages, drawn without a browser."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from oodguard import Trace
from oodguard._core.store import heartbeats
from oodguard._incidents.incidents import details
from oodguard._review import reviewing
from oodguard._review.rules.filters import Filter
from oodguard._review.store import queue
from oodguard._sdk.environment import bundled
from oodguard._server.dashboard import visitors
from oodguard._server.dashboard.backend import Backend
from tests import traffic
from tests.dashboard.site import MARKUP, PAGES, open_page, signed_in, text, written
from tests.review.support import arrive, fill, odd

LISTS = [address for address in PAGES if not re.search(r"(id|key)=", address)]


def click(page, label):
    return next(button for button in page.button if button.label == label).click().run()


@pytest.mark.parametrize("address", PAGES)
def test_users_text_is_only_ever_escaped_and_times_have_a_zone(site, address):
    page = open_page(site, address)
    assert "notice alarm" not in written(page)
    assert not re.search(r"<img|<b>v2", written(page))
    for element in page.main:
        if element.type not in ("html", "vega_lite_chart") and not hasattr(element, "children"):
            assert "leak" not in str(element.proto), "Streamlit would read it as Markdown"
    assert not re.findall(r"\d{4}-\d\d-\d\d \d\d:\d\d(?>(?::\d\d)?)(?! UTC| to )", text(page))


def test_no_page_calls_what_renders_markdown_or_holds_a_workspace():
    unsafe = r"st\.(write|markdown|table|toast|info|warning|error|success|metric)\(|_workspace"
    for path in bundled("dashboard").rglob("*.py"):
        assert not re.search(unsafe, path.read_text(encoding="utf-8")), path


def test_every_empty_page_says_what_to_do(workspace):
    for address in LISTS:
        assert "oodguard ingest FILE" in text(open_page(workspace, address))
    traffic.store(workspace, [Trace(prompt="hi", time=datetime(1, 1, 1, tzinfo=UTC))])
    for address in set(LISTS) - {"review?view=Results"}:
        assert 'class="empty"' in written(open_page(workspace, address)), address


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("incident?id=9", "no incident 9"),
        ("incident?id=²", "link is damaged"),
        ("traces?key=9999", "not stored"),
        ("traces?id=<b>", "'<b>'"),
        ("reports?id=9", "no report 9"),
        ("drift?since=2000-01-01&until=2020-01-01", "at most two years"),
        ("traces?since=soon&period=ever&app=gone", "Page 1"),
    ],
)
def test_a_bad_link_is_explained(site, address, said):
    assert said in text(open_page(site, address))


def test_an_app_that_is_not_watched_is_listed_above_one_that_is(workspace):
    traffic.fit(workspace)
    traffic.store(workspace, traffic.usual(1), "unwatched")
    with workspace.database.write() as connection:
        heartbeats.record(connection, heartbeats.Heartbeat("worker", datetime.now(UTC)))
    said = text(open_page(workspace, ""))
    assert said.index("unwatched no baseline") < said.index("default ok")


def test_an_incident_can_be_acted_on(site):
    page = open_page(site, "incident?id=1")
    assert MARKUP in text(page)
    assert "acknowledged" in text(click(page, "Acknowledge"))
    assert "Silenced until" in text(click(page, "4 hours"))
    assert "Silenced until" not in text(click(page, "End silence"))
    click(page, "Resolve now")
    assert details(site, 1).incident.resolution == "by_hand"


def test_the_review_page_is_the_same_for_flagged_and_sampled_items(site):
    with site.database.write() as connection:  # The sample has drawn the one that would be picked.
        queue.update(connection, [1], sampled=False)
    page, shapes = open_page(site, "review"), {}
    while len(shapes) < 2:
        key = int(re.search(r"Item #(\d+)", text(page))[1])
        with site.database.read() as connection:
            sampled = queue.selection(connection, key).sampled
        assert not re.search(r"(?i)flagged|score|risk|pill (warning|alarm)", written(page))
        shapes[sampled] = re.findall(r"<h3>(What|Nearest|Its|About)", written(page))
        click(page, "Skip")
    assert shapes[True] == shapes[False] == ["What", "Nearest", "Its", "About"]


@pytest.mark.usefixtures("hashed_words")
def test_the_review_page_shows_a_session_in_order_and_judges_all_of_it(workspace):
    first, last = traffic.usual(2)
    turns = [replace(first, answer=MARKUP), *odd(1, answer=""), last]
    arrive(workspace, [replace(turn, session="s") for turn in turns])
    fill(workspace)
    page = open_page(workspace, "review")
    places = [text(page).index(turn.prompt) for turn in turns]
    assert places == sorted(places)
    assert "<img" not in written(page)
    key = int(re.search(r"Item #(\d+)", text(page))[1])
    click(page, "Wrong")
    assert reviewing.history(workspace, key).verdict.whole_session


def test_a_verdict_carries_its_remarks_and_they_do_not_reach_the_next_item(site):
    page = open_page(site, "review")
    key = int(re.search(r"Item #(\d+)", text(page))[1])
    page.text_area(key=f"note-{key}").set_value(MARKUP)
    click(page, "Wrong, out of scope")
    (verdict,) = reviewing.history(site, key).history
    assert (verdict.correct, verdict.in_scope, verdict.note) == (False, False, MARKUP)
    assert not any(box.value for box in page.text_area)
    assert f"Note: {MARKUP}" in text(open_page(site, f"traces?key={key}"))


def test_a_filtered_queue_can_be_assigned(site):
    page = open_page(site, "review?view=Queue&tag=team%3Dsums")
    page.text_input(key="assign-to").set_value("bo")
    click(page, "Assign")
    for item in reviewing.list_items(site, Filter()):
        assert item.assignee == ("bo" if "team" in item.tags else None)


def test_a_viewer_takes_no_item_and_gets_no_live_button(site, monkeypatch):
    backend = Backend(site, signed_in(site, "vi", "viewer"))
    monkeypatch.setattr(visitors, "backend_for", lambda *_: backend)
    assert "takes the role reviewer" in text(open_page(site, "review?view=Next item"))
    assert not any(item.leased_by for item in backend.queue(Filter()))
    for address in ("incident?id=1", "traces?key=1"):
        assert all(button.disabled for button in open_page(site, address).button)


def test_traces_are_paged_and_a_prompt_can_be_tried(site):
    page = open_page(site, "traces")
    first = re.findall(r"key=(\d+)", written(page))
    second = re.findall(r"key=(\d+)", written(click(page, "Older")))
    assert first + second == [str(key) for key in range(1, 51)]
    assert "Page 1" in text(page.text_input(key="q").set_value("apples").run())
    page.text_area[0].set_value(traffic.ODD)
    assert "Flagged: this is unlike" in text(click(page, "Score it"))


def test_a_search_ignores_case_in_any_script(workspace):
    traffic.store(workspace, [Trace(prompt="Ein Ключ für [x]^2*"), Trace(prompt="ключ für x^22")])
    page = open_page(workspace, "traces?q=кЛЮЧ FÜR [X]^2*")
    assert re.findall(r"key=(\d+)", written(page)) == ["1"]


def test_a_trace_shows_its_latency(workspace):
    traffic.store(workspace, [Trace(prompt="Why?", latency=1.25)])
    assert "Latency 1.25 s" in text(open_page(workspace, "traces?key=1"))


def test_a_trace_shows_its_suspicion(workspace, hashed_words):
    (call,) = traffic.usual(1, answer="-777")
    arrive(workspace, [call])
    shown = text(open_page(workspace, "traces?key=1"))
    assert re.search(r"Suspicion \+\d\.\d\s.*the reasoning does not end in the answer", shown)


def test_no_page_keeps_what_has_been_forgotten(site, run):
    page = open_page(site, "drift")
    assert "leak1" in text(page)
    run("forget", "--user", MARKUP, "--yes")
    assert "leak1" not in text(page.run())
    assert not any("leak1" in str(chart.proto) for chart in page.get("vega_lite_chart"))


def test_only_one_cache_must_hear_of_an_erasure():
    pages = bundled("dashboard").rglob("*.py")
    caching = [p.name for p in pages if re.search(r"@\S*cache", p.read_text(encoding="utf-8"))]
    assert caching == ["keeping.py"]


def test_a_candidate_is_fitted_previewed_activated_and_rolled_back(site):
    backend, page = Backend(site, None), open_page(site, "baselines")
    assert "Baseline 3 is a candidate" in text(click(page, "Fit"))
    assert "Would be flagged" in text(click(page, "Preview"))
    assert backend.list_baselines("default")[1] == 1
    click(page, "Activate")
    assert backend.list_baselines("default")[1] == 3
    click(page, "Roll back to 1")
    assert backend.list_baselines("default")[1] == 1
