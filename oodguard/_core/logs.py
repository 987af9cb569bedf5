"""How oodguard's own processes log. The SDK leaves logging to the application."""

import logging
import sys
import time


class _ToStderr(logging.StreamHandler):  # type: ignore[type-arg]
    """Follows `sys.stderr`, which a progress bar replaces so that lines are printed above it."""

    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr
        super().emit(record)


def log_to_stderr() -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = _ToStderr()
    handler.setFormatter(formatter)
    # Libraries stay at WARNING: at INFO, an HTTP client logs URLs, and a webhook's is a secret.
    logging.basicConfig(handlers=[handler])
    logging.getLogger("oodguard").setLevel(logging.INFO)
