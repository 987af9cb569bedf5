"""A first, provisional baseline for an app that has traffic and no baseline."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection

from oodguard._core.apps import each_app
from oodguard._core.formatting import app_flag
from oodguard._core.leases import lease
from oodguard._core.store import apps, heartbeats
from oodguard._core.workspace import Workspace
from oodguard._ingest.store import pending, traces
from oodguard._scoring import baselines, sampling
from oodguard._scoring.conformal.fitting import can_fit
from oodguard._scoring.conformal.units import prompt_key
from oodguard._scoring.store import baselines as stored_baselines
from oodguard._scoring.store import history
from oodguard._trace.errors import ConflictError
from oodguard._trace.records import Trace, answered_by_fallback

log = logging.getLogger(__name__)

_JOB = "warm_up"
# With less of the traffic usable, a baseline would be too small to tell anything from it.
_LEAST_USABLE = 0.1


@dataclass(frozen=True, slots=True)
class WarmUpState:
    collected: int
    needed: int
    stuck: str | None
    """Why waiting will not do, and what will."""


def warm_up_of(workspace: Workspace, connection: Connection, app: str) -> WarmUpState:
    """How far an app that has never had a baseline is from its first. It loads no model."""
    needed = workspace.settings.baseline.warm_up
    collected = min(pending.backlog(connection, app, needed).waiting, needed)
    fit_a_file = f"fit one with `oodguard baseline fit FILE{app_flag(app)}`."
    stuck = None
    if not workspace.settings.privacy.keep_text:
        stuck = (
            f"No baseline is made from live traffic while privacy.keep_text is off: {fit_a_file}"
        )
    elif collected == needed:
        calls = _material(connection, app, needed).outlines
        if not _is_enough(calls):
            stuck = f"{_shortfall(calls)} A baseline follows when that is mended; or {fit_a_file}"
        elif beat := heartbeats.every(connection).get(_JOB):
            stuck = beat.error
    return WarmUpState(collected, needed, stuck)


class _Material(NamedTuple):
    keys: Sequence[int]
    outlines: Sequence[Trace]
    """Enough of each to tell whether it is usable, and whether its prompt is another's."""
    source: str


class WarmUp:
    """A job of the worker. It fits each app once, and `growing` carries on from there."""

    def __init__(self) -> None:
        # Traffic that could not make a baseline is not read again until there is more.
        self._tried: dict[str, tuple[int, int]] = {}

    def __call__(self, workspace: Workspace) -> int:
        if not workspace.settings.privacy.keep_text:  # A baseline would keep that of live traffic.
            return 0
        with workspace.database.read() as connection:
            waiting = {
                app.name: pending.backlog(connection, app.name).waiting
                for app in apps.every(connection)
                if not (app.baseline or stored_baselines.latest_version(connection, app.name))
            }
        return each_app(waiting, lambda app: self._step(workspace, app, waiting[app]))

    def _step(self, workspace: Workspace, app: str, waiting: int) -> bool:
        needed = workspace.settings.baseline.warm_up
        if waiting < needed or (waiting, needed) == self._tried.get(app):
            return False
        with workspace.database.read() as connection:
            material = _material(connection, app, needed)
        if not _is_enough(material.outlines):
            self._tried[app] = waiting, needed
            return False
        return _fit_first(workspace, app, material.keys, material.source)


def _fit_first(workspace: Workspace, app: str, keys: Sequence[int], source: str) -> bool:
    def has_none(connection: Connection) -> bool:
        return not stored_baselines.latest_version(connection, app)

    with lease(workspace, f"{_JOB}/{app}") as held, suppress(ConflictError):
        with workspace.database.read() as connection:
            if not (held and has_none(connection)):
                return False
            calls = (stored.trace for stored in traces.each(connection, keys))
            taken = sampling.sample(workspace, calls, source)
        fitted = baselines.fit_sample(workspace, taken)
        baselines.save(workspace, app, fitted, source, provisional=True, only_if=has_none)
        log.info("App %r now has a provisional baseline, from %s.", app, source)
        return True
    return False


def _material(connection: Connection, app: str, count: int) -> _Material:
    """The first traces. If those will not do, the newest, so that a bad start is outlived."""

    def at_one_end(source: str, *, newest: bool) -> _Material:
        keys = history.at_one_end(connection, app, count, newest=newest)
        found = traces.each(connection, keys, whole=False)
        return _Material(keys, [_outline(stored.trace) for stored in found], source)

    first = at_one_end(f"the first {count:,} traces", newest=False)
    if _is_enough(first.outlines):
        return first
    return at_one_end(f"{count:,} early traces", newest=True)


def _outline(call: Trace) -> Trace:
    prompt = prompt_key(call.prompt).hex() if call.prompt.strip() else ""
    return Trace(prompt=prompt, status=call.status, tags=call.tags)


def _is_enough(calls: Sequence[Trace]) -> bool:
    usable = [call for call in calls if not _flaw(call)]
    return len(usable) >= _LEAST_USABLE * len(calls) and can_fit(usable)


def _flaw(call: Trace) -> str | None:
    if answered_by_fallback(call):
        return "were answered by a guard's fallback"
    if call.status != "ok":
        return "were aborted" if call.status == "aborted" else "failed"
    return None if call.prompt.strip() else "have an empty prompt"


def _shortfall(calls: Sequence[Trace]) -> str:
    flaws = Counter(filter(None, map(_flaw, calls)))
    listed = " and ".join(f"{count:,} {flaw}" for flaw, count in flaws.most_common())
    return f"Of the last {len(calls):,} calls, {listed or 'too few differ'}."
