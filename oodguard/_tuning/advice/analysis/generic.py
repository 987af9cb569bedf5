"""Whether the reasoning, and the answer, depend on what is known of the user."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from oodguard._core.intervals import Bounds, Score, difference_of, mean_of
from oodguard._scoring.conformal.units import prompt_key
from oodguard._scoring.text.answers import same_answer
from oodguard._scoring.text.context_use import Contexts
from oodguard._trace.records import Trace

# A prompt is one observation, so more of its pairs would add little.
_MOST_PAIRS_A_PROMPT = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class ContextResult:
    traces: int
    own: float
    """The share of the user's context that the reasoning mentions."""
    others: float
    """The same reasoning, paired with other users' contexts."""
    difference_interval: Bounds
    generic: float
    """The share of traces that use their own context no more than another's."""
    generic_interval: Bounds


@dataclass(frozen=True, slots=True, kw_only=True)
class SameAnswers:
    prompts: int
    """Those that were asked under different contexts, with the same model, mode and persona."""
    share: float
    interval: Bounds


def context_use(traces: Sequence[Trace]) -> ContextResult | None:
    """None where no trace has both readable reasoning and a context that sets its user apart."""
    contexts = Contexts.of(trace.context for trace in traces)
    users: dict[str | None, int] = {}
    # All traces of one user are one observation.
    uses = [
        (users.setdefault(trace.user or trace.session or trace.context, len(users)), use)
        for trace in traces
        if (use := contexts.use(trace))
    ]
    lift = difference_of(((user, use.lift) for user, use in uses))
    generic = mean_of(((user, use.generic) for user, use in uses))
    if not lift or not generic or len(users) < 2:
        return None
    return ContextResult(
        traces=len(uses),
        own=float(np.mean([use.own for _, use in uses])),
        others=float(np.mean([use.others for _, use in uses])),
        difference_interval=lift.bounds,
        generic=generic.value,
        generic_interval=generic.bounds,
    )


def same_answers(traces: Sequence[Trace]) -> SameAnswers | None:
    """How often users with different contexts got the same answer to the same prompt.

    Free text counts as the same only where it matches, so the share is a floor.
    """
    if not (same := mean_of(_pairs(traces))):
        return None
    return SameAnswers(prompts=same.units, share=same.value, interval=same.bounds)


def _pairs(traces: Sequence[Trace]) -> Iterator[Score]:
    answers: defaultdict[tuple[Hashable, ...], dict[str, str]] = defaultdict(dict)
    for trace in traces:
        if trace.context and trace.answer:
            asked = prompt_key(trace.prompt.replace(trace.context, " "))
            answers[asked, trace.model, trace.mode, trace.persona][trace.context] = trace.answer
    prompts: dict[Hashable, int] = {}
    for (prompt, *_), by_context in answers.items():
        for one, other in islice(pairwise(by_context.values()), _MOST_PAIRS_A_PROMPT):
            yield prompts.setdefault(prompt, len(prompts)), bool(same_answer(one, other))
