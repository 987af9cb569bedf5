"""Peak memory and CPU time of the real commands on very large rows: `python -m benchmarks.memory`.

Each command has a process of its own, and runs on the same questions with and without the long
text. By default it fits and scores 5,000 rows behind one system prompt of 400 kB. `--ways`,
`--layouts` and `--formats` choose others, and `--rows 500` is a quick try. It needs Linux.
"""

import argparse
import csv
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

import httpx

from benchmarks.data import rows
from benchmarks.table import Row, print_table
from oodguard._core.batches import batches
from tests.processes import RUN_API, Port, wait_for

MOST_MEGABYTES = 1_000
CHARACTERS = 400_000
_TURNS = 4
_FOUND = 1  # The exit code for drift, an incident or a missed fault.
_ROWS_A_REQUEST = 25

Fields = dict[str, Any]


@cache
def _prose() -> str:
    return " ".join(row["prompt"] for row in rows("gsm8k")).encode("ascii", "ignore").decode() * 20


def _own_text(number: int) -> str:
    """It starts at another place in each row."""
    start = random.Random(number).randrange(len(_prose()) - CHARACTERS)
    return _prose()[start : start + CHARACTERS]


def _shared() -> str:
    return _prose()[:CHARACTERS]


def _personal(number: int) -> str:
    day = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days=number)
    return f"Today is {day:%Y-%m-%d}, and the user is customer {number}.\n{_shared()}"


def _with_a_result(number: int, asked: str) -> Fields:
    call = {"id": "c1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": asked},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": _own_text(number)},
    ]
    return {"messages": messages}


def _in_messages(number: int, asked: str) -> Fields:
    turns = [("system", _shared()), ("user", asked)]
    return {"messages": [{"role": role, "content": text} for role, text in turns]}


LAYOUTS: dict[str, Callable[[int, str], Fields]] = {
    "none": lambda n, asked: {"prompt": asked},
    "system": lambda n, asked: {"system": _shared(), "prompt": asked},
    "messages": _in_messages,
    "context": lambda n, asked: {"context": _shared(), "prompt": asked},
    "template": lambda n, asked: {"prompt": f"{_shared()}\n\n{asked}"},
    "dated-system": lambda n, asked: {"system": _personal(n), "prompt": asked},
    "dated-template": lambda n, asked: {"prompt": f"{_personal(n)}\n\n{asked}"},
    "reasoning": lambda n, asked: {"prompt": asked, "reasoning": _own_text(n)},
    "passages": lambda n, asked: {"prompt": asked, "passages": [_own_text(n)]},
    "tool-results": _with_a_result,
}


def records(layout: str, count: int) -> Iterator[Fields]:
    """Those of the last few hours, in short sessions."""
    usual = [row["prompt"] for row in rows("clinc150") if not row["ood"]]
    start = datetime.now(UTC) - timedelta(seconds=count)
    for number, asked in enumerate(random.Random(0).sample(usual, count)):
        yield {
            "id": str(number),
            "time": (start + timedelta(seconds=number)).isoformat(),
            "session": f"s{number // _TURNS}",
            "user": f"u{number // _TURNS % 10}",
            "answer": f"Here is how to {asked}.",
        } | LAYOUTS[layout](number, asked)


def write(path: Path, layout: str, count: int) -> None:
    given = records(layout, count)
    if path.suffix == ".parquet":
        import pyarrow
        import pyarrow.parquet

        tables = (pyarrow.Table.from_pylist(each) for each in batches(given, 500, lambda _: 0))
        with pyarrow.parquet.ParquetWriter(path, (first := next(tables)).schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
        return
    with path.open("w", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(each) + "\n" for each in given)
            return
        csv.writer(file).writerow(next(records(layout, 1)))
        for each in given:
            cells = (cell if isinstance(cell, str) else json.dumps(cell) for cell in each.values())
            csv.writer(file).writerow(cells)


def parsed(path: Path) -> Iterator[Fields]:
    """As a plain script would read it."""
    if path.suffix == ".parquet":
        import pyarrow.parquet

        for batch in pyarrow.parquet.ParquetFile(path).iter_batches(32):
            yield from batch.to_pylist()
        return
    csv.field_size_limit(10 * CHARACTERS)
    with path.open(newline="") as file:
        yield from map(json.loads, file) if path.suffix == ".jsonl" else csv.DictReader(file)


def notebook(path: Path) -> None:
    import oodguard

    oodguard.Baseline.fit(parsed(path)).save(saved := path.with_suffix(".baseline"))
    baseline = oodguard.Baseline.load(saved)
    baseline.score(parsed(path))
    baseline.drift(parsed(path))


def application(path: Path) -> None:
    """Leaves its calls in the spool."""
    import oodguard

    @oodguard.watch(prompt="messages")
    def ask(messages: list[Fields], reply: Fields) -> Fields:
        return reply

    for row in parsed(path):
        turns = [("system", row.get("system")), ("user", row.get("prompt"))]
        messages = [{"role": role, "content": text} for role, text in turns if text]
        with oodguard.context(
            **{k: row[k] for k in ("session", "context", "passages") if k in row}
        ):
            reply = {"answer": row["answer"], "reasoning": row.get("reasoning")}
            ask(row.get("messages", messages), reply)


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


class Run:
    """Processes that work on one log, in one data folder."""

    def __init__(self, path: Path, home: Path) -> None:
        self.path, self._log = path, home.with_suffix(".log")
        self._env = os.environ | {"OODGUARD_HOME": str(home), "OODGUARD_SPOOL_MB": "10000"}

    def command(self, line: str) -> Cost:
        return self.end(self.start("-m", "oodguard", *line.format(file=self.path).split()), _FOUND)

    def call(self, function: str) -> Cost:
        """`function` is Python, with this module as `m` and the log as `path`."""
        given = f"import benchmarks.memory as m; path = m.Path({str(self.path)!r})"
        return self.end(self.start("-c", f"{given}; {function}"))

    def start(self, *arguments: str, **env: str) -> "subprocess.Popen[bytes]":
        with self._log.open("ab") as log:
            command = [sys.executable, *arguments]
            return subprocess.Popen(
                command, env=self._env | env, stdout=subprocess.DEVNULL, stderr=log
            )

    def end(self, process: "subprocess.Popen[bytes]", may_end_with: int = 0) -> Cost:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, may_end_with):
            raise SystemExit(f"{process.args!r} failed:\n{self._log.read_text()[-3_000:]}")
        return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)


def _fit_and_score(run: Run) -> Iterator[tuple[str, Cost]]:
    yield "baseline fit FILE", run.command("baseline fit {file}")
    yield "score", run.command("score {file} --json")


def _files(run: Run) -> Iterator[tuple[str, Cost]]:
    run.command("baseline fit {file}")
    yield "drift FILE", run.command("drift {file}")
    yield "backtest", run.command("backtest {file}")
    yield "drill", run.command("drill {file} --fault new_topic")


def _stored(run: Run) -> Iterator[tuple[str, Cost]]:
    yield "ingest", run.command("ingest {file}")
    yield "worker, with the automatic baseline", run.command("worker --once")
    yield "baseline fit, of stored traces", run.command("baseline fit")
    for line in ("rescore", "drift", "export", "report", "forget --user u1 --yes"):
        yield line.partition(" ")[0], run.command(line)


def _api(run: Run) -> Iterator[tuple[str, Cost]]:
    with Port() as port, httpx.Client(base_url=port.url, trust_env=False, timeout=600) as client:
        api = run.start("-c", RUN_API, OODGUARD_SERVER__PORT=str(port.number))
        try:
            wait_for(lambda: _is_ready(client), "the API")
            for batch in batches(parsed(run.path), _ROWS_A_REQUEST, lambda _: 0):
                client.post("/v1/ingest", json=batch).raise_for_status()
        finally:
            api.terminate()
    yield "the API", run.end(api, -signal.SIGTERM)
    yield "worker, behind the API", run.command("worker --once")


def _is_ready(client: httpx.Client) -> bool:
    try:
        return client.get("/readyz").is_success
    except httpx.TransportError:
        return False


def _spool(run: Run) -> Iterator[tuple[str, Cost]]:
    run.call("m.application(path)")
    yield "worker, behind the spool", run.command("worker --once")


def _notebook(run: Run) -> Iterator[tuple[str, Cost]]:
    yield "Baseline: fit, save, load, score and drift", run.call("m.notebook(path)")


WAYS = {
    "fit-and-score": _fit_and_score,
    "files": _files,
    "stored": _stored,
    "api": _api,
    "spool": _spool,
    "notebook": _notebook,
}


def costs(folder: Path, layout: str, count: int, ways: Iterable[str]) -> Iterator[tuple[str, Cost]]:
    """`folder` has the format's suffix. The first is that of a plain script's reading."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        run = Run(path := Path(scratch, f"log{folder.suffix}"), Path(scratch, "writing"))
        run.call(f"m.write(path, {layout!r}, {count})")
        started = time.process_time()
        sum(1 for _ in parsed(path))
        yield "reading", Cost(time.process_time() - started, 0)
        for way in ways:
            yield from WAYS[way](Run(path, Path(scratch, way)))


def measure(folder: Path, layouts: list[str], count: int, ways: list[str]) -> Iterator[Row]:
    plain = dict(costs(folder, "none", count, ways))
    for layout in layouts:
        for name, cost in costs(folder, layout, count, ways):
            if name == "reading":
                yield Row(f"{layout}: parsing the file in a plain script", f"{cost.seconds:.0f} s")
                continue
            without = f"{plain[name].megabytes:,.0f} MB and {plain[name].seconds:.0f} s"
            figure = f"{cost.megabytes:,.0f} MB and {cost.seconds:.0f} s, against {without}"
            yield Row(f"{layout}: {name}", figure, "< 1 GB", cost.megabytes < MOST_MEGABYTES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000)
    parser.add_argument("--ways", nargs="+", choices=[*WAYS], default=["fit-and-score"])
    parser.add_argument("--layouts", nargs="+", choices=[*LAYOUTS], default=["system"])
    parser.add_argument("--formats", nargs="+", choices=["jsonl", "csv", "parquet"])
    options, met = parser.parse_args(), True
    for name in options.formats or ["jsonl"]:
        with tempfile.TemporaryDirectory(suffix=f".{name}") as folder:
            title = f"{options.rows:,} rows of {CHARACTERS // 1_000} kB, as {name}"
            met &= print_table(
                title, measure(Path(folder), options.layouts, options.rows, options.ways)
            )
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
