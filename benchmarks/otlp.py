"""OTLP, from the socket to the stored trace, against 0.1.0: `python -m benchmarks.otlp`.

Each side is its own `oodguard serve --only api` on SQLite. They are sent the same exports in turn,
and the figure is the CPU time of a side's processes.
"""

import argparse
import json
import random
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import httpx

from benchmarks.releases import FIRST_COMMIT, TODAY, environment, tree_of
from benchmarks.table import Row, print_table
from benchmarks.workers import cpu_seconds
from tests.processes import Port, Process, wait_for
from tests.server.otlp import JSON, PROTOBUF, protobuf

Span = dict[str, Any]

# An SDK's batch processor sends this many at most.
BATCH = 512
_SYSTEM = "You are the help desk of a shop. Look the order up before you answer. " * 15


def _words(rng: random.Random, count: int) -> str:
    return " ".join("".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 8))) for _ in range(count))


def _span(rng: random.Random, trace: str, at: int, attributes: dict[str, Any], **more: str) -> Span:
    times = {"startTimeUnixNano": str(at), "endTimeUnixNano": str(at + 10**8)}
    ids = {"traceId": trace, "spanId": rng.randbytes(8).hex()}
    listed = [
        {"key": name, "value": {"stringValue" if isinstance(value, str) else "intValue": value}}
        for name, value in attributes.items()
    ]
    return {"name": "work", "attributes": listed, **ids, **times, **more}


def calls(rng: random.Random, aside: str = "") -> Iterator[Span]:
    """A question and its answer in GenAI's convention, each in a trace of its own."""

    def said(role: str, text: str) -> str:
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    while True:
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "small",
            "gen_ai.input.messages": said("user", _words(rng, 20) + aside),
            "gen_ai.output.messages": said("assistant", _words(rng, 80)),
            "gen_ai.usage.input_tokens": 30,
            "gen_ai.usage.output_tokens": 110,
        }
        yield _span(rng, rng.randbytes(16).hex(), time.time_ns(), attributes)


def runs(rng: random.Random) -> Iterator[Span]:
    """An agent's three calls, two tools and root, in OpenInference's convention."""
    while True:
        trace, start = rng.randbytes(16).hex(), time.time_ns()
        owners = {"openinference.span.kind": "AGENT", "session.id": trace, "user.id": trace[:2]}
        root = _span(rng, trace, start, owners, endTimeUnixNano=str(start + 10**9))
        messages = [{"role": "system", "content": _SYSTEM}]
        messages.append({"role": "user", "content": _words(rng, 20)})
        for turn in range(3):
            reply = {"role": "assistant", "content": _words(rng, 40)}
            if turn < 2:
                used = {"id": f"c{turn}", "function.name": "look", "function.arguments": "{}"}
                reply |= {f"tool_calls.0.tool_call.{name}": each for name, each in used.items()}
            attributes = {"openinference.span.kind": "LLM", "llm.model_name": "small"} | {
                f"llm.{side}_messages.{place}.message.{name}": value
                for side, listed in (("input", messages), ("output", [reply]))
                for place, message in enumerate(listed)
                for name, value in message.items()
            }
            at, result = start + turn * 3 * 10**8, _words(rng, 60)
            yield _span(rng, trace, at, attributes, parentSpanId=root["spanId"])
            if turn < 2:
                tool = {"openinference.span.kind": "TOOL", "tool.name": "look"}
                tool["output.value"] = result
                yield _span(rng, trace, at + 10**8, tool, parentSpanId=root["spanId"])
                messages += [reply, {"role": "tool", "content": result, "tool_call_id": f"c{turn}"}]
        yield root


TRAFFIC: dict[str, tuple[Callable[[random.Random], Iterator[Span]], str, int]] = {
    "Single calls, protobuf": (calls, PROTOBUF, BATCH),
    "Single calls, JSON": (calls, JSON, BATCH),
    "Single calls, 10 to an export": (calls, PROTOBUF, 10),
    "Calls that name a password": (lambda rng: calls(rng, " password: tulip77"), PROTOBUF, BATCH),
    "Agents' runs": (runs, PROTOBUF, BATCH),
}


def body_of(spans: list[Span], encoding: str) -> bytes:
    if encoding == PROTOBUF:
        return protobuf(spans, apart=False)
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


class Side:
    def __init__(self, tree: Path, stack: ExitStack) -> None:
        self._home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        port = stack.enter_context(Port())
        line = ("-P", "-m", "oodguard", "serve", "--only", "api", "--port", str(port.number))
        server = Process(self._home / "log", *line, env=environment(tree, self._home))
        stack.enter_context(server)
        stack.callback(server.stop)
        wait_for(lambda: "The API is at" in server.output or not server.running, "the API")
        assert server.running, server.output
        self._pid = server.pid
        self._client = stack.enter_context(
            httpx.Client(base_url=port.url, timeout=120, trust_env=False)
        )

    def seconds_a_call(self, bodies: list[bytes], encoding: str, app: str) -> float:
        stored, began = self._stored(), cpu_seconds(self._pid)
        for body in bodies:
            url, headers = f"/v1/traces?app={app}", {"content-type": encoding}
            self._client.post(url, content=body, headers=headers).raise_for_status()
        return (cpu_seconds(self._pid) - began) / (self._stored() - stored)

    def _stored(self) -> int:
        with closing(sqlite3.connect(self._home / "oodguard.db")) as database:
            return int(database.execute("SELECT count(*) FROM traces").fetchone()[0])


def rows(commits: list[str], rounds: int) -> Iterator[Row]:
    with ExitStack() as stack:
        sides = [Side(tree, stack) for tree in (TODAY, *map(tree_of, commits))]
        for number, (name, (make, encoding, batch)) in enumerate(TRAFFIC.items()):
            spans, taken = make(random.Random(number)), []
            for _ in range(rounds + 1):  # The first loads what the route needs.
                bodies = [body_of([*islice(spans, batch)], encoding) for _ in range(BATCH // batch)]
                taken.append(
                    [side.seconds_a_call(bodies, encoding, f"a{number}") for side in sides]
                )
            # Within a round, since the machine's speed changes between them.
            ratios = (
                f"{median(each[0] / each[side] for each in taken[1:]):.2f} of {commit}"
                for side, commit in enumerate(commits, start=1)
            )
            today = median(each[0] for each in taken[1:])
            yield Row(name, f"{today * 1e3:.2f} ms; {', '.join(ratios)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", nargs="+", default=[FIRST_COMMIT], metavar="COMMIT")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    print_table("OTLP: CPU time for each stored call", rows(options.against, options.rounds))


if __name__ == "__main__":
    main()
