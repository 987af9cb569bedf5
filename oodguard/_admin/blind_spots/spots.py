"""One reason not to trust a quiet screen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Reason = Literal[
    "database",
    "damage",
    "disk",
    "worker",
    "jobs",
    "settings",
    "connectors",
    "drops",
    "replies",
    "baseline",
    "backlog",
    "set_aside",
    "probes",
    "judges",
]

_TITLES: Mapping[Reason, str] = {
    "database": "The database is away",
    "damage": "The database is damaged",
    "disk": "The disk is filling",
    "worker": "No worker is running",
    "jobs": "A job of the worker is failing",
    "settings": "The settings are not those of the file",
    "connectors": "A source is not being read",
    "drops": "Calls were lost",
    "replies": "Replies are not being read",
    "baseline": "There is no baseline",
    "backlog": "Scoring is behind",
    "set_aside": "Traces could not be scored",
    "probes": "Calls to a target have paused",
    "judges": "Judgements gave no score",
}


@dataclass(frozen=True, slots=True)
class BlindSpot:
    reason: Reason
    severity: Literal["page", "ticket", "note"]
    """With a page, incidents would be missed. A ticket needs mending, and a note may not."""
    message: str
    mend: str | None = None
    app: str | None = None
    """None where it is the whole installation's."""

    @property
    def title(self) -> str:
        is_full = (self.reason, self.severity) == ("disk", "page")
        return "The database cannot be written" if is_full else _TITLES[self.reason]

    def __str__(self) -> str:
        return f"{self.message} {self.mend}" if self.mend else self.message
