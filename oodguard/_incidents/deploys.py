"""Marking deploys, so that a change in the traffic can be set beside its likely cause."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from oodguard._core.storable import storable_text
from oodguard._core.workspace import Workspace
from oodguard._incidents.incidents import tell_of_deploy
from oodguard._incidents.store import deploys
from oodguard._incidents.store.deploys import Deploy
from oodguard._trace.errors import InputError
from oodguard._trace.records import Period, as_utc, valid_app_name

LONGEST_VERSION = 200
LONGEST_NOTE = 2_000
# Long enough for retries, and for each replica of a rolling deploy to announce itself.
_SAME_DEPLOY = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class Marked:
    deploy: Deploy
    added: bool

    def to_dict(self) -> dict[str, Any]:
        return asdict(self.deploy) | {"added": self.added}


def mark_deploy(
    workspace: Workspace,
    app: str,
    version: str,
    *,
    time: datetime | None = None,
    note: str | None = None,
) -> Marked:
    """With no time, a marker is a repeat if the app's last one is recent and of that version."""
    version = storable_text(version).strip()
    if not 0 < len(version) <= LONGEST_VERSION or len(note or "") > LONGEST_NOTE:
        raise InputError(
            f"A deploy needs a version of 1 to {LONGEST_VERSION} characters, such as a tag or a "
            f"commit, and takes a note of up to {LONGEST_NOTE:,}."
        )
    with workspace.database.write() as connection:
        now = datetime.now(UTC)
        deploy = Deploy(
            valid_app_name(app), as_utc(time or now), version, note and storable_text(note)
        )
        recent = [] if time else deploys.during(connection, app, Period(now - _SAME_DEPLOY, now))
        if recent and recent[-1].version == version:
            return Marked(recent[-1], added=False)
        if added := deploys.add(connection, deploy):
            tell_of_deploy(workspace, connection, deploy)
        return Marked(deploy, added)


def list_deploys(workspace: Workspace, app: str, period: Period) -> list[Deploy]:
    with workspace.database.read() as connection:
        return deploys.during(connection, app, period)
