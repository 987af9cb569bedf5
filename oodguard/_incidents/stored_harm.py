"""Weighing an incident against the ratings in the store."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from sqlalchemy import Connection

from oodguard._core.workspace import Workspace
from oodguard._incidents.harm import MOST_COMPARED, Harm
from oodguard._incidents.incident import Incident
from oodguard._incidents.store import incidents
from oodguard._scoring.rated import Point, Rated, UsualRatings
from oodguard._scoring.ratings import Series
from oodguard._scoring.store import ratings
from oodguard._trace.records import Period

_Found = TypeVar("_Found")

# An earlier harm matters while its ratings are among the `MOST_COMPARED` before an onset. The
# default review sample, of 20 a day, gives that many in five months.
_REMEMBERED = timedelta(days=365)
_EARLIEST = datetime.min.replace(tzinfo=UTC) + _REMEMBERED


@dataclass(frozen=True, slots=True)
class Scales:
    """For one step of an app's monitors, in which each stretch of ratings is read once."""

    app: str
    usual: UsualRatings
    _read: dict[Hashable, Any] = field(default_factory=dict)

    def prepare(self, workspace: Workspace, likely: Sequence[Incident]) -> None:
        """Reads their thousands of ratings now, so that the write that follows is short."""
        if likely:
            with workspace.database.read() as connection:
                for incident in likely:
                    self.weigh(connection, incident, may_page=False)

    def weigh(self, connection: Connection, incident: Incident, *, may_page: bool) -> Incident:
        lately = incidents.during(
            connection, self.app, Period(max(incident.onset, _EARLIEST) - _REMEMBERED)
        )
        others = [each for each in lately if each.id != incident.id]
        harm = Harm(_StoredRatings(connection, self.app, self._read), self.usual)
        return harm.weigh(incident, others, may_page=may_page)


@dataclass(frozen=True, slots=True)
class _StoredRatings:
    connection: Connection
    app: str
    read: dict[Hashable, Any]

    def series(self) -> Iterator[Series]:
        return ratings.with_a_direction(self.connection, self.app)

    def newest(self, series: Series, since: Point | None, until: Point | None) -> Sequence[Rated]:
        return self._once(ratings.newest, series, (since, until), MOST_COMPARED)

    def calls_between(self, first: Point, last: Point) -> int:
        return self._once(ratings.calls_between, first, last)

    def _once(self, query: Callable[..., _Found], *arguments: Hashable) -> _Found:
        if (key := (query, arguments)) not in self.read:
            self.read[key] = query(self.connection, self.app, *arguments)
        found: _Found = self.read[key]
        return found
