"""Load while everything is killed at random: `python -m benchmarks.chaos [SECONDS]`.

Two workers, the API and a PostgreSQL cluster of their own run as real processes. Each app is sent
a few traces a second, meets an incident, and falls due for a weekly report. What the API has
acknowledged, and what a webhook has been sent, is then held against the database. So are the
sessions and tool results of one more app, an agent that is watched by the SDK and is killed too.
"""

import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import combinations
from pathlib import Path
from typing import Any

import httpx

from benchmarks.durability import CLIENT, audit_calls
from benchmarks.table import Row, print_table
from oodguard._core.settings.settings import load_settings
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._drift.store import monitor_states
from oodguard._incidents.incident import Incident
from oodguard._incidents.store import incidents, outbox
from oodguard._ingest.store import pending
from oodguard._ingest.store import totals as stored_totals
from oodguard._reports import store
from oodguard._scoring.store import assessments
from oodguard._sdk import segments
from oodguard._trace.errors import UnavailableError
from oodguard._trace.records import Period, Trace
from oodguard._wiring import workspace_for
from tests import traffic
from tests.incidents.servers import http_receiver
from tests.postgres import Cluster
from tests.processes import RUN_API, Port, Process, wait_for, worker

APPS = ("shop", "support", "search")
AGENT = "agent"
_TRACES_A_SECOND = 2
_AGENTS_CALLS_A_SECOND = 4
_SECONDS_BETWEEN_KILLS = (2, 18)
_SECONDS_DOWN = (0, 4)
_INCIDENT_TRACES = 100


@dataclass(frozen=True)
class Rig:
    workspace: Workspace
    url: str
    cluster: Cluster
    processes: Mapping[str, Process]
    webhook: Any
    ledger: Path


@contextmanager
def open_rig(folder: Path) -> Iterator[Rig]:
    with Cluster() as cluster, Port() as port, http_receiver() as webhook, ExitStack() as stack:
        (folder / "oodguard.toml").write_text(
            f'database_url = "{cluster.url}"\nserver.port = {port.number}\nembedding.threads = 1\n'
            f'[alerts.channels.hook]\ntype = "webhook"\nurl = "{webhook.url}"\n'
            'secret = "only for this benchmark"\n'
        )
        settings = load_settings(folder, database_url=cluster.url)
        workspace = stack.enter_context(workspace_for(settings))
        for app in (*APPS, AGENT):
            traffic.fit(workspace, app)
        env = {"OODGUARD_HOME": str(folder), "OODGUARD_DATABASE_URL": cluster.url}
        (ledger := folder / AGENT).touch()
        agent = ("-P", CLIENT, "steady", str(_AGENTS_CALLS_A_SECOND), str(ledger))
        processes = {
            "the agent": Process(
                folder / "agent.log", *agent, env=env | {"OODGUARD_URL": port.url}
            ),
            "the API": Process(folder / "api.log", "-c", RUN_API, env=env),
            "worker 1": worker(folder / "worker-1.log", env),
            "worker 2": worker(folder / "worker-2.log", env),
        }
        for process in processes.values():
            stack.enter_context(process)
        yield Rig(workspace, port.url, cluster, processes, webhook, ledger)


def planned_traces(app: str, seconds: int) -> list[Trace]:
    """Usual traffic with a run of odd prompts, which comes at another time in each app."""
    traces = traffic.usual(seconds * _TRACES_A_SECOND, seed=APPS.index(app))
    start = len(traces) * (APPS.index(app) + 1) // (len(APPS) + 2)
    for n in range(start, min(start + _INCIDENT_TRACES, len(traces))):
        traces[n] = replace(traces[n], prompt=f"{traffic.ODD} LIMIT {n}")
    return traces


def send(rig: Rig, app: str, seconds: int, stop: threading.Event) -> set[str | None]:
    """Returns the ids that were acknowledged. A batch with no answer is sent again."""
    traces, started, sent = planned_traces(app, seconds), time.monotonic(), 0
    with httpx.Client(base_url=rig.url, trust_env=False, timeout=30) as client:
        while sent < len(traces) and not stop.wait(0.5):
            batch = traces[sent : int((time.monotonic() - started) * _TRACES_A_SECOND)]
            body = {"app": app, "traces": [trace.to_dict() for trace in batch]}
            with suppress(httpx.TransportError):
                if client.post("/v1/ingest", json=body).is_success:
                    sent += len(batch)
    return {trace.id for trace in traces[:sent]}


def make_report_due(rig: Rig, app: str, after: float, stop: threading.Event) -> None:
    """An app is owed a report once it is older than the last week."""
    older = apps.table.update().values(created_at=datetime.now(UTC) - timedelta(weeks=3))
    stop.wait(after)
    while not stop.wait(0.5):
        with suppress(UnavailableError):
            with rig.workspace.database.write() as connection:
                connection.execute(older.where(apps.table.c.name == app))
            return


def kill_at_random(rig: Rig, seconds: int, rng: random.Random) -> Counter[str]:
    victims: dict[str, Process | Cluster] = {**rig.processes, "PostgreSQL": rig.cluster}
    kills: Counter[str] = Counter()
    down_until = dict.fromkeys(victims, 0.0)
    end = time.monotonic() + seconds
    next_kill = time.monotonic() + rng.uniform(*_SECONDS_BETWEEN_KILLS)
    while (now := time.monotonic()) < end:
        if now >= next_kill:
            name = rng.choice(list(victims))
            kills[name] += victims[name].running
            victims[name].kill()
            down_until[name] = now + rng.uniform(*_SECONDS_DOWN)
            next_kill = now + rng.uniform(*_SECONDS_BETWEEN_KILLS)
        for name, victim in victims.items():
            if now >= down_until[name] and not victim.running:
                victim.start()
        time.sleep(0.1)
    return kills


def has_settled(rig: Rig, counts: Mapping[str, int]) -> bool:
    """Restarts what is down. The workers get no other help with what the dead ones left."""
    if not rig.cluster.ready():
        return False
    rig.ledger.with_suffix(".stop").touch()
    for name, process in rig.processes.items():
        # The agent now ends as soon as it starts, and ships what is in its spool as it does.
        if not process.running and (name != "the agent" or _is_spooled(rig)):
            process.start()
    if rig.processes["the agent"].running or _is_spooled(rig):
        return False
    with rig.workspace.database.read() as connection:
        return (
            all(
                app.position >= counts.get(app.name, 0)
                and not pending.has_waiting(connection, app.name)
                and monitor_states.progress(connection, app.name).position == app.position
                for app in apps.every(connection)
            )
            and len(store.latest_runs(connection)) == len(APPS)
            and not any(message.due_at for message in outbox.newest(connection, 10_000))
        )


def _is_spooled(rig: Rig) -> bool:
    return bool(segments.backlog(rig.workspace.settings.home))


def audit_scores(
    workspace: Workspace, app: str, acknowledged: Collection[str | None]
) -> tuple[int, int]:
    """How many traces were lost, and how many were doubled in any place that counts them."""
    with workspace.database.read() as connection:
        stored = assessments.stream(connection, app, Period())
        scored = Counter(trace.id for trace, assessment in stored if assessment)
        totals = stored_totals.summed(connection, app, Period())
        known = apps.find(connection, app)
    most = max(scored.total(), totals["received"], totals["scored"], known.position if known else 0)
    return len(set(acknowledged) - set(scored)), most - len(scored)


def doubled_incidents(found: Sequence[Incident]) -> int:
    """Pairs of one kind that were open at the same time, or tell of the same onset."""
    return sum(
        (a.app, a.kind) == (b.app, b.kind)
        and (a.onset == b.onset or a.resolved_at is None or b.opened_at < a.resolved_at)
        for a, b in combinations(sorted(found, key=lambda each: each.id), 2)
    )


def audit(rig: Rig, acknowledged: Mapping[str, Collection[str | None]]) -> Iterator[Row]:
    audits = [audit_scores(rig.workspace, app, ids) for app, ids in acknowledged.items()]
    lost, doubled = map(sum, zip(*audits, strict=True))
    count = sum(map(len, acknowledged.values()))
    figure = f"{lost} lost, {doubled} doubled of {count:,}"
    yield Row("Acknowledged traces", figure, "each scored once", count > 0 and lost == doubled == 0)
    yield audit_calls(rig.workspace, AGENT, rig.ledger, "scored").row("The agent's calls")

    with rig.workspace.database.read() as connection:
        found = [each for app in APPS for each in incidents.during(connection, app, Period())]
        written = Counter(each.app for each in store.newest(connection, None, 10_000))
        queued = len(outbox.newest(connection, 10_000))
    struck, doubled = {each.app for each in found if each.row}, doubled_incidents(found)
    figure = f"{len(found)} in {len(struck)} of {len(APPS)} apps, {doubled} doubled"
    yield Row("Incidents", figure, "found, none doubled", struck == set(APPS) and not doubled)

    posts = rig.webhook.received
    messages = {post.headers["webhook-id"]: post.json for post in posts}
    told = Counter(each["app"] for each in messages.values() if each["kind"] == "report")
    figure = f"{written.total()} stored, {told.total()} sent, for {len(APPS)} apps"
    yield Row("Weekly reports", figure, "one each", written == told == Counter(APPS))

    doubled = len(messages) - len({json.dumps(each) for each in messages.values()})
    figure = f"{len(messages)} of {queued} arrived, {doubled} doubled"
    yield Row("Alerts", figure, "each once", len(messages) == queued and not doubled)
    yield Row("Requests repeated under the same `webhook-id`", str(len(posts) - len(messages)))


def run(rig: Rig, seconds: int) -> Iterator[Row]:
    stop = threading.Event()
    with ThreadPoolExecutor(2 * len(APPS)) as pool:
        try:
            senders = {app: pool.submit(send, rig, app, seconds, stop) for app in APPS}
            for n, app in enumerate(APPS, 1):
                pool.submit(make_report_due, rig, app, seconds * n / (len(APPS) + 2), stop)
            kills = kill_at_random(rig, seconds, random.Random(0))
            ended, counts = time.monotonic(), dict.fromkeys(APPS, seconds * _TRACES_A_SECOND)
            with suppress(TimeoutError):  # The audit then says what is missing.
                wait_for(lambda: has_settled(rig, counts), "the work to end", 240, pause=1)
        finally:
            stop.set()
    yield Row("Kills", ", ".join(f"{name}: {count}" for name, count in sorted(kills.items())))
    yield Row("Time to catch up afterwards", f"{time.monotonic() - ended:.0f} s")
    yield from audit(rig, {app: sender.result() for app, sender in senders.items()})
    crashes = sum(each.output.count("Traceback") for each in rig.processes.values())
    deadlocks = rig.cluster.output.count("deadlock detected")
    yield Row("Tracebacks and deadlocks in the logs", f"{crashes} and {deadlocks}")


def main() -> None:
    seconds = int(sys.argv[1]) if len(sys.argv) > 1 else 600
    folder = Path(tempfile.mkdtemp(prefix="oodguard-chaos-"))
    print(f"The logs are in {folder}.", file=sys.stderr)
    with open_rig(folder) as rig:
        met = print_table(f"{seconds} seconds of random kills", run(rig, seconds))
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
