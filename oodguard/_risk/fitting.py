"""Fitting a risk model, and deciding by cross-validation whether to use it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from oodguard._risk.features import all_features, has_reply, plain_score, prompt_features
from oodguard._risk.intervals import Floats, effective_size
from oodguard._risk.model import Predictor, RiskModel
from oodguard._risk.regression import Design, logistic
from oodguard._scoring.scored import Scored
from oodguard._scoring.units import Labels, duplicate_labels, unit_labels

LEAST_VERDICTS = 40
LEAST_OF_EACH = 8
"""Of right answers and of wrong ones, each on distinct prompts."""

_FOLDS = 5
_BINS = 10
# Standard errors by which a model must beat chance. The worker tries again as verdicts arrive.
_CLEAR = 2.5
_LEVEL_WITH = 0.005
_LEAST_EFFECTIVE = 50
_CALIBRATION_SLOPE = np.array([3.0])


@dataclass(frozen=True, slots=True)
class Example:
    scored: Scored
    wrong: bool
    weight: float = 1.0
    """How many traces it stands for."""


def fit_model(examples: Sequence[Example], rng: np.random.Generator) -> RiskModel:
    replied = [example for example in examples if has_reply(example.scored.trace)]
    return RiskModel(
        full=_fit(replied, rng, prompt_only=False), prompt=_fit(examples, rng, prompt_only=True)
    )


def too_few(verdicts: int, wrong: int) -> str | None:
    if verdicts >= LEAST_VERDICTS and min(wrong, verdicts - wrong) >= LEAST_OF_EACH:
        return None
    return (
        f"it takes {LEAST_VERDICTS} verdicts, with {LEAST_OF_EACH} right and {LEAST_OF_EACH} "
        f"wrong answers; there are {verdicts - wrong:,} right and {wrong:,} wrong"
    )


def _fit(examples: Sequence[Example], rng: np.random.Generator, *, prompt_only: bool) -> Predictor:
    wrong = np.array([example.wrong for example in examples], dtype=float)
    unused = Predictor(used=False, why="", verdicts=len(wrong), wrong=int(wrong.sum()), terms={})
    if why := too_few(unused.verdicts, unused.wrong):
        return replace(unused, why=why)
    scored = [example.scored for example in examples]
    groups = group_labels(scored)
    distinct = [len(set(groups[wrong == outcome])) for outcome in (0, 1)]
    if min(distinct) < LEAST_OF_EACH:
        return replace(unused, why="the verdicts are on too few distinct prompts and sessions")
    weights = _steadied(np.array([example.weight for example in examples]))
    design = Design.of([(prompt_features if prompt_only else all_features)(s) for s in scored])
    # Picks have a weight of 1 beside a sample's hundreds, yet teach much about the slopes. So
    # those are fitted with milder weights, and the calibration restores the level in full.
    mild = _normalised(np.sqrt(weights))
    held_out = np.empty(len(wrong))
    folds = deal_folds(groups, wrong, rng)
    for fold in range(_FOLDS):
        slopes, intercept = design.fit(folds != fold, wrong, mild)
        held_out[folds == fold] = design.values[folds == fold] @ slopes + intercept
    (stretch,), shift = logistic(held_out[:, None], wrong, weights, _CALIBRATION_SLOPE)
    slopes, intercept = design.fit(folds >= 0, wrong, mild)
    area = auroc(wrong, held_out, weights)
    plain = np.array([plain_score(each, prompt_only=prompt_only) for each in scored])
    to_beat = auroc(wrong, plain, weights)
    sizes = [min(effective_size(weights[wrong == n]), distinct[n]) for n in (0, 1)]
    fault = _fault(area, to_beat, sizes) if stretch > 0 else "it does no better than chance"
    chances = 1 / (1 + np.exp(-np.clip(stretch * held_out + shift, -30, 30)))
    return replace(
        unused,
        used=not fault,
        why=fault or f"it {'beats' if area > to_beat + _LEVEL_WITH else 'matches'} the plain score",
        auroc=area,
        score_auroc=to_beat,
        calibration_error=calibration_error(wrong, chances, weights),
        intercept=float(stretch * intercept + shift),
        terms=design.terms(stretch * slopes),
    )


def _fault(area: float, to_beat: float, sizes: Sequence[float]) -> str | None:
    by_chance = math.sqrt((1 / sizes[0] + 1 / sizes[1]) / 12)
    if area < 0.5 + _CLEAR * by_chance:
        return "it is not clearly better than chance"
    return "the plain score ranks wrong answers better" if area < to_beat - 1e-9 else None


def group_labels(scored: Sequence[Scored]) -> Labels:
    """Traces that must share a fold: repeats of a prompt always, and sessions where possible."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    traces = [each.trace for each in scored]
    prompts, count = duplicate_labels(traces), len(traces)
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


def _steadied(weights: Floats) -> Floats:
    """Flattened as far as it takes to keep a handful of sampled items from deciding everything."""
    while effective_size(weights) < min(_LEAST_EFFECTIVE, len(weights) / 2):
        weights = weights**0.9
    return _normalised(weights)


def _normalised(weights: Floats) -> Floats:
    """Summing to the number of equal verdicts that they are worth, as a penalty expects."""
    return weights * (effective_size(weights) / float(weights.sum()))
