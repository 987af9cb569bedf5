"""The scopes of API tokens, apart from the settings so that `--help` need not load pydantic."""

from enum import StrEnum


class Scope(StrEnum):
    """What an API token may do."""

    INGEST = "ingest"
    CHECK = "check"
    FEEDBACK = "feedback"
    DEPLOY = "deploy"
    METRICS = "metrics"
    REVIEW = "review"
