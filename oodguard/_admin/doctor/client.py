"""Checks of the SDK's side: its variables, the server that it ships to, and its spool."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from oodguard._admin.doctor.checks import CheckResult
from oodguard._core.periods import ago
from oodguard._core.settings.settings import Settings
from oodguard._core.workspace import DATABASE_FILE, Workspace
from oodguard._sdk import environment, segments, transport
from oodguard._trace.errors import UnavailableError

_PATIENCE_SECONDS = 10
# A working shipper or worker empties the spool within seconds.
_STUCK_AFTER = timedelta(seconds=60)
# The spool refuses a record before it is full to the byte.
_NEARLY_FULL = 0.9
_REFUSED = {
    401: "Set OODGUARD_TOKEN to an active token, from `oodguard token create NAME` on the server.",
    403: "Use a token with the scope ingest. Behind a proxy, set the server's public_url.",
    503: "Run `oodguard doctor` on the server: its database is busy or away.",
}


def only_sends(settings: Settings) -> bool:
    stores = settings.database_url or (settings.home / DATABASE_FILE).exists()
    return bool(environment.server_url()) and not stores


def off_switch(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    if environment.disabled():
        yield CheckResult(
            "problem", "OODGUARD_DISABLED is set, so the SDK records nothing.", "Unset it."
        )


def server_url(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    """Sends an empty batch just as the SDK would, which stores nothing."""
    if not (url := environment.server_url()):
        return
    try:
        reply = transport.post(url, "/v1/ingest", {"traces": []}, _PATIENCE_SECONDS)
    except UnavailableError as error:
        yield CheckResult(
            "problem",
            f"Calls cannot be shipped ({error}).",
            "Start `oodguard serve` there, or mend OODGUARD_URL. Calls wait in the spool.",
        )
        return
    receipt = reply.json()
    if reply.ok and isinstance(receipt, dict) and "added" in receipt:
        yield CheckResult("ok", "The server at OODGUARD_URL accepts calls from here.")
    elif reply.status in _REFUSED:
        message = f"The server at OODGUARD_URL refuses calls with HTTP {reply.status}."
        yield CheckResult("problem", message, _REFUSED[reply.status])
    else:
        yield CheckResult(
            "problem",
            f"What answers at OODGUARD_URL (HTTP {reply.status}) is not oodguard's API.",
            "Set it to the address that `oodguard serve` prints, with no /v1 and no redirect.",
        )


def spool(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    home = workspace.settings.home
    backlogs = segments.backlog(home)
    if not backlogs:
        yield CheckResult("ok", "Nothing waits in the spool.")
    for backlog in backlogs:
        if backlog.folder == segments.folder_for(home):
            mend = (
                "Start `oodguard serve` with this OODGUARD_HOME, or run `oodguard worker --once`."
            )
        elif backlog.folder == segments.folder_for(home, environment.server_url()):
            mend = "They are shipped when the service next runs and the server accepts them."
        else:
            mend = "They are for another OODGUARD_URL. Set that one and run oodguard.flush()."
        message = (
            f"{backlog.bytes:,} bytes of calls wait in {backlog.folder}, "
            f"the oldest written {ago(backlog.oldest, now)}."
        )
        if backlog.bytes >= _NEARLY_FULL * environment.spool_bytes():
            yield CheckResult("problem", f"{message} It is full, so new calls are dropped.", mend)
        elif now - backlog.oldest > _STUCK_AFTER:
            yield CheckResult("problem", message, mend)
        else:
            yield CheckResult("note", message, mend)
