"""What an app's live routers have done, and what they have learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from oodguard._core.workspace import Workspace
from oodguard._sdk.choice import REASONS, Field
from oodguard._trace.records import Period
from oodguard._tuning.routing.choosing import bandit_of, has_learned
from oodguard._tuning.routing.learning import recent_examples
from oodguard._tuning.routing.store import routed, routers
from oodguard._tuning.routing.store.routed import ChoiceCounts
from oodguard._tuning.routing.store.routers import Router

# Expected figures are means over this many prompts, which is within a few points and quick.
_RECENT = 500


@dataclass(frozen=True, slots=True, kw_only=True)
class ChoiceRecord:
    name: str
    calls: int
    judged: int
    right: int
    output_tokens: float
    """For a call, on average."""
    expected_accuracy: float | None
    """If it got all of the recent prompts, and not only those that the router sends it."""
    expected_output_tokens: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class RouterView:
    app: str
    field: Field
    learned_at: datetime | None
    reasons: dict[str, int]
    choices: list[ChoiceRecord]


def show_routers(workspace: Workspace, app: str, period: Period) -> list[RouterView]:
    with workspace.database.read() as connection:
        tallies = {
            router: routed.tallies(connection, app, router.field, period)
            for router in routers.every(connection, app)
        }
    return [_view(workspace, router, counted) for router, counted in tallies.items()]


def _view(workspace: Workspace, router: Router, tallies: Sequence[ChoiceCounts]) -> RouterView:
    learned, expected = has_learned(workspace, router), {}
    if learned:
        contexts = recent_examples(workspace, router, _RECENT).contexts
        expected = bandit_of(workspace, router.app, router.field).expectations(contexts)
    choices = []
    for name in sorted({tally.choice for tally in tallies}):
        own = [tally for tally in tallies if tally.choice == name]
        calls = sum(tally.calls for tally in own)
        accuracy, tokens = expected.get(name, (None, None))
        choices.append(
            ChoiceRecord(
                name=name,
                calls=calls,
                judged=sum(tally.judged for tally in own),
                right=sum(tally.right for tally in own),
                output_tokens=sum(tally.tokens for tally in own) / calls,
                expected_accuracy=accuracy,
                expected_output_tokens=tokens,
            )
        )
    return RouterView(
        app=router.app,
        field=router.field,
        learned_at=router.changed_at if learned else None,
        reasons={why: sum(t.calls for t in tallies if t.reason == why) for why in REASONS},
        choices=choices,
    )
