"""Which of an app's calls the worker spends a target's cap on."""

from collections.abc import Iterable
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import sqlalchemy as sa

from oodguard._core.store.apps import App
from oodguard._incidents.focus import chance_of
from oodguard._scoring.store import assessments

# Bounds the search. The cap would never reach older calls.
_NEWEST = 20_000
# Outlasts a passing fault. A call that the target always fails on must not use up the cap.
_MOST_TRIES = 3
_scored = assessments.table.c


class Pick(NamedTuple):
    key: int
    chance: float | None = None
    """With which the random sample took it. None for a suspect, which says nothing of the rest."""


def not_done(results: sa.Table) -> tuple[sa.ColumnElement[bool], sa.ColumnElement[bool]]:
    """Calls never tried, and those to try again, by a table with `trace`, `finished`, `tries`."""
    tried = sa.exists().where(results.c.trace == _scored.trace)
    return ~tried, tried.where(~results.c.finished, results.c.tries < _MOST_TRIES)


def random_sample(
    connection: sa.Connection, app: App, rate: float, undone: sa.ColumnElement[bool], limit: int
) -> list[Pick]:
    """The lowest draws first, so that what a cap leaves of the sample is a random one too."""
    chance = chance_of(connection, app.name, rate)
    query = _newest(app, undone, chance).where(_scored.draw < chance)
    rows = connection.execute(query.order_by(_scored.draw / chance).limit(limit))
    return [Pick(*row) for row in rows]


def suspects(
    connection: sa.Connection,
    app: App,
    rate: float,
    wanted: sa.ColumnElement[bool],
    worst_first: sa.ColumnElement[Any],
    limit: int,
) -> list[Pick]:
    """None is of the sample at that rate: done early, they would make it look worse than it is."""
    query = _newest(app, wanted).where(_scored.draw >= chance_of(connection, app.name, rate))
    keys = connection.scalars(query.order_by(worst_first, _scored.trace).limit(limit))
    return [*map(Pick, keys)]


def in_turns(*lines: Iterable[Pick]) -> list[Pick]:
    """So that a flood of suspects cannot starve the sample."""
    return [pick for pick in chain.from_iterable(zip_longest(*lines)) if pick]


def _newest(
    app: App, wanted: sa.ColumnElement[bool], *columns: sa.ColumnElement[Any]
) -> sa.Select[Any]:
    recent = _scored.position > app.position - _NEWEST
    return sa.select(_scored.trace, *columns).where(_scored.app == app.name, recent, wanted)
