"""What a measure declares: its columns, which of them are scored, and which are monitored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from oodguard._scoring.measures.table import Columns
from oodguard._scoring.prompts.query import Query
from oodguard._trace.records import AxisName, Trace, answered_by_fallback

Fitted = TypeVar("Fitted")
"""What a measure learns. For the archive, it is made of plain values and scoring's dataclasses."""

Cohort = Literal["all", "familiar", "reshaped", "odd"]
"""Which prompts a monitor watches. `reshaped` ones are usual tasks in an unusual form."""

Involves = Callable[[Any, Trace], Iterable[tuple[str, str]]]
"""From what the measure learned and a call that shows a change, pairs such as ("tool", "search").
They go into alerts, so they are names and never users' text. The call may have kept none."""


@dataclass(frozen=True, slots=True)
class Signal:
    """One thing that an axis measures. Its code is the code of the reason that it gives."""

    resolution: float
    """A change that plainly matters, even where the baseline never varies."""
    weight: float = 1.0
    """Its claim on the axis's false flags, from 0 to 1."""
    strays: float = 0.001
    """The share of the fit part that may be extreme on it without hiding a real shift."""
    fallback: bool = False
    """Gives a reason only where no plainer signal of the axis does."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Scoring(Generic[Fitted]):
    """Ranks a column among the baseline's values, and gives a reason where it stands out."""

    axis: AxisName
    """One of `FLAGGING` takes part in the score and the flag. An axis of a new name does not."""
    column: str
    sign: int = 1
    """-1 where it is low values that are unusual."""
    least: float = float("-inf")
    """Values up to this all rank as usual, however rare."""
    signal: Signal
    explain: Callable[[Fitted, Query], str]
    """One line on what was seen, and what is usual."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Excess:
    """The parameters of a sequential test that too many of a column's values pass a mark."""

    column: str
    among: tuple[str, int] | None = None
    """A column of categories, and the only one whose calls are read."""
    sign: int = 1
    """-1 where it is low values that pass."""
    least: float = 0.5
    """A value up to this is no harm, however rare. The default suits a column of 0 and 1."""
    tails: Sequence[float] = (1.0,)
    """The marks, as shares of usual traffic above them, falling. None is below `least`."""
    marks: Sequence[float] = ()
    """The marks themselves, rising, in place of `tails`."""
    common: bool = False
    """Whether much of usual traffic may pass a mark, so that a rise is judged by its odds."""
    floor: float = 0.005
    """The rate that is allowed even where the baseline has none."""
    stated_rate: bool = False
    """Whether `floor` is the allowed rate itself, since the baseline holds no such calls."""
    confidence: float = 0.95
    """In the bound on each mark's usual rate."""
    clumped: bool = False
    """Whether a session that passes a mark goes on passing it, and grows long by it, as
    a run in trouble does. Then only whole sessions count as independent, and none of the stakes is
    on deep turns alone. A baseline has too few such sessions to show this."""
    most_gain: float = 8.0
    """What one session may multiply the wealth by, so that a handful cannot raise the signal."""
    by_topic: bool = True
    """Whether a topic that is worse in the baseline may be worse live."""
    swings: bool = False
    """Whether it may swing with the hour by as much as a change moves it, as a user's score may."""
    after_a_sound_call: bool = False
    """Whether it waits for a live call that is under the mark: what never was has not been lost."""
    weight: float = 1.0
    """Its share of the monitor's false alarms, relative to the other signals'."""


@dataclass(frozen=True, slots=True)
class Watch:
    """A test, and what people are told when it fires."""

    test: Excess
    kind: str
    """Of the incident: one of `_incidents.incident`, or of the measure's `tickets`."""
    phrase: str
    """Follows the percentage of calls that pass `least`."""
    cohort: Cohort = "familiar"
    """`all` is for a fault that a new topic cannot explain."""
    outright: bool = False
    """What it finds is a fault in any traffic, where drift is one only against a fair baseline."""
    involves: Involves | None = None
    also: Sequence[Excess] = ()
    """More tests that mean the same, such as one for each tool. Each is a signal of its own."""


@dataclass(frozen=True, slots=True)
class Ticket:
    """A kind of incident that only its measure opens. It pages nobody."""

    title: str
    next_step: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Measure(Generic[Fitted]):
    applies: Callable[[Query], bool]
    """The other calls are shown to neither function, and have none of its columns."""
    fit: Callable[[Sequence[Query]], Fitted]
    """Learns from the baseline's fit part. It may be given no calls at all."""
    measure: Callable[[Fitted, Sequence[Query]], Columns]
    """No value may depend on the other calls. `Query.columns` has those of earlier measures."""
    columns: Sequence[str]
    for_risk: Sequence[str] = ()
    """The columns that the risk model may learn from. Stored models name them, so they stay."""
    scorings: Mapping[str, Scoring[Fitted]] = field(default_factory=dict)
    """By the code of the reason."""
    watches: Mapping[str, Watch] = field(default_factory=dict)
    """Each is a monitor of that name."""
    share: float = 0.01
    """Each of those monitors' claim on the budget of false incidents."""
    involves: Mapping[str, Involves] = field(default_factory=dict)
    """By name, for monitors of its columns that are no `Watch`."""
    tickets: Mapping[str, Ticket] = field(default_factory=dict)
    """By kind."""


def completed(trace: Trace) -> bool:
    """Whether the model itself replied to the end. A guard's fallback is not the model."""
    return trace.status == "ok" and not answered_by_fallback(trace)


def replied(trace: Trace) -> bool:
    """Whether anything of the reply was recorded."""
    parts = (trace.reasoning, trace.answer, trace.finish_reason, trace.reasoning_tokens)
    return bool(trace.tool_calls) or any(part is not None for part in parts)
