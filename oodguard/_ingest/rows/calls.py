"""From a row to the model calls that it holds.

A log is known, and its rows are named and numbered, by one trace for each row. Only then is a row
taken apart, so that learning to read more of a row never gives it another id.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from oodguard._ingest.protocols import BadRow
from oodguard._ingest.rows.ids import MadeId, digest
from oodguard._ingest.rows.row_with_calls import RowWithCalls, set_since
from oodguard._ingest.sessions.linking import linked
from oodguard._trace.history import MADE_SESSION
from oodguard._trace.payloads.react import react_calls
from oodguard._trace.records import Trace


def named_by(as_written: Trace, row: Trace) -> Trace:
    whole = row if isinstance(row, RowWithCalls) else RowWithCalls.of(row, [row])
    return replace(whole, as_written=as_written)


def calls_of(row: Trace) -> list[Trace]:
    """In order. The last has the row's id, and the others that id and their number."""
    if not isinstance(row, RowWithCalls):
        calls, first = react_calls(row), 1
    else:
        since = set_since(row)
        whole = (replace(call, **since, history=row.messages[:n]) for call, n in row.calls)
        calls, first = [step for call in whole for step in react_calls(call)], row.skipped + 1
    earlier = enumerate(calls[:-1], start=first)
    return [*(replace(call, id=_numbered(row.id, n)) for n, call in earlier), calls[-1]]


def _numbered(row_id: str | None, number: int) -> str | None:
    if isinstance(row_id, MadeId):
        return type(row_id)(digest(row_id, number))
    return row_id and f"{row_id}#{number}"


def in_one_session(calls: list[Trace], row_name: str) -> list[Trace]:
    if len(calls) == 1 or calls[-1].session:
        return calls
    session = MADE_SESSION + digest(row_name)[:24]
    return [replace(call, session=session) for call in calls]


def numbered_calls(rows: Iterable[Trace | BadRow]) -> Iterator[tuple[int, Trace | BadRow]]:
    """Each call in its session, with its row's number from 1. For logs that are not stored."""
    numbers = deque[int]()

    def calls() -> Iterator[Trace | BadRow]:
        for number, row in enumerate(rows, start=1):
            found: Sequence[Trace | BadRow] = [row]
            if isinstance(row, Trace):
                found = in_one_session(calls_of(row), f"{number} {row.id}")
            numbers.extend([number] * len(found))
            yield from found

    return ((numbers.popleft(), call) for call in linked(calls()))
