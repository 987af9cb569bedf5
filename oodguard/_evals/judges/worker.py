"""The worker's part: judging a random sample, and the items of the review queue.

A judge goes through the scored stream once, in order, and gives every call a chance that it stores.
Where the cap is short it lowers that chance, and never skips a stretch. Queue items are judged only
in the stretch that it has been through. So its sample and the blind sample stand for the same
traffic, which the error rate relies on.
"""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from sqlalchemy import Connection

from oodguard._core.settings.judges import JudgeSettings
from oodguard._core.storable import storable_id
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._evals.judges.asking import Judgement, Subject, ask
from oodguard._evals.targets.runner import Runner
from oodguard._evals.targets.turns import Duty, calls_to_spare, duties, take_turn
from oodguard._incidents.focus import chance_of
from oodguard._ingest.store import positions, traces
from oodguard._ingest.tombstones import erased_since, erasures_so_far
from oodguard._review.estimates import app_judge
from oodguard._review.reviewing import expiry
from oodguard._review.scores import attach, kept_reason
from oodguard._review.store import judgements, sessions
from oodguard._review.store.scores import StoredScore

# Calls in one turn, while the other judges and apps wait.
_BATCH = 16
# A new judge starts this many calls back, so that it has something to show at once.
_LOOKED_BACK = 20_000


class _Stretch(NamedTuple):
    """The positions that one version of a judge has been through."""

    version: str
    after: int
    until: int


class _Pick(NamedTuple):
    key: int
    position: int = 0
    chance: float | None = None
    """None for an item of the queue."""


def judge_in_turn(workspace: Workspace, now: datetime | None = None) -> int:
    """A bounded piece of work for each judge in each of its apps. Returns 0 if there was none."""
    if not workspace.settings.privacy.keep_text:
        return 0
    now = now or datetime.now(UTC)
    due = [duty for duty in duties(workspace.settings) if duty.use == "judges"]
    return sum(take_turn(workspace, d, partial(_judge_some, workspace, d, now), now) for d in due)


def stored_subjects(
    connection: Connection, judge: JudgeSettings, keys: Sequence[int]
) -> list[Subject]:
    """What is judged at each of those calls that is still stored."""
    subjects = []
    for key in keys:
        members = sessions.calls_with(connection, key) if judge.unit == "session" else [key]
        calls = {each.key: each.trace for each in traces.by_keys(connection, members)}
        if key in calls:
            subjects.append(Subject([calls[each] for each in members if each in calls], key))
    return subjects


def _judge_some(workspace: Workspace, duty: Duty, now: datetime, runner: Runner) -> int:
    judge, cursor = workspace.settings.judges[duty.name], f"{duty.app} (judge {duty.name})"
    erasures, room = erasures_so_far(workspace), calls_to_spare(workspace, duty, now)
    with workspace.database.read() as connection:
        if not (app := apps.find(connection, duty.app)):
            return 0
        saved = positions.of(connection, cursor)
        stretch = _stretch(saved, judge.version, app.position)
        picks, until = _next(workspace, connection, duty, stretch, app.position, room, now)
        subjects = stored_subjects(connection, judge, [pick.key for pick in picks])
    said = {s.key: (s, j) for s, j in zip(subjects, ask(runner, judge, subjects), strict=True)}
    waiting = {key for key, (_, judgement) in said.items() if judgement is None}
    if drawn := [pick for pick in picks if pick.chance and pick.key in waiting]:
        # What follows is drawn anew, perhaps with another chance. Its replies are cached.
        until, picks = drawn[0].position - 1, [*takewhile(lambda p: p != drawn[0], picks)]
    given = [
        _as_score(workspace, duty, subject, judgement, pick.chance, now)
        for pick in picks
        for subject, judgement in filter(None, [said.get(pick.key)])
        if judgement
    ]
    if not given and until == stretch.until:
        return 0
    with workspace.database.write() as connection:
        if erased_since(connection, erasures):  # A reason may quote what has just been forgotten.
            return 1
        model = runner.settings.model
        attach(connection, duty.app, given, "high" if judge.good == "yes" else "low", model)
        positions.move(connection, cursor, saved, json.dumps(stretch._replace(until=until)))
    return len(given) or 1


def _stretch(saved: str | None, version: str, newest: int) -> _Stretch:
    if saved and (stretch := _Stretch(*json.loads(saved))).version == version:
        return stretch
    start = max(newest - _LOOKED_BACK, 0)
    return _Stretch(version, start, start)


def _next(
    workspace: Workspace,
    connection: Connection,
    duty: Duty,
    stretch: _Stretch,
    newest: int,
    room: float,
    now: datetime,
) -> tuple[list[_Pick], int]:
    """The calls to judge, and the position that the judge has been through once they are."""
    judge = workspace.settings.judges[duty.name]
    stored, done = app_judge(duty.app, duty.name, judge), stretch.until
    # They come first, or a sample that the cap never gets through would starve them.
    queued = judgements.queued_between(
        connection, stored, stretch.after, done, expiry(workspace), _BATCH // 2
    )
    until = newest
    if judge.unit == "session":
        quiet_since = now - timedelta(minutes=judge.quiet_minutes)
        if young := judgements.first_since(connection, duty.app, done, quiet_since):
            until = min(until, young - 1)
    waiting = judgements.count_between(connection, stored, done, until)
    rate = min(judge.sample_rate, max(room, _BATCH) / max(waiting, 1))
    chance, most = chance_of(connection, duty.app, rate), _BATCH - len(queued)
    rows = judgements.drawn_between(connection, stored, done, until, chance, most)
    drawn = [_Pick(*row) for row in rows]
    return [*map(_Pick, queued), *drawn], drawn[-1].position if len(drawn) == most else until


def _as_score(
    workspace: Workspace,
    duty: Duty,
    subject: Subject,
    judgement: Judgement,
    chance: float | None,
    now: datetime,
) -> StoredScore:
    judge, session = workspace.settings.judges[duty.name], subject.calls[-1].session
    return StoredScore(
        trace=subject.key,
        app=duty.app,
        session=storable_id(session) if session and judge.unit == "session" else None,
        time=now,
        name=duty.name,
        value=judgement.value,
        reason=kept_reason(workspace, judgement.reason),
        problem=judgement.problem,
        judge=judge.version,
        chance=chance,
    )
