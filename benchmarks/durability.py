"""No returned call is lost or doubled: `python -m benchmarks.durability [CALLS]`.

A watched service, the API and the worker run as real processes. The service keeps a ledger of the
calls that returned, which is then held against the database, with each call's history, tool results
and session. Set OODGUARD_DATABASE_URL to an empty PostgreSQL database to use that.
"""

import os
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from benchmarks.durability_client import conversation_of, planned
from benchmarks.table import Row, print_table
from oodguard._core.settings.settings import load_settings
from oodguard._core.workspace import Workspace
from oodguard._ingest.store import totals
from oodguard._scoring import baselines, sampling
from oodguard._scoring.assessing import score_pending
from oodguard._scoring.store import assessments
from oodguard._sdk import segments
from oodguard._trace.records import Period, Trace
from oodguard._wiring import workspace_for
from tests.processes import Api, Port, Process, wait_for, worker

CLIENT = str(Path(__file__).with_name("durability_client.py"))
_STEADY_RATE = 200
_content = attrgetter(
    "prompt", "system", "history", "tools", "reasoning", "answer", "tool_calls", "status", "tags"
)


@dataclass(frozen=True)
class Size:
    calls: int = 20_000
    outage_seconds: float = 45
    kills: int = 5


@dataclass(frozen=True)
class Audit:
    returned: int
    lost: int
    doubled: int
    altered: int = 0
    """Calls that were stored with another history, tool result or reply than they had."""
    sessions: int = 0
    broken: int = 0
    """Conversations that were split, joined to another, or stored under another name."""

    def row(self, measure: str) -> Row:
        figure = (
            f"{self.lost} lost, {self.doubled} doubled, {self.altered} altered of "
            f"{self.returned:,} calls; {self.broken} broken of {self.sessions:,} sessions"
        )
        faults = self.lost + self.doubled + self.altered + self.broken
        return Row(measure, figure, "none", self.returned > 0 and not faults)


def audit_calls(workspace: Workspace, app: str, ledger: Path, total: str = "received") -> Audit:
    """With the total `scored`, a call counts only if it has an assessment."""
    found, altered = Counter[int](), 0
    names: dict[int, list[str | None]] = defaultdict(list)
    with workspace.database.read() as connection:
        counted = totals.summed(connection, app, Period())[total]
        for trace, assessment in assessments.stream(connection, app, Period()):
            number = int(trace.tags["call"])
            found.update([number] if assessment or total == "received" else [])
            altered += _content(trace) != _content(planned(number))
            if (chat := conversation_of(number)) is None:
                altered += trace.session is not None
            else:
                names[chat].append(trace.session)
    uses = Counter(name for its in names.values() for name in {*its} if name)
    broken = sum(not _is_whole(chat, its, uses) for chat, its in names.items())
    returned = {*map(int, ledger.read_text().split())}
    doubled = max(found.total(), counted) - len(found)
    return Audit(len(returned), len(returned - {*found}), doubled, altered, len(names), broken)


def _is_whole(chat: int, names: list[str | None], uses: Counter[str]) -> bool:
    if chat % 2:
        return {*names} == {f"chat-{chat}"}
    return names == [None] or (len({*names}) == 1 and uses[names[0] or ""] == 1)


@dataclass(frozen=True)
class Rig:
    folder: Path
    workspace: Workspace
    env: dict[str, str]
    api: Api
    worker: Process


@contextmanager
def open_rig(folder: Path) -> Iterator[Rig]:
    # No app gets a baseline by itself: fitting one would only take time.
    env = {"OODGUARD_HOME": str(folder / "home"), "OODGUARD_BASELINE__WARM_UP": str(10**9)}
    with Port() as port, ExitStack() as stack:
        yield Rig(
            folder,
            stack.enter_context(workspace_for(load_settings(folder / "home"))),
            env,
            worker=stack.enter_context(worker(folder / "worker.log", env)),
            api=stack.enter_context(Api(folder / "api.log", port, env=env)),
        )


class Service:
    """One watched service with an app and a ledger of its own."""

    def __init__(self, rig: Rig, name: str, *, over_http: bool) -> None:
        self.rig = rig
        self.app = f"{name}-{'http' if over_http else 'local'}"
        self._url = rig.api.url if over_http else ""
        self._ledger = rig.folder / self.app
        self._ledger.touch()

    def process(self, manner: str, calls: int = 0) -> Process:
        arguments = ("-P", CLIENT, manner, str(calls), str(self._ledger))
        env = self.rig.env | {"OODGUARD_URL": self._url}
        return Process(self._ledger.with_suffix(".log"), *arguments, env=env)

    def run(self, manner: str, calls: int = 0) -> None:
        with self.process(manner, calls) as process:
            assert process.wait() == 0, process.output

    @contextmanager
    def calling_steadily(self) -> Iterator[None]:
        with self.process("steady", _STEADY_RATE) as process:
            self.wait_for_more("received")
            yield
            # The running service must catch up by itself, with no restart to help it.
            returned = len(self.returned())
            wait_for(lambda: self.total("received") >= returned, "the backlog to be shipped")
            self._ledger.with_suffix(".stop").touch()
            assert process.wait() == 0, process.output

    def returned(self) -> list[str]:
        return self._ledger.read_text().splitlines()

    def total(self, name: str) -> int:
        with self.rig.workspace.database.read() as connection:
            return totals.summed(connection, self.app, Period())[name]

    def wait_for_more(self, name: str, than: int | None = None) -> None:
        before = self.total(name) if than is None else than
        wait_for(lambda: self.total(name) > before, f"more traces to be {name}")

    def settle(self) -> None:
        spool = segments.folder_for(self.rig.workspace.settings.home, self._url)
        if self._url and segments.waiting(spool):
            self.run("restart")
        wait_for(lambda: not segments.waiting(spool), "the spool to empty")

    def audit(self, total: str = "received") -> Audit:
        self.settle()
        return audit_calls(self.rig.workspace, self.app, self._ledger, total)


def burst(service: Service, size: Size) -> Audit:
    service.run("burst", size.calls)
    return service.audit()


def fork(service: Service, size: Size) -> Audit:
    service.run("fork", size.calls)
    return service.audit()


def pool(service: Service, size: Size) -> Audit:
    service.run("pool", size.calls)
    return service.audit()


def killed_client(service: Service, size: Size) -> Audit:
    with service.process("burst", 100 * size.calls):
        wait_for(lambda: len(service.returned()) >= size.calls, "the calls to be made")
    return service.audit()


def outage(service: Service, size: Size) -> Audit:
    with service.calling_steadily():
        service.rig.api.stop()
        time.sleep(size.outage_seconds)
        service.rig.api.start()
    return service.audit()


def killed_server(service: Service, size: Size) -> Audit:
    """Each kill falls while a backlog is being shipped, soon after a commit."""
    rng = random.Random(0)
    with service.process("burst_and_flush", size.calls) as process:
        received = 0
        for _ in range(size.kills):
            service.wait_for_more("received", than=received)
            time.sleep(rng.uniform(0, 0.1))
            service.rig.api.kill()
            received = service.total("received")
            service.rig.api.start()
            if received >= size.calls:
                break
        assert process.wait() == 0, process.output
    return service.audit()


def killed_worker(service: Service, size: Size) -> Audit:
    """Kills fall by turns just after it has stored traces, and while it is scoring them."""
    rig, rng = service.rig, random.Random(0)
    usual = [Trace(prompt=f"what is the balance of account {-n}") for n in range(1, 101)]
    baselines.fit(rig.workspace, service.app, sampling.sample(rig.workspace, usual, "usual"))
    with service.calling_steadily():
        for kill in range(size.kills):
            service.wait_for_more("received" if kill % 2 else "scored")
            time.sleep(rng.uniform(0, 0.2))
            rig.worker.kill()
            rig.worker.start()
    service.settle()
    score_pending(rig.workspace, service.app)  # As `worker --once` does, beside the live worker.
    return service.audit("scored")


Scenario = Callable[[Service, Size], Audit]

SCENARIOS: list[tuple[Scenario, bool]] = [
    *(
        (each, over_http)
        for each in (burst, killed_client, fork, pool)
        for over_http in (False, True)
    ),
    (outage, True),
    (killed_server, True),
    (killed_worker, False),
]


def main() -> None:
    os.environ.pop("OODGUARD_TOKEN", None)
    size = Size(int(sys.argv[1]), outage_seconds=5, kills=2) if sys.argv[1:] else Size()

    def rows(rig: Rig) -> Iterator[Row]:
        for scenario, over_http in SCENARIOS:
            service = Service(rig, scenario.__name__, over_http=over_http)
            yield scenario(service, size).row(service.app.replace("_", " ").replace("-", ", "))

    with tempfile.TemporaryDirectory() as folder, open_rig(Path(folder)) as rig:
        met = print_table("Calls that returned", rows(rig))
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
