"""The real server process, with real clients."""

import json
import shutil
import socket

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from oodguard._core.settings.server import ServerSettings
from oodguard._server.run import listen
from tests import seams
from tests.processes import Api
from tests.seams import stored


@pytest.fixture
def api(workspace, port, tmp_path):
    with Api(tmp_path / "api.log", port) as running:
        yield running


def export_a_call(api, secret, compression):
    exporter = OTLPSpanExporter(
        f"{api.url}/v1/traces",
        headers={"Authorization": f"Bearer {secret}"},
        compression=compression,
        timeout=120,
    )
    provider = TracerProvider(resource=Resource({"oodguard.app": "maths"}))
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer(__name__)
    asked = [{"role": "user", "parts": [{"type": "text", "content": "17 * 23?"}]}]
    parts = [{"type": "reasoning", "content": "340 + 51"}, {"type": "text", "content": "391"}]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(asked),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}]),
    }
    with (
        tracer.start_as_current_span("GET /ask"),
        tracer.start_as_current_span("chat", attributes=attributes) as span,
    ):
        ids = span.get_span_context()
    provider.force_flush(120_000)
    provider.shutdown()
    return f"{ids.trace_id:032x}-{ids.span_id:016x}"


def test_the_opentelemetry_sdk_exports_and_no_secret_is_logged(api, workspace):
    secret = seams.new_token(workspace, "tracer", "ingest")
    compressions = (Compression.NoCompression, Compression.Gzip, Compression.Deflate)
    ids = [export_a_call(api, secret, compression) for compression in compressions]
    found = [(t.id, t.prompt, t.reasoning, t.answer) for t in stored(workspace, "maths")]
    assert found == [(each, "17 * 23?", "340 + 51", "391") for each in ids]

    with httpx.Client(base_url=api.url, trust_env=False, timeout=120) as client:
        assert client.get(f"/metrics?token={secret}").status_code == 401
        client.headers["authorization"] = f"Bearer {secret}"
        too_large = client.post("/v1/ingest", json=["x" * 33 * 2**20])
        assert too_large.status_code == 413
    assert api.stop() == 0
    assert api.url in api.output
    assert secret not in api.output
    assert "Traceback" not in api.output


@pytest.mark.slow
def test_the_page_works_in_a_browser_and_asks_no_other_host(api, workspace):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Debian's chromium")
    asked, complaints = [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(120_000)
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
        page.goto(api.url)
        page.get_by_text("/v1/ingest").click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response("**/v1/ingest*") as response:
            page.get_by_role("button", name="Execute").click()
        assert response.value.status == 200
    assert [trace.id for trace in stored(workspace, "support")] == ["t1"]
    assert [url for url in asked if not url.startswith((api.url, "data:"))] == []
    assert complaints == []


def test_a_port_that_is_taken_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken, seams.refused("--port"):
        listen(ServerSettings(port=taken.getsockname()[1]))


def test_with_the_database_away_it_is_alive_but_not_ready(connect, port):
    client = connect(database_url=f"postgresql://me:hunter2@127.0.0.1:{port.number}/none")
    assert client.get("/healthz").status_code == 200
    for reply in (client.get("/readyz"), client.post("/v1/ingest", json=[])):
        assert reply.status_code == 503
        assert "hunter2" not in reply.text
        assert str(port.number) not in reply.text, "strangers are not told where the database is"
