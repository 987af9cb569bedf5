"""Installs oodguard as a stranger would, away from the checkout, and does its main jobs.

python -m tests.installed dist/oodguard-*.whl
python -m tests.installed git+file://$PWD

With `--lowest`, each dependency is the oldest that pyproject.toml allows.
"""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import venv
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from playwright.sync_api import sync_playwright

from oodguard import Trace
from tests.dashboard.site import PAGES
from tests.processes import Port, wait_for
from tests.traffic import ODD, usual, write_log

ADDRESS = re.compile(r"The dashboard is at (http://[\d.:]+)")
PROJECT = Path(__file__).parents[1] / "pyproject.toml"
SERVICE = f"""
import oodguard

oodguard.watch(lambda prompt: "42")("Ana has 40 pens and buys 2 more. How many now?")
print(oodguard.check({ODD!r}).flagged, end="")
"""


def check(source, *, lowest):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = (install_lowest if lowest else install)(source, folder)
        watch_and_score(command, folder)
        with demo_on_a_terminal(command, folder) as url:
            open_every_page(url)


def install(source, folder):
    venv.create(folder / "venv", with_pip=True)
    programs = folder / "venv" / "bin"
    subprocess.run([programs / "pip", "install", "--quiet", "--no-compile", source], check=True)
    return programs / "oodguard"


def install_lowest(source, folder):
    uv, place = [sys.executable, "-m", "uv", "--quiet"], folder / "venv"
    subprocess.run([*uv, "venv", "--python", sys.executable, place], check=True)
    # Named one by one, since to uv a wheel's own requirements are not direct.
    bounds = ["--requirements", PROJECT, "--extra", "kafka", "--extra", "postgres"]
    options = ["--python", place, "--resolution", "lowest-direct"]
    subprocess.run([*uv, "pip", "install", *options, *bounds, source], check=True)
    return place / "bin" / "oodguard"


def environment(home):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OODGUARD_", "PYTHON"))}
    return inherited | {"OODGUARD_HOME": str(home)}


def watch_and_score(command, folder):
    """Fits a baseline, scores a file, and has a watched call scored through the API."""
    port, env = Port(), environment(folder / "service")
    env |= {"OODGUARD_SERVER__PORT": str(port.number)}

    def run(*arguments, **variables):
        return subprocess.check_output(arguments, cwd=folder, env=env | variables, text=True)

    write_log(folder / "usual.jsonl", usual(400))
    write_log(folder / "odd.jsonl", [Trace(prompt=ODD)])
    run(command, "baseline", "fit", "usual.jsonl")
    assert json.loads(run(command, "score", "odd.jsonl", "--json"))["flagged"]
    parts = ("serve", "--only", "api", "--only", "worker")
    with subprocess.Popen([command, *parts], cwd=folder, env=env) as server:
        try:
            wait_for(lambda: answers(f"{port.url}/readyz"), "the API")
            assert answers(f"{port.url}/openapi.json")
            assert run(command.with_name("python"), "-c", SERVICE, OODGUARD_URL=port.url) == "True"
            scored = 'oodguard_traces_scored_total{app="default"} 1'
            wait_for(lambda: scored in answers(f"{port.url}/metrics"), "a score", pause=0.5)
        finally:
            server.terminate()


def answers(url):
    with suppress(httpx.HTTPError):
        return httpx.get(url, trust_env=False).raise_for_status().text
    return ""


@contextmanager
def demo_on_a_terminal(command, folder):
    """Gives the dashboard's address, and then presses Ctrl-C."""
    ours, theirs = pty.openpty()
    demo = subprocess.Popen(
        [command, "demo"],
        cwd=folder,
        env=environment(folder / "home"),
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    shown = bytearray()
    threading.Thread(target=_copy, args=(ours, shown), daemon=True).start()

    def screen():
        return shown.decode(errors="replace")

    try:
        wait_for(lambda: ADDRESS.search(screen()) or demo.poll() is not None, "the demo", 900, 0.5)
        assert demo.poll() is None, screen()
        assert "reasoning_collapse" in screen(), screen()
        yield ADDRESS.search(screen())[1]
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0, screen()
        assert "Traceback" not in screen(), screen()
    finally:
        demo.kill()


def _copy(terminal, shown):
    with suppress(OSError):  # The other end has closed.
        while data := os.read(terminal, 65_536):
            shown += data


def open_every_page(url):
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page()
        page.set_default_timeout(180_000)
        for address in (each for each in PAGES if "?" not in each):
            page.goto(f"{url}/{address}")
            for drawn in ("h1", ".foot", '[data-test-script-state="notRunning"]'):
                page.locator(drawn).wait_for()
            assert page.get_by_test_id("stException").count() == 0, address
            print(f"/{address}: {page.locator('h1').inner_text()}")  # noqa: T201


if __name__ == "__main__":
    check(sys.argv[1], lowest="--lowest" in sys.argv)
