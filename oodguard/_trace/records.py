"""The records that every layer speaks: a trace, and what scoring says of it."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from operator import attrgetter
from typing import Annotated, Any, Literal, Self

from oodguard._trace.declaration import Fact, Holds, Label, Owner, UserText, declared_fields
from oodguard._trace.errors import InputError
from oodguard._trace.history import MADE_SESSION, NAMES, Message

ReasoningKind = Literal["raw", "summary", "hidden", "none"]
Status = Literal["ok", "failed", "aborted"]
AxisName = str
"""One of `AXES`, or an axis that a measure declares, such as `latency`."""

# Told how many more items are done, so that a caller can draw a progress bar.
Advance = Callable[[int], None]

AXES: tuple[AxisName, ...] = (
    "task",
    "length",
    "format",
    "reasoning",
    "probe",
    "tools",
    "retrieval",
)
DEFAULT_APP = "default"
GUARD_TAG = "oodguard.guard"
UNREAD_TAG = "oodguard.unread"
FUNCTION_TAG = "oodguard.function"
"""On a call whose reply the SDK could not read: the type that it was, and whose it was."""
MOST_ITEMS = 50_000
"""Of a call's messages, tools or passages: a context of a million tokens, at 20 for each."""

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

    id: Annotated[str | None, Fact()] = None
    time: Annotated[datetime | None, Fact()] = None
    """In UTC. A trace stored without one gets the time of ingest."""
    prompt: Annotated[str, UserText(leaves_mark=True)]
    system: Annotated[str | None, UserText()] = None
    reasoning: Annotated[str | None, UserText(leaves_mark=True)] = None
    reasoning_kind: Annotated[ReasoningKind, Fact()] = "none"
    """Left at "none", it follows from `reasoning` and `reasoning_tokens`."""
    reasoning_tokens: Annotated[int | None, Fact()] = None
    answer: Annotated[str | None, UserText(leaves_mark=True)] = None
    """None where the reply was not recorded; empty where the model gave no answer."""
    model: Annotated[str | None, Fact()] = None
    mode: Annotated[str | None, Fact()] = None
    persona: Annotated[str | None, Label()] = None
    context: Annotated[str | None, UserText()] = None
    """What is known of the user."""
    session: Annotated[str | None, Owner()] = None
    user: Annotated[str | None, Owner()] = None
    finish_reason: Annotated[str | None, Fact()] = None
    status: Annotated[Status, Fact()] = "ok"
    tool_calls: Annotated[
        tuple[Mapping[str, str], ...], UserText(leaves_mark=True, names=("name",))
    ] = ()
    """Each has a `name` and its `arguments` as text. A tool call counts as an answer."""
    input_tokens: Annotated[int | None, Fact()] = None
    output_tokens: Annotated[int | None, Fact()] = None
    tags: Annotated[Mapping[str, str], Label()] = field(default_factory=dict)
    expected: Annotated[str | None, UserText()] = None
    correct: Annotated[bool | None, Fact()] = None
    latency: Annotated[float | None, Fact()] = None
    """Seconds from the request to the end of the reply."""
    cost: Annotated[float | None, Fact()] = None
    """In any one currency."""
    history: Annotated[
        tuple[Message, ...], UserText(leaves_mark=True, names=NAMES, shared=True)
    ] = ()
    """The request's earlier messages, with tool calls and their results."""
    tools: Annotated[
        tuple[Mapping[str, str], ...], UserText(leaves_mark=True, names=("name",), shared=True)
    ] = ()
    """Those on offer. Each has a `name`, and may have a `description` and `parameters` as text."""
    passages: Annotated[tuple[str, ...], UserText(leaves_mark=True, shared=True)] = ()
    """What was retrieved for the model to answer from."""
    response_id: Annotated[str | None, Fact()] = None
    """The provider's id of the reply."""
    previous_response_id: Annotated[str | None, Fact()] = None
    """The reply that this call goes on from, where the provider keeps the history."""
    logprob_mean: Annotated[float | None, Fact()] = None
    """Of the reply's tokens, in nats, where the provider returns log-probabilities."""
    logprob_least: Annotated[float | None, Fact()] = None
    """That of the reply's least likely token."""
    scores: Annotated[Mapping[str, float], Fact()] = field(default_factory=dict)
    """What evaluations made of the reply, by name and on any scale."""

    def __post_init__(self) -> None:
        if self.time is not None:
            object.__setattr__(self, "time", as_utc(self.time))
        if self.reasoning_kind == "none" and (self.reasoning or self.reasoning_tokens):
            object.__setattr__(self, "reasoning_kind", "raw" if self.reasoning else "hidden")

    def to_dict(self) -> dict[str, Any]:
        """Every field as JSON values, null where absent."""
        present = present_fields(self)
        shared = {name: _copied(present[name]) for name in SHARED_FIELDS if name in present}
        return dict.fromkeys(TRACE_FIELDS) | present | shared

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`. It trusts its input: connectors read the untidy kind."""
        given = {name: data[name] for name in TRACE_FIELDS if data.get(name) is not None}
        if isinstance(given.get("time"), str):
            given["time"] = datetime.fromisoformat(given["time"])
        for name in LIST_FIELDS:
            given[name] = tuple(given.get(name, ()))
        return cls(**given)


FIELDS = {each.name: each for each in declared_fields(Trace)}
TRACE_FIELDS = tuple(FIELDS)
FIRST_FIELDS = frozenset(
    {"id", "time", "prompt", "system", "reasoning", "reasoning_kind", "reasoning_tokens"}
    | {"answer", "model", "mode", "persona", "context", "session", "user", "finish_reason"}
    | {"status", "tool_calls", "input_tokens", "output_tokens", "tags", "expected", "correct"}
)
"""Those of 0.1.0, and never more: every export has them, and rows' ids are made from them alone."""
TEXT_FIELDS = {
    name: each.holds for name, each in FIELDS.items() if isinstance(each.holds, UserText)
}
SHARED_FIELDS = tuple(name for name, holds in TEXT_FIELDS.items() if holds.shared)
shared_lists: Callable[[Trace], tuple[tuple[Any, ...], ...]] = attrgetter(*SHARED_FIELDS)
field_values: Callable[[Trace], tuple[Any, ...]] = attrgetter(*TRACE_FIELDS)

LIST_FIELDS = [name for name, each in FIELDS.items() if each.container is tuple]
_MAPPING_FIELDS = [name for name, each in FIELDS.items() if each.container is Mapping]


def fields_holding(*kinds: type[Holds]) -> tuple[str, ...]:
    return tuple(name for name, each in FIELDS.items() if isinstance(each.holds, kinds))


def present_fields(trace: Trace) -> dict[str, Any]:
    """The fields that are not absent, as JSON values. Shared items are not copied."""
    pairs = zip(TRACE_FIELDS, field_values(trace), strict=True)
    present = {name: value for name, value in pairs if value is not None}
    if trace.time:
        present["time"] = trace.time.isoformat()
    for name in LIST_FIELDS:
        if items := present.pop(name, None):
            present[name] = [*items] if name in SHARED_FIELDS else _copied(items)
    for name in _MAPPING_FIELDS:
        if named := present.pop(name, None):
            present[name] = dict(named)
    return present


def _copied(items: Iterable[Any]) -> list[Any]:
    return [each if isinstance(each, str) else dict(each) for each in items]


def stated_session(trace: Trace) -> str | None:
    """None for one that oodguard made, which another copy of the call may not have."""
    return None if (trace.session or "").startswith(MADE_SESSION) else trace.session


def past_limit(trace: Trace) -> str | None:
    """Why it is too large to take, if it is."""
    if (count := max(map(len, shared_lists(trace)))) <= MOST_ITEMS:
        return None
    name = next(name for name in SHARED_FIELDS if len(getattr(trace, name)) == count)
    return f"Its {name} has {count:,} items, over the limit of {MOST_ITEMS:,}. Send fewer."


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

    axis: AxisName
    """Or `check`, or `suspicion`."""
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
    suspicion: float = 0.0
    """Ranks likely wrong answers first, with no verdicts. It is no probability."""
    suspicion_reasons: tuple[Reason, ...] = ()
    """What raised it most. Usual calls have some too, so they stand apart from `reasons`."""
    risk: float | None = None
    """The chance that the answer is wrong. None until it has been learned from verdicts."""
    axes: Mapping[AxisName, AxisScore | None] = field(default_factory=dict)
    reasons: tuple[Reason, ...] = ()
    shift: Shift | None = None
    neighbors: tuple[Neighbor, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Every field as JSON values, with each of `AXES` and any other axis that applies."""
        return {
            "id": self.id,
            "baseline": self.baseline,
            "score": self.score,
            "p_value": self.p_value,
            "flagged": self.flagged,
            "suspicion": self.suspicion,
            "suspicion_reasons": [asdict(reason) for reason in self.suspicion_reasons],
            "risk": self.risk,
            "axes": {name: _dict_or_none(self.axes.get(name)) for name in (*AXES, *self.axes)},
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
            suspicion=data.get("suspicion", 0.0),
            suspicion_reasons=tuple(Reason(**each) for each in data.get("suspicion_reasons", ())),
            risk=data["risk"],
            axes={name: axis and AxisScore(**axis) for name, axis in data["axes"].items()},
            reasons=tuple(Reason(**reason) for reason in data["reasons"]),
            shift=data["shift"] and Shift(**data["shift"]),
            neighbors=tuple(Neighbor(**neighbor) for neighbor in data["neighbors"]),
        )


def _dict_or_none(part: AxisScore | Shift | None) -> dict[str, Any] | None:
    return asdict(part) if part else None
