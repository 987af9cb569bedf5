"""Weighing an incident against the ratings in the store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from oodguard._incidents.harm import MOST_COMPARED, Harm
from oodguard._incidents.incident import Incident
from oodguard._incidents.store import incidents
from oodguard._scoring.rated import Point, Rated, UsualRatings
from oodguard._scoring.ratings import Series
from oodguard._scoring.store import ratings
from oodguard._trace.records import Period


def weigh(
    connection: Connection, incident: Incident, usual: UsualRatings, *, may_page: bool
) -> Incident:
    every = incidents.during(connection, incident.app, Period())
    others = [each for each in every if each.id != incident.id]
    harm = Harm(StoredRatings(connection, incident.app), usual)
    return harm.weigh(incident, others, may_page=may_page)


@dataclass(frozen=True, slots=True)
class StoredRatings:
    connection: Connection
    app: str

    def series(self) -> Iterator[Series]:
        return ratings.with_a_direction(self.connection, self.app)

    def newest(self, series: Series, since: Point | None, until: Point | None) -> Sequence[Rated]:
        return ratings.newest(self.connection, self.app, series, (since, until), MOST_COMPARED)

    def calls_between(self, first: Point, last: Point) -> int:
        return ratings.calls_between(self.connection, self.app, first, last)
