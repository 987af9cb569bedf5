"""The parts of `benchmarks.chaos`, whose whole run takes too long for a test."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks import chaos
from oodguard._incidents.incident import Evidence, Incident
from oodguard._trace.errors import UnavailableError
from tests import postgres, seams, traffic
from tests.processes import wait_for


@pytest.mark.skipif(not postgres.programs(), reason="needs PostgreSQL's server programs")
@pytest.mark.slow
def test_a_workspace_outlives_a_crash_of_postgres():
    traces = traffic.usual(20)
    with (
        postgres.Cluster() as cluster,
        seams.open_workspace(database_url=cluster.url) as workspace,
    ):
        traffic.fit(workspace)
        traffic.store(workspace, traces[:10])
        cluster.kill()
        with pytest.raises(UnavailableError):
            traffic.store(workspace, traces[10:])
        wait_for(cluster.ready, "PostgreSQL to recover")
        assert traffic.store(workspace, traces[10:]).added == 10
        seams.score(workspace)
        assert chaos.audit_scores(workspace, "default", [t.id for t in traces]) == (0, 0)


def test_the_audit_sees_a_loss_and_a_double(workspace):
    kept, unscored = traffic.usual(2)
    traffic.fit(workspace)
    traffic.store(workspace, [kept, replace(kept, answer="another")])
    seams.score(workspace)
    assert chaos.audit_scores(workspace, "default", [kept.id, unscored.id]) == (1, 1)


def test_the_audit_tells_a_doubled_incident_from_a_later_one():
    now = datetime.now(UTC)
    later = now + timedelta(hours=1)
    evidence = Evidence(size="", next_step="")
    first = Incident(
        app="shop", kind="backlog", severity="ticket", onset=now, opened_at=now, evidence=evidence
    )
    second = replace(first, id=2, onset=later, opened_at=later)
    assert chaos.doubled_incidents([first, second]) == 1
    assert chaos.doubled_incidents([replace(first, resolved_at=now), second]) == 0
