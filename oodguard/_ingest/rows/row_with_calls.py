"""A row that is known as one trace, and carries the calls that it holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from oodguard._trace.history import Message
from oodguard._trace.records import TRACE_FIELDS, Trace, field_values


@dataclass(frozen=True, slots=True, kw_only=True)
class RowWithCalls(Trace):
    """A row as one trace, whose calls are more than that or differ from it."""

    calls: tuple[tuple[Trace, int], ...]
    """Each without its history, and how many of `messages` that is."""
    messages: tuple[Message, ...]
    skipped: int
    """The calls before these, which are other rows' or are worked examples."""
    as_read: Trace
    """What a source sets afterwards, such as an id or a time, goes to each call too."""
    as_written: Trace | None = None
    """With a request or a reply that was logged as text left unopened."""

    @classmethod
    def of(cls, row: Trace, calls: Sequence[Trace], skipped: int = 0) -> Self:
        return cls(
            **dict(zip(TRACE_FIELDS, field_values(row), strict=True)),
            calls=tuple((replace(call, history=()), len(call.history)) for call in calls),
            messages=calls[-1].history,
            skipped=skipped,
            as_read=row,
        )


def as_named(row: Trace) -> Trace:
    """The one trace by which a row is known."""
    if isinstance(row, RowWithCalls) and row.as_written:
        return replace(row.as_written, **set_since(row))
    return row


def set_since(row: RowWithCalls) -> dict[str, Any]:
    pairs = zip(TRACE_FIELDS, field_values(row), field_values(row.as_read), strict=True)
    return {name: now for name, now, then in pairs if now != then and name != "history"}
