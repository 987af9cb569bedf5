"""What a person may do in the dashboard."""

from enum import StrEnum


class Role(StrEnum):
    """Each may do all that the one before may."""

    VIEWER = "viewer"
    REVIEWER = "reviewer"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        order = list(Role)
        return order.index(self) >= order.index(other)
