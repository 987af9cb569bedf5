"""Fitting a risk model, which starts from suspicion, and deciding whether to use it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from oodguard._core.intervals import Floats, effective_size
from oodguard._core.scored import Scored
from oodguard._review.risk_model.features import (
    PRIOR,
    Features,
    all_features,
    has_reply,
    plain_score,
    prompt_features,
)
from oodguard._review.risk_model.logistic import logistic
from oodguard._review.risk_model.model import Predictor, RiskModel, Term
from oodguard._scoring.conformal.units import Labels, call_labels, unit_labels

T = TypeVar("T")

# Of sessions' calls. Neighbours are much alike, and these keep a fit as short as for single calls.
_MOST_CALLS_EACH, _MOST_CALLS = 8, 6_000
# A rarer feature could only memorise its traces.
_LEAST_SEEN = 3
# Columns. Newton's method costs their square, and words must not crowd out the measurements.
_MOST_WORDS = 150
_MOST_OTHERS = 150
# How large an effect is expected before any verdict, in log odds: for one standard deviation
# of a measurement, and for an indicator by its kind. These are the ridge penalty. They were
# chosen on zeroeval (`benchmarks.review`); a tool is taken to tell as much as the model's name.
_EFFECT = 0.16
_EFFECT_OF = {"check": 2.0, "answer": 1.0, "model": 0.7, "mode": 0.7, "tool": 0.7, "topic": 0.2}
# Asking again is the best known sign of a wrong answer (`benchmarks.probes`).
_STRONG_EFFECT = {"axis.probe": 1.0, "probe_disagreement": 1.0}
# Suspicion starts with a weight of 1, give or take this. It is not held to the range that was
# seen, or the first failed check or disagreement would count for nothing.
_PRIOR_GIVE_OR_TAKE, _PRIOR_RANGE = 0.3, (-100.0, 100.0)
# It has said most of what the measurements can, so they are expected to add this much less. With
# their whole effect, 50 verdicts on zeroeval's gsm ranked below suspicion (`benchmarks.suspicion`).
_BESIDE_THE_PRIOR = 0.5

# With fewer, the share of wrong answers is too rough to be shown as a chance.
LEAST_VERDICTS = 40
LEAST_OF_EACH = 3
"""The fewest right answers, and wrong ones, on distinct prompts: two outside of any one fold."""

# Each fit sees four fifths of the verdicts, and every fold still gets both outcomes.
_FOLDS = 5
# The usual number for the expected calibration error, so that figures can be compared.
_BINS = 10
# Standard errors by which a model must beat chance. Strict, because it is retried at each refit.
_CLEARLY_BETTER = 2.5
# Until then it rests on suspicion, unless the verdicts show with 90% confidence that it ranks
# under an AUROC of 0.6, which is about the least that suspicion has on any task with a bar.
_USEFUL, _CONTRADICTED = 0.6, 1.28
# A smaller gain is not worth a model that changes at each refit.
_TIED_AUROC = 0.005
# The weighted verdicts must be worth about as many as a fit needs at all.
_LEAST_EFFECTIVE = 50
# The slope of the calibration should be 1, give or take this: with suspicion to go by, and without,
# where the prior only keeps it finite.
_SLOPE_WITH_PRIOR, _SLOPE_ALONE = 0.5, 3.0


@dataclass(frozen=True, slots=True, eq=False)
class FeatureMatrix:
    """Features as a matrix, scaled so that one penalty suits every column. It reads no verdict."""

    names: list[str]
    values: Floats
    absent: Floats
    scales: Floats

    @classmethod
    def of(cls, rows: Sequence[Features]) -> Self:
        seen = Counter(name for row in rows for name in row)
        common = [name for name, count in seen.most_common() if count >= _LEAST_SEEN]
        words = [name for name in common if name.startswith(("word=", "said="))]
        others = [name for name in common if not name.startswith(("word=", "said="))]
        names = sorted(words[:_MOST_WORDS] + others[:_MOST_OTHERS])
        values = np.array([[row.get(name, np.nan) for name in names] for row in rows])
        indicator = np.array(["=" in name for name in names])
        absent = np.where(indicator, 0.0, np.nanmean(values, axis=0))
        spread = np.where(indicator, 1.0, np.nanstd(values, axis=0))
        scales = np.array([_effect(name) for name in names]) / np.where(
            spread > 1e-9, spread, np.inf
        )
        if PRIOR in names and np.ptp(values[:, names.index(PRIOR)]):
            scales[~indicator & ~np.isin(names, [*_STRONG_EFFECT])] *= _BESIDE_THE_PRIOR
            scales[names.index(PRIOR)] = _PRIOR_GIVE_OR_TAKE
        return cls(names, np.where(np.isnan(values), absent, values), absent, scales)

    def terms(self, weights: Floats) -> dict[str, Term]:
        columns = (weights, self.values.min(axis=0), self.values.max(axis=0), self.absent)
        rows = zip(self.names, np.column_stack(columns).tolist(), strict=True)
        terms = {name: Term(*row) for name, row in rows if row[0]}
        if PRIOR in terms:
            terms[PRIOR] = Term(terms[PRIOR].weight, *_PRIOR_RANGE, terms[PRIOR].absent)
        return terms

    def fit(self, rows: NDArray[np.bool_], wrong: Floats, weights: Floats) -> tuple[Floats, float]:
        """The weights of the raw values, and the intercept, from the rows that are marked."""
        expected = np.equal(self.names, PRIOR).astype(float)
        return logistic(self.values[rows], wrong[rows], weights[rows], expected, self.scales)


def _effect(name: str) -> float:
    kind, indicator, _ = name.partition("=")
    return _EFFECT_OF.get(kind, _EFFECT) if indicator else _STRONG_EFFECT.get(name, _EFFECT)


@dataclass(frozen=True, slots=True)
class LabelledTrace:
    scored: Scored
    wrong: bool
    weight: float = 1.0
    """How many traces or sessions it stands for."""
    earlier: Sequence[Scored] = ()
    """Where the verdict is on a session, `scored` is its last call, and these are others."""


def spread_over(calls: Sequence[T], sessions: int) -> list[T]:
    """Those of a session's calls to learn from: evenly spaced, and ending with the last.

    >>> spread_over(range(20), sessions=100), spread_over(range(20), sessions=6_000)
    ([0, 3, 5, 8, 11, 14, 16, 19], [19])
    """
    count = min(len(calls), _MOST_CALLS_EACH, max(1, _MOST_CALLS // sessions))
    return [calls[round(at)] for at in np.linspace(len(calls) - 1, 0, count)[::-1]]


def fit_model(examples: Sequence[LabelledTrace], rng: np.random.Generator) -> RiskModel:
    replied = [example for example in examples if has_reply(example.scored.trace)]
    return RiskModel(
        full=_fit(replied, rng, prompt_only=False), prompt=_fit(examples, rng, prompt_only=True)
    )


def too_few(verdicts: int, wrong: int) -> str | None:
    """Why no model can be fitted to so few verdicts, or None if one can."""
    if verdicts >= LEAST_VERDICTS and min(wrong, verdicts - wrong) >= LEAST_OF_EACH:
        return None
    return (
        f"it takes {LEAST_VERDICTS} verdicts, with {LEAST_OF_EACH} right and {LEAST_OF_EACH} "
        f"wrong answers; there are {verdicts - wrong:,} right and {wrong:,} wrong"
    )


def _fit(
    examples: Sequence[LabelledTrace], rng: np.random.Generator, *, prompt_only: bool
) -> Predictor:
    wrong = np.array([example.wrong for example in examples], dtype=float)
    unused = Predictor(used=False, why="", verdicts=len(wrong), wrong=int(wrong.sum()), terms={})
    if why := too_few(unused.verdicts, unused.wrong):
        return replace(unused, why=why)
    scored = [example.scored for example in examples]
    groups = group_labels(scored)
    distinct = [len(set(groups[wrong == outcome])) for outcome in (0, 1)]
    if min(distinct) < LEAST_OF_EACH:
        return replace(unused, why="the verdicts are on too few distinct prompts and sessions")
    weights = _flattened(np.array([example.weight for example in examples]))
    # Each call of a session gets a risk, so each is learned from. They share its one weight.
    calls = [(*example.earlier, example.scored) for example in examples]
    read = prompt_features if prompt_only else all_features
    design = FeatureMatrix.of([read(call) for own in calls for call in own])
    lengths = np.array([*map(len, calls)])
    owner, last = np.repeat(np.arange(len(calls)), lengths), np.cumsum(lengths) - 1
    # A pick weighs 1 and a sampled item hundreds, yet picks teach much about the slopes. So the
    # slopes are fitted with milder weights, and the calibration with the full ones.
    mild, full = ((each / lengths)[owner] for each in (_normalised(np.sqrt(weights)), weights))
    held_out = np.empty(len(owner))
    folds = deal_folds(groups, wrong, rng)[owner]
    for fold in range(_FOLDS):
        slopes, intercept = design.fit(folds != fold, wrong[owner], mild)
        held_out[folds == fold] = design.values[folds == fold] @ slopes + intercept
    # Platt scaling of the held-out log odds.
    give_or_take = np.array([_SLOPE_ALONE if prompt_only else _SLOPE_WITH_PRIOR])
    (gain,), shift = logistic(held_out[:, None], wrong[owner], full, np.ones(1), give_or_take)
    slopes, intercept = design.fit(folds >= 0, wrong[owner], mild)
    held_out = held_out[last]  # One prediction for each verdict.
    held_out_auroc = auroc(wrong, held_out, weights)
    plain = np.array([max(plain_score(c, prompt_only=prompt_only) for c in own) for own in calls])
    score_auroc = auroc(wrong, plain, weights)
    sizes = [min(effective_size(weights[wrong == n]), distinct[n]) for n in (0, 1)]
    suspicion = np.array([each.assessment.suspicion for each in scored])
    suspicion_auroc = None if prompt_only else auroc(wrong, suspicion, weights)
    prior_auroc = suspicion_auroc if np.ptp(suspicion) else None
    used, why = _decide(gain, held_out_auroc, score_auroc, prior_auroc, sizes)
    chances = 1 / (1 + np.exp(-np.clip(gain * held_out + shift, -30, 30)))
    return replace(
        unused,
        used=used,
        why=why,
        auroc=held_out_auroc,
        score_auroc=score_auroc,
        suspicion_auroc=suspicion_auroc,
        calibration_error=calibration_error(wrong, chances, weights),
        intercept=float(gain * intercept + shift),
        terms=design.terms(gain * slopes),
    )


def _decide(
    gain: float, own: float, plain: float, prior: float | None, sizes: Sequence[float]
) -> tuple[bool, str]:
    """Whether to use a model, and why, from its held-out AUROC and those that need no verdicts."""
    # The standard error of the AUROC of a ranking that knows nothing.
    noise = math.sqrt((1 / sizes[0] + 1 / sizes[1]) / 12)
    if gain <= 0:
        return False, "it does no better than chance"
    if prior is not None and own < prior - _CONTRADICTED * noise:
        return False, "it ranks wrong answers worse than suspicion does"
    proven = own >= 0.5 + _CLEARLY_BETTER * noise
    if proven and own > plain + _TIED_AUROC:
        return True, "it beats the plain score"
    if prior is not None and prior >= _USEFUL - _CONTRADICTED * noise:
        return True, "it starts from suspicion, which the verdicts do not contradict"
    if proven:
        return False, "it ranks wrong answers no better than the plain score"
    return False, "it is not clearly better than chance"


def group_labels(scored: Sequence[Scored]) -> Labels:
    """Traces that must share a fold: repeats of a prompt always, and sessions where possible."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    traces = [each.trace for each in scored]
    prompts, count = call_labels(traces), len(traces)
    links = coo_array((np.ones(count), (prompts, count + unit_labels(traces))), (2 * count,) * 2)
    joined = connected_components(links, directed=False)[1][prompts].astype(np.intp)
    # A prompt such as "thanks" can chain most sessions into one.
    return joined if np.bincount(joined).max() <= count / _FOLDS else prompts


def deal_folds(groups: Labels, wrong: Floats, rng: np.random.Generator) -> NDArray[np.intp]:
    """Deals out whole groups in order of their error rate, so each fold has both outcomes."""
    _, group = np.unique(groups, return_inverse=True)
    rates = np.bincount(group, wrong) / np.bincount(group)
    order = np.lexsort((rng.random(len(rates)), rates))
    return (np.argsort(order) % _FOLDS)[group]


def auroc(wrong: Floats, values: Floats, weights: Floats | None = None) -> float:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(wrong, values, sample_weight=weights))


def calibration_error(wrong: Floats, chances: Floats, weights: Floats | None = None) -> float:
    """The mean gap between the chance given and the share wrong, over ten bins of equal width."""
    weights = np.ones(len(wrong)) if weights is None else weights
    bins = np.minimum((chances * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, weights * (wrong - chances))).sum() / weights.sum())


def _flattened(weights: Floats) -> Floats:
    """Evens out the weights until a handful of sampled items no longer decide the whole fit."""
    while effective_size(weights) < min(_LEAST_EFFECTIVE, len(weights) / 2):
        weights = weights**0.9
    return _normalised(weights)


def _normalised(weights: Floats) -> Floats:
    """Scales the weights to sum to their effective size, so the penalty has its usual strength."""
    return weights * (effective_size(weights) / float(weights.sum()))
