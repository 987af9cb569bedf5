"""Which items of the queue are wanted. It needs no numpy, so that every command starts quickly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol


class Labelled(Protocol):
    """What a filter looks at: an item, or a trace that is about to become one."""

    @property
    def app(self) -> str: ...
    @property
    def topic(self) -> int: ...
    @property
    def keywords(self) -> Sequence[str]: ...
    @property
    def tags(self) -> Mapping[str, str]: ...
    @property
    def assignee(self) -> str | None: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """A field that is None matches every item."""

    app: str | None = None
    topic: int | str | None = None
    """A topic's number, or one of its keywords."""
    tag: str | None = None
    """`name=value`, or a name alone."""
    assignee: str | None = None

    def matches(self, item: Labelled) -> bool:
        name, stated, value = (self.tag or "").partition("=")
        topics = (str(item.topic), *(keyword.casefold() for keyword in item.keywords))
        return (
            self.app in (None, item.app)
            and self.assignee in (None, item.assignee)
            and (self.topic is None or str(self.topic).casefold() in topics)
            and (not name or (item.tags.get(name) == value if stated else name in item.tags))
        )
