"""How far apart two samples of vectors are, each measure beside its no-drift value."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.special import rel_entr

from oodguard._core.vectors import Vectors
from oodguard._drift.window.permutation import Distance, Floats, Splits, splits

# These sizes are only shown, so they need to be right to a figure or two.
_DIRECTIONS = 64
_RANDOM_SPLITS = 40
# Emptier cells would add more bias to the divergence than detail.
_MOST_CELLS = 30
_ROWS_IN_A_CELL = 10


def sliced_wasserstein(usual: Vectors, window: Vectors, rng: np.random.Generator) -> Distance:
    """The mean 1-Wasserstein distance along random directions (Rabin et al., 2011)."""
    directions = rng.standard_normal((_DIRECTIONS, usual.shape[1]), dtype=np.float32)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    lines = np.hstack([directions @ usual.T, directions @ window.T])
    return Distance.of(mean_transport(lines, splits(len(usual), len(window), _RANDOM_SPLITS, rng)))


def mean_transport(lines: Vectors, ways: Splits) -> Floats:
    """For each split, the area between its sides' distribution functions, averaged over lines."""
    inside = int(ways[0].sum())
    steps = np.where(ways, 1 / inside, -1 / (ways.shape[1] - inside)).astype(np.float32)
    areas = np.zeros(len(ways))
    for line in lines:
        order = np.argsort(line)
        areas += np.abs(np.cumsum(steps.take(order[:-1], axis=1), axis=1)) @ np.diff(line[order])
    return areas / len(lines)


def kl_divergence(usual: Vectors, window: Vectors, rng: np.random.Generator) -> Distance:
    """KL(window || usual) in nats, between the two samples' shares of k-means cells.

    Merging points into cells can only lower the divergence, so this estimates a lower bound.
    Unlike nearest-neighbour estimates it stays finite with ties and in many dimensions.
    """
    pooled = np.vstack([usual, window])
    count = int(np.clip(min(len(usual), len(window)) // _ROWS_IN_A_CELL, 2, _MOST_CELLS))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # An empty cell is fine.
        _, cells = kmeans2(pooled, count, iter=4, minit="points", check_finite=False, rng=rng)
    totals = np.bincount(cells, minlength=count)
    ways = splits(len(usual), len(window), _RANDOM_SPLITS, rng)
    inside = np.array([np.bincount(cells[way], minlength=count) for way in ways])
    # One imagined row, spread as the pooled sample is, keeps every share above zero.
    prior = totals / len(pooled)
    window_shares = (inside + prior) / (len(window) + 1)
    usual_shares = (totals - inside + prior) / (len(usual) + 1)
    return Distance.of(np.maximum(rel_entr(window_shares, usual_shares).sum(axis=1), 0))
