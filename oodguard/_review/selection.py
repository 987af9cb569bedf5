"""Filling the review queue from the scored stream, within each day's budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from sqlalchemy import Connection

from oodguard._core.apps import each_app
from oodguard._core.store import apps
from oodguard._core.store.apps import App
from oodguard._core.workspace import Workspace
from oodguard._incidents.focus import new_traffic_after
from oodguard._ingest.overload import scored_share
from oodguard._ingest.store import pending, totals
from oodguard._review.reviewing import baseline_behind
from oodguard._review.rules.filters import Filter
from oodguard._review.rules.selection import (
    Allowance,
    Picks,
    allowance,
    choose_escorts,
    draw_sample,
    pick_riskiest,
)
from oodguard._review.store import candidates, queue, sessions
from oodguard._review.store.candidates import Day
from oodguard._scoring.store import assessments, baselines
from oodguard._trace.records import Period

_DAY, _HOUR = timedelta(days=1), timedelta(hours=1)
# A suspect is a trace that is flagged or has failed a check; a pick is one chosen for its risk.
# One that the budget had no room for goes on competing for this long, so that a quiet weekend
# can catch up with a busy week.
_CANDIDACY = timedelta(days=7)
# Forty times the default daily budget, which leaves picks after floods of copies are grouped.
_MOST_CANDIDATES = 2_000


@dataclass(frozen=True, slots=True)
class _Round:
    """One addition to an app's queue."""

    day: Day
    """As it will be afterwards."""
    sample: Mapping[int, float]
    """The chance that each sampled trace had, by its key."""
    picks: Picks
    new_picks: Sequence[int]
    """The picks that are not items already through the sample."""
    escorts: Mapping[int, int]
    """For each sampled trace, the pick whose place in the queue it shares."""


@dataclass(frozen=True, slots=True)
class _Arrival:
    """A trace that is about to become an item, as the rules of assignment see it."""

    app: str
    topic: int
    keywords: Sequence[str]
    tags: Mapping[str, str]
    assignee: None = None


def fill_queues(workspace: Workspace) -> int:
    """The worker's step. Returns how many items it added."""
    if not workspace.settings.privacy.keep_text:  # There would be nothing to read.
        return 0
    with workspace.database.read() as connection:
        names = [app.name for app in apps.every(connection) if app.position]
    now, rng = datetime.now(UTC), np.random.default_rng()
    return each_app(names, lambda app: fill_queue(workspace, app, now, rng))


def fill_queue(workspace: Workspace, app: str, now: datetime, rng: np.random.Generator) -> int:
    """Plans with no lock held, and commits only if no other worker has done so meanwhile."""
    with workspace.database.read() as connection:
        stored, last = apps.find(connection, app), candidates.last_day(connection, app)
        versions = baselines.every(connection, app)
        planned = stored and _plan(workspace, connection, stored, _today(app, last, now), now, rng)
    if not planned or (planned.day == last and not planned.picks.duplicates):
        return 0
    rows = _item_rows(workspace, planned, now, rng)
    with workspace.database.write() as connection:
        apps.lock(connection, app)
        if candidates.last_day(connection, app) != last:
            return 0  # Another worker was quicker.
        if baselines.every(connection, app) != versions:
            return 0  # `forget` may have refitted one, and the rows hold its old keywords.
        _add(connection, rows, planned.picks, now)
        candidates.save_day(connection, planned.day)
    return len(rows)


def _add(
    connection: Connection, rows: Sequence[dict[str, Any]], picks: Picks, now: datetime
) -> None:
    """A session may have got another lead since the plan was made, and a trace may have gone."""
    keys = {*(row["trace"] for row in rows), *picks.leaders, *picks.duplicates.values()}
    case = sessions.cases_of(connection, keys)
    queue.add(connection, [r | {"trace": case[r["trace"]]} for r in rows if r["trace"] in case])
    queue.update(connection, [case[key] for key in picks.leaders if key in case], picked_at=now)
    grouped = {key: case[item] for key, item in picks.duplicates.items() if item in case}
    queue.add_duplicates(connection, grouped)


def _today(app: str, last: Day | None, now: datetime) -> Day:
    if last and last.day >= now.date():
        return last
    reached = last.sampled_to if last else 0
    return Day(app, now.date(), start=reached, sampled_to=reached)


def _plan(
    workspace: Workspace,
    connection: Connection,
    app: App,
    day: Day,
    now: datetime,
    rng: np.random.Generator,
) -> _Round | None:
    """Draws the sample, then picks. None if nothing was scored since the last round."""
    if day.sampled_to == day.picked_to == app.position:
        return None
    allowed = _allowance(workspace, connection, app, day, now)
    sample: dict[int, float] = {}
    if (room := allowed.sample - day.sampled) > 0 and day.sampled_to < app.position:
        suspects, quiet = candidates.unjudged(connection, app.name, day.sampled_to, app.position)
        new = new_traffic_after(connection, app.name, day.sampled_to)
        sample = draw_sample(suspects, quiet, room, rng, new)
        day = replace(day, sampled_to=app.position, sampled=day.sampled + len(sample))
    recent = queue.picks_since(connection, app.name, now - _DAY)
    picks = Picks([], {})
    new_picks: list[int] = []
    if (room := allowed.picks - day.picked) > 0 and day.picked_to < app.position:
        past = candidates.last_day(connection, app.name, until=day.day - _CANDIDACY)
        after = past.sampled_to if past else 0
        keys = candidates.suspects(connection, app.name, after, app.position, _MOST_CANDIDATES)
        sampled = sample.keys() | set(queue.among(connection, keys))
        vectors = assessments.vectors(connection, [*recent, *keys])
        picks = pick_riskiest([*recent, *keys], vectors, room, sampled=sampled, queued=len(recent))
        new_picks = [key for key in picks.leaders if key not in sampled]
        day = replace(day, picked=day.picked + len(new_picks))
        if len(new_picks) < room and len(keys) < _MOST_CANDIDATES:
            day = replace(day, picked_to=app.position)
    escorts = choose_escorts(sample, [*recent, *picks.leaders], rng)
    return _Round(day, sample, picks, new_picks, escorts)


def _allowance(
    workspace: Workspace, connection: Connection, app: App, day: Day, now: datetime
) -> Allowance:
    """Expects the rest of today to be like the rest of yesterday, or like the last hour."""
    hour = totals.hour_of(now)
    midnight = hour.replace(hour=0)

    def received(since: datetime, until: datetime) -> int:
        return totals.summed(connection, app.name, Period(since, until))["received"]

    hours_left = (midnight + _DAY - now) / _HOUR
    expected = max(
        received(hour + _HOUR - _DAY, midnight), received(hour - _HOUR, hour) * hours_left
    )
    backlog = pending.backlog(connection, app.name)
    if backlog.deferred and (share := scored_share(connection, app.name, now) or 1) < 1:
        # While the workers are behind, what they leave for later may not be scored today.
        expected = share * (expected + backlog.waiting - backlog.deferred - backlog.backfill)
    else:
        expected += backlog.waiting
    chosen = workspace.settings.review
    return allowance(
        chosen.daily_budget,
        chosen.sample_share,
        arrived=app.position - day.start,
        expected=expected,
    )


def _item_rows(
    workspace: Workspace, planned: _Round, now: datetime, rng: np.random.Generator
) -> list[dict[str, Any]]:
    app, rules = planned.day.app, workspace.settings.review.assign
    with workspace.database.read() as connection:
        selected = assessments.by_keys(connection, [*planned.sample, *planned.new_picks])
    rows = []
    for stored in selected:
        key, scored = stored.key, stored.scored
        baseline = baseline_behind(workspace, app, scored.assessment)
        keywords = baseline.topics[scored.topic].keywords if baseline else ()
        arrival = _Arrival(app, scored.topic, keywords, scored.trace.tags)
        matching = (
            r for r in rules if Filter(app=r.app, topic=r.topic, tag=r.tag).matches(arrival)
        )
        rows.append(
            {
                "trace": key,
                "app": app,
                "added_at": now,
                "sampled": key in planned.sample,
                "chance": planned.sample.get(key, 1.0),
                "escort": planned.escorts.get(key),
                "lot": rng.random(),
                "topic": arrival.topic,
                "keywords": list(arrival.keywords),
                "assignee": next((rule.to for rule in matching), None),
            }
        )
    return rows
