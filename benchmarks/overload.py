"""Five times what a worker can score, with a collapse midway: `python -m benchmarks.overload`.

A real API and worker on SQLite, the real embedder, and a webhook on loopback. The sender follows
the worker's measured pace, and a quiet app runs beside the flooded one. When the flood stops, a
second worker joins in, so the whole run takes about three times `--minutes`.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path
from statistics import mean, median
from typing import Any

import httpx
import sqlalchemy as sa

from benchmarks.table import Row, print_table
from oodguard._admin.status import status
from oodguard._core.settings.settings import load_settings
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._drift.store import monitor_states
from oodguard._incidents.incidents import list_incidents
from oodguard._ingest.store import deferred, pending, traces
from oodguard._scoring import baselines
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period, Trace
from oodguard._wiring import workspace_for
from tests import traffic
from tests.incidents.servers import http_receiver
from tests.processes import Api, Port, wait_for, worker

_LOAD = 5
_FLOODED, _QUIET = "flooded", "quiet"
_BASELINE, _OPEN_SESSIONS, _SUMS_A_PROMPT = 800, 200, 3
_TICK_SECONDS, _PACE_SECONDS = 0.2, 20
_SETTINGS = '[alerts.channels.hook]\ntype = "webhook"\nurl = "{}"\nsecret = "only-for-loopback"\n'


def calls(seed: int) -> Iterator[Trace]:
    """Word problems, each one new, in overlapping sessions of one to five calls."""
    rng, names = random.Random(seed), count()
    left = {next(names): rng.randint(1, 5) for _ in range(_OPEN_SESSIONS)}
    for n in count():
        *before, last = traffic.usual(_SUMS_A_PROMPT, rng.getrandbits(48))
        session = rng.choice([*left])
        left[session] -= 1
        if not left[session]:
            del left[session]
            left[next(names)] = rng.randint(1, 5)
        prompt = " ".join(each.prompt for each in (*before, last))
        yield replace(last, id=f"{seed}-{n}", prompt=prompt, session=f"{seed}-{session}")


@dataclass
class Run:
    workspace: Workspace
    client: httpx.Client
    hook: Any
    sent: Counter[str] = field(default_factory=Counter)
    refused: int = 0
    progress: list[tuple[float, int]] = field(default_factory=list)
    """The time, and how many of the flooded app's traces were scored by then."""
    alerts: list[tuple[float, dict[str, Any]]] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)

    def send(self, app: str, batch: list[Trace]) -> None:
        body = {"app": app, "traces": [each.to_dict() for each in batch]}
        while batch and not self.client.post("/v1/ingest", json=body).is_success:
            self.refused += 1
            time.sleep(1)
        self.sent[app] += len(batch)

    def look(self) -> int:
        with self.workspace.database.read() as connection:
            app = apps.find(connection, _FLOODED)
        assert app
        now = time.monotonic()
        self.progress.append((now, app.position))
        self.alerts += [(now, each.json) for each in self.hook.received[len(self.alerts) :]]
        return app.position

    def is_done(self) -> bool:
        self.look()
        with self.workspace.database.read() as connection:
            return not any(
                pending.has_waiting(connection, app.name)
                or monitor_states.progress(connection, app.name).position < app.position
                for app in apps.every(connection)
            )


def first_pace(run: Run, source: Iterator[Trace]) -> float:
    """Of a warm worker, in traces a second."""
    for size in (50, 300):
        run.send(_FLOODED, [*islice(source, size)])
        began = time.monotonic()
        wait_for(lambda: run.look() == run.sent[_FLOODED], "the first traces to be scored")
    return size / (time.monotonic() - began)


def flood(run: Run, seconds: float) -> tuple[float, int, Row]:
    """Gives the time of the collapse's first call, how many came before it, and the load held."""
    source, trickle = calls(seed=1), calls(seed=2)
    pace = first_pace(run, source)
    began = last = time.monotonic()
    before, due, onset = run.look(), 0.0, None
    recent = deque([(began - _PACE_SECONDS, before - pace * _PACE_SECONDS)])
    while (now := time.monotonic()) < began + seconds:
        recent.append((now, scored := run.look()))
        while now - recent[1][0] > _PACE_SECONDS:
            recent.popleft()
        pace = (scored - recent[0][1]) / (now - recent[0][0])
        owed = _LOAD * (scored - before) - (run.sent[_FLOODED] - before)
        due += (now - last) * max(_LOAD * pace + owed / _PACE_SECONDS, 2 * pace)
        batch, due, last = [*islice(source, int(due))], due % 1, now
        if 0 <= now - began - seconds / 2 < min(seconds / 6, 60) and batch:
            onset = onset or (now, run.sent[_FLOODED])
            batch = [replace(each, reasoning="Just add them.") for each in batch]
        run.send(_FLOODED, batch)
        if run.sent[_QUIET] < now - began:
            run.send(_QUIET, [next(trickle)])
        if len(run.shares) < (now - began) // 30:
            run.shares.append(status(run.workspace, _FLOODED).apps[0].scored_share or 0)
        time.sleep(max(0, now + _TICK_SECONDS - time.monotonic()))
    assert onset
    offered, pace = ((n - before) / seconds for n in (run.sent[_FLOODED], run.look()))
    figure = f"{offered / pace:.2f} times: {offered:.0f} a second sent, {pace:.0f} scored"
    return *onset, Row("Load held", figure, f"{_LOAD} times", offered / pace >= 0.95 * _LOAD)


def results(run: Run, onset: float, before_onset: int) -> Iterator[Row]:
    pages = [(at, a) for at, a in run.alerts if (a["severity"], a["state"]) == ("page", "firing")]
    delays = [at - onset for at, a in pages if a["kind"] == "reasoning_collapse" and at > onset]
    figure = f"{delays[0]:.0f} s" if delays else "none"
    yield Row("From the onset to the page", figure, "60 s", bool(delays) and delays[0] <= 60)
    in_order = next(at for at, scored in run.progress if scored > before_onset) - onset
    yield Row("At that pace in order of arrival, until the onset is scored", f"{in_order:.0f} s")
    yield Row("Other pages", str(others := len(pages) - bool(delays)), "0", not others)
    every = list_incidents(run.workspace, None, Period())
    found = (f"{each.kind} ({each.severity}, {each.resolution})" for each in every)
    yield Row("Incidents", "; ".join(found))
    yield Row("Share scored, by `status`: the median", f"{median(run.shares or [0]):.0%}")
    yield Row("Requests refused", str(run.refused), "0", not run.refused)

    stored = traces.table.c
    left_out = sa.func.count(deferred.table.c.trace)
    columns = stored.app, sa.func.count(), left_out, sa.func.min(stored.key)
    by_session = sa.select(*columns).group_by(stored.app, stored.session)
    with run.workspace.database.read() as connection:
        scored = connection.scalar(sa.select(sa.func.count()).select_from(assessments.table))
        sessions = connection.execute(by_session.outerjoin_from(traces.table, deferred.table)).all()
    counted = sum(app.ever["scored"] for app in status(run.workspace).apps)
    figure = f"{scored:,} of {run.sent.total():,}, and {counted:,} in the totals"
    yield Row("Scored in the end", figure, "all, once", scored == counted == run.sent.total())
    # Sessions are rightly cut where the flood begins and ends.
    midway = range(run.sent.total() // 3, 2 * run.sent.total() // 3)
    drawn = [
        not out
        for app, length, out, first in sessions
        if app == _FLOODED and first in midway and length > max(out, 1)
    ]
    yield Row("Midway, sampled sessions of several calls that are whole", f"{mean(drawn):.0%}")
    quiet = sum(out for app, _, out, _ in sessions if app == _QUIET)
    yield Row("Deferred in the quiet app", f"{quiet} of {run.sent[_QUIET]}", "0", not quiet)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    minutes = parser.parse_args().minutes
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hook, port = stack.enter_context(http_receiver()), stack.enter_context(Port())
        (home / "oodguard.toml").write_text(_SETTINGS.format(hook.url))
        workspace = stack.enter_context(workspace_for(load_settings(home)))
        fitted = fit_baseline([*islice(calls(seed=0), _BASELINE)], workspace.embedder)
        for app in (_FLOODED, _QUIET):
            baselines.save(workspace, app, fitted, "word problems")
        env = {"OODGUARD_HOME": str(home), "OODGUARD_EMBEDDING__THREADS": "1"}
        env |= {"OPENBLAS_NUM_THREADS": "1"}
        stack.enter_context(worker(home / "first.log", env))
        stack.enter_context(Api(home / "api.log", port, env=env))
        client = stack.enter_context(httpx.Client(base_url=port.url, trust_env=False, timeout=60))

        run = Run(workspace, client, hook)
        onset, before_onset, load = flood(run, 60 * minutes)
        print(f"The flood has ended: {load.figure}.", file=sys.stderr)
        stack.enter_context(worker(home / "second.log", env))
        wait_for(run.is_done, "all to be scored and read", 600 + 600 * minutes, pause=1)
        time.sleep(3)  # For an alert of the last batch to be sent.
        run.look()
        met = print_table(
            f"{minutes:g} minutes of overload", [load, *results(run, onset, before_onset)]
        )
    sys.exit(not met)


if __name__ == "__main__":
    main()
