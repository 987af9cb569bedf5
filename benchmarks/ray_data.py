"""`--engine ray` against the local engine on one machine, and what the driver spends on a row.

Both get every core. The driver's share cannot be spread, so it sets the ceiling of any cluster.
"""

import json
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.data import rows
from benchmarks.table import Row, print_table
from oodguard._admin import rescoring
from oodguard._core.settings.settings import load_settings
from oodguard._core.workspace import Workspace
from oodguard._ingest.ingest import ingest_files
from oodguard._ingest.sources import read_file
from oodguard._scoring import baselines, bulk, sampling
from oodguard._scoring.engines.local import Engine
from oodguard._trace.records import Period, Trace
from oodguard._wiring import workspace_for

_BASELINE = 1_000
_ROWS = 4_096


@dataclass(frozen=True, slots=True)
class Cost:
    """In milliseconds a row."""

    wall: float
    driver: float


def _cost(work: Callable[[], int]) -> Cost:
    wall, cpu = time.perf_counter(), time.process_time()
    done = work()
    assert done == _ROWS, done
    return Cost((time.perf_counter() - wall) * 1e3 / done, (time.process_time() - cpu) * 1e3 / done)


def _score(workspace: Workspace, log: str, engine: Engine, app: str) -> int:
    traces = (row for batch in read_file(log) for row in batch.rows if isinstance(row, Trace))
    baseline = baselines.active_baseline(workspace, app)
    return sum(1 for _ in bulk.assess_all(workspace, engine, baseline, traces))


def _ingest(workspace: Workspace, log: str, engine: Engine, app: str) -> int:
    ingest_files(workspace, app, [log])
    return bulk.score_waiting(workspace, engine, app, lambda _: None)


def _rescore(workspace: Workspace, log: str, engine: Engine, app: str) -> int:
    baselines.use(workspace, app, 1)
    todo = rescoring.plan(workspace, app, Period())
    return rescoring.rescore(workspace, engine, todo, lambda _: None).rescored


def measure(folder: Path) -> Iterator[Row]:
    calls = [Trace(id=row["id"], prompt=row["prompt"]) for row in rows("clinc150")]
    random.Random(0).shuffle(calls)
    usual = sampling.Sample(calls[:_BASELINE], "clinc150")
    log = str(folder / "calls.jsonl")
    lines = (json.dumps({"id": t.id, "prompt": t.prompt}) for t in calls[_BASELINE:][:_ROWS])
    Path(log).write_text("\n".join(lines))
    with workspace_for(load_settings(home=folder)) as workspace:
        fitted = baselines.fit(workspace, "fit", usual).fitted
        for app in ("local", "ray") * 2:
            baselines.save(workspace, app, fitted, usual.source)
        began = time.perf_counter()
        with bulk.open_engine(workspace, "ray") as ray, bulk.open_engine(workspace, "local") as own:
            [
                *bulk.assess_all(
                    workspace, ray, baselines.active_baseline(workspace, "ray"), calls[:1024]
                )
            ]
            yield Row(
                "Starting Ray, and a first 1,024 rows", f"{time.perf_counter() - began:.0f} s"
            )
            for name, work in {"score": _score, "ingest": _ingest, "rescore": _rescore}.items():
                local = _cost(partial(work, workspace, log, own, "local"))
                spread = _cost(partial(work, workspace, log, ray, "ray"))
                yield Row(
                    f"`{name}`: speed on Ray, against local",
                    f"{local.wall / spread.wall:.2f} times ({spread.wall:.2f} ms a row)",
                )
                yield Row(
                    f"`{name}`: the driver's CPU for a row",
                    f"{spread.driver:.2f} ms, so at most {1e3 / spread.driver:,.0f} rows a second",
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table("Ray Data", measure(Path(scratch)))
