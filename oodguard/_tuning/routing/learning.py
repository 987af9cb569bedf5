"""The worker's jobs: embedding the routed prompts that have verdicts, and learning from them."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from sqlalchemy import Connection

from oodguard._core.leases import lease
from oodguard._core.workspace import Workspace
from oodguard._ingest.store import traces
from oodguard._sdk.choice import routed_prompt
from oodguard._trace.textless import has_text
from oodguard._tuning.routing.bandit.experience import (
    FORMAT_VERSION,
    WINDOW,
    Experience,
    JudgedCalls,
)
from oodguard._tuning.routing.choosing import embed_prompts, embedder_of
from oodguard._tuning.routing.store import routed, routers
from oodguard._tuning.routing.store.routers import Router

# Prompts embedded in one step, so that a backlog holds up no other app for long.
_BATCH = 256
_STORED_AS = np.dtype("<f2")


class RouterLearning:
    """A job of the worker. Any number of workers may run it."""

    def __init__(self) -> None:
        self._rest = False

    def __call__(self, workspace: Workspace) -> int:
        # Where verdicts never stop, there is always more. Each pass reads a whole window.
        if self._rest:
            self._rest = False
            return 0
        self._rest = bool(done := learn_routers(workspace))
        return done


def learn_routers(workspace: Workspace) -> int:
    """Brings each router in line with its current verdicts. Returns how many changed."""
    with workspace.database.read() as connection:
        every = routers.every(connection)
    return sum(_learn(workspace, router) for router in every)


def embed_before_text_goes(workspace: Workspace) -> int:
    """Where text is not kept, a prompt cannot wait for its verdict to be embedded."""
    if workspace.settings.privacy.keep_text:
        return 0
    with workspace.database.read() as connection:
        waiting = {
            router: routed.awaiting_vectors(connection, router.app, router.field)[-_BATCH:]
            for router in routers.every(connection)
        }
    for router, keys in waiting.items():
        _embed(workspace, router, keys)
    return sum(map(len, waiting.values()))


def recent_examples(workspace: Workspace, router: Router, limit: int) -> JudgedCalls:
    with workspace.database.read() as connection:
        outcomes = routed.outcomes(connection, router.app, router.field, limit)
        verdicts = {key: right for key, right, _ in outcomes}
        return _examples(connection, router, embedder_of(workspace, router).fingerprint, verdicts)


def _learn(workspace: Workspace, router: Router) -> bool:
    fingerprint = embedder_of(workspace, router).fingerprint
    with workspace.database.read() as connection:
        outcomes = routed.outcomes(connection, router.app, router.field, WINDOW)
    verdicts = [(key, right) for key, right, _ in outcomes]
    digest = hashlib.blake2b(repr((FORMAT_VERSION, verdicts)).encode(), digest_size=16).hexdigest()
    if (router.fingerprint, router.digest) == (fingerprint, digest):
        return False
    with lease(workspace, f"router {router.field} {router.app}") as held:
        if not held:
            return False
        _embed(workspace, router, [key for key, _, theirs in outcomes if theirs != fingerprint])
        with workspace.database.read() as connection:
            # With the verdicts that the digest was taken of, whatever has been said since.
            examples = _examples(connection, router, fingerprint, dict(verdicts))
        state = Experience.of(examples).to_bytes()
        with workspace.database.write() as connection:
            return routers.save(connection, router, fingerprint, digest, state, datetime.now(UTC))


def _embed(workspace: Workspace, router: Router, keys: Sequence[int]) -> None:
    with workspace.database.read() as connection:
        in_pages = [*traces.pages_by_size(connection, keys)]
    for page in in_pages:
        embedder = embedder_of(workspace, router)
        with workspace.database.read() as connection:
            batch = traces.by_keys(connection, page, whole=False)
        prompts = {s.key: routed_prompt(s.trace, router.field) for s in batch if has_text(s.trace)}
        contexts = embed_prompts(embedder, list(prompts.values())) if prompts else ()
        vectors: dict[int, bytes | None] = dict.fromkeys(stored.key for stored in batch)
        for key, context in zip(prompts, contexts, strict=True):
            vectors[key] = context.astype(_STORED_AS).tobytes()
        with workspace.database.write() as connection:
            routed.set_vectors(connection, router.field, embedder.fingerprint, vectors)


def _examples(
    connection: Connection, router: Router, fingerprint: str, verdicts: dict[int, bool]
) -> JudgedCalls:
    rows = routed.embedded(connection, router.field, fingerprint, list(verdicts))
    return JudgedCalls(
        contexts=np.array([np.frombuffer(row.vector, _STORED_AS) for row in rows], np.float32),
        choices=[row.choice for row in rows],
        right=np.array([verdicts[row.trace] for row in rows], np.float64),
        tokens=np.array([row.tokens for row in rows], np.float64),
    )
