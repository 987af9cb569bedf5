"""The records that every layer speaks: a trace, and what scoring says of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, Literal, Self

from oodguard._trace.errors import InputError

ReasoningKind = Literal["raw", "summary", "hidden", "none"]
Status = Literal["ok", "failed", "aborted"]
AxisName = Literal["task", "length", "format", "reasoning", "probe"]

# Told how many more items are done, so that a caller can draw a progress bar.
Advance = Callable[[int], None]

AXES: tuple[AxisName, ...] = ("task", "length", "format", "reasoning", "probe")
DEFAULT_APP = "default"
GUARD_TAG = "oodguard.guard"

_APP_NAME = re.compile(r"\w[\w .:@/-]{0,99}")


def valid_app_name(name: str) -> str:
    if not _APP_NAME.fullmatch(name):
        raise InputError(
            f"{name[:120]!r} cannot name an app. Use up to 100 letters, digits, spaces and "
            "'_.:@/-', starting with a letter or digit."
        )
    return name


def as_utc(time: datetime) -> datetime:
    """A time with no zone is read as UTC, so that results never depend on the host's zone."""
    return time.replace(tzinfo=UTC) if time.tzinfo is None else time.astimezone(UTC)


@dataclass(frozen=True, slots=True)
class Period:
    """From `since`, up to but not including `until`. None leaves an end open."""

    since: datetime | None = None
    until: datetime | None = None

    def __contains__(self, time: datetime) -> bool:
        return (self.since or time) <= time and (self.until is None or time < self.until)


@dataclass(frozen=True, slots=True, kw_only=True)
class Trace:
    """One model call. Only `prompt` is required."""

    id: str | None = None
    time: datetime | None = None
    """In UTC. A trace stored without one gets the time of ingest."""
    prompt: str
    system: str | None = None
    reasoning: str | None = None
    reasoning_kind: ReasoningKind = "none"
    """Left at "none", it follows from `reasoning` and `reasoning_tokens`."""
    reasoning_tokens: int | None = None
    answer: str | None = None
    """None where the reply was not recorded; empty where the model gave no answer."""
    model: str | None = None
    mode: str | None = None
    persona: str | None = None
    context: str | None = None
    """What is known of the user."""
    session: str | None = None
    user: str | None = None
    finish_reason: str | None = None
    status: Status = "ok"
    tool_calls: tuple[Mapping[str, str], ...] = ()
    """Each has a `name` and its `arguments` as text. A tool call counts as an answer."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    expected: str | None = None
    correct: bool | None = None
    latency: float | None = None
    """Seconds from the request to the end of the reply."""

    def __post_init__(self) -> None:
        if self.time is not None:
            object.__setattr__(self, "time", as_utc(self.time))
        if self.reasoning_kind == "none" and (self.reasoning or self.reasoning_tokens):
            object.__setattr__(self, "reasoning_kind", "raw" if self.reasoning else "hidden")

    def to_dict(self) -> dict[str, Any]:
        """Every field as JSON values, null where absent."""
        return dict.fromkeys(TRACE_FIELDS) | present_fields(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`. It trusts its input: connectors read the untidy kind."""
        given = {name: data[name] for name in TRACE_FIELDS if data.get(name) is not None}
        if isinstance(given.get("time"), str):
            given["time"] = datetime.fromisoformat(given["time"])
        given["tool_calls"] = tuple(given.get("tool_calls", ()))
        return cls(**given)


TRACE_FIELDS = tuple(each.name for each in fields(Trace))
field_values: Callable[[Trace], tuple[Any, ...]] = attrgetter(*TRACE_FIELDS)


def present_fields(trace: Trace) -> dict[str, Any]:
    """The fields that are not absent, as JSON values."""
    pairs = zip(TRACE_FIELDS, field_values(trace), strict=True)
    present = {name: value for name, value in pairs if value is not None}
    if trace.time:
        present["time"] = trace.time.isoformat()
    if calls := present.pop("tool_calls", None):
        present["tool_calls"] = [dict(call) for call in calls]
    if tags := present.pop("tags", None):
        present["tags"] = dict(tags)
    return present


def answered_by_fallback(trace: Trace) -> bool:
    """Whether a guard called the fallback, so that the reply is not the watched model's."""
    return trace.tags.get(GUARD_TAG) in ("fallback", "failed_closed")


@dataclass(frozen=True, slots=True)
class AxisScore:
    """How unusual a trace is in one way."""

    score: float
    p_value: float


@dataclass(frozen=True, slots=True)
class Reason:
    """One plain statement of what is unusual or wrong."""

    axis: AxisName | Literal["check"]
    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Shift:
    """A query's own part in the two drift measures."""

    mmd_witness: float
    transport_cost: float


@dataclass(frozen=True, slots=True)
class Neighbor:
    """A usual prompt that is close to the one assessed."""

    id: str
    prompt: str
    similarity: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Assessment:
    """What scoring says of one trace."""

    id: str | None
    baseline: int | None
    """The version that it was scored against; None for a baseline that is not stored."""
    score: float
    """About -log10 of `p_value`, and still rising past the end of the calibration set."""
    p_value: float
    """Conformal: the share of usual traffic that is at least this unusual."""
    flagged: bool
    risk: float | None = None
    """The chance that the answer is wrong. None until it has been learned from verdicts."""
    axes: Mapping[AxisName, AxisScore | None] = field(default_factory=dict)
    reasons: tuple[Reason, ...] = ()
    shift: Shift | None = None
    neighbors: tuple[Neighbor, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Every field as JSON values, with all five axes."""
        return {
            "id": self.id,
            "baseline": self.baseline,
            "score": self.score,
            "p_value": self.p_value,
            "flagged": self.flagged,
            "risk": self.risk,
            "axes": {name: _dict_or_none(self.axes.get(name)) for name in AXES},
            "reasons": [asdict(reason) for reason in self.reasons],
            "shift": _dict_or_none(self.shift),
            "neighbors": [asdict(neighbor) for neighbor in self.neighbors],
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        return cls(
            id=data["id"],
            baseline=data["baseline"],
            score=data["score"],
            p_value=data["p_value"],
            flagged=data["flagged"],
            risk=data["risk"],
            axes={name: axis and AxisScore(**axis) for name, axis in data["axes"].items()},
            reasons=tuple(Reason(**reason) for reason in data["reasons"]),
            shift=data["shift"] and Shift(**data["shift"]),
            neighbors=tuple(Neighbor(**neighbor) for neighbor in data["neighbors"]),
        )


def _dict_or_none(part: AxisScore | Shift | None) -> dict[str, Any] | None:
    return asdict(part) if part else None
