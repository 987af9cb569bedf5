"""The audit log. A change is entered once it is made, and an export before any of it is sent."""

from datetime import UTC, datetime

from oodguard._admin.store import audit_log
from oodguard._admin.store.audit_log import Activity, Via
from oodguard._core.storable import storable_text
from oodguard._core.workspace import Workspace
from oodguard._trace.records import Period

_LONGEST = 200


def log_action(
    workspace: Workspace, via: Via, actor: str | None, action: str, /, **details: object
) -> None:
    """`details` must hold nothing of a trace, not even its id: `forget` leaves this log alone."""
    kept = {
        name: value if isinstance(value, int) else _short(value)
        for name, value in details.items()
        if value is not None
    }
    entry = Activity(datetime.now(UTC), _short(actor or "anonymous"), via, action, kept)
    with workspace.database.write() as connection:
        audit_log.add(connection, entry)


def list_activity(
    workspace: Workspace, period: Period, actor: str | None, limit: int
) -> list[Activity]:
    with workspace.database.read() as connection:
        return audit_log.newest(connection, period, actor and _short(actor), limit)


def _short(value: object) -> str:
    return storable_text(str(value))[:_LONGEST]
