import shutil
import subprocess

import pytest
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

from oodguard._admin import metrics
from tests import seams
from tests.traffic import ODD, fit


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.name.removeprefix("oodguard_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def report_drops(client, app, **counts):
    drops = [
        {"id": "d1", "time": "2026-03-14T09:30:00Z", "reason": reason, "count": count}
        for reason, count in counts.items()
    ]
    assert client.post("/v1/drops", json={"app": app, "drops": drops}).status_code == 200


@pytest.fixture
def busy(any_client, any_workspace):
    """A server with something for every metric."""
    fit(any_workspace, "bank")
    rows = [{"prompt": ODD, "reasoning": "one two three", "finish_reason": "length"}, {"x": 1}]
    with any_client:
        any_client.post("/v1/ingest?app=bank", json=rows)
        seams.score(any_workspace)
        any_client.post("/v1/ingest?app=bank", json=[{"prompt": "hi"}])
        for _ in range(2):
            report_drops(any_client, "bank", spool_full=7, unchecked_timeout=2)
    return any_client


def test_any_process_gives_the_figures_of_all_and_promtool_accepts_them(busy, connect):
    other = connect()
    expected = {
        ("traces_received_total", "bank"): 2,
        ("traces_scored_total", "bank"): 1,
        ("traces_waiting", "bank"): 1,
        ("reasoning_words_total", "bank"): 3,
        ("failed_checks_total", "bank", "cut_off"): 1,
        ("rejected_rows", "bank"): 1,
        ("baseline_version", "bank"): 1,
        ("sdk_dropped_calls_total", "bank", "spool_full"): 7,
        ("sdk_dropped_calls_total", "bank", "disk_error"): 0,
        ("sdk_unchecked_calls_total", "bank", "unchecked_timeout"): 2,
        ("http_responses_total", "/v1/ingest", "200"): 2,
        ("part_failing", "api"): 0,
    }
    found = scrape(other)
    assert {key: found.get(key) for key in expected} == expected

    if not shutil.which("promtool"):
        pytest.skip("needs promtool, from Debian's prometheus package")
    text = other.get("/metrics").content
    linted = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (linted.returncode, linted.stderr) == (0, b"")


def test_clients_cannot_make_up_labels(client, monkeypatch):
    monkeypatch.setattr(metrics, "MOST_APPS", 1)
    with client:
        client.post("/v1/ingest?app=real", json=[{"prompt": "hi"}])
        client.post("/v1/ingest?app=madeup", json=[{"prompt": "hi"}])
        report_drops(client, "madeup", madeup=1)
        client.get("/madeup")
        client.get("/docs/madeup")
    assert "madeup" not in client.get("/metrics").text
    found = scrape(client)
    assert found["apps",] == 2
    assert found["sdk_dropped_calls_total", "(other)", "other"] == 1


def test_a_scrape_scans_neither_traces_nor_assessments(workspace):
    client = seams.api_client(workspace)
    client.post("/v1/ingest", json=[{"prompt": "hi"}])
    engine = workspace.database.engine
    plans = []

    @sa.event.listens_for(engine, "before_cursor_execute")
    def explain(connection, cursor, statement, parameters, *_):
        plans.extend(
            row[3] for row in cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)
        )

    scrape(client)
    assert any("totals" in plan for plan in plans)
    assert not [plan for plan in plans if "assessments" in plan or "SCAN traces" in plan]
