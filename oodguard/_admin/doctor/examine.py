"""Running the checks, in the order in which a call passes through what they look at."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from oodguard._admin.blind_spots.spots import BlindSpot
from oodguard._admin.blind_spots.survey import blind_spots
from oodguard._admin.doctor import client, installation, replies, traffic
from oodguard._admin.doctor.checks import Check, CheckResult
from oodguard._core.settings.settings import load_settings
from oodguard._core.workspace import Workspace
from oodguard._trace.errors import OodguardError
from oodguard._wiring import workspace_for

# What a service that only sends calls needs, and what the host that stores them needs.
_SENDING: Mapping[str, Check] = {
    "settings": installation.settings,
    "data_folder": installation.data_folder,
    "off_switch": client.off_switch,
    "server_url": client.server_url,
    "spool": client.spool,
}
_DATABASE: Mapping[str, Check] = {"database": installation.database}
# A blind spot is shown under the check of its reason's name. Some checks have no more to say.
_STORING: Mapping[str, Check | None] = {
    "settings": None,
    "disk": None,
    "model": installation.model,
    "api": installation.api,
    "refusals": traffic.refusals,
    "worker": installation.worker,
    "connectors": installation.connectors,
    "drops": traffic.unchecked_calls,
    "replies": replies.unread_replies,
    "rejected_rows": traffic.rejected_rows,
    "traffic": traffic.arrivals,
    "baseline": traffic.baseline,
    "backlog": None,
    "probes": None,
    "judges": None,
}
_SHOWN_UNDER = {"damage": "disk", "database": "disk", "jobs": "worker", "set_aside": "backlog"}


@dataclass(frozen=True, slots=True)
class Diagnosis:
    findings: list[tuple[str, CheckResult]]
    """Each with the name of its check."""
    watches_all: bool = True

    @property
    def verdict(self) -> Literal["ok", "problems", "insufficient_data"]:
        states = {finding.state for _, finding in self.findings}
        if "problem" in states:
            return "problems"
        return "insufficient_data" if "unknown" in states else "ok"

    def to_dict(self) -> dict[str, Any]:
        findings = [{"check": check} | asdict(finding) for check, finding in self.findings]
        return {"verdict": self.verdict, "findings": findings}


def examine(now: datetime | None = None) -> Diagnosis:
    try:
        settings = load_settings()
    except OodguardError as error:
        return Diagnosis([("settings", _problem(error))])
    now, spots = now or datetime.now(UTC), []
    with workspace_for(settings) as workspace:
        findings = list(_run(_SENDING, workspace, now))
        if not client.only_sends(settings):
            database = list(_run(_DATABASE, workspace, now))
            findings += database
            if Diagnosis(database).verdict == "ok":
                spots = blind_spots(workspace, now)
                findings += _run(_STORING, workspace, now, spots)
    return Diagnosis(findings, watches_all=not spots)


def _run(
    checks: Mapping[str, Check | None],
    workspace: Workspace,
    now: datetime,
    spots: Sequence[BlindSpot] = (),
) -> Iterator[tuple[str, CheckResult]]:
    for name, check in checks.items():
        blind = [spot for spot in spots if _SHOWN_UNDER.get(spot.reason, spot.reason) == name]
        for spot in blind:
            # A problem with the settings states its own mend, which may be a restart.
            retried = spot.reason != "settings"
            mend = spot.mend or ("Mend that; the worker retries by itself." if retried else None)
            yield (
                name,
                CheckResult("note" if spot.severity == "note" else "problem", spot.message, mend),
            )
        try:
            for finding in check(workspace, now) if check else ():
                if finding.state != "ok" or not blind:
                    yield name, finding
        except OodguardError as error:
            yield name, _problem(error)
        except OSError as error:
            yield name, CheckResult("problem", f"{error}.", "Check the folder's owner and rights.")


def _problem(error: OodguardError) -> CheckResult:
    """An expected failure's first sentence is its cause, and the rest its mend."""
    cause, stop, mend = str(error).partition(". ")
    return CheckResult("problem", cause + stop.strip(), mend or None)
