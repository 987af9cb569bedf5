"""An app's stored traces, as the monitors look back at them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from oodguard._core.scored import Scored
from oodguard._core.workspace import Workspace
from oodguard._drift.store import monitor_states
from oodguard._scoring.rated import Point
from oodguard._scoring.store import history, ratings


@dataclass(frozen=True, slots=True)
class StoredStream:
    workspace: Workspace
    app: str

    def at(self, places: Collection[int]) -> Mapping[int, Scored]:
        with self.workspace.database.read() as connection:
            return history.to_describe(connection, self.app, list(places))

    def whole(self, places: Collection[int]) -> Mapping[int, Scored]:
        """Each with its text, so for places whose size is known to be bounded."""
        with self.workspace.database.read() as connection:
            rows = history.rows_at(connection, self.app, list(places))
        return {row.position: row.scored for row in rows}

    def time_of(self, place: int) -> datetime:
        """That of the next trace, if this one has been deleted."""
        with self.workspace.database.read() as connection:
            found = monitor_states.arrivals(connection, self.app, place - 1, 1)
        return found[0].time if found else datetime.now(UTC)

    def calls_between(self, first: Point, last: Point) -> int:
        with self.workspace.database.read() as connection:
            return ratings.calls_between(connection, self.app, first, last)
