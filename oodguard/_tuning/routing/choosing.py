"""Answering `route`. It only reads, so any process may do it, and a repeat does no harm."""

from collections.abc import Sequence

import numpy as np

from oodguard._core.cache import Cache, bytes_of
from oodguard._core.scored import Scored
from oodguard._core.vectors import Vectors
from oodguard._core.workspace import Workspace
from oodguard._ingest.intake import prepare
from oodguard._scoring.assessing import assess
from oodguard._scoring.baselines import active_baseline
from oodguard._scoring.conformal.baseline import FittedBaseline, embed_cores
from oodguard._sdk.choice import Choice, Field, Menu
from oodguard._trace.errors import NoBaselineError, UnavailableError
from oodguard._trace.records import Advance, Trace
from oodguard._tuning.routing.bandit.experience import Experience, contexts_of
from oodguard._tuning.routing.bandit.thompson import Bandit
from oodguard._tuning.routing.store import routers
from oodguard._tuning.routing.store.routers import Router

# A router that is let go is only read again.
_loaded = Cache[tuple[str, str, Field], tuple[Router, Bandit]](200 * 10**6)


def choose(
    workspace: Workspace, app: str, query: Trace, menu: Menu, rng: np.random.Generator | None = None
) -> Choice:
    try:
        baseline = active_baseline(workspace, app)
    except NoBaselineError:
        [context] = embed_prompts(workspace, [prepare(workspace, query).prompt])
    else:
        [scored] = assess(workspace, app, [query], baseline=baseline)
        if scored.assessment.flagged:
            return Choice(menu.safe, 1.0, "flagged")
        [context] = _embedded_once(workspace, baseline.fitted, scored)
    odds = bandit_of(workspace, app, menu.field).odds(context, menu)
    return odds.draw(rng or np.random.default_rng())


def embed_prompts(
    workspace: Workspace, prompts: Sequence[str], advance: Advance | None = None
) -> Vectors:
    """Whole, and not as a baseline would trim them, so that a new baseline changes nothing."""
    return contexts_of(prompts, embed_cores(prompts, workspace.embedder, advance))


def bandit_of(workspace: Workspace, app: str, field: Field) -> Bandit:
    """As the worker last left it. As many as fit stay in memory."""
    key, fingerprint = (workspace.database.location, app, field), workspace.embedder.fingerprint
    with workspace.database.read() as connection:
        router = routers.find(connection, app, field)
        if router is None or not router.revision:
            return Bandit(Experience.none())
        if router.fingerprint != fingerprint:
            _loaded.pop(key)
            raise _relearning(app)
        if (known := _loaded.get(key)) and known[0] == router:
            return known[1]
        if not (state := routers.state_of(connection, router)):
            raise _relearning(app)
    bandit = Bandit(Experience.from_bytes(state))
    _loaded.put(key, (router, bandit), bytes_of(bandit))
    return bandit


def _relearning(app: str) -> UnavailableError:
    return UnavailableError(
        f"The router of app '{app}' must learn again, after `forget` or a change of embedding "
        "model. A running worker sees to that."
    )


def _embedded_once(workspace: Workspace, baseline: FittedBaseline, scored: Scored) -> Vectors:
    """Scoring's vector will do, unless it is a screen's guess or is of another text."""
    prompt = scored.trace.prompt
    if baseline.screen or baseline.embedded(scored.trace) != prompt:
        return embed_prompts(workspace, [prompt])
    return contexts_of([prompt], scored.vector[None])
