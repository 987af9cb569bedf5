"""An app with scored traffic, for tests that use the `hashed_words` fixture."""

import random
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import numpy as np

from oodguard import Trace
from oodguard._review import reviewing
from oodguard._review.rules.filters import Filter
from oodguard._review.selection import fill_queue
from oodguard._review.store import queue
from oodguard._scoring import baselines
from tests import seams, traffic
from tests.scoring import hashed

APP, ALL = "default", Filter()
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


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
    seams.score(workspace)


def fill(workspace, now=None, app=APP):
    return fill_queue(workspace, app, now or datetime.now(UTC), np.random.default_rng(0))


def selections(workspace):
    """By trace id, in the order of the queue."""
    items = reviewing.list_items(workspace, ALL)
    with workspace.database.read() as connection:
        return {item.trace_id: queue.selection(connection, item.key) for item in items}


def queue_ten(workspace):
    """Six picks, and a sample of four."""
    seams.configure(workspace, review={"daily_budget": 10})
    arrive(workspace, traffic.usual(60) + odd(12, tags={"team": "tax"}))
    fill(workspace)
    return workspace


def doubtful(trace):
    return replace(trace, reasoning=trace.reasoning.replace("so there", "but maybe there"))


def certain(trace):
    """As unusual as a doubt, so that only verdicts tell which of the two goes with errors."""
    return replace(trace, reasoning=trace.reasoning.replace("so there", "thus truly there"))


def labelled(count, seed=0):
    """A quarter are in doubt, and most of those are wrong. The prompt tells nothing."""
    rng = random.Random(seed)
    return [
        replace(doubtful(t), correct=rng.random() < 0.2)
        if rng.random() < 0.25
        else replace(certain(t), correct=rng.random() < 0.95)
        for t in traffic.usual(count, seed)
    ]
