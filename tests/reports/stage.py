"""A stored fortnight, for tests of the report and of re-baselining."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from oodguard import Trace
from oodguard._incidents.incident import Evidence, Incident
from oodguard._incidents.store import incidents
from oodguard._scoring.assessing import score_pending
from tests.traffic import fit, store

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
WEEK = timedelta(days=7)

_CITIES = ["Oslo", "Lima", "Cairo", "Hanoi", "Quito", "Perth", "Accra", "Riga"]
_WISHES = ["Book", "Cancel", "Move", "Upgrade", "Confirm"]


def travel(count):
    """A topic that `tests.traffic.usual` lacks."""
    return [
        Trace(
            id=f"travel-{n}",
            prompt=f"{_WISHES[n % 5]} my flight to {_CITIES[n % 8]}, seat {n + 1}, zanzibar air",
        )
        for n in range(count)
    ]


def spread(traces, since, length=WEEK):
    return [replace(t, time=since + length * n / len(traces)) for n, t in enumerate(traces)]


def scored(workspace, traces):
    fit(workspace)
    store(workspace, traces)
    score_pending(workspace)


def add_incident(workspace, onset, *, examples=(), **fields):
    evidence = Evidence(
        size="40% flagged, usually 1%", keywords=("zanzibar",), examples=examples, next_step="Look."
    )
    usual = {"app": "default", "kind": "input_drift", "severity": "ticket", "onset_row": 1}
    incident = Incident(onset=onset, opened_at=onset, evidence=evidence, **usual | fields)
    with workspace.database.write() as connection:
        return incidents.add(connection, incident)
