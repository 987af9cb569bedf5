"""Deciding whether a row is one call, or a whole conversation or run."""

from contextlib import suppress
from dataclasses import replace

from oodguard._ingest.rows import values
from oodguard._ingest.rows.mapping import Row
from oodguard._ingest.rows.names import plain
from oodguard._ingest.rows.overlap import Overlap
from oodguard._ingest.rows.row_with_calls import RowWithCalls
from oodguard._ingest.rows.runs import (
    calls_in_messages,
    calls_in_steps,
    ending_with_its_last_reply,
    is_finished,
    is_reply,
    is_steps,
)
from oodguard._trace.records import Trace

# Longer than any id, and shorter than a conversation that is written out as text.
_LONGEST_NAME = 128
_OF_REQUESTS = ("messages", "prompt", "input", "inputs", "request", "contents")


def with_its_calls(row: Row, overlap: Overlap) -> Trace:
    """The row as one trace, which carries its calls where they are not just that trace."""
    trace = row.trace()
    steps_column, steps = row.of_run("turns")
    has_steps = is_steps(steps)
    last = _in_session(row, trace, overlap, goes_on=has_steps)
    if has_steps:
        if row.taken.columns.get(steps_column) != "prompt":
            row.taken.columns[steps_column] = "history"
        calls = calls_in_steps(last, steps)
    elif row.messages and (is_reply(row.messages[-1]) or not row.has_column("answer")):
        calls = calls_in_messages(last, row.messages)
    else:
        return _carrying(row, trace, [last], 0)
    is_request = not has_steps and not is_reply(row.messages[-1])
    if is_request and len(calls) > 1 and _is_over(row, calls):
        is_request = overlap.follows_a_request(calls)
        calls = calls if is_request else ending_with_its_last_reply(calls)
    skipped = overlap.add(calls)
    if is_request:
        skipped = len(calls) - 1
    # Beside a single call, `success` says only that the request went through.
    if has_steps or (not skipped and len(calls) > 1):
        calls[-1] = _with_outcome(row, calls[-1])
    return _carrying(row, trace, calls[skipped:], skipped)


def _is_over(row: Row, calls: list[Trace]) -> bool:
    """Messages that end unanswered are a request, unless something shows that nothing followed."""
    if calls[-1].status != "ok":
        return False
    asked_in = next(plain(column) for column, name in row.taken.columns.items() if name == "prompt")
    is_named_whole = asked_in not in _OF_REQUESTS and not row.is_mapped("prompt")
    return is_named_whole or row.of_run("outcome")[1] is not None or is_finished(calls)


def _in_session(row: Row, trace: Trace, overlap: Overlap, *, goes_on: bool) -> Trace:
    if trace.session or row.is_mapped("session"):
        return trace
    for part in ("conversation", "run"):
        column, cell = row.of_run(part)
        name = values.label(cell) if isinstance(cell, str | int | float) else ""
        if not 0 < len(name) <= _LONGEST_NAME or len(name.split()) > 1:
            continue
        is_agent = goes_on or bool(trace.history or trace.tool_calls)
        if part == "conversation" or overlap.is_one_run(name, trace, is_agent=is_agent):
            row.taken.columns[column] = "session"
            return replace(trace, session=name)
    return trace


def _with_outcome(row: Row, last: Trace) -> Trace:
    column, cell = row.of_run("outcome")
    if cell is not None and last.correct is None and not row.is_mapped("correct"):
        with suppress(ValueError):
            last = replace(last, correct=values.truth(cell))
            row.taken.columns[column] = "correct"
    return last


def _carrying(row: Row, trace: Trace, calls: list[Trace], skipped: int) -> Trace:
    tags = row.only_tags(trace.tags)
    if len(calls) == 1 and calls[0] is trace and tags == trace.tags:
        return trace
    return RowWithCalls.of(trace, [replace(call, tags=tags) for call in calls], skipped)
