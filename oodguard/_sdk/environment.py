"""Where oodguard keeps things, and the SDK's settings: variables only, read at each use."""

import os
from pathlib import Path

from oodguard._sdk.safety import warn

# Half a million calls of a kilobyte: room for a long outage, yet little of a small disk.
_DEFAULT_SPOOL_MB = 512


def default_home() -> Path:
    # Not the working directory: a service and its worker rarely share one.
    return Path(home_variable() or "~/.oodguard").expanduser()


def bundled(folder: str) -> Path:
    """A folder that ships with oodguard: inside the package when installed, else beside it."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def disabled() -> bool:
    switch = os.environ.get("OODGUARD_DISABLED", "")
    return switch.strip().lower() not in ("", "0", "false", "no", "off")


def home_variable() -> str | None:
    return os.environ.get("OODGUARD_HOME")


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
