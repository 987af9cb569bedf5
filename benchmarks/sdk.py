"""What the SDK costs a service, beside its peers: a watched call, the import and a check.

python -m benchmarks.sdk [calls] [import] [check]
"""

import argparse
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import oodguard
from benchmarks.table import Row, print_table

ROUNDS = 31
CALLS = 300
"""Fewer than any peer's queue holds, so that none gains by dropping."""

QUESTION = "A train leaves at 9:40 and arrives at 13:05. How long is the journey, in minutes?"
REASONING = "From 9:40 to 12:40 is 180 minutes, and 25 more make 205. " * 8
COMPLETION = {
    "object": "chat.completion",
    "model": "reasoner",
    "choices": [
        {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant", "reasoning_content": REASONING, "content": "205"},
        }
    ],
    "usage": {"prompt_tokens": 31, "completion_tokens": 180},
}
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": QUESTION}]
WORKLOADS: dict[str, tuple[Any, Any]] = {
    "text": (QUESTION, f"<think>{REASONING}</think>205"),
    "chat": (CHAT, COMPLETION),
}

Ask = Callable[[Any], Any]


class _Sink(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def sink() -> Iterator[str]:
    """Takes every export, in another process so that it costs the measured one nothing."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Sink) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.terminate()


@dataclass
class Tracer:
    decorate: Callable[[Ask], Ask]
    flush: Callable[[], object]


def opentelemetry(url: str) -> Tracer:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint=f"{url}/v1/traces")))
    tracer = provider.get_tracer("benchmark")

    def as_text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value)

    def decorate(function: Ask) -> Ask:
        def traced(prompt: Any) -> Any:
            with tracer.start_as_current_span("chat") as span:
                span.set_attribute("gen_ai.input.messages", as_text(prompt))
                reply = function(prompt)
                span.set_attribute("gen_ai.output.messages", as_text(reply))
                return reply

        return traced

    return Tracer(decorate, provider.force_flush)


def langfuse(url: str) -> Tracer:
    from langfuse import Langfuse, observe

    client = Langfuse(public_key="pk-benchmark", secret_key="sk-benchmark", base_url=url)
    return Tracer(observe(as_type="generation"), client.flush)


def calls() -> Iterator[Row]:
    with sink() as url:
        os.environ["OODGUARD_URL"] = url
        tracers = {
            "bare": Tracer(lambda function: function, lambda: None),
            "oodguard": Tracer(oodguard.watch, oodguard.flush),
            "OpenTelemetry": opentelemetry(url),
            "langfuse": langfuse(url),
        }
        for workload, (prompt, reply) in WORKLOADS.items():
            added, cpu = _time_tracers(tracers, prompt, reply)
            for peer, bar in (("OpenTelemetry", 0.5), ("langfuse", 0.1)):
                yield _ratio(f"Added to a {workload} call, against {peer}", added, peer, "us", bar)
                yield _ratio("The same in CPU time, with the export", cpu, peer, "us")
        del os.environ["OODGUARD_URL"]


def _time_tracers(
    tracers: Mapping[str, Tracer], prompt: Any, reply: Any
) -> tuple[dict[str, float], dict[str, float]]:
    asks = {name: tracer.decorate(lambda prompt: reply) for name, tracer in tracers.items()}
    wall: dict[str, list[float]] = {name: [] for name in tracers}
    cpu: dict[str, list[float]] = {name: [] for name in tracers}
    for _ in range(ROUNDS):
        for name, ask in asks.items():
            started, cpu_started = time.perf_counter(), time.process_time()
            for _ in range(CALLS):
                ask(prompt)
            wall[name].append((time.perf_counter() - started) / CALLS * 1e6)
            tracers[name].flush()
            cpu[name].append((time.process_time() - cpu_started) / CALLS * 1e6)
    return _over_bare(wall), _over_bare(cpu)


def _over_bare(samples: Mapping[str, list[float]]) -> dict[str, float]:
    medians = _medians(samples)
    return {name: median - medians["bare"] for name, median in medians.items()}


def imports() -> Iterator[Row]:
    statements = {
        "import": "import oodguard",
        "use": "from oodguard import check, context, feedback, flush, watch",
        "peer": "import opentelemetry.sdk.trace",
    }
    with tempfile.TemporaryDirectory() as cache:
        # Both sides load from bytecode, as installed packages do. The first round writes it.
        variables = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        rounds = [
            {name: _milliseconds(statement, variables) for name, statement in statements.items()}
            for _ in range(12)
        ]
    median = {name: statistics.median(each[name] for each in rounds[1:]) for name in statements}
    for name, measure in (("import", "`import oodguard`"), ("use", "Importing all of the SDK")):
        times = {"oodguard": median[name], "peer": median["peer"]}
        yield _ratio(f"{measure}, against the OpenTelemetry SDK", times, "peer", "ms", 1)


def _milliseconds(statement: str, variables: Mapping[str, str]) -> float:
    code = f"from time import perf_counter as now; t = now(); {statement}; print(now() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code], env=variables)) * 1e3


def checks() -> Iterator[Row]:
    from sentence_transformers import SentenceTransformer

    from benchmarks.data import cached_embedder, rows
    from oodguard._core.settings.settings import load_settings
    from oodguard._scoring import baselines, sampling
    from oodguard._scoring.embedding import default_model
    from oodguard._wiring import workspace_for

    prompts = list(dict.fromkeys(row["prompt"] for row in rows("clinc150")))
    random.Random(0).shuffle(prompts)
    queries, usual = prompts[:100], prompts[100:]
    peer = SentenceTransformer(f"sentence-transformers/{default_model.NAME}", device="cpu")
    with workspace_for(load_settings()) as workspace:
        workspace.embedder = cached_embedder()
        for size in (2_000, 20_000):
            app = f"usual-{size}"
            traces = [oodguard.Trace(prompt=prompt) for prompt in usual[:size]]
            baselines.fit(workspace, app, sampling.Sample(traces, "clinc150"))
            wall, cpu = _time_checks(app, peer.encode, queries)
            measure = f"Warm check, baseline of {size:,}, against one encode"
            yield _ratio(measure, wall, "encode", "ms", 0.5)
            yield _ratio("The same in CPU time", cpu, "encode", "ms")


def _time_checks(
    app: str, encode: Ask, queries: list[str]
) -> tuple[dict[str, float], dict[str, float]]:
    def check(prompt: str) -> None:
        if oodguard.check(prompt, app=app).baseline is None:
            raise RuntimeError("The check failed open, so its time means nothing.")

    sides: dict[str, Ask] = {"oodguard": check, "encode": encode}
    wall: dict[str, list[float]] = {name: [] for name in sides}
    cpu: dict[str, list[float]] = {name: [] for name in sides}
    for start in range(0, len(queries), 10):
        for name, ask in sides.items():
            for query in queries[start : start + 10]:
                started, cpu_started = time.perf_counter(), time.process_time()
                ask(query)
                wall[name].append((time.perf_counter() - started) * 1e3)
                cpu[name].append((time.process_time() - cpu_started) * 1e3)
    return _medians(wall), _medians(cpu)


def _medians(samples: Mapping[str, list[float]]) -> dict[str, float]:
    return {name: statistics.median(each) for name, each in samples.items()}


def _ratio(
    measure: str, times: Mapping[str, float], peer: str, unit: str, bar: float | None = None
) -> Row:
    ratio = times["oodguard"] / times[peer]
    figure = f"{ratio:.2f} ({times['oodguard']:.1f} against {times[peer]:.1f} {unit})"
    return Row(measure, figure, f"<= {bar}", ratio <= bar) if bar else Row(measure, figure)


PARTS = {"calls": calls, "import": imports, "check": checks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as home:
        for name in ("URL", "TOKEN", "DISABLED", "DATABASE_URL"):
            os.environ.pop(f"OODGUARD_{name}", None)
        os.environ["OODGUARD_HOME"] = home
        met = print_table("The SDK", (row for part in chosen for row in PARTS[part]()))
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
