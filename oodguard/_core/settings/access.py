"""Who may do what. It is apart from the settings so that `--help` need not load pydantic."""

from enum import StrEnum


class Role(StrEnum):
    """Each may do all that the one before may."""

    VIEWER = "viewer"
    REVIEWER = "reviewer"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        order = list(Role)
        return order.index(self) >= order.index(other)


class Scope(StrEnum):
    """What an API token may do."""

    INGEST = "ingest"
    CHECK = "check"
    FEEDBACK = "feedback"
    DEPLOY = "deploy"
    METRICS = "metrics"
    REVIEW = "review"
