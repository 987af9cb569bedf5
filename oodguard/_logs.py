"""How oodguard's own processes log. The SDK leaves logging to the application."""

import logging
import time


def log_to_stderr() -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    # Libraries stay at WARNING: at INFO, an HTTP client logs URLs, and a webhook's is a secret.
    logging.basicConfig(handlers=[handler])
    logging.getLogger("oodguard").setLevel(logging.INFO)
