"""How far the persona alone moves accuracy."""

import math
from dataclasses import dataclass

import numpy as np

from oodguard._core.intervals import LEVEL, Bounds
from oodguard._tuning.advice.analysis.classes import classes_of, macro_f1
from oodguard._tuning.advice.analysis.contrast import Effects, contrast, stratify
from oodguard._tuning.advice.analysis.modes import accuracy_of
from oodguard._tuning.advice.analysis.outcomes import Outcomes, commonest

# The ranking is read by a person, and each persona is a column of the regression.
MOST_PERSONAS = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class PersonaResult:
    persona: str
    traces: int
    accuracy: float
    accuracy_interval: Bounds
    shrunk: float
    """The accuracy to expect: on like questions, and drawn to the mean where traces are few."""
    macro_f1: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class PersonaSpread:
    best: str | None
    """With `worst`, None where the personas differ by no more than chance would make them."""
    worst: str | None
    spread: float
    """The best's shrunk accuracy less the worst's."""
    clear: bool
    """Whether the best is ahead of the worst, corrected for the pairs that could be picked."""
    paired: bool
    ranking: tuple[PersonaResult, ...]


def persona_spread(outcomes: Outcomes, rng: np.random.Generator) -> PersonaSpread | None:
    """None with fewer than two personas."""
    names = commonest(outcomes.persona, MOST_PERSONAS)
    if len(names) < 2:
        return None
    numbers = {name: number for number, name in enumerate(names)}
    groups = np.array([numbers.get(persona, -1) for persona in outcomes.persona], np.intp)
    outcomes, groups = outcomes.where(groups >= 0), groups[groups >= 0]
    design, classes = stratify(outcomes, groups), classes_of(outcomes)
    effects = Effects.of(outcomes.correct, groups, design.strata, outcomes.unit)

    ranking = []
    for group, shrunk in enumerate(effects.shrunk()):
        own = outcomes.where(groups == group)
        accuracy, interval = accuracy_of(own)
        f1 = macro_f1(own, classes, rng)
        ranking.append(
            PersonaResult(
                persona=names[group],
                traces=len(own),
                accuracy=accuracy,
                accuracy_interval=interval,
                shrunk=shrunk,
                macro_f1=f1[0] if f1 else None,
            )
        )
    ranking.sort(key=lambda each: -each.shrunk)
    best, worst = ranking[0], ranking[-1]

    first = outcomes.persona == best.persona
    rows = first | (outcomes.persona == worst.persona)
    correct, strata, units = outcomes.correct[rows], design.strata[rows], outcomes.unit[rows]
    found = contrast(correct, first[rows], strata, units, paired=design.paired)
    level = LEVEL / math.comb(len(names), 2)
    return PersonaSpread(
        best=best.persona if effects.spread else None,
        worst=worst.persona if effects.spread else None,
        spread=best.shrunk - worst.shrunk,
        clear=bool(effects.spread and found and found.difference > 0 and found.p_value <= level),
        paired=design.paired,
        ranking=tuple(ranking),
    )
