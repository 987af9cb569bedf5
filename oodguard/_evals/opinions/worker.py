"""The worker's part: second opinions on a random sample, and on the most suspect traces."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

import sqlalchemy as sa

from oodguard._core.store import apps
from oodguard._core.store.apps import App
from oodguard._core.workspace import Workspace
from oodguard._evals.opinions.asking import Asked, ask, call_of
from oodguard._evals.opinions.store import waiting
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._evals.targets.calls import Failure
from oodguard._evals.targets.picking import Pick
from oodguard._evals.targets.runner import Runner
from oodguard._evals.targets.store.replies import hold_trace
from oodguard._evals.targets.turns import Duty, take_turn
from oodguard._ingest.store import traces
from oodguard._ingest.tombstones import erased_since, erasures_so_far
from oodguard._review.counting import recounting
from oodguard._review.risk import update_risk
from oodguard._scoring.ratings import Rating, series_name
from oodguard._scoring.store import opinions, ratings

# Traces in one turn. The other apps wait meanwhile.
_BATCH = 24
# So many replies in a row are not useless for faults of their own prompts.
_TOO_MANY_USELESS = 20


def ask_in_turn(workspace: Workspace, now: datetime | None = None) -> int:
    """A bounded piece of work for each app that has a target. Returns 0 if there was none."""
    settings, now = workspace.settings.opinions, now or datetime.now(UTC)
    if not settings.apps or not workspace.settings.privacy.keep_text:
        return 0
    with workspace.database.read() as connection:
        ready = [app for app in apps.every(connection) if app.name in settings.apps]
    return sum(
        take_turn(
            workspace,
            Duty("opinions", app.name, settings.apps[app.name]),
            partial(_ask_waiting, workspace, app),
            now,
        )
        for app in ready
    )


def _ask_waiting(workspace: Workspace, app: App, runner: Runner) -> int:
    erasures = erasures_so_far(workspace)
    with workspace.database.read() as connection:
        picks = waiting(connection, app, workspace.settings.opinions, _BATCH)
        stored = {each.key: each.trace for each in traces.by_keys(connection, [*dict(picks)])}
    picks = [pick for pick in picks if pick.key in stored]
    calls = [call_of(stored[pick.key], runner, pick.key) for pick in picks]
    same = Agreement(lambda: workspace.embedder)
    found = [*zip(picks, ask([stored[p.key] for p in picks], calls, runner, same), strict=True)]
    # What a spent cap or a broken target has cut short keeps its place in line.
    if runner.halted and runner.halted.code != "unavailable":
        found = [(pick, each) for pick, each in found if each.final]
    if found:
        with workspace.database.write() as connection:
            apps.lock(connection, app.name)
            # A `forget` may have taken words out of a history that a reply repeats.
            if not erased_since(connection, erasures):
                _record(connection, app.name, runner.settings.model, found)
    _halt_if_useless(workspace, app.name, runner)
    return len(found)


def _record(
    connection: sa.Connection, app: str, model: str | None, found: Sequence[tuple[Pick, Asked]]
) -> None:
    now, rated = datetime.now(UTC), []
    for pick, (opinion, final) in sorted(found, key=lambda each: each[0].key):
        saved = hold_trace(connection, pick.key) and opinions.save(
            connection, app, pick.key, opinion, now, finished=final
        )
        if saved and opinion.disagreement is not None:
            series = series_name(opinion.target, model)
            rating = Rating("opinion", series, opinion.disagreement, pick.chance)
            ratings.add(connection, app, pick.key, rating, opinion.late_result)
            rated.append(pick.key)
    # A call that is disagreed with may now be its session's most suspect.
    with recounting(connection, app, rated):
        update_risk(connection, app, rated)


def _halt_if_useless(workspace: Workspace, app: str, runner: Runner) -> None:
    """As when `max_tokens` cuts off every reply, or no call's answer is recorded."""
    with workspace.database.read() as connection:
        newest = opinions.newest(connection, app, _TOO_MANY_USELESS)
    if len(newest) == _TOO_MANY_USELESS and all(each.disagreement is None for each in newest):
        message = f"the last {len(newest)} calls got none; {newest[0].problem}"
        runner.halt(Failure("unavailable", message))
