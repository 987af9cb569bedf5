"""Settings are read at the start. These steps see that a change to them loses no page unnoticed."""

from datetime import UTC, datetime

from oodguard._core.settings.settings import FILE_NAME, load_settings
from oodguard._core.store import heartbeats
from oodguard._core.workspace import Workspace
from oodguard._incidents.incidents import tell_new_channels
from oodguard._trace.errors import InputError, UnavailableError

JOB = "settings"

# No flag of `serve` or `worker` sets these, so a difference can only come from the file.
_WATCHED = ("public_url", "alerts", "monitors", "review", "report", "probes", "targets", "privacy")
_RESTART = "Restart `oodguard serve`, and any other worker."


def follow_settings(workspace: Workspace) -> int:
    """The worker's step. It fails for as long as the file says something else than it runs on."""
    tell_new_channels(workspace)
    running, path = workspace.settings, workspace.settings.home / FILE_NAME
    if not path.exists():
        return 0
    try:
        written = load_settings(running.home)
    except InputError:
        raise UnavailableError(
            f"{path} has a fault, so oodguard would not start again. `oodguard doctor` names it."
        ) from None
    if changed := [name for name in _WATCHED if getattr(written, name) != getattr(running, name)]:
        raise UnavailableError(
            f"{FILE_NAME} has changed ({', '.join(changed)}), and that is not in effect. {_RESTART}"
        )
    return 0


def why_alerts_would_not_go(workspace: Workspace) -> str | None:
    """A test alert is sent by the command itself, so it proves nothing of the worker."""
    with workspace.database.read() as connection:
        beats = heartbeats.every(connection)
    beat = beats.get(JOB)
    if beat is None or not heartbeats.is_running("worker", beat, beats, datetime.now(UTC)):
        return "No worker is running, and real alerts need one. Start `oodguard serve`."
    if beat.error:
        return f"The worker runs on older settings, so real alerts may not go there. {_RESTART}"
    return None
