"""All that the verdicts say about one app."""

from dataclasses import dataclass
from typing import Literal

from oodguard._trace.records import Period
from oodguard._tuning.advice.analysis.generic import ContextResult, SameAnswers
from oodguard._tuning.advice.analysis.length import LengthResult
from oodguard._tuning.advice.analysis.modes import Standings
from oodguard._tuning.advice.analysis.personas import PersonaSpread

TopicSource = Literal["tag", "baseline", "clusters"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Basis:
    """What became of the traces that were read."""

    found: int = 0
    sampled: int = 0
    newest_only: bool = False
    """Whether older ones were not looked at."""
    used: int = 0
    without_mode: int = 0
    """Of those used: with no mode, or one beyond the commonest."""
    reviewed: int = 0
    """Of those used: judged only because the review queue picked them."""
    reviewed_left_out: int = 0
    thinned_out: int = 0
    """Left out so that the review queue's verdicts are like the traffic."""
    instructions_set_aside: bool = False
    unmatched_wrong: int = 0
    unmatched_left_out: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Advice:
    app: str
    period: Period
    basis: Basis
    overall: Standings
    topics: tuple[Standings, ...]
    topics_from: TopicSource | None
    topic_tag: str | None
    length: LengthResult | None
    personas: PersonaSpread | None
    context_use: ContextResult | None
    same_answers: SameAnswers | None
