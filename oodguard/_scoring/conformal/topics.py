"""What the baseline is about: clusters of prompts, named by keywords."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from oodguard._core.vectors import Vectors
from oodguard._scoring.conformal.units import Labels
from oodguard._scoring.prompts.nearest import cluster_centers
from oodguard._scoring.text.keywords import keywords
from oodguard._scoring.text.words import both_ends

# As many as a person reads through, and some 200 of the clustered prompts to each.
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
    sample = vectors[rng.permutation(len(vectors))[:_MOST_CLUSTERED]]
    count = min(max(1, round(math.sqrt(len(sample) / 6))), _MOST_TOPICS)
    centers = cluster_centers(sample, count, max_iter=30, random_state=int(rng.integers(2**31)))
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
    return tuple(map(as_example, islice(distinct, _EXAMPLES)))


def as_example(core: str) -> str:
    return both_ends(core, 400).strip()
