"""What a window test found."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

Part = Literal["prompts", "reasoning", "answers", "tools", "retrieval"]
DriftStatus = Literal["drift", "stable", "insufficient_data"]

PARTS: tuple[Part, ...] = ("prompts", "reasoning", "answers", "tools", "retrieval")


@dataclass(frozen=True, slots=True)
class ExamplePrompt:
    id: str | None
    prompt: str
    """An excerpt, with its template set aside."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Measure:
    """One comparison of one part of the traffic with the baseline."""

    part: Part
    name: str
    value: float
    no_drift: float
    """What `value` would be without drift."""
    p_value: float | None
    """Allows for all the window's tests, so compare it with the level. None for a size only."""
    drift: bool
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Cluster:
    """A topic whose share of the traffic has changed."""

    kind: Literal["new", "growing", "shrinking"]
    keywords: tuple[str, ...]
    count: int
    """Units of the window."""
    share: float
    usual_share: float
    examples: tuple[ExamplePrompt, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Carrier:
    """A query that adds much to a test that found drift."""

    id: str | None
    prompt: str
    part: Part
    test: str
    reply: str | None
    """An excerpt of the reasoning or answer, where that is what drifted."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DriftResult:
    verdict: DriftStatus
    p_value: float | None
    """The smallest of the tests'. None where nothing could be tested."""
    level: float
    drifted: tuple[Part, ...] = ()
    rows: int
    units: int
    """Independent observations: a session counts once, and so does a repeated prompt."""
    tests: tuple[Measure, ...] = ()
    clusters: tuple[Cluster, ...] = ()
    carriers: tuple[Carrier, ...] = ()
    notes: tuple[str, ...] = ()
    """What was sampled, left out or not tested."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
