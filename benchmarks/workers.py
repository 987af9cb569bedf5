"""Two workers on PostgreSQL against one: `python -m benchmarks.workers`.

Real `oodguard worker` processes, with one embedding thread each, drain one app's backlog of short
prompts: one alone, then two, then one again, so that a change in the machine's load cancels out.
It needs Linux, and two idle cores.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import starmap
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.data import cached_embedder, rows
from benchmarks.table import Row, print_table
from oodguard._core.settings.settings import load_settings
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._drift.watching import run_monitors
from oodguard._ingest.store import pending
from oodguard._scoring import assessing, baselines
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._trace.records import Trace
from oodguard._wiring import workspace_for
from tests import traffic
from tests.postgres import Cluster
from tests.processes import Process, wait_for, worker

_APP = "default"
_BASELINE, _BACKLOG = 1_000, 20_000
_PHASE_SECONDS = 6


def position(workspace: Workspace) -> int:
    with workspace.database.read() as connection:
        app = apps.find(connection, _APP)
        assert app
        assert pending.has_waiting(connection, _APP), "The backlog ran out."
    return app.position


def next_commit(workspace: Workspace) -> int:
    """A phase begins and ends with one, since scores become visible a batch at a time."""
    before = position(workspace)
    wait_for(lambda: position(workspace) > before, "a batch to be scored", pause=0.1)
    return position(workspace)


def cpu_seconds(pid: int) -> float:
    """Its own, and that of its children, living or not."""
    try:
        times = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    own = sum(map(int, times)) / os.sysconf("SC_CLK_TCK")
    return own + sum(cpu_seconds(int(child)) for child in children)


def phase(workspace: Workspace, cluster: Cluster, workers: list[Process]) -> dict[str, float]:
    def reading() -> dict[str, float]:
        return {
            "traces": next_commit(workspace),
            "seconds": time.monotonic(),
            "workers": sum(cpu_seconds(each.pid) for each in workers),
            "postgres": cpu_seconds(cluster.pid),
        }

    start = reading()
    time.sleep(_PHASE_SECONDS)
    return {name: value - start[name] for name, value in reading().items()}


def describe(used: dict[str, float]) -> str:
    cores = (used["workers"] + used["postgres"]) / used["seconds"]
    worker_ms, postgres_ms = (1e3 * used[part] / used["traces"] for part in ("workers", "postgres"))
    return (
        f"{used['traces'] / used['seconds']:.0f} traces a second on {cores:.2f} cores; "
        f"for each, {worker_ms:.2f} ms in the worker and {postgres_ms:.2f} ms in PostgreSQL"
    )


def fill(workspace: Workspace) -> Row:
    prompts = [Trace(prompt=row["prompt"]) for row in rows("clinc150")]
    fitted = fit_baseline(prompts[::20][:_BASELINE], cached_embedder())
    baselines.save(workspace, _APP, fitted, "clinc150")
    began = time.process_time()
    added = sum(traffic.store(workspace, prompts[n:_BACKLOG:20], _APP).added for n in range(20))
    return Row(
        "Intake, CPU for each trace", f"{1e3 * (time.process_time() - began) / added:.2f} ms"
    )


def serial_costs(workspace: Workspace) -> Iterator[Row]:
    """What no second worker can share in one app."""
    store, locked = assessing.store_scored, []

    def timed(*arguments: Any) -> None:
        began = time.monotonic()
        store(*arguments)
        locked.append(time.monotonic() - began)

    assessing.score_batch(workspace, _APP)
    # The first run prepares the baseline.
    wait_for(lambda: run_monitors(workspace), "the stopped worker's lease to lapse")
    with mock.patch.object(assessing, "store_scored", timed):
        count = sum(assessing.score_batch(workspace, _APP) for _ in range(3))
    yield Row("Storing a score, under the app's lock", f"{1e3 * sum(locked) / count:.2f} ms")
    began = time.monotonic()
    count = run_monitors(workspace)
    yield Row("The monitors, for each trace", f"{1e3 * (time.monotonic() - began) / count:.2f} ms")


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = stack.enter_context(Cluster())
        workspace = stack.enter_context(
            workspace_for(load_settings(folder, database_url=cluster.url))
        )
        intake = fill(workspace)
        env = {"OODGUARD_HOME": str(folder), "OODGUARD_DATABASE_URL": cluster.url}
        env |= {"OODGUARD_EMBEDDING__THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        first = stack.enter_context(worker(folder / "first.log", env))
        next_commit(workspace)
        before = phase(workspace, cluster, [first])
        with worker(folder / "second.log", env) as second:
            wait_for(lambda: cpu_seconds(second.pid) > 4, "the second worker to be under way")
            two = phase(workspace, cluster, [first, second])
            second.stop()
        after = phase(workspace, cluster, [first])
        first.stop()
        costs = [intake, *serial_costs(workspace)]
    one = {name: before[name] + after[name] for name in before}
    ratio = (two["traces"] / two["seconds"]) / (one["traces"] / one["seconds"])
    figures = {"One worker": describe(one), "Two": describe(two), "Ratio": f"{ratio:.2f}"}
    print_table(f"Workers on {os.cpu_count()} cores", [*starmap(Row, figures.items()), *costs])


if __name__ == "__main__":
    main()
