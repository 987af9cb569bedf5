"""A small site to look at, the addresses of its pages, and a way to draw one with no browser."""

import html
import re
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

import numpy as np
import streamlit as st
from streamlit.testing.v1 import AppTest

from oodguard import Trace
from oodguard._admin.accounts import add_account
from oodguard._admin.logins import sign_in
from oodguard._core.settings.access import Role
from oodguard._core.workspace import Workspace
from oodguard._incidents.deploys import mark_deploy
from oodguard._incidents.incident import Evidence, Incident
from oodguard._incidents.store import incidents
from oodguard._reports.sending import publish
from oodguard._reports.writing import report_on
from oodguard._review.selection import fill_queue
from oodguard._scoring.assessing import score_pending
from oodguard._sdk.environment import bundled
from oodguard._server.dashboard import visitors
from oodguard._trace.records import Period
from tests import traffic

PAGES = (
    "",
    "incident",
    "incident?id=1",
    "review",
    "review?view=Queue",
    "review?view=Results",
    "drift",
    "traces",
    "traces?show=Flagged",
    "traces?q=zqzq",
    "traces?key=1",
    "probes",
    "advice",
    "advice?app=trial",
    "baselines",
    "reports",
    "reports?id=1",
)
MARKUP = "![a](/leak1.png) <img src=/leak2.png onerror='window.ran=1'> **loud** [b](/leak3) :red[c]"
PASSWORD = "correct horse battery"
ODD = 12

# It times itself, because AppTest takes longer to start than most pages take to draw.
_SCRIPT = """
import time
import streamlit as st
from kit import frame

start = time.perf_counter()
frame.draw(next(page for page in frame.pages() if page.path == {path!r}))
st.session_state["seconds"] = time.perf_counter() - start
"""


def populate(workspace: Workspace) -> None:
    """Markup is in every place that a user can write to. The first trace has it in each field."""
    now = datetime.now(UTC)
    traffic.fit(workspace)
    traffic.fit(workspace, candidate=True)
    fields = ("reasoning", "answer", "system", "context", "model", "mode", "session", "user")
    everywhere = dict.fromkeys(fields, MARKUP) | {"tags": {MARKUP: MARKUP}}
    odd = [
        Trace.from_dict(
            everywhere
            | {"id": f"{MARKUP}{n}", "prompt": f"{MARKUP} {_noise(n)}", "session": f"{MARKUP}{n}"}
        )
        for n in range(ODD)
    ]
    calls = odd + traffic.usual(150, model="small", tags={"team": "sums"})
    times = (now - timedelta(minutes=20 * (n + 1)) for n in range(len(calls)))
    traffic.store(
        workspace, [replace(call, time=at) for call, at in zip(calls, times, strict=True)]
    )
    score_pending(workspace)
    # As a day ends all of its budget is free, so the queue is the same at whatever hour this runs.
    last_night = now.replace(hour=0, minute=0, second=0) - timedelta(seconds=1)
    fill_queue(workspace, "default", last_night, np.random.default_rng(0))
    onset = now - timedelta(hours=4)
    mark_deploy(workspace, "default", "<b>v2</b>", time=onset, note=MARKUP)
    evidence = Evidence(
        size="7% flagged, usually 1%",
        involved={"model": MARKUP, f"tag.{MARKUP}": MARKUP},
        keywords=(MARKUP,),
        examples=(1, 2),
        next_step="Look at the examples.",
    )
    incident = Incident(
        app="default",
        kind="answer_drift",
        severity="page",
        onset=onset,
        opened_at=now,
        evidence=evidence,
    )
    with workspace.database.write() as connection:
        incidents.add(connection, incident)
    publish(workspace, report_on(workspace, "default", Period()))
    traffic.store(workspace, _trial(), "trial")


def open_page(workspace: Workspace, address: str) -> AppTest:
    folder = str(bundled("dashboard"))
    if folder not in sys.path:
        sys.path.insert(0, folder)
    visitors.serve(workspace)
    st.cache_resource.clear()
    path, _, query = address.partition("?")
    page = AppTest.from_string(_SCRIPT.format(path=path), default_timeout=240)
    page.query_params.update(parse_qsl(query))
    page.run()
    assert not page.exception, page.exception
    return page


def _trial() -> list[Trace]:
    """Reasoning wins on sums, and the mode named in markup wins on the topic named in markup."""
    return [
        Trace(
            prompt=f"Question {n}",
            context=f"Lives in {_noise(n)[:6]}",
            reasoning="Let me think about this one. " * (1 + n % 7) if mode == "cot" else None,
            answer="yes",
            mode=mode,
            persona=MARKUP if n % 2 else "plain",
            tags={"task": "sums" if n < 60 else MARKUP},
            correct=(mode == "cot") == (n < 60),
        )
        for n in range(80)
        for mode in ("cot", MARKUP)
    ]


def _noise(seed: int) -> str:
    """Keeps the odd prompts from being grouped as duplicates."""
    letters = np.random.default_rng(seed).choice(list("bcdfghjklmnprstvwaeiou"), (40, 6))
    return " ".join(map("".join, letters))


def written(page):
    return " ".join(each.proto.body for each in page.get("html") if "<style" not in each.proto.body)


def text(page):
    assert not page.exception, page.exception
    return html.unescape(" ".join(re.sub(r"<[^>]*>", " ", written(page)).split()))


def signed_in(workspace, name, role):
    """Makes an account, and returns the secret of a session."""
    add_account(workspace, name, Role(role), PASSWORD)
    return sign_in(workspace, name, PASSWORD)
