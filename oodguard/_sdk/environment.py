"""Where oodguard keeps things, and the SDK's settings: variables only, read at each use."""

import os
from pathlib import Path

from oodguard._sdk.safety import warn

# Half a million calls of a kilobyte: room for a long outage, yet little of a small disk.
_DEFAULT_SPOOL_MB = 512
# `os.environ.get` raises and catches an error for a variable that is not set. For those that each
# call reads, that took an eighth of its time, so they are looked up in the dict behind it.
_DISABLED, _HOME, _URL = (
    name if os.name == "nt" else name.encode()
    for name in ("OODGUARD_DISABLED", "OODGUARD_HOME", "OODGUARD_URL")
)


def default_home() -> Path:
    # Not the working directory: a service and its worker rarely share one.
    return Path(home_variable() or "~/.oodguard").expanduser()


def bundled(folder: str) -> Path:
    """A folder that ships with oodguard: inside the package when installed, else beside it."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def disabled() -> bool:
    if _DISABLED not in getattr(os.environ, "_data", (_DISABLED,)):
        return False
    switch = os.environ.get("OODGUARD_DISABLED", "")
    return switch.strip().lower() not in ("", "0", "false", "no", "off")


def home_variable() -> str | None:
    return os.environ.get("OODGUARD_HOME")


def destination() -> tuple[object, object]:
    """Stays the same for as long as the home and the server's URL do."""
    if (stored := getattr(os.environ, "_data", None)) is None:
        return home_variable(), server_url()
    return stored.get(_HOME), stored.get(_URL)


def server_url() -> str:
    """Empty when the local worker is to drain the spool."""
    return os.environ.get("OODGUARD_URL", "").strip().rstrip("/")


def token() -> str:
    return os.environ.get("OODGUARD_TOKEN", "").strip()


def spool_bytes() -> int:
    try:
        return int(float(os.environ.get("OODGUARD_SPOOL_MB") or _DEFAULT_SPOOL_MB) * 2**20)
    except (ValueError, OverflowError):
        warn("OODGUARD_SPOOL_MB must be a number; using %d.", _DEFAULT_SPOOL_MB)
        return _DEFAULT_SPOOL_MB * 2**20
