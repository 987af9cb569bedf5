"""What is said to people, whatever the channel."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, Self

from oodguard._core.settings.alerts import Channel, Severity

State = Literal["firing", "acknowledged", "silenced", "resolved"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Content:
    """The parts of an alert that may hold users' text."""

    examples: tuple[str, ...] = ()
    html: str | None = None
    """A whole document, for channels that can show one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Alert:
    """One piece of news about an incident or a report.

    Only `quoting` and `tagged` hold users' data, and `for_channel` decides what of it leaves.
    """

    key: str
    """The same for all news of one incident, and for nothing else."""
    event: str
    """Which news this is, such as `opened`. A channel hears each event of a key once."""
    round: int = 0
    """How often it has been raised anew. A pager holds each round as an alert of its own."""
    state: State = "firing"
    severity: Severity
    app: str
    kind: str
    title: str
    summary: str
    facts: Mapping[str, str] = field(default_factory=dict)
    next_step: str | None = None
    answers: Mapping[str, Any] | None = None
    """Of an incident: whether they suffer, as its JSON gives it. `facts` has it in words."""
    link: str | None = None
    started_at: datetime
    ended_at: datetime | None = None
    content: Content = Content()
    """Free of users' text."""
    quoting: Content | None = None
    """Takes the place of `content` on channels that are set to `include_text`."""
    tagged: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By tag, facts that give its value. They go to channels that list it in `include_tags`."""

    def for_channel(self, channel: Channel) -> Self:
        """With no more of users' data than the channel is set to carry."""
        facts = dict(self.facts)
        for tag in channel.include_tags:
            facts |= self.tagged.get(tag, {})
        content = (channel.include_text and self.quoting) or self.content
        return replace(self, facts=facts, content=content, quoting=None, tagged={})

    @property
    def label(self) -> str:
        return self.severity if self.state == "firing" else self.state

    @property
    def is_quiet(self) -> bool:
        """Whether a pager should hold nothing open for it."""
        return self.state in ("resolved", "silenced")

    @property
    def headline(self) -> str:
        return " ".join(f"[{self.label}] {self.app}: {self.title}".split())

    @property
    def identity(self) -> str:
        """What a service knows the incident by."""
        return f"oodguard/{self.app}/{self.key}"

    @property
    def message_id(self) -> str:
        """The same on every retry of this news."""
        return hashlib.sha256(f"{self.identity} {self.event}".encode()).hexdigest()[:32]

    def details(self) -> dict[str, str]:
        """The facts, examples and next step as labelled lines."""
        examples = {f"Example {n}": text for n, text in enumerate(self.content.examples, 1)}
        return {**self.facts, **examples} | ({"Next": self.next_step} if self.next_step else {})

    def details_text(self) -> str:
        return "\n".join(f"{name}: {text}" for name, text in self.details().items())
