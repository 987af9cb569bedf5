"""Scores in rows that are stored already, as when a log is exported again after its evaluation."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from sqlalchemy import Connection

from oodguard._ingest.repeats import arrivals
from oodguard._ingest.store import traces
from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace
from oodguard._trace.scores import Score


def scores_gained(connection: Connection, app: str, calls: Sequence[Trace]) -> Iterator[Score]:
    """Only names that the stored trace lacks, so that an older copy of the log undoes nothing."""
    arrived = arrivals(connection, app, calls)
    stored = traces.scores_by_identity(connection, {each.identity.stated for each in arrived})
    for each in arrived:
        if row := stored.get(each.identity.stated):
            for name, value in each.trace.scores.items():
                if name not in (row.scores or ()):
                    with suppress(InputError):
                        yield Score(
                            app=app,
                            trace_id=row.id,
                            key=row.key,
                            time=row.time,
                            name=name,
                            value=value,
                        )
