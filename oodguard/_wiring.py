"""Opens a workspace, with the few calls that go against the order of the packages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from oodguard._core.settings.settings import Settings
from oodguard._core.workspace import Workspace
from oodguard._trace.records import Trace
from oodguard._trace.verdicts import Feedback

if TYPE_CHECKING:
    from oodguard._core.scored import RiskPredictor, Scored
    from oodguard._core.vectors import Embedder


def workspace_for(settings: Settings) -> Workspace:
    return Workspace(settings, _Hooks())


class _Hooks:
    """Each imports its feature when first called, so that a command loads only what it uses."""

    def load_embedder(self, settings: Settings) -> Embedder:
        from oodguard._scoring.embedding.loading import load_embedder

        return load_embedder(**settings.embedding.model_dump())

    def load_matching(self, settings: Settings, fingerprint: str) -> Embedder | None:
        from oodguard._scoring.embedding.loading import load_matching

        chosen = settings.embedding
        return load_matching(
            fingerprint, chosen.model, device=chosen.device, threads=chosen.threads
        )

    def on_admitted(self, connection: Connection, app: str, by_key: Mapping[int, Trace]) -> None:
        from oodguard._review.verdicts import judge_admitted
        from oodguard._tuning.routing.store import routed

        routed.add(connection, app, by_key)
        judge_admitted(connection, app, by_key)

    def on_feedback(
        self, workspace: Workspace, connection: Connection, given: Sequence[Feedback]
    ) -> None:
        from oodguard._review.verdicts import record_feedback

        record_feedback(workspace, connection, given)

    def on_scored(self, connection: Connection, app: str, by_key: Mapping[int, Scored]) -> None:
        from oodguard._review.verdicts import count_scored

        count_scored(connection, app, by_key)

    def risk_model(self, connection: Connection, app: str, baseline: int) -> RiskPredictor | None:
        from oodguard._review.risk import model_in_force

        return model_in_force(connection, app, baseline)
