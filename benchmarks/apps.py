"""A hundred apps on one worker, against ten: `python -m benchmarks.apps`.

The real worker runs all its jobs in a process of its own, on SQLite, with one embedding thread.
This process stores each call as it falls due, as the API would. `--apps 30 --seconds 10` is a
smaller run.
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import cycle
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.data import cached_embedder
from benchmarks.table import Row, print_table
from benchmarks.traffic import sessions
from oodguard._admin.metrics import measure
from oodguard._admin.status import status
from oodguard._core.settings.settings import FILE_NAME, load_settings
from oodguard._core.workspace import Workspace
from oodguard._drift import watching
from oodguard._drift.drill.faults import Session
from oodguard._drift.episodes.tracker import REMEMBERED
from oodguard._drift.monitors.turns import SESSION_MEMORY, count_turns
from oodguard._drift.store import monitor_states, needs
from oodguard._ingest.store import pending
from oodguard._scoring import baselines
from oodguard._scoring.conformal import archive
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._server.worker import loop
from oodguard._server.worker.jobs import jobs
from oodguard._trace.records import Trace
from oodguard._wiring import workspace_for
from tests import traffic
from tests.processes import Port, wait_for

# Of each ten apps: how many, the data set, its rows that count, and the sessions in a baseline.
_KINDS: list[tuple[int, str, dict[str, object], int]] = [
    (3, "clinc150", {}, 5_000),
    (3, "zeroeval", {"task": "gsm"}, 3_000),
    (2, "mtbench101", {}, 1_000),
    (1, "mtrag", {}, 400),
    (1, "intercode_sql", {"strategy": "react"}, 500),
]
_FEW = 10
_CALLS_A_SECOND = 0.3
"""Of each app. It is thin, so that most batches hold one trace."""
# So that the reviews' and risk's jobs, which rest for 30 s, take their turns.
_SECONDS = 30
_TICK = 0.1
# The watchdog looks only if there is a channel. This one wants no alerts.
_SETTINGS = """
embedding.threads = 1
privacy.retention_days = 90
alerts.channels.unused = {{ type = "slack", url = "{url}", severities = [] }}
"""


@dataclass(frozen=True, slots=True)
class Kind:
    baseline: FittedBaseline
    data: bytes
    live: list[Session]


def kinds() -> list[Kind]:
    """One for each of ten apps. Those that are alike still load a baseline each."""
    found = []
    for copies, dataset, where, size in _KINDS:
        every = sessions(dataset, **where)
        shuffled = [every[n] for n in np.random.default_rng(0).permutation(len(every))]
        calls = [call for session in shuffled[:size] for call in session]
        fitted = fit_baseline(calls, cached_embedder())
        found += [Kind(fitted, archive.to_bytes(fitted), shuffled[size:])] * copies
    return found


def calls_of(kind: Kind, seed: int) -> Iterator[Trace]:
    order = np.random.default_rng(seed).permutation(len(kind.live))
    for number, row in enumerate(cycle(order)):
        for turn, call in enumerate(kind.live[row]):
            session = call.session and f"{seed}-{number}"
            yield replace(call, id=f"{number}-{turn}", session=session, time=datetime.now(UTC))


def serve(home: Path, pipe: Connection) -> None:
    """The worker's process. Asked through the pipe, it says where its CPU time has gone."""
    used = Counter[str]()

    def timed(name: str, work: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any, **named: Any) -> Any:
            began = time.thread_time()
            try:
                return work(*arguments, **named)
            finally:
                used[name] += time.thread_time() - began  # type: ignore[assignment]

        return run

    workspace, stop = workspace_for(load_settings(home)), threading.Event()
    timed_jobs = [replace(job, step=timed(job.name, job.step)) for job in jobs()]
    model = type(workspace.embedder)
    with (
        mock.patch.object(loop, "jobs", return_value=timed_jobs),
        # Each app's step has a thread of its own.
        mock.patch.object(watching, "_step", timed("monitors", vars(watching)["_step"])),
        mock.patch.object(model, "embed", timed("embedder", model.embed)),
    ):
        (worker := threading.Thread(target=loop.run_until, args=(workspace, stop))).start()
        while pipe.recv():
            pipe.send({**used, "all": time.process_time(), "peak": _peak_bytes()})
        stop.set()
        worker.join()


def _peak_bytes() -> int:
    """Not by `getrusage`, which counts what the parent held when it started this process."""
    (line,) = (x for x in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in x)
    return int(line.split()[1]) * 1024


@dataclass(frozen=True, slots=True)
class Platform:
    workspace: Workspace
    sources: dict[str, Iterator[Trace]]
    pipe: Connection

    def reading(self) -> dict[str, float]:
        self.pipe.send(True)
        used: dict[str, float] = self.pipe.recv()
        return used

    def send(self, names: Sequence[str]) -> None:
        for name, calls in Counter(names).items():
            traffic.store(self.workspace, [next(self.sources[name]) for _ in range(calls)], name)

    def settle(self) -> None:
        def all_is_read() -> bool:
            with self.workspace.database.read() as connection:
                behind = needs.of_every_app(connection, datetime.now(UTC))
                return not pending.apps_with_any(connection) and not any(
                    each.saved_to < each.app.position or each.ratings for each in behind
                )

        wait_for(all_is_read, "the monitors to read every trace", seconds=900, pause=1)

    def run(self, calls_a_second: float, seconds: float) -> dict[str, float]:
        """The worker's CPU time for each trace, by part. Calls come at random, as users' do."""
        rng, before, began = np.random.default_rng(0), self.reading(), time.monotonic()
        ticks = rng.poisson(calls_a_second * _TICK, round(seconds / _TICK))
        for tick, due in enumerate(ticks, 1):
            self.send(rng.choice([*self.sources], due).tolist())
            time.sleep(max(0, began + tick * _TICK - time.monotonic()))
        self.settle()
        calls = max(int(ticks.sum()), 1)
        return {part: (x - before.get(part, 0)) / calls for part, x in self.reading().items()}


@contextmanager
def platform(ten: Sequence[Kind], size: int) -> Iterator[Platform]:
    """With every app's baseline loaded, and its monitors' memory full."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (home / FILE_NAME).write_text(_SETTINGS.format(url=stack.enter_context(Port()).url))
        workspace = stack.enter_context(workspace_for(load_settings(home)))
        sources = {}
        for number, kind in zip(range(size), cycle(ten)):
            with mock.patch.object(archive, "to_bytes", return_value=kind.data):
                baselines.save(workspace, f"app-{number}", kind.baseline, "public data")
            sources[f"app-{number}"] = calls_of(kind, number)
        ours, theirs = multiprocessing.Pipe()
        worker = multiprocessing.get_context("spawn").Process(
            target=serve, args=(home, theirs), daemon=True
        )
        worker.start()
        running = Platform(workspace, sources, ours)
        running.send([*sources])
        running.settle()
        for name, kind in zip(sources, cycle(ten)):
            _age(workspace, name, in_sessions=bool(kind.live[0][0].session))
        running.send([*sources])
        running.settle()
        yield running
        ours.send(False)
        worker.join()


def _age(workspace: Workspace, app: str, *, in_sessions: bool) -> None:
    """Fills the monitors' memory of prompts, sessions and places, as some hours of traffic do."""
    keys = np.random.default_rng(0).integers(1, 2**48, (2, 3 * SESSION_MEMORY // 2))
    with workspace.database.write() as connection:
        state = monitor_states.engine_state(connection, app) or {}
        main = state["main"]
        count_turns(main["turns"], keys[0].repeat(3)[: len(keys[1])] * in_sessions, keys[1], 1_000)
        main["places"] = [*range(10**6, 10**6 + REMEMBERED)]
        main["rows"] += REMEMBERED
        monitor_states.claim(connection, app, monitor_states.progress(connection, app).revision)
        monitor_states.save(connection, app, engine=state)


def cpu_of(work: Callable[[Workspace], object], workspace: Workspace) -> float:
    work(workspace)
    began = time.process_time()
    work(workspace)
    return time.process_time() - began


def in_words(used: dict[str, float]) -> str:
    ms = {part: 1e3 * seconds for part, seconds in used.items()}
    scoring = ms["scoring"] - ms["embedder"]
    rest = ms["all"] - ms["scoring"] - ms["monitors"]
    return (
        f"{ms['all']:.1f} ms: embedder {ms['embedder']:.1f}, scoring {scoring:.1f}, "
        f"monitors {ms['monitors']:.1f}, other {rest:.1f}"
    )


def compared(what: str, many: dict[str, float], few: dict[str, float]) -> Iterator[Row]:
    ratio = many["all"] / few["all"]
    yield Row(f"CPU for each trace, {what}", f"{ratio:.2f} times", "<= 1.5", ratio <= 1.5)
    ratio = (many["all"] - many["embedder"]) / (few["all"] - few["embedder"])
    yield Row("The same without the embedder", f"{ratio:.2f} times", "<= 1.5", ratio <= 1.5)


def figures(size: int, rate: float, seconds: float) -> Iterator[Row]:
    ten, total = kinds(), size * rate
    with platform(ten, _FEW) as few:
        thin, thick = few.run(_FEW * rate, seconds), few.run(total, seconds)
    yield Row(f"{_FEW} apps, {_FEW * rate:g} calls a second in all", in_words(thin))
    yield Row(f"{_FEW} apps, {total:g} calls a second", in_words(thick))
    with platform(ten, size) as many:
        spread = many.run(total, seconds)
        yield Row(f"{size} apps, {total:g} calls a second", in_words(spread))
        yield from compared("with the same traffic for each app", spread, thin)
        yield from compared("with the same traffic in all", spread, thick)
        idle = many.run(0, seconds)["all"] / seconds
        peak = many.reading()["peak"] / 1e9
        yield Row(f"The worker's peak memory, {size} apps", f"{peak:.2f} GB", "< 2", peak < 2)
        yield Row("The idle worker", f"{idle:.1%} of a core")
        for name, work in (("`status`", status), ("`/metrics`", measure)):
            yield Row(f"CPU for {name}", f"{1e3 * cpu_of(work, many.workspace):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--apps", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=_SECONDS, help="of each of four phases")
    parser.add_argument("--rate", type=float, default=_CALLS_A_SECOND, help="for each app")
    chosen = parser.parse_args()
    raise SystemExit(not print_table("Apps", figures(chosen.apps, chosen.rate, chosen.seconds)))


if __name__ == "__main__":
    main()
