"""An incident: one sustained change, as people are told of it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, Self

from oodguard._trace.records import Period

Kind = Literal[
    "input_drift",
    "reasoning_collapse",
    "reasoning_drift",
    "answer_drift",
    "generic_reasoning",
    "call_failures",
    "capture_lost",
    "no_data",
    "backlog",
    "model_swap",
]
Severity = Literal["ticket", "page"]
Status = Literal["firing", "acknowledged", "silenced", "resolved"]
Resolution = Literal["recovered", "new_baseline", "by_hand"]

# An incident takes the first of these that any of its signals has.
PRECEDENCE: tuple[Kind, ...] = (
    "reasoning_collapse",
    "call_failures",
    "generic_reasoning",
    "reasoning_drift",
    "answer_drift",
    "input_drift",
    "capture_lost",
)
HARM = PRECEDENCE[:5]

TAG = "tag."
"""Starts the name of a tag among the fields that are involved."""
ROW_FIELDS = ("onset_row", "row", "resolved_row")

TITLES: Mapping[Kind, str] = {
    "input_drift": "The prompts have changed",
    "reasoning_collapse": "The reasoning has collapsed",
    "reasoning_drift": "The reasoning has changed",
    "answer_drift": "The answers have changed",
    "generic_reasoning": "The reasoning ignores the user's context",
    "call_failures": "Model calls are failing",
    "capture_lost": "Reasoning is no longer captured",
    "no_data": "No traces are arriving",
    "backlog": "Scoring has fallen behind",
    "model_swap": "The model behind the target has changed",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """What was seen. `keywords` comes from the text of prompts, and `involved` from tags."""

    size: str
    """Such as "14% flagged, usually 1%; 412 of 2,950"."""
    moved: tuple[str, ...] = ()
    involved: Mapping[str, str] = field(default_factory=dict)
    """By field (`model`, `template`, `tag.region`): the value that stands out, with its shares."""
    keywords: tuple[str, ...] = ()
    examples: tuple[int, ...] = ()
    """Rows of the scored stream. Their text is not copied, so deleting a trace reaches it."""
    next_step: str

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        lists = {name: tuple(data[name]) for name in ("moved", "keywords", "examples")}
        return cls(**{**data, **lists})

    def without_tag_values(self) -> dict[str, str]:
        """`involved`, fit to leave oodguard: any column of a log may be a tag."""
        return {
            name: f"one value: {value.rpartition(': ')[2]}" if name.startswith(TAG) else value
            for name, value in self.involved.items()
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    """Times and rows are the traces' own, so an incident in an old log lies where it happened."""

    id: int = 0
    """0 until it is stored."""
    app: str
    kind: Kind
    severity: Severity
    baseline: int | None = None
    onset: datetime
    opened_at: datetime
    resolved_at: datetime | None = None
    resolution: Resolution | None = None
    onset_row: int | None = None
    """A position in the app's scored stream. None where no monitor of it opened the incident."""
    row: int | None = None
    """Where it opened."""
    resolved_row: int | None = None
    evidence: Evidence
    acknowledged_at: datetime | None = None
    acknowledged_by: str | None = None
    silenced_until: datetime | None = None
    revision: int = 0
    """How many alerts have been queued for it."""

    @property
    def title(self) -> str:
        return TITLES[self.kind]

    @property
    def period(self) -> Period:
        """The time that it covers, with an open end until it is resolved."""
        return Period(self.onset, self.resolved_at)

    def updated(self, latest: "Incident") -> "Incident":
        """With what the monitors now say. Its onset and what people did to it stay."""
        return replace(
            self,
            kind=latest.kind,
            severity="page" if self.severity == "page" else latest.severity,
            baseline=latest.baseline,
            evidence=latest.evidence,
        )

    def is_graver_than(self, old: "Incident") -> bool:
        if self.kind == old.kind or self.severity != old.severity:
            return (self.severity, old.severity) == ("page", "ticket")
        return PRECEDENCE.index(self.kind) < PRECEDENCE.index(old.kind)

    def status(self, now: datetime) -> Status:
        if self.resolved_at:
            return "resolved"
        if self.silenced_until and now < self.silenced_until:
            return "silenced"
        return "acknowledged" if self.acknowledged_at else "firing"

    def to_dict(self, now: datetime) -> dict[str, Any]:
        """Flat, and without the positions in the scored stream, which a user cannot look up."""
        fields = asdict(self)
        fields |= fields.pop("evidence") | {"title": self.title, "status": self.status(now)}
        internal = ("examples", "revision", *ROW_FIELDS)
        return {name: value for name, value in fields.items() if name not in internal}


def covers(incident: Incident, time: datetime | None, position: int | None) -> bool:
    """Whether a trace is of the incident's traffic. `no_data` and `backlog` have none."""
    if incident.onset_row is None or time is None:
        return False
    # A log without times has one time for a whole batch, and only the position tells rows apart.
    if position is not None and time in (incident.onset, incident.resolved_at):
        return incident.onset_row <= position <= (incident.resolved_row or position)
    return time in incident.period
