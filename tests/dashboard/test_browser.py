"""Journeys in Chromium, through a reverse proxy, to one real `oodguard serve`."""

import re
import shutil
import socket
import socketserver
import threading
from contextlib import suppress
from dataclasses import dataclass

import pytest
from playwright.sync_api import expect, sync_playwright

from oodguard._admin.accounts import add_account, set_role
from oodguard._core.settings.access import Role
from oodguard._core.settings.settings import Settings
from oodguard._core.workspace import Workspace
from oodguard._incidents.alerts import incident_link, page_link
from oodguard._incidents.incidents import details
from oodguard._review import reviewing
from oodguard._scoring import baselines
from oodguard._wiring import workspace_for
from tests.dashboard.provider import Provider
from tests.dashboard.site import MARKUP, PAGES, PASSWORD
from tests.processes import Port, Process, wait_for

CHROMIUM = shutil.which("chromium")
PATIENCE = 180_000
ACCOUNTS = {"ada": Role.ADMIN, "rae": Role.REVIEWER, "rex": Role.REVIEWER, "vic": Role.VIEWER}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH"),
    pytest.mark.xdist_group("dashboard_browser"),
    pytest.mark.timeout(900),
]


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.target = ("127.0.0.1", port)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, browser, _):
        with socket.create_connection(self.target) as server:
            threading.Thread(target=self._pass_on, args=(browser, server), daemon=True).start()
            self._pass_on(server, browser)

    @staticmethod
    def _pass_on(source, sink):
        with suppress(OSError):
            while data := source.recv(65_536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


@dataclass
class Served:
    workspace: Workspace
    url: str
    server: Process


@pytest.fixture(scope="module")
def served(site_folder, tmp_path_factory):
    home = shutil.copytree(site_folder, tmp_path_factory.mktemp("served") / "home")
    with Port() as port, Proxy(port.number) as proxy, Provider() as provider:
        url = f"http://localhost:{proxy.server_address[1]}/watch"
        oidc = provider.settings(viewers=["*@example.com"])
        (home / "oodguard.toml").write_text(
            f"public_url = {url!r}\ndashboard.port = {port.number}\n"
            + "".join(f"dashboard.oidc.{name} = {value!r}\n" for name, value in oidc.items())
        )
        command = ("-m", "oodguard", "serve", "--only", "dashboard")
        with (
            workspace_for(Settings(home=home, public_url=url)) as workspace,
            Process(home / "log", *command, env={"OODGUARD_HOME": str(home)}) as server,
        ):
            for name, role in ACCOUNTS.items():
                add_account(workspace, name, role, PASSWORD)
            wait_for(lambda: port.url in server.output or not server.running, "the address")
            assert server.running, server.output
            yield Served(workspace, url, server)
            assert server.stop() == 0
            assert "Traceback" not in server.output
        proxy.shutdown()


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM) as it,
    ):
        yield it


@pytest.fixture
def visit(served, browser):
    """Opens a link in a new profile, and signs in there."""

    def visit(link, name, **options):
        page = browser.new_page(viewport={"width": 1400, "height": 900}, **options)
        page.set_default_timeout(PATIENCE)
        page.goto(link)
        if name:
            page.get_by_label("Name").fill(name)
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_role("button", name="Sign in").click()
        else:
            page.get_by_role("link", name="single sign-on").click()
        return drawn(page)

    yield visit
    for context in browser.contexts:
        context.close()


def drawn(page):
    page.locator("h1").wait_for()
    page.locator(".foot").wait_for()
    page.locator('[data-test-script-state="notRunning"]').wait_for()
    return page


def item(page):
    return int(drawn(page).locator("dt:text-is('Item') + dd").inner_text()[1:])


def judge(page, act):
    """Returns the item that was judged, once the next has followed."""
    key = item(page)
    act()
    expect(page.locator("dt:text-is('Item') + dd")).not_to_have_text(f"#{key}")
    return key


def button(page, name):
    return page.get_by_role("button", name=name).first


def standing(served, key):
    verdict = reviewing.history(served.workspace, key).verdict
    return verdict and (verdict.author, verdict.correct, verdict.in_scope)


def test_from_an_alert_through_three_reviews_and_an_undo_to_a_new_baseline(served, visit):
    page = visit(incident_link(served.workspace.settings, 1), "ada")
    expect(page.locator("h1")).to_contain_text("The answers have changed")
    button(page, "Acknowledge").click()
    expect(page.get_by_text("UTC, by ada")).to_be_visible()

    page.get_by_test_id("stHeader").get_by_role("link", name="Review").click()
    first = judge(page, lambda: page.keyboard.press("1"))
    second = judge(page, button(page, re.compile(r"Wrong(?!,)")).click)
    third = judge(page, lambda: page.keyboard.press("3"))
    assert standing(served, third) == ("ada", True, False)
    judge(page, lambda: page.keyboard.press("u"))
    assert item(page) == third
    assert [standing(served, key) for key in (first, second, third)] == [
        ("ada", True, True),
        ("ada", False, True),
        None,
    ]

    page.get_by_test_id("stHeader").get_by_role("link", name="Baselines").click()
    page.get_by_role("link", name="Baseline 2").click()
    button(page, "Activate").click()
    expect(page.get_by_text("Baseline 2 is active")).to_be_visible()
    assert baselines.active_baseline(served.workspace, "default").version == 2

    button(page, "Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()


def test_two_reviewers_at_once_never_get_the_same_item(served, visit):
    pages = {name: visit(f"{served.url}/review", name) for name in ("rae", "rex")}
    judged = {}
    for _ in range(2):
        holding = {item(page): name for name, page in pages.items()}
        for page in pages.values():
            page.keyboard.press("2")
        for key, name in holding.items():
            expect(pages[name].locator("dt:text-is('Item') + dd")).not_to_have_text(f"#{key}")
        judged |= holding
    assert len(judged) == 4
    assert {key: standing(served, key)[0] for key in judged} == judged

    page, key = pages["rae"], item(pages["rae"])
    page.get_by_text("Add a correction").click()
    page.get_by_label("Note", exact=True).press_sequentially("sum 12")
    assert judge(page, button(page, "Just out of scope").click) == key
    assert [each.note for each in reviewing.history(served.workspace, key).history] == ["sum 12"]


def test_markup_fetches_and_runs_nothing_even_with_no_content_policy(served, visit):
    page = visit(f"{served.url}/traces?key=1", "rae", bypass_csp=True)
    expect(page.locator(".passage").first).to_contain_text(MARKUP)
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    for address in PAGES:
        if "?" not in address or "id=" in address or "key=" in address:
            page.goto(f"{served.url}/{address}")
            main = drawn(page).get_by_test_id("stMain")
            assert main.locator("img, strong, a[href^='/leak']").count() == 0, address
            assert main.get_by_test_id("stException").count() == 0, served.server.output
            if address == "drift":
                main.locator(".st-key-map .mark-symbol.role-mark path").last.hover(force=True)
                expect(page.locator("#vg-tooltip-element")).to_contain_text(MARKUP)
            assert page.evaluate("window.ran") is None
    origin = served.url.removesuffix("/watch")
    assert [url for url in fetched if "leak" in url or origin not in url[: len(origin) + 5]] == []


def test_advice_leads_with_what_to_do_and_takes_its_topics_from_a_typed_tag(served, visit):
    page = visit(f"{served.url}/advice?app=trial", "vic")
    main = page.get_by_test_id("stMain")
    expect(main.locator(".lead").first).to_contain_text("Use cot")
    expect(main.locator("tr:has(.range) td:last-child")).to_have_text(["cot", re.compile("leak1")])
    expect(main.locator(".mark-symbol.role-mark path")).to_have_count(5)
    assert main.locator("img, strong, a[href^='/leak']").count() == 0
    page.get_by_label("Topic tag").fill("team")
    page.keyboard.press("Enter")
    expect(main.get_by_role("alert")).to_contain_text("Choose among: task")


def test_a_viewer_signs_in_by_oidc_reads_and_exports_but_cannot_write(served, visit):
    page = visit(page_link(served.workspace.settings, "incident", id=1), None)
    expect(page.get_by_text("ana@example.com, viewer")).to_be_visible()
    expect(button(page, "Resolve")).to_be_disabled()
    assert details(served.workspace, 1).incident.resolved_at is None

    page.get_by_test_id("stHeader").get_by_role("link", name="Traces").click()
    button(page, "Export").click()
    with page.expect_download() as download:
        button(page, "CSV").click()
    assert "apples" in download.value.path().read_text(encoding="utf-8")


def test_a_role_taken_away_holds_on_a_page_that_is_already_open(served, visit):
    set_role(served.workspace, "vic", Role.REVIEWER)
    page = visit(f"{served.url}/review", "vic")
    key = item(page)
    set_role(served.workspace, "vic", Role.VIEWER)
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("takes the role reviewer")
    assert standing(served, key) is None
