"""The tests that a window is put through. Each takes independent rows from both sides."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr
from scipy.stats import betabinom, rankdata

from oodguard._core.vectors import Vectors
from oodguard._drift.window.distances import kl_divergence, sliced_wasserstein
from oodguard._drift.window.mmd import PooledKernels, mmd_test
from oodguard._drift.window.permutation import Distance, Floats, Splits, permutation_p_value

# Denser towards both ends, where a small new group shows.
_CUTS = (0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99)
# The share of unfamiliar prompts that the novelty test is tuned for.
_TAIL = 0.01


@dataclass(frozen=True, slots=True, eq=False)
class Difference:
    value: float
    no_drift: float
    message: str
    p_value: float | None = None
    """Of this test alone."""
    blame: Floats | None = None
    """For each window row, how much it adds to the finding; zero or less for nothing."""


def compare_mmd(
    usual: Vectors, window: Vectors, permutations: int, rng: np.random.Generator
) -> Difference:
    result = mmd_test(usual, window, permutations=permutations, rng=rng)
    size = _size(result.distance)
    witness = PooledKernels(usual, window, rng).witness() if result.p_value < 0.1 else None
    # The distance is the mean of three kernels, while the test takes the one that stands out.
    in_one_kernel = result.p_value < 0.01 and size.value <= result.distance.no_drift_limit
    message = size.message + (", but large at one scale" if in_one_kernel else "")
    return Difference(size.value, size.no_drift, message, result.p_value, witness)


def compare_sizes(
    usual: Vectors, window: Vectors, rng: np.random.Generator
) -> dict[str, Difference]:
    """Measures that say how large a shift is, and take no part in the verdict."""
    return {
        "wasserstein": _size(sliced_wasserstein(usual, window, rng)),
        "kl": _size(kl_divergence(usual, window, rng), " nats"),
    }


def _size(distance: Distance, unit: str = "") -> Difference:
    message = (
        f"{distance.value:.3g}{unit}; without drift about {distance.no_drift:.3g}, "
        f"seldom over {distance.no_drift_limit:.3g}"
    )
    return Difference(distance.value, distance.no_drift, message)


def compare_flags(usual: Sequence[bool], window: Sequence[bool], scores: Floats) -> Difference:
    """Is more flagged than calibration explains?

    The usual rate is known only from the calibration rows, so the count is beta-binomial.
    """
    flagged, usually = sum(window), sum(usual)
    p_value = betabinom.sf(flagged - 1, len(window), usually + 1, max(len(usual) - usually, 1))
    share, usual_share = flagged / len(window), usually / len(usual)
    message = f"{share:.1%} flagged ({flagged:,} of {len(window):,}), usually {usual_share:.1%}"
    # The survival function is one minus a sum, so it cannot tell smaller chances from zero.
    return Difference(share, usual_share, message, max(float(p_value), 1e-10), scores * window)


def compare_novelty(
    usual: Floats, window: Floats, permutations: int, rng: np.random.Generator
) -> Difference:
    """Are there too many high task scores? Unlike the flag count, it weighs how high they are.

    The weights are the log likelihood ratio of a small share of unfamiliar prompts, so a slight
    shift of all the scores counts for little.
    """
    pooled = np.concatenate([usual, window])
    tail_share = rankdata(-pooled) / (len(pooled) + 1)
    weights = np.log1p(max(_TAIL, 10 / len(pooled)) / tail_share)

    def total_weight(splits: Splits) -> Floats:
        return np.asarray(splits @ weights, dtype=np.float64)

    p_value = permutation_p_value(
        total_weight, len(usual), len(window), permutations=permutations, rng=rng
    )
    edge = np.quantile(usual, 0.95)
    share, usual_share = float(np.mean(window > edge)), float(np.mean(usual > edge))
    message = f"{share:.1%} are far from the baseline's prompts, usually {usual_share:.1%}"
    return Difference(share, usual_share, message, p_value, window - edge)


def compare_traits(
    traits: Mapping[str, Floats], usual: int, permutations: int, rng: np.random.Generator
) -> Difference:
    """Has any trait moved? Each holds `usual` values from the baseline, then the window's.

    Every trait is cut at several pooled quantiles. The statistic is the largest likelihood ratio
    between the two sides' shares above a cut, which sees a moved middle and a new tail alike.
    """
    cuts = [
        (name, float(cut))
        for name, values in traits.items()
        for cut in np.unique(np.quantile(values, _CUTS, method="lower"))
        if cut < values.max()
    ]
    if not cuts:
        return Difference(0.0, 0.0, "the same in every row", 1.0)
    above = np.array([traits[name] > cut for name, cut in cuts], dtype=np.float32).T
    size, totals = len(above), above.sum(axis=0, dtype=np.float64)
    window = size - usual

    def ratios(inside: Floats) -> Floats:
        found = (inside, window - inside, totals - inside, usual - totals + inside)
        expected = [side * n / size for side in (window, usual) for n in (totals, size - totals)]
        return np.asarray(sum(map(rel_entr, found, expected)))

    def largest_ratio(splits: Splits) -> Floats:
        return np.asarray(ratios((splits @ above).astype(np.float64)).max(axis=1))

    true = ratios(above[usual:].sum(axis=0))
    # A cut has at most size + 1 tables, each of chance at most (size + 1) / exp(ratio), by the
    # method of types. Past this, permutations would only confirm it.
    if true.max() > math.log(len(cuts) * (size + 1) ** 2 * (permutations + 1)):
        p_value = 1 / (permutations + 1)
    else:
        p_value = permutation_p_value(
            largest_ratio, usual, window, permutations=permutations, rng=rng
        )
    name, cut = cuts[int(true.argmax())]
    return _moved_trait(name, cut, traits[name][:usual], traits[name][usual:], p_value)


def _moved_trait(
    name: str, cut: float, usual: Floats, window: Floats, p_value: float
) -> Difference:
    """Describes the side of the cut that has grown."""
    rose = np.mean(window > cut) >= np.mean(usual > cut)
    beyond = (window > cut) == rose
    share, usual_share = float(beyond.mean()), float(np.mean((usual > cut) == rose))
    if cut == 0:
        amount = f"{'some' if rose else 'no'} {name.removeprefix('% ')}"
    else:
        number = f"{cut:.2g}" if cut < 10 else f"{cut:,.0f}"
        unit = name.removesuffix("s") if number == "1" else name
        amount = f"{'over' if rose else 'at most'} {number} {unit}".replace(" %", "%")
    message = f"{share:.1%} have {amount}, usually {usual_share:.1%}"
    return Difference(share, usual_share, message, p_value, beyond * (1 + np.abs(window - cut)))
