"""An incident: one sustained change, as people are told of it, and what to do first."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Self

from oodguard._core.formatting import app_flag
from oodguard._incidents.answers import Answers
from oodguard._trace.records import Period

if TYPE_CHECKING:
    from oodguard._scoring.measures.base import Ticket

Kind = str
"""One of `TITLES`, or of the tickets that a measure declares, such as `latency_drift`."""
Severity = Literal["ticket", "page"]
Status = Literal["firing", "acknowledged", "silenced", "resolved"]
Resolution = Literal["recovered", "new_baseline", "by_hand"]
ENDINGS: dict[Resolution | None, str] = {
    "recovered": "recovered",
    "new_baseline": "ended with a new baseline",
    "by_hand": "was resolved by hand",
    None: "was resolved",
}

# An incident takes the first of these that any of its signals has, so a cause stands before its
# effects: a broken tool makes an agent retry, and with no passages a model has little to say.
PRECEDENCE: tuple[Kind, ...] = (
    "tool_failures",
    "retrieval_failure",
    "agent_loop",
    "reasoning_collapse",
    "call_failures",
    "ungrounded_answers",
    "generic_reasoning",
    "model_swap",
    "tool_drift",
    "reasoning_drift",
    "answer_drift",
    "input_drift",
    "capture_lost",
)
HARM = frozenset(PRECEDENCE) - {"model_swap", "tool_drift", "input_drift", "capture_lost"}
"""These page. The others may well be meant, or leave the answers as they were."""
RATED_KINDS: tuple[Kind, ...] = ("wrong_answers", "score_drift")
"""Opened by ratings of the answers, and not by the calls. Each is an incident of its own."""
CLOCK_KINDS: tuple[Kind, ...] = ("no_data", "backlog")
"""These have no traffic, and so no answers."""

NEW_TRAFFIC_SHARE = 0.5
"""Of a random sample, in an input drift. Two rates are best compared on as many calls of each."""
# Times its usual chance. It bounds what a sample grows to if the new traffic later takes over.
_MOST_FAVOURED = 5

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
    "tool_failures": "The agent's tools are failing",
    "agent_loop": "The agent is going in circles",
    "tool_drift": "The agent uses its tools differently",
    "retrieval_failure": "Retrieval is failing",
    "ungrounded_answers": "The passages do not support the answers",
    "capture_lost": "Reasoning or replies are no longer captured",
    "no_data": "No traces are arriving",
    "backlog": "Scoring has fallen behind",
    "model_swap": "The model has changed",
    "wrong_answers": "More answers are wrong",
    "score_drift": "A score has moved",
}

# A plain fit would leave the incident's traffic out, and so accept nothing.
_ACCEPT = "run `oodguard baseline fit --since 7d --include-incidents`"
_COMMAND_OF_ONE_APP = re.compile(r"`oodguard (?:baseline|review) [^`]*")

NEXT_STEPS: Mapping[Kind, str] = {
    "input_drift": (
        "Read the examples and check their answers. If this traffic is welcome and answered "
        f"well, {_ACCEPT}; if not, fix its source or route it to a fallback."
    ),
    "reasoning_collapse": (
        "Look for a change of model, reasoning effort, token limit or system prompt at the "
        "onset, and roll it back. Until then, distrust answers to hard questions."
    ),
    "reasoning_drift": (
        "Compare the examples with their usual neighbours, and check which model version is "
        f"serving. Pin or roll it back; if the change is meant, {_ACCEPT}."
    ),
    "answer_drift": (
        "Read the examples, then check the token limit, the safety settings, the output parser "
        f"and the model version. If the change is meant, {_ACCEPT}."
    ),
    "generic_reasoning": (
        "Check that the user's context still reaches the model: look for a change of template, "
        "retrieval or truncation at the onset. If it does, check the model version and the "
        "system prompt, and roll back."
    ),
    "call_failures": "Check the provider's status, your quota and your credentials.",
    "tool_failures": (
        "Check the service, the credentials and the quota behind the tool that is named. If it is "
        "sound and rejects the arguments, look for a change of model or schema at the onset."
    ),
    "agent_loop": (
        "Cap the steps of a run, since each one costs. Then check that the named tool's results "
        "still reach the model, and look for a change of model or system prompt at the onset."
    ),
    "tool_drift": (
        "Look for a change of tools, model or system prompt at the onset, and check that runs "
        f"still succeed. If the change is meant, {_ACCEPT}."
    ),
    "retrieval_failure": (
        "Ask the index one of the examples' questions. Check that it is up, full and fresh, and "
        "that its embedding model and filters are still those of the queries."
    ),
    "ungrounded_answers": (
        "Read the examples beside their passages. Check that the passages still reach the model "
        "whole, then look for a change of model, template or cache at the onset."
    ),
    "capture_lost": (
        "The model may be fine, but what is missing cannot be watched. Check whether a change of "
        "client, tags or logging drops it, or the provider now hides its reasoning."
    ),
    "no_data": (
        "Check that the application has traffic, then run `oodguard doctor` to test the path "
        "from it to oodguard."
    ),
    "backlog": (
        "Run `oodguard status` for a scoring error. If there is none, add a worker. Nothing is "
        "lost, and a running worker watches a sample, but a rare fault will be found late."
    ),
    "model_swap": (
        "Ask the provider or your gateway which model version is serving, and pin or roll it "
        "back. If the change is meant, run `oodguard audit`, then fit a new baseline."
    ),
    "wrong_answers": (
        "Read the examples, and look for a change of model, prompt or traffic at the onset. Roll "
        "it back, or route the affected calls to a fallback."
    ),
    "score_drift": (
        "Read the examples, and look for a change at the onset, in the application or in what "
        "gives the score. If the new level is meant, and no other incident says that answers are "
        f"worse, {_ACCEPT}."
    ),
}

MIX_STEP = (
    "The prompts are familiar, but their mix is not. Find which client or feature sends the "
    f"topics that grew; if the new mix is here to stay, {_ACCEPT}."
)
NEW_MODEL_STEP = (
    "Find the deploy, router or provider's alias that chose this model, and pin or roll it back. "
    f"If the change is meant, run `oodguard audit`, then {_ACCEPT}."
)
EXPLAINED_STEP = (
    "The replies changed together with the prompts' form. Look for a change of template or "
    "system prompt at the onset, and roll it back if this was not meant."
)
_WORSE_STEP = (
    "Do not accept this change. Roll back what changed at the onset, or route these calls to a "
    "fallback, and read the wrong answers with `oodguard review start`."
)
_WELCOME_STEP = f"If this traffic is here to stay, {_ACCEPT}."


def precedence(kind: Kind) -> int:
    return (*PRECEDENCE, kind).index(kind)


def next_step(kind: Kind) -> str:
    return NEXT_STEPS.get(kind) or _ticket(kind).next_step


def _ticket(kind: Kind) -> "Ticket":
    # The measures need numpy, which `--help` and most incidents do not.
    from oodguard._scoring.measures.registry import MEASURES

    return {k: ticket for each in MEASURES.values() for k, ticket in each.tickets.items()}[kind]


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
            name: f"one value, withheld: {value.rpartition(': ')[2]}"
            if name.startswith(TAG)
            else value
            for name, value in self.involved.items()
        }


@dataclass(frozen=True, slots=True)
class NewTraffic:
    """The calls that an input drift consists of, told by their prompts alone."""

    share: float
    """Of all calls, when the incident opened."""
    topics: Sequence[int] = ()
    """Those that grew. With none, it is the prompts that are odd on some axis."""

    def holds(self, topic: int, *, odd: bool) -> bool:
        return topic in self.topics if self.topics else odd

    def chances(self, rate: float) -> tuple[float, float]:
        """Of one of its calls and of any other, in a sample that stays that share of them all.

        >>> NewTraffic(0.2).chances(0.1), NewTraffic(0.9).chances(0.1)
        ((0.25, 0.0625), (0.1, 0.1))
        """
        times = min(NEW_TRAFFIC_SHARE / self.share, _MOST_FAVOURED)
        if (own := min(rate * times, 1.0)) <= rate:
            return rate, rate
        return own, (rate - own * self.share) / (1 - self.share)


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
    new_traffic: NewTraffic | None = None
    answers: Answers = field(default_factory=Answers)
    acknowledged_at: datetime | None = None
    acknowledged_by: str | None = None
    silenced_until: datetime | None = None
    revision: int = 0
    """How many alerts have been queued for it."""

    @property
    def title(self) -> str:
        return TITLES.get(self.kind) or _ticket(self.kind).title

    @property
    def is_harmful(self) -> bool:
        """Whether ratings have shown its answers to be worse."""
        return self.kind == "wrong_answers" or self.answers.finding == "worse"

    @property
    def next_step(self) -> str:
        """Its commands name the app, or one that is pasted would act on another."""
        return _COMMAND_OF_ONE_APP.sub(lambda found: found[0] + app_flag(self.app), self._advice)

    @property
    def _advice(self) -> str:
        """Of a change that may be meant, what to do depends on whether the answers suffer."""
        step, finding = self.evidence.next_step, self.answers.finding
        if _ACCEPT not in step or finding == "unknown":
            return step
        if finding == "worse":
            return _WORSE_STEP
        if self.severity == "page":
            return step
        return f"The answers seem no worse. {_WELCOME_STEP if self.kind == 'input_drift' else step}"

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
            new_traffic=self.new_traffic or latest.new_traffic,
        )

    def is_graver_than(self, old: "Incident") -> bool:
        if self.kind == old.kind or self.severity != old.severity:
            return (self.severity, old.severity) == ("page", "ticket")
        return precedence(self.kind) < precedence(old.kind)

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
        fields |= {"answers": self.answers.to_dict(), "next_step": self.next_step}
        internal = ("examples", "revision", "new_traffic", *ROW_FIELDS)
        return {name: value for name, value in fields.items() if name not in internal}


def covers(incident: Incident, time: datetime | None, position: int | None) -> bool:
    """Whether a trace is of the incident's traffic. `no_data` and `backlog` have none."""
    if incident.onset_row is None or time is None:
        return False
    # A log without times has one time for a whole batch, and only the position tells rows apart.
    if position is not None and time in (incident.onset, incident.resolved_at):
        return incident.onset_row <= position <= (incident.resolved_row or position)
    return time in incident.period
