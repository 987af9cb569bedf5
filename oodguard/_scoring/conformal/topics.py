"""What the baseline is about: clusters of prompts, named by keywords."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from oodguard._core.vectors import Vectors
from oodguard._scoring.conformal.units import Labels
from oodguard._scoring.prompts.nearest import on_grid, unit_length
from oodguard._scoring.text.keywords import keywords
from oodguard._scoring.text.words import both_ends

_MOST_TOPICS = 24
_MOST_CLUSTERED = 5_000
_EXAMPLES = 3


@dataclass(frozen=True, slots=True)
class Topic:
    index: int
    """From 0, largest topic first."""
    keywords: tuple[str, ...]
    share: float
    """Of the baseline's distinct prompts."""
    examples: tuple[str, ...]
    """The most typical prompts, without their template."""


def find_topics(
    vectors: Vectors, cores: Sequence[str], rng: np.random.Generator
) -> tuple[tuple[Topic, ...], Vectors]:
    """The topics and their centres. A prompt belongs to the centre with the largest cosine."""
    centers = _centers(vectors[rng.permutation(len(vectors))[:_MOST_CLUSTERED]], rng)
    sizes = np.bincount((vectors @ centers.T).argmax(axis=1), minlength=len(centers))
    centers = centers[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]
    cosines = vectors @ centers.T
    labels = cosines.argmax(axis=1)
    groups = [np.flatnonzero(labels == index) for index in range(len(centers))]
    words = keywords([[cores[row] for row in rows.tolist()] for rows in groups])
    topics = tuple(
        Topic(
            index=index,
            keywords=words[index],
            share=len(rows) / len(vectors),
            examples=_examples(cores, rows[np.argsort(-cosines[rows, index], kind="stable")]),
        )
        for index, rows in enumerate(groups)
    )
    return topics, centers


def _examples(cores: Sequence[str], ranked: Labels) -> tuple[str, ...]:
    distinct = dict.fromkeys(cores[row] for row in ranked.tolist())
    return tuple(both_ends(core, 400).strip() for core in islice(distinct, _EXAMPLES))


def _centers(vectors: Vectors, rng: np.random.Generator) -> Vectors:
    # Imported here because scikit-learn takes a second to load, and scoring does not need it.
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    count = min(max(1, round(math.sqrt(len(vectors) / 6))), _MOST_TOPICS)
    means = KMeans(count, n_init=1, max_iter=30, random_state=int(rng.integers(2**31)))
    # One thread adds in one order, so that a rerun finds the same topics.
    with warnings.catch_warnings(), threadpool_limits(1, user_api="openmp"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        means.fit(vectors)
    return on_grid(unit_length(means.cluster_centers_))
