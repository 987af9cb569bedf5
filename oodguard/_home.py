"""Where oodguard keeps its data. The SDK shares this, so it needs only the standard library."""

import os
from pathlib import Path


def default_home() -> Path:
    # Not the working directory: a service and its worker rarely share one.
    return Path(os.environ.get("OODGUARD_HOME") or "~/.oodguard").expanduser()
