"""An app with scored traffic. The words are hashed, since no test here turns on their meaning."""

import random
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import numpy as np
import pytest

from oodguard import Trace
from oodguard._core.settings.monitoring import ReviewSettings
from oodguard._core.workspace import Workspace
from oodguard._review import reviewing
from oodguard._review.feedback import record_feedback
from oodguard._review.rules.selection import Filter
from oodguard._review.selection import fill_queue
from oodguard._review.store import queue
from oodguard._scoring import baselines
from oodguard._scoring.assessing import score_pending
from oodguard._trace.verdicts import Verdict
from tests import traffic
from tests.scoring import hashed

APP, ALL = "default", Filter()
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def hashed_words(monkeypatch):
    monkeypatch.setattr(Workspace, "embedder", hashed.HASHED)


@cache
def fitted(seed=99):
    return hashed.fit(traffic.usual(600, seed=seed), flag_rate=0.02)


def odd(count, seed=0, **fields):
    """Flagged, and unlike each other."""
    rng = random.Random(seed)
    prompts = (
        " ".join(f"{{Ж{rng.getrandbits(30):X}}}" for _ in range(9)) + ";" for _ in range(count)
    )
    return [
        Trace(**{"id": f"odd{seed}-{n}", "prompt": prompt, "answer": "7"} | fields)
        for n, prompt in enumerate(prompts)
    ]


def arrive(workspace, traces, app=APP):
    """Stores and scores them, as an old log unless they have times."""
    if not baselines.list_baselines(workspace, app)[0]:
        baselines.save(workspace, app, fitted(), "test traffic")
    traffic.store(workspace, [replace(t, time=t.time or LONG_AGO) for t in traces], app)
    score_pending(workspace)


def fill(workspace, now=None, app=APP):
    return fill_queue(workspace, app, now or datetime.now(UTC), np.random.default_rng(0))


def configure(workspace, **settings):
    changed = {"review": ReviewSettings(**settings)}
    workspace.settings = workspace.settings.model_copy(update=changed)


def selections(workspace):
    """By trace id, in the order of the queue."""
    items = reviewing.list_items(workspace, ALL)
    with workspace.database.read() as connection:
        return {item.trace_id: queue.selection(connection, item.key) for item in items}


def send_feedback(workspace, ids, **said):
    given = [Verdict(trace_id=i, time=datetime.now(UTC), author="app", **said) for i in ids]
    with workspace.database.write() as connection:
        record_feedback(workspace, connection, given)


@pytest.fixture
def queued(workspace):
    """A queue of ten: six picks, and a sample of four."""
    configure(workspace, daily_budget=10)
    arrive(workspace, traffic.usual(60) + odd(12, tags={"team": "tax"}))
    fill(workspace)
    return workspace
