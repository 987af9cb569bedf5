"""From a file or a socket to stored scores, against release 0.1.0 and against a plain script.

python -m benchmarks.pipeline [short] [long] [reasoning] [--cores N] [--clock cpu] [--scale 0.25]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from threadpoolctl import threadpool_limits

from benchmarks.data import cached_embedder, rows
from benchmarks.releases import TODAY, Peer, command, environment, first_release
from benchmarks.table import Row, print_table

ROUNDS = 4
BARS = {"default": 1.7, "screened": 1.5}
"""By app: how many times as fast as 0.1.0."""
_WARM_UP_ROWS = 32

Call = Mapping[str, str]
Side = Callable[[Sequence[Call]], Mapping[str, Any]]
"""Stores and scores the calls, and says what that took, as `peer.Release` does."""


@dataclass(frozen=True, slots=True)
class Workload:
    title: str
    dataset: str
    baseline: int
    rows_a_round: int
    columns: tuple[str, ...] = ("prompt",)

    def calls(self) -> list[Call]:
        """With distinct prompts, since oodguard would embed a repeated one only once."""
        found = {row["prompt"]: row for row in rows(self.dataset)}
        order = random.Random(0).sample(sorted(found), len(found))
        return [{name: found[prompt][name] or "" for name in self.columns} for prompt in order]


WORKLOADS = {
    "short": Workload("Short prompts", "clinc150", 5_000, 512),
    "long": Workload("Long prompts", "gsm8k", 5_000, 128),
    "reasoning": Workload(
        "With reasoning", "zeroeval", 1_000, 64, ("prompt", "reasoning", "answer")
    ),
}


def write_lines(path: Path, calls: Sequence[Call]) -> Path:
    path.write_text("".join(json.dumps(call) + "\n" for call in calls))
    return path


def _new_file(folder: Path) -> Path:
    """A name is never used twice, or `ingest` would take the file for a log that it knows."""
    return folder / f"{time.monotonic_ns()}.jsonl"


def from_file(peer: Peer, app: str, calls: Sequence[Call]) -> Any:
    return peer.call("file", app, write_lines(_new_file(peer.home), calls))


def from_spool(peer: Peer, app: str, calls: Sequence[Call]) -> Any:
    return peer.call("spool", app, write_lines(_new_file(peer.home), calls))


def from_rows(peer: Peer, app: str, calls: Sequence[Call]) -> Any:
    (body := _new_file(peer.home)).write_text(json.dumps({"app": app, "traces": calls}))
    return peer.call("post", app, body, "/v1/ingest", "application/json")


def from_spans(peer: Peer, app: str, calls: Sequence[Call]) -> Any:
    export = ExportTraceServiceRequest()
    service = export.resource_spans.add()
    service.resource.attributes.add(key="service.name").value.string_value = app
    spans = service.scope_spans.add().spans
    for call in calls:
        span = spans.add(trace_id=os.urandom(16), span_id=os.urandom(8), name="chat")
        span.start_time_unix_nano = span.end_time_unix_nano = time.time_ns()
        asked = [{"type": "text", "content": call["prompt"]}]
        replied = [
            {"type": "reasoning", "content": call["reasoning"]},
            {"type": "text", "content": call["answer"]},
        ]
        for key, value in {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps([{"role": "user", "parts": asked}]),
            "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": replied}]),
        }.items():
            span.attributes.add(key=key).value.string_value = value
    (body := _new_file(peer.home)).write_bytes(export.SerializeToString())
    return peer.call("post", app, body, "/v1/traces", "application/x-protobuf")


OTHER_WAYS_IN = {"POST /v1/ingest": from_rows, "POST /v1/traces": from_spans, "spool": from_spool}


def plain_side(folder: Path, usual: Sequence[Call]) -> Side:
    from benchmarks.plain_script import PlainScript  # torch reads its threads when it is imported.

    np.save(folder / "usual.npy", cached_embedder().embed([call["prompt"] for call in usual]))
    script = PlainScript(folder)

    def side(calls: Sequence[Call]) -> Mapping[str, Any]:
        path = write_lines(_new_file(folder), calls)
        wall, cpu = time.perf_counter(), time.process_time()
        script(path)
        whole = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
        return {"rows": len(calls), "whole": whole, "embedding": whole}

    return side


def milliseconds(
    sides: Mapping[Any, Side], live: Iterator[Call], size: int, clock: str
) -> Mapping[Any, float]:
    """For a row, by side and by "whole" or "embedding". The sides take turns on the same calls."""
    first, taken = [*islice(live, _WARM_UP_ROWS)], defaultdict[Any, float](float)
    for side in sides.values():
        side(first)
    for _ in range(ROUNDS):
        calls = [*islice(live, size)]
        for name, side in sides.items():
            if (result := side(calls))["rows"] != size:
                raise RuntimeError(f"{name} did not score every row, so the time means nothing.")
            for part in ("whole", "embedding"):
                taken[name, part] += result[part][clock] * 1e3 / (ROUNDS * size)
    return taken


def compared(taken: Mapping[Any, float], app: str) -> tuple[float, str]:
    old, new = taken[("old", app), "whole"], taken[("new", app), "whole"]
    embedding = taken[("new", app), "embedding"]
    figure = (
        f"{old / new:.2f} times ({new:.2f} against {old:.2f} ms a row); {embedding / new:.0%} in "
        f"the embedder, and the rest {new - embedding:.2f} against "
        f"{old - taken[('old', app), 'embedding']:.2f} ms"
    )
    if plain := taken["plain", "whole"]:
        figure += f"; {plain / new:.2f} times the plain script ({plain:.2f} ms)"
    return old / new, figure


def as_commands(peers: Mapping[str, Peer], folder: Path, calls: Sequence[Call]) -> Row:
    """Each side in a new process, with its imports and the loading of its model."""

    def seconds(run: Callable[..., object], *arguments: Any, **options: Any) -> float:
        started = time.perf_counter()
        run(*arguments, **options)
        return time.perf_counter() - started

    path = write_lines(_new_file(folder), calls)
    old, new = (seconds(command, peer.tree, peer.home, "ingest", path) for peer in peers.values())
    script = [sys.executable, "-m", "benchmarks.plain_script", folder, path]
    variables = environment(TODAY, folder)
    plain = seconds(subprocess.run, script, env=variables, check=True, capture_output=True)
    return Row(
        f"{len(calls):,} of them as a whole command, with start-up",
        f"{old / new:.2f} times ({new:.1f} against {old:.1f} s); {plain / new:.2f} times the "
        f"plain script ({plain:.1f} s)",
    )


def measure(workload: Workload, folder: Path, scale: float, clock: str) -> Iterator[Row]:
    live, size = iter(workload.calls()), round(workload.rows_a_round * scale)
    usual = [*islice(live, round(workload.baseline * scale))]
    has_bars = "reasoning" not in workload.columns
    with Peer(first_release(), folder / "old") as old, Peer(TODAY, folder / "new") as new:
        peers = {"old": old, "new": new}
        sides: dict[Any, Side] = {"plain": plain_side(folder, usual)}
        for app in BARS:
            for name, peer in peers.items():
                peer.call("fit", app, write_lines(folder / "usual.jsonl", usual), app == "screened")
                sides[name, app] = partial(from_file, peer, app)
        taken = milliseconds(sides, live, size, clock)
        for app, bar in BARS.items():
            ratio, figure = compared(taken, app)
            title = workload.title + (", with the screen" if app == "screened" else "")
            yield Row(title, figure, f">= {bar}", ratio >= bar) if has_bars else Row(title, figure)
        if workload is WORKLOADS["short"] and clock == "wall":
            yield as_commands(peers, folder, [*islice(live, ROUNDS * size)])
        for way, send in {} if has_bars else OTHER_WAYS_IN.items():
            sides = {(name, "default"): partial(send, peers[name], "default") for name in peers}
            _, figure = compared(milliseconds(sides, live, size, clock), "default")
            yield Row(f"{workload.title}, by {way}", figure)


def has_vnni() -> str:
    with suppress(OSError):
        return "yes" if "vnni" in Path("/proc/cpuinfo").read_text() else "no"
    return "unknown"


def keep_to(cores: int) -> None:
    """This process and its children, so that no side gains by a thread of its own."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(cores)))
    threadpool_limits(cores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=" or ".join(WORKLOADS))
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu, if busy")
    parser.add_argument("--scale", type=float, default=1.0, help="of the baselines and the files")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(unknown)}")
    keep_to(options.cores)

    def every_row() -> Iterator[Row]:
        for name in options.workloads or WORKLOADS:
            with tempfile.TemporaryDirectory() as folder:
                yield from measure(WORKLOADS[name], Path(folder), options.scale, options.clock)

    title = f"To stored scores, against 0.1.0. Cores: {options.cores}. VNNI: {has_vnni()}"
    sys.exit(0 if print_table(title, every_row()) else 1)


if __name__ == "__main__":
    main()
