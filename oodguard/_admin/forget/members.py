"""Taking a subject out of the baselines, each of which keeps its version."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, islice
from operator import not_

from sqlalchemy import Connection

from oodguard._admin.forget.footprint import Footprint
from oodguard._admin.forget.histories import holding_their_words
from oodguard._admin.store import quoting
from oodguard._core.batches import Pool
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._drift.store import monitor_states
from oodguard._scoring.baselines import load_baseline, recipe_of
from oodguard._scoring.conformal import archive
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.fitting import LEAST_STOCK_CALLS, can_fit
from oodguard._scoring.conformal.refitting import refit
from oodguard._scoring.loaded import unload
from oodguard._scoring.store import baselines
from oodguard._scoring.store.baselines import BaselineInfo
from oodguard._scoring.upgrading import own_embedder
from oodguard._trace.errors import ConflictError, InputError
from oodguard._trace.records import Trace


@dataclass(frozen=True, slots=True)
class Holding:
    """A baseline that has members of the subject's, or with their words in a history."""

    info: BaselineInfo
    members: Sequence[Trace]
    viable: bool
    """Whether enough others remain to fit it again."""


def find_holdings(workspace: Workspace, found: Footprint) -> list[Holding]:
    with workspace.database.read() as connection:
        every = [i for app in apps.every(connection) for i in baselines.every(connection, app.name)]
    holdings = []
    for info in (each for each in every if each.size):
        members = recipe_of(workspace, info.app, info.version).members
        if any(going := holding_their_words(found, members)):
            others = [*islice(compress(members, map(not_, going)), LEAST_STOCK_CALLS)]
            theirs = [*map(Pool().add, compress(members, going))]
            holdings.append(Holding(info, theirs, can_fit(others)))
    return holdings


def count_neighbors(workspace: Workspace, holding: Holding) -> int:
    count, position, info = 0, 0, holding.info
    with workspace.database.read() as connection:
        while rows := quoting.after(connection, info.app, position):
            scored = [row for row in rows if row.baseline == info.version]
            count += quoting.count_quoting(scored, _ids(holding))
            position = rows[-1].position
    return count


def take_out(workspace: Workspace, found: Footprint, holding: Holding) -> int:
    """Returns how many quoted neighbours went. The baseline changes last, so a rerun finds it."""
    loaded = load_baseline(workspace, holding.info.app, holding.info.version)
    info, old = loaded.info, loaded.fitted  # Loading may have upgraded it.
    members = [*old.members]
    kept = [*compress(members, map(not_, holding_their_words(found, members)))]
    new = _refit(workspace, old, kept) if holding.viable else None
    data = archive.to_bytes(new) if new else b""
    changed = replace(
        info,
        size=len(new.members) if new else 0,
        flag_rate=new.flag_rate if new else info.flag_rate,
        digest=baselines.digest_of(data),
    )
    count = position = 0
    while True:
        with workspace.database.write() as connection:
            app = apps.lock(connection, info.app)
            rows = quoting.after(connection, info.app, position)
            scored = [row for row in rows if row.baseline == info.version]
            count += quoting.count_quoting(scored, _ids(holding))
            quoting.revise(connection, scored, _ids(holding), new.topic_centers if new else None)
            # With the app held and its stream read to the end, no row can slip in between.
            if len(rows) < quoting.PAGE:
                excerpts = {old.excerpt(member) for member in holding.members}
                quoting.delete_quotes_saying(connection, excerpts)
                keywords = [topic.keywords for topic in new.topics] if new else []
                quoting.revise_items(connection, info.app, info.version, keywords)
                if not baselines.replace(connection, info, changed, data):
                    raise ConflictError("Another `forget` is running. Run this one again after it.")
                _restart_monitors(connection, app, changed)
                break
        position = rows[-1].position
    unload(info)
    return count


def _refit(workspace: Workspace, old: FittedBaseline, kept: Sequence[Trace]) -> FittedBaseline:
    try:
        return refit(old, kept, partial(own_embedder, workspace, old))
    except InputError as error:
        raise InputError(
            f"A baseline must be fitted again, with the model {old.embedder_name!r}: {error} "
            "Run `forget` again where that model is available."
        ) from None


def _restart_monitors(connection: Connection, app: apps.App, changed: BaselineInfo) -> None:
    """Their state is in terms of the old topics and thresholds."""
    progress = monitor_states.progress(connection, app.name)
    if not changed.size:
        apps.deactivate(connection, app.name, changed.version)
    unread = not changed.size and progress.position < app.position
    if progress.baseline == changed.version or unread:
        while not monitor_states.claim(connection, app.name, progress.revision):
            progress = monitor_states.progress(connection, app.name)
        # Rows that an erased baseline scored can never be read.
        position = app.position if unread else progress.position
        monitor_states.save(connection, app.name, engine=None, position=position)


def _ids(holding: Holding) -> set[str]:
    return {member.id for member in holding.members if member.id}
