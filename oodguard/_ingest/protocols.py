"""What sources and formats implement and yield. Public as `oodguard.connectors`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

from oodguard._trace.records import Trace


@dataclass(frozen=True, slots=True, kw_only=True)
class BadRow:
    """Input that could not be read. It is kept, so that it can be mended and retried."""

    source: str
    line: int | None
    reason: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Batch:
    """What a source read in one step. It is stored in one transaction."""

    rows: Sequence[Trace | BadRow] = ()
    notes: Sequence[str] = ()
    """What the user should know about how the input was read, such as the fields taken."""
    position: str | None = None
    """Where to go on from. It is committed with the rows and handed back after a restart."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Half:
    """A request or a reply that was recorded apart from the other, as in OpenAI's Batch files."""

    key: str
    """What the two halves share."""
    side: Literal["request", "reply"]
    trace: Trace
    """A reply's has an empty prompt. Its fields win, and the request's fill the rest."""


@runtime_checkable
class Source(Protocol):
    """Somewhere that traces come from. It is built with its options as keyword arguments."""

    def read(self, position: str | None = None) -> Iterator[Batch]:
        """Yield batches, from the last committed position if there is one.

        A batch is committed before the next is asked for, so the code after a `yield` may
        acknowledge it upstream. An endless source yields `Batch()` about once a second while it is
        idle, which lets the worker stop.
        """


@runtime_checkable
class Format(Protocol):
    """One tool's way of recording a model call. Every source can read every format."""

    def recognises(self, record: Mapping[str, Any]) -> bool:
        """Whether this JSON object is in this format."""

    def traces(self, record: Mapping[str, Any]) -> Iterable[Trace | Half]:
        """The model calls in a record, if any. Raises `ValueError` if it cannot be read."""
