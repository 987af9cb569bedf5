"""What a turn costs in a conversation of 200 turns, against one of 20, from the decorator on.

python -m benchmarks.conversations [path] [callers]
"""

import argparse
import json
import os
import socket
import statistics
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import uvicorn
from openai.types.chat import ChatCompletionMessage

import oodguard
from benchmarks.data import cached_embedder
from benchmarks.table import Row, print_table
from benchmarks.traffic import sessions
from oodguard._core.settings.settings import load_settings
from oodguard._core.workspace import Workspace
from oodguard._ingest.spool import drain_spool
from oodguard._scoring import baselines, sampling
from oodguard._scoring.assessing import score_pending
from oodguard._sdk import outbox, segments
from oodguard._server.api import create_api
from oodguard._wiring import workspace_for

SHORT, LONG = 20, 200
TURNS = 400
"""On each side in each round, so both say the same things and differ only in their histories."""
ROUNDS = 3
BAR = 2

Messages = list[Any]
Costs = dict[str, float]


@cache
def exchanges() -> list[tuple[str, str]]:
    calls = (call for session in sessions("mtbench101") for call in session)
    return list({call.prompt: call.answer or "" for call in calls}.items())


def converse(
    length: int,
    round_: int,
    *,
    turns: int = TURNS,
    send: Callable[[Messages], Messages] = lambda messages: messages,
    reply: Callable[..., object] = dict,
    after_call: Callable[[], object] = lambda: None,
    at_once: int = 1,
    mask: Callable[[str], str] | None = None,
) -> float:
    """Has conversations of that length through the decorator. Returns the caller's CPU seconds."""
    ask: Callable[[Messages, str], str] = oodguard.watch(mask=mask)(lambda messages, answer: answer)
    chats: dict[int, Messages] = defaultdict(lambda: [{"role": "system", "content": "Be brief."}])
    seconds = 0.0
    for turn in range(turns):
        question, answer = exchanges()[(round_ * turns + turn) % len(exchanges())]
        messages = chats[turn // (length * at_once) * at_once + turn % at_once]
        # Marked, so that no side or round finds another's words in a cache.
        messages.append({"role": "user", "content": f"{question} ({length:03}.{round_}.{turn})"})
        sent, started = send(messages), time.thread_time()
        ask(sent, answer)
        seconds += time.thread_time() - started
        messages.append(reply(role="assistant", content=answer))
        after_call()
    return seconds


@contextmanager
def fresh_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as home:
        os.environ["OODGUARD_HOME"] = home
        yield Path(home)
        outbox.close_all()


def spool_bytes(home: Path) -> int:
    return sum(each.bytes for each in segments.backlog(home))


def database_bytes(workspace: Workspace) -> int:
    workspace.database.empty_log()
    return sum(path.stat().st_size for path in workspace.settings.home.glob("oodguard.db*"))


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


@contextmanager
def served(workspace: Workspace) -> Iterator[None]:
    """The real API on loopback, in this process so that its CPU time counts."""
    with socket.create_server(("127.0.0.1", 0)) as listening:
        server = uvicorn.Server(uvicorn.Config(create_api(workspace), log_level="error"))
        thread = threading.Thread(target=server.run, args=([listening],))
        thread.start()
        os.environ["OODGUARD_URL"] = f"http://127.0.0.1:{listening.getsockname()[1]}"
        try:
            yield
        finally:
            outbox.close_all()
            del os.environ["OODGUARD_URL"]
            server.should_exit = True
            thread.join()


def ship(length: int, round_: int) -> None:
    converse(length, round_)
    if not oodguard.flush(600):
        raise RuntimeError("The server did not take the calls, so their time means nothing.")


def whole_path() -> Iterator[Row]:
    with fresh_home() as home, workspace_for(load_settings()) as workspace:
        embedder, workspace.embedder = workspace.embedder, cached_embedder()
        usual = [call for session in sessions("mtbench101")[-400:] for call in session]
        baselines.fit(workspace, "default", sampling.Sample(usual, "mtbench101"))
        workspace.embedder = embedder

        def locally(length: int, round_: int) -> Costs:
            before = database_bytes(workspace)
            costs = {"Caller's time, µs": converse(length, round_) * 1e6}
            costs["Spool, bytes"] = spool_bytes(home)
            costs["Draining, µs"] = cpu_seconds(partial(drain_spool, workspace)) * 1e6
            costs["Scoring, µs"] = cpu_seconds(partial(score_pending, workspace)) * 1e6
            return costs | {"Database, bytes": database_bytes(workspace) - before}

        def over_http(length: int, round_: int) -> Costs:
            seconds = cpu_seconds(partial(ship, length, ROUNDS + round_))
            return {"Calling, shipping and storing over HTTP, µs": seconds * 1e6}

        yield from compared(locally, TURNS, BAR)
        with served(workspace):
            yield from compared(over_http, TURNS, BAR)


def callers() -> Iterator[Row]:
    """Other ways of holding a conversation."""

    def side(name: str, length: int, round_: int, **how: Any) -> Costs:
        with fresh_home() as home:
            seconds = converse(length, round_, **how)
            return {f"{name}: time, µs": seconds * 1e6, f"{name}: spool, bytes": spool_bytes(home)}

    def paced(length: int, round_: int) -> Costs:
        with fresh_home() as home, workspace_for(load_settings()) as workspace:
            sizes: list[int] = []

            def drain() -> None:
                sizes.append(spool_bytes(home))
                drain_spool(workspace)

            seconds = cpu_seconds(partial(converse, length, round_, turns=LONG, after_call=drain))
        name = "Drained after every call"
        return {f"{name}: time with draining, µs": seconds * 1e6, f"{name}: bytes": sum(sizes)}

    ways: dict[str, dict[str, Any]] = {
        "Parsed afresh from JSON": {"send": lambda messages: json.loads(json.dumps(messages))},
        "With openai's objects": {"reply": ChatCompletionMessage},
        "Masked": {"mask": str.swapcase},
        "A window of 41 messages": {"send": lambda messages: messages[:1] + messages[1:][-41:]},
        "50 at once": {"at_once": 50, "turns": 50 * LONG},
    }
    for name, how in ways.items():
        yield from compared(partial(side, name, **how), how.get("turns", TURNS), BAR)
    yield from compared(paced, LONG, None)


def compared(side: Callable[[int, int], Costs], turns: int, bar: float | None) -> Iterator[Row]:
    rounds = [(side(SHORT, round_), side(LONG, round_)) for round_ in range(ROUNDS)]
    for name in rounds[0][0]:
        short, long = (_median(sides, name) / turns for sides in zip(*rounds, strict=True))
        figure = f"{long / short:.2f} ({long:,.0f} against {short:,.0f})"
        yield Row(name, figure, f"<= {bar}", long <= bar * short) if bar else Row(name, figure)


def _median(costs: Sequence[Costs], name: str) -> float:
    return statistics.median(each[name] for each in costs)


PARTS = {"path": whole_path, "callers": callers}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in ("URL", "TOKEN", "DISABLED", "DATABASE_URL"):
        os.environ.pop(f"OODGUARD_{name}", None)
    rows = (row for part in chosen for row in PARTS[part]())
    sys.exit(0 if print_table("A long conversation", rows) else 1)


if __name__ == "__main__":
    main()
