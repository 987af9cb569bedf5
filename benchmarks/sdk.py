"""What the SDK costs a service, beside its peers: a watched call, the import and a check.

python -m benchmarks.sdk [calls] [import] [check] [--rounds N] [--only WORDS]
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import oodguard
from benchmarks.decorator import Ask, calls
from benchmarks.table import Row, print_table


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="any of calls, import, check")
    parser.add_argument("--rounds", type=int, default=9, help="for each way of calling")
    parser.add_argument("--only", default="", help="the ways of calling whose names have this")
    options = parser.parse_args()
    parts: dict[str, Callable[[], Iterator[Row]]] = {
        "calls": partial(calls, options.rounds, options.only),
        "import": imports,
        "check": checks,
    }
    chosen = options.parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as home:
        for name in ("URL", "TOKEN", "DISABLED", "DATABASE_URL"):
            os.environ.pop(f"OODGUARD_{name}", None)
        os.environ["OODGUARD_HOME"] = home
        met = print_table("The SDK", (row for part in chosen for row in parts[part]()))
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
