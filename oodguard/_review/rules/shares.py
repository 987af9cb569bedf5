"""The share of wrong answers among cases with no verdict, from a sample and what predicts it.

A prediction corrects the sample by how its own mean there differs from that of all cases. It
enters only by that difference, so a biased one does not bias the share. The correction is scaled by
how well it predicts, so a poor one does no harm (Angelopoulos et al. 2023, "PPI++").
"""

import numpy as np

from oodguard._core.intervals import Floats, Interval, clopper_pearson, effective_size
from oodguard._review.rules.agreement import BEYOND_CHANCE, JudgedShare

# With fewer of either outcome, the sample cannot tell how much the forecasts help.
_LEAST_OF_EACH = 10
# A judge that looks perfect on a sample is not, so it is charged with this many mistakes unseen.
# With none, simulated intervals covered as seldom as 90% of the time.
_UNSEEN = 2
_TINY = 1e-12


def sampled_share(
    wrong: Floats,
    forecast: Floats,
    weights: Floats,
    mean_forecast: float,
    judged: tuple[Floats, JudgedShare] | None = None,
) -> Interval:
    """`judged` has 1 for each item that a judge faults, NaN if it was not asked, and else 0.

    The limits are Clopper and Pearson's at the effective sample size (Korn and Graubard 1998),
    which unlike a normal interval holds with few errors.
    """
    weights = weights / weights.sum()
    share, size = float(weights @ wrong), effective_size(weights)
    outcomes, worth = wrong, size
    if min(share, 1 - share) * size >= _LEAST_OF_EACH:
        spread = forecast - weights @ forecast
        slope = np.clip(weights @ (spread * wrong) / max(weights @ spread**2, _TINY), 0, 2)
        outcomes = wrong - slope * (forecast - mean_forecast)
        # Forecasts that look perfect on a sample are not, so their gain is capped.
        worth = min(share * (1 - share) / _variance(outcomes, weights), 2 * size)
        share = float(np.clip(weights @ outcomes, 0, 1))
    if judged and (sharper := _with_judge(outcomes, weights, *judged)):
        share = float(np.clip(sharper[0], 0, 1))
        worth = max(worth, share * (1 - share) / sharper[1])
    return clopper_pearson(share, worth)


def _with_judge(
    outcomes: Floats, weights: Floats, faults: Floats, traffic: JudgedShare
) -> tuple[float, float] | None:
    """The corrected share and its variance. None where the judge tells nothing."""
    asked, size = ~np.isnan(faults), effective_size(weights)
    if not (traffic.weight and asked.any() and size > 3):
        return None
    # An item that it was not asked about, as from before it was turned on, predicts nothing.
    overall, covered = traffic.faulted / traffic.weight, float(weights @ asked)
    excess = np.where(asked, faults - overall, 0)
    spread = max(x * (1 - x) for x in (overall, overall + float(weights @ excess) / covered))
    # The judge's own sample gives `overall` only so well.
    noise = covered**2 * spread * traffic.squares / traffic.weight**2
    if not (slopes := _slopes(excess, outcomes, weights, size * noise + _UNSEEN / size)).any():
        return None
    corrected, slope = outcomes - slopes * excess, float(weights @ slopes)
    variance = _variance(corrected, weights) + slope**2 * (noise + _UNSEEN / size**2)
    return float(weights @ corrected), variance


def _slopes(excess: Floats, outcomes: Floats, weights: Floats, ridge: float) -> Floats:
    """For each item, how far to trust the judge, as learned from the other items alone.

    One slope for all would bias a rate of rare errors downwards: a sample with too many of them
    would earn a correction, and one with too few would not.
    """

    def others(values: Floats) -> Floats:
        return (weights @ values - weights * values) / (1 - weights)

    def covariance(first: Floats, second: Floats) -> Floats:
        return others(first * second) - others(first) * others(second)

    both, judge, truth = (
        covariance(*pair) for pair in ((excess, outcomes), (excess, excess), (outcomes, outcomes))
    )
    # What chance could give is taken off, so that a useless judge mostly changes nothing.
    by_chance = BEYOND_CHANCE**2 * judge * truth / effective_size(weights)
    clear = np.clip(1 - by_chance / np.maximum(both**2, _TINY), 0, 1) * (both > _TINY)
    slopes: Floats = np.minimum(clear * both / np.maximum(judge + ridge, _TINY), 1)
    return slopes


def _variance(outcomes: Floats, weights: Floats) -> float:
    """Of their weighted mean, with one slope fitted to them."""
    size, residuals = effective_size(weights), outcomes - weights @ outcomes
    return max(float(np.sum((weights * residuals) ** 2)) * size / (size - 2), _TINY)
