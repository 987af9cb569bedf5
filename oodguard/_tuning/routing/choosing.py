"""Answering `route`. It only reads, so any process may do it, and a repeat does no harm."""

from collections.abc import Sequence

import numpy as np

from oodguard._core.cache import Cache, bytes_of
from oodguard._core.scored import Scored
from oodguard._core.vectors import Embedder, Vectors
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
    with workspace.database.read() as connection:
        embedder = embedder_of(workspace, routers.find(connection, app, menu.field))
    try:
        baseline = active_baseline(workspace, app)
    except NoBaselineError:
        [context] = embed_prompts(embedder, [prepare(workspace, query).prompt])
    else:
        [scored] = assess(workspace, app, [query], baseline=baseline)
        if scored.assessment.flagged:
            return Choice(menu.safe, 1.0, "flagged")
        [context] = _embedded_once(embedder, baseline.fitted, scored)
    odds = bandit_of(workspace, app, menu.field).odds(context, menu)
    return odds.draw(rng or np.random.default_rng())


def embedder_of(workspace: Workspace, router: Router | None) -> Embedder:
    """In the precision that it learned in: where text is not kept, its vectors are all it has."""
    learned = router.fingerprint if router else None
    return workspace.embedder_matching(learned) if learned else workspace.embedder


def embed_prompts(
    embedder: Embedder, prompts: Sequence[str], advance: Advance | None = None
) -> Vectors:
    """Whole, and not as a baseline would trim them, so that a new baseline changes nothing."""
    return contexts_of(prompts, embed_cores(prompts, embedder, advance))


def bandit_of(workspace: Workspace, app: str, field: Field) -> Bandit:
    """As the worker last left it. As many as fit stay in memory."""
    key = (workspace.database.location, app, field)
    with workspace.database.read() as connection:
        router = routers.find(connection, app, field)
        if router is None or not router.revision:
            return Bandit(Experience.none())
        if not has_learned(workspace, router):
            _loaded.pop(key)
            raise _relearning(app)
        if (known := _loaded.get(key)) and known[0] == router:
            return known[1]
        if not (state := routers.state_of(connection, router)):
            raise _relearning(app)
    bandit = Bandit(Experience.from_bytes(state))
    _loaded.put(key, (router, bandit), bytes_of(bandit))
    return bandit


def has_learned(workspace: Workspace, router: Router) -> bool:
    """Whether it has a state, and of vectors that today's model gives."""
    return bool(router.digest) and router.fingerprint == embedder_of(workspace, router).fingerprint


def _relearning(app: str) -> UnavailableError:
    return UnavailableError(
        f"The router of app '{app}' must learn again, after `forget` or a change of embedding "
        "model. A running worker sees to that."
    )


def _embedded_once(embedder: Embedder, baseline: FittedBaseline, scored: Scored) -> Vectors:
    """Scoring's vector will do, unless it is a screen's guess, or another text's or precision's."""
    prompt = scored.trace.prompt
    made_of = baseline.fingerprint, baseline.embedded(scored.trace)
    if baseline.screen or made_of != (embedder.fingerprint, prompt):
        return embed_prompts(embedder, [prompt])
    return contexts_of([prompt], scored.vector[None])
