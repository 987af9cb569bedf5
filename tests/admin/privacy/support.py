"""One user whose every field holds a marker, to be looked for after they are forgotten."""

from dataclasses import replace
from datetime import UTC, datetime

from oodguard._admin.forget import erasing
from oodguard._scoring import baselines, sampling
from tests import traffic
from tests.seams import files_holding, rows_holding

MARKER = "zqxmarker"
USER = f"{MARKER}@example.org"
APP = "default"
THEN = datetime(2025, 3, 3, tzinfo=UTC)


def theirs(count, seed, **fields):
    named = dict.fromkeys(("context", "expected", "persona", "session"), MARKER)
    named |= {"user": USER, "time": THEN, "tags": {"account": MARKER}}
    named |= {"system": f"{MARKER}. " * 60} | fields  # Long enough to be compressed, and shared.
    return [
        replace(t, id=f"{MARKER}-{t.id}", prompt=f"{MARKER} {t.prompt} {MARKER} {MARKER}", **named)
        for t in traffic.usual(count, seed)
    ]


def fit(workspace, members_, app=APP):
    return baselines.fit(workspace, app, sampling.sample(workspace, members_, "test traffic"))


def forget(workspace, kind="user", name=USER, dry=False):
    return erasing.forget(workspace, kind, name, dry=dry)


def assert_gone(workspace, home):
    assert rows_holding(workspace, MARKER) == set()
    assert files_holding(home, MARKER) == []
