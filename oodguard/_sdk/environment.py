"""The SDK's settings: variables only, read at each use, so that they may be set after import."""

import os

from oodguard._sdk.safety import warn

_DEFAULT_SPOOL_MB = 512


def disabled() -> bool:
    return os.environ.get("OODGUARD_DISABLED", "").lower() not in ("", "0", "false", "no", "off")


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
