"""Fitting a stored baseline of another release again, in its place and under its number."""

import logging
from dataclasses import replace
from functools import partial

from sqlalchemy.exc import DBAPIError

from oodguard._core.formatting import app_flag
from oodguard._core.store import apps
from oodguard._core.vectors import Embedder
from oodguard._core.workspace import Workspace
from oodguard._scoring.conformal import archive
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.refitting import Recipe, derive
from oodguard._scoring.store import baselines
from oodguard._scoring.store.baselines import BaselineInfo
from oodguard._trace.errors import InputError, UnavailableError

log = logging.getLogger(__name__)


def upgrade(
    workspace: Workspace, old: BaselineInfo, saved: archive.Archive
) -> tuple[BaselineInfo, FittedBaseline] | None:
    """As it now stands. None if `forget` or another process changed it first."""
    recipe = saved.recipe()
    try:
        fitted = derive(recipe, partial(own_embedder, workspace, recipe))
    except InputError as error:
        raise InputError(
            f"Baseline {old.version} of app '{old.app}' is from another release, and must be "
            f"fitted again with the model {old.embedder!r}: {error} To change the model, run "
            f"`oodguard baseline fit --refit{app_flag(old.app)}`."
        ) from None
    if saved.measurement > archive.MEASUREMENT:  # Or two releases would undo each other's work.
        return old, fitted
    try:
        data = archive.to_bytes(fitted)
        size, digest = len(fitted.members), baselines.digest_of(data)
        new = replace(old, size=size, flag_rate=fitted.flag_rate, digest=digest)
        with workspace.database.write() as connection:
            apps.lock(connection, old.app)
            if not baselines.replace(connection, old, new, data):
                return None
    except (InputError, UnavailableError, DBAPIError):  # Too large now, or a read-only database.
        log.warning("Baseline %d of app %r was upgraded in memory only.", old.version, old.app)
        return old, fitted
    log.info("Baseline %d of app %r was fitted again for this release.", old.version, old.app)
    return new, fitted


def own_embedder(workspace: Workspace, baseline: Recipe | FittedBaseline) -> Embedder:
    """The model that a baseline was fitted with, which may no longer be the configured one."""
    from oodguard._scoring.embedding.loading import load_embedder, load_matching

    name, fingerprint = baseline.embedder_name, baseline.fingerprint
    configured = workspace.embedder_matching(fingerprint)
    if configured.fingerprint == fingerprint:
        return configured
    return load_matching(fingerprint, name) or load_embedder(name)
