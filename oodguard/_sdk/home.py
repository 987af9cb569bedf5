"""Where oodguard keeps things. The SDK shares this, so it needs only the standard library."""

import os
from pathlib import Path


def default_home() -> Path:
    # Not the working directory: a service and its worker rarely share one.
    return Path(os.environ.get("OODGUARD_HOME") or "~/.oodguard").expanduser()


def bundled(folder: str) -> Path:
    """A folder that ships with oodguard: inside the package when installed, else beside it."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder
