"""Compares the user's question in a long prompt with those in the same place in the baseline's.

The documents around it take no part, so it is judged much as it would be alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodguard._core.vectors import Vectors
from oodguard._scoring.conformal.units import Labels
from oodguard._scoring.prompts.nearest import Index
from oodguard._scoring.prompts.slots import Slots

Embed = Callable[[Sequence[str]], Vectors]
Question = tuple[str, float]
"""Its text, and how much further it is from the usual ones than nine in ten of those are."""

# More than one, so that a stray in the baseline does not make its surroundings usual.
_NEIGHBORS = 3
# Slots are lined up here, so that one of varied titles does not drown out one of questions.
_ALIGNED_AT = 0.9


@dataclass(frozen=True, eq=False)
class Questions:
    slots: Slots
    usual: list[Index]
    """For each slot, the fit part's texts that had no rival for it."""
    offsets: list[float]

    @classmethod
    def fit(cls, prompts: Sequence[str], units: Labels, embed: Embed) -> Self:
        slots = Slots.learn([*dict(zip(units.tolist(), prompts, strict=True)).values()])
        usual, offsets = [], []
        for found in zip(*map(slots.find, prompts), strict=True):
            rows = [row for row, texts in enumerate(found) if len(texts) == 1]
            index = Index.build(embed([found[row][0] for row in rows]), units[rows])
            distances = _distances(index, index.vectors, index.units)
            usual.append(index)
            offsets.append(float(np.quantile(distances, _ALIGNED_AT)))
        return cls(slots, usual, offsets)

    def read(
        self, prompts: Sequence[str], embed: Embed, without: Labels | None = None
    ) -> list[Question | None]:
        """From each prompt's oddest slot. Of rivals for a slot, such as the user's question and
        one in a document, the more usual is taken to be the user's."""
        read: list[list[Question]] = [[] for _ in prompts]
        by_slot = zip(*map(self.slots.find, prompts), strict=True)
        for found, index, offset in zip(by_slot, self.usual, self.offsets, strict=False):
            texts, counts = [*chain(*found)], [*map(len, found)]
            own = None if without is None else without.repeat(counts)
            distances = (_distances(index, embed(texts), own) - offset).tolist()
            for row, (start, end) in enumerate(pairwise(np.cumsum([0, *counts]))):
                if start < end:
                    best = min(range(start, end), key=distances.__getitem__)
                    read[row].append((texts[best], distances[best]))
        return [max(each, key=lambda question: question[1], default=None) for each in read]


def _distances(index: Index, vectors: Vectors, without: Labels | None) -> NDArray[np.float64]:
    cosines = index.nearest(vectors, _NEIGHBORS, without)[1]
    return np.asarray(1 - cosines.mean(axis=1, dtype=np.float64))
