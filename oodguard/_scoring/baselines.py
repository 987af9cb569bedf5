"""Fitting, choosing and loading an app's baselines."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from sqlalchemy import Connection

from oodguard._core.formatting import app_flag
from oodguard._core.store import apps
from oodguard._core.vectors import Embedder
from oodguard._core.workspace import Workspace
from oodguard._ingest.tombstones import living_members
from oodguard._scoring import loaded
from oodguard._scoring.conformal import archive
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.drawing import draw
from oodguard._scoring.conformal.fitting import fit_baseline, with_screen
from oodguard._scoring.conformal.refitting import Recipe
from oodguard._scoring.embedding.default_model import precision_of
from oodguard._scoring.embedding.vocabulary import vocabulary_of
from oodguard._scoring.sampling import Sample
from oodguard._scoring.store import baselines
from oodguard._scoring.store.baselines import BaselineInfo
from oodguard._scoring.upgrading import own_embedder, upgrade
from oodguard._trace.errors import ConflictError, InputError, NoBaselineError, NotFoundError
from oodguard._trace.records import Advance

# A place for passages is learned only if many calls have it, so the first ones show it.
_LOOKED_AT = 100
# By process too: a lock that was held at a fork would stay held in the child.
_reading: defaultdict[tuple[int, str], threading.Lock] = defaultdict(threading.Lock)


@dataclass(frozen=True, slots=True)
class StoredBaseline:
    info: BaselineInfo
    fitted: FittedBaseline

    @property
    def version(self) -> int:
        return self.info.version

    @property
    def provisional(self) -> bool:
        return self.info.provisional


def sample_members(workspace: Workspace, app: str) -> Sample:
    """The active baseline's own traces, to fit again."""
    with workspace.database.read() as connection:
        version = _find(connection, app, None).version
    recipe, most = recipe_of(workspace, app, version), workspace.settings.baseline
    drawn = draw(recipe.members, most.max_size, most.max_megabytes)
    return Sample(drawn.traces, f"baseline {version}", drawn.notes, recipe.failure_rate)


def fit(
    workspace: Workspace,
    app: str,
    taken: Sample,
    *,
    candidate: bool = False,
    embedder: Embedder | None = None,
    advance: Advance | None = None,
) -> StoredBaseline:
    """`embedder` is an engine's, to run the configured model there."""
    fitted = fit_sample(workspace, taken, embedder, advance)
    return save(workspace, app, fitted, taken.source, candidate=candidate)


def fit_sample(
    workspace: Workspace,
    taken: Sample,
    embedder: Embedder | None = None,
    advance: Advance | None = None,
) -> FittedBaseline:
    """With today's settings. Stores nothing."""
    chosen = workspace.settings.baseline
    vocabulary = vocabulary_of(workspace.embedder) if chosen.screen else None
    fitted = fit_baseline(
        taken.traces, embedder or workspace.embedder, flag_rate=chosen.flag_rate, advance=advance
    )
    if vocabulary:
        fitted = with_screen(fitted, vocabulary)
    if taken.failure_rate is not None:
        fitted = replace(fitted, failure_rate=taken.failure_rate)
    return replace(
        fitted,
        notes=(*taken.notes, *_missing_reasoning(fitted), *_pasted_passages(fitted), *fitted.notes),
    )


def _missing_reasoning(fitted: FittedBaseline) -> list[str]:
    in_prose = fitted.measures.fitted["prose"].in_any
    if in_prose or any(each.reasoning or each.reasoning_tokens for each in fitted.members):
        return []
    return [
        "No trace has reasoning, so a collapse or another change in it cannot be seen against "
        "this baseline. If your log has it, name its column with --map reasoning=COLUMN."
    ]


def _pasted_passages(fitted: FittedBaseline) -> list[str]:
    """Said aloud, since nobody has asked for it."""
    looked_at = fitted.members[:_LOOKED_AT]
    if not any(not each.passages and fitted.passages(each) for each in looked_at):
        return []
    return [
        "Retrieved passages were found in the prompts or system messages: they are watched, and "
        "each question is scored apart from them."
    ]


def save(
    workspace: Workspace,
    app: str,
    fitted: FittedBaseline,
    source: str,
    *,
    candidate: bool = False,
    provisional: bool = False,
    only_if: Callable[[Connection], bool] | None = None,
) -> StoredBaseline:
    """Stores a new version, which becomes active unless it is a candidate.

    `only_if` is asked while the app is held, so that the worker overrides nobody's choice.
    """
    fitted, data = archive.within_limits(fitted, partial(own_embedder, workspace, fitted))
    now = datetime.now(UTC)
    with workspace.database.write() as connection:
        if len(living_members(connection, fitted.members)) < len(fitted.members):
            raise ConflictError("Some of these traces have just been forgotten. Fit again.")
        apps.ensure(connection, app, now)
        apps.lock(connection, app)
        version = baselines.latest_version(connection, app) + 1
        if only_if and not only_if(connection):
            raise ConflictError(f"App '{app}' changed while this baseline was being fitted.")
        info = BaselineInfo(
            app=app,
            version=version,
            created_at=now,
            provisional=provisional,
            source=source,
            size=len(fitted.members),
            flag_rate=fitted.flag_rate,
            embedder=fitted.embedder_name,
            digest=baselines.digest_of(data),
        )
        baselines.add(connection, info, data)
        if not candidate:
            apps.activate(connection, app, version)
    return StoredBaseline(info, fitted)


def use(workspace: Workspace, app: str, version: int) -> BaselineInfo:
    """Makes a version active. Traces already scored keep the baseline that scored them."""
    with workspace.database.write() as connection:
        return _choose(connection, _find(connection, app, version))


def rollback(workspace: Workspace, app: str) -> BaselineInfo:
    """Goes back to the version that was active before. A second rollback undoes the first."""
    with workspace.database.write() as connection:
        active = _find(connection, app, None)
        previous = apps.lock(connection, app).previous_baseline
        if previous is None:
            raise NotFoundError(
                f"Baseline {active.version} is the only one that app '{app}' has used, so there "
                "is none to go back to. `oodguard baseline list` shows any candidates."
            )
        return _choose(connection, _find(connection, app, previous))


def _choose(connection: Connection, info: BaselineInfo) -> BaselineInfo:
    """A version that somebody has chosen is not provisional, so nothing replaces it by itself."""
    apps.lock(connection, info.app)
    apps.activate(connection, info.app, info.version)
    baselines.settle(connection, info.app, info.version)
    return replace(info, provisional=False)


def list_baselines(workspace: Workspace, app: str) -> tuple[list[BaselineInfo], int | None]:
    """Every version, and which is active."""
    with workspace.database.read() as connection:
        stored = apps.find(connection, app)
        return baselines.every(connection, app), stored.baseline if stored else None


def active_baseline(workspace: Workspace, app: str) -> StoredBaseline:
    return load_baseline(workspace, app, None)


def load_baseline(workspace: Workspace, app: str, version: int | None) -> StoredBaseline:
    """That version, or the active one. As many as fit stay in memory."""
    with workspace.database.read() as connection:
        info = _find(connection, app, version)
    if recalled := _recall(info):
        return recalled
    # Another app's calls do not wait for this one's upgrade.
    with _reading[os.getpid(), app]:
        return _recall(info) or _read(workspace, app, info.version)


def upgrade_all(workspace: Workspace) -> None:
    """Fits each active baseline of another release again now, so that no caller waits for it."""
    with workspace.database.read() as connection:
        active = [app.name for app in apps.every(connection) if app.baseline]
    for app in active:
        active_baseline(workspace, app)


def recipe_of(workspace: Workspace, app: str, version: int) -> Recipe:
    """It can be read whatever release and whatever model the baseline was fitted with."""
    with workspace.database.read() as connection:
        return archive.Archive(baselines.archive(connection, app, version)).recipe()


def _recall(info: BaselineInfo) -> StoredBaseline | None:
    fitted = loaded.recall(info)
    return StoredBaseline(info, fitted) if fitted else None


def _read(workspace: Workspace, app: str, version: int) -> StoredBaseline:
    current = None
    while not current:
        with workspace.database.read() as connection:
            info = _find(connection, app, version)
            data = baselines.archive(connection, app, version)
        if recalled := _recall(info):
            return recalled
        saved = archive.Archive(data)
        fitted = saved.fitted()
        current = (info, fitted) if fitted else upgrade(workspace, info, saved)
    loaded.keep(workspace, *current)
    return StoredBaseline(*current)


def embedder_for(workspace: Workspace, baseline: StoredBaseline) -> Embedder:
    """The configured model in the baseline's precision, provided that it gives its vectors."""
    fingerprint = baseline.fitted.fingerprint
    if (embedder := workspace.embedder_matching(fingerprint)).fingerprint != fingerprint:
        raise InputError(
            f"Baseline {baseline.version} of app '{baseline.info.app}' was fitted with "
            f"{baseline.info.embedder} in {precision_of(fingerprint)} precision, whose vectors "
            f"differ from those of the configured {embedder.name}. Set embedding.model back, or "
            "fit a new baseline: `oodguard baseline fit --refit` uses the same traces."
        )
    if baseline.fitted.screen:
        vocabulary_of(embedder)  # Refuses a runtime that has none.
    return embedder


def _find(connection: Connection, app: str, version: int | None) -> BaselineInfo:
    if info := baselines.find(connection, app, version):
        if not info.size:
            raise NoBaselineError(
                f"Baseline {info.version} of app '{app}' was erased by `forget`. Use another, or "
                "fit a new one with `oodguard baseline fit`."
            )
        return info
    flag = app_flag(app)
    if latest := baselines.latest_version(connection, app):
        if version is not None:
            raise NotFoundError(f"App '{app}' has baselines 1 to {latest}, but no {version}.")
        usable = [each.version for each in baselines.every(connection, app) if each.size]
        mend = f"use {usable[-1]}" if usable else "fit FILE"
        raise NoBaselineError(
            f"App '{app}' has no active baseline. Run `oodguard baseline {mend}{flag}`."
        )
    others = ", ".join(each.name for each in apps.every(connection) if each.baseline)
    raise NoBaselineError(
        f"App '{app}' has no baseline yet. Fit one to usual traffic with "
        f"`oodguard baseline fit FILE{flag}`."
        + (f" Or choose with --app among: {others}." if others else "")
    )
