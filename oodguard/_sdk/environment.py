"""Where oodguard keeps things, and the SDK's settings: variables only, read at each use."""

import os
from pathlib import Path
from typing import NamedTuple

from oodguard._sdk.safety import warn

# Half a million calls of a kilobyte: room for a long outage, yet little of a small disk.
_DEFAULT_SPOOL_MB = 512

_DISABLED, _HOME, _URL = (
    name if os.name == "nt" else name.encode()
    for name in ("OODGUARD_DISABLED", "OODGUARD_HOME", "OODGUARD_URL")
)


def default_home() -> Path:
    # Not the working directory: a service and its worker rarely share one.
    return Path(os.environ.get("OODGUARD_HOME") or "~/.oodguard").expanduser()


def bundled(folder: str) -> Path:
    """A folder that ships with oodguard: inside the package when installed, else beside it."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


class Environment(NamedTuple):
    disabled: bool
    home: str | None
    url: str
    """Empty when the local worker is to drain the spool."""


def _read() -> Environment:
    switch = os.environ.get("OODGUARD_DISABLED", "").strip().lower()
    return Environment(
        disabled=switch not in ("", "0", "false", "no", "off"),
        home=os.environ.get("OODGUARD_HOME"),
        url=os.environ.get("OODGUARD_URL", "").strip().rstrip("/"),
    )


_known: dict[object, Environment] = {}


def current() -> Environment:
    # `os.environ` takes two microseconds to say that a name is not set; its own dict does not.
    raw = getattr(os.environ, "_data", None)
    if raw is None:
        return _read()
    key = (raw.get(_DISABLED), raw.get(_HOME), raw.get(_URL))
    return _known.get(key) or _known.setdefault(key, _read())


def token() -> str:
    return os.environ.get("OODGUARD_TOKEN", "").strip()


def spool_bytes() -> int:
    try:
        return int(float(os.environ.get("OODGUARD_SPOOL_MB") or _DEFAULT_SPOOL_MB) * 2**20)
    except (ValueError, OverflowError):
        warn("OODGUARD_SPOOL_MB must be a number; using %d.", _DEFAULT_SPOOL_MB)
        return _DEFAULT_SPOOL_MB * 2**20
