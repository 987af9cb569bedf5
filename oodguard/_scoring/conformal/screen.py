"""The screen: only a prompt whose tokens look odd goes through the transformer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodguard._core.vectors import Vectors
from oodguard._scoring.conformal.units import Labels
from oodguard._scoring.embedding.vocabulary import Vocabulary
from oodguard._scoring.prompts.nearest import Index, on_grid, unit_length

# The share of usual prompts that is embedded: far over the flag rate, since a sketch ranks roughly.
_SENT_ON = 0.15
# Several, so that one stray of the baseline does not vouch for its like.
_NEIGHBORS = 5
_STEP = 4_096


@dataclass(frozen=True, kw_only=True, eq=False)
class Screen:
    """A prompt passes if its sketch, the mean of its token vectors weighted by their rarity, is
    near those of the fit part. Its vector is then an estimate."""

    rarity: NDArray[np.float64]
    """Of each token in the fit part."""
    sketches: Index
    """Row for row with the baseline's index, as are the anchors."""
    anchors: Vectors
    """The direction of the mean true vector of each row and its neighbours."""
    least_nearness: float
    """The mean cosine with its nearest sketches that a prompt needs to pass."""
    likeness: float
    """The median cosine between a true vector and its nearest row's anchor."""
    fit_vectors: Vectors
    """What the baseline's own prompts get as traffic, so that traffic is compared with its like."""
    calibration_vectors: Vectors

    @classmethod
    def fit(
        cls,
        cores: Sequence[str],
        index: Index,
        means: Vectors,
        held_out: Vectors,
        vocabulary: Vocabulary,
    ) -> Self:
        """`cores` are those of the index's rows, and then those of the held-out vectors."""
        size = len(index.vectors)
        counts = np.zeros(len(vocabulary.vectors))
        for core in cores[:size]:
            counts[vocabulary.reader.read(core)] += 1
        rarity = np.log((size + 2) / (counts + 1))
        # A fit row's own use of a token is left out, as a new prompt's would be.
        own = _sketch(cores[:size], np.log((size + 2) / counts.clip(1)), vocabulary)
        sketches, anchors = Index.build(own, index.units), np.empty_like(means)
        for rows in _steps(size):
            anchors[rows] = on_grid(unit_length(means[rows]))
        nearest, nearness = _look_up(own, sketches, without=index.units)
        least = float(np.quantile(nearness, _SENT_ON))
        cosines = np.vecdot(anchors[index.nearest(held_out, 1)[0][:, 0]], held_out)
        likeness = min(float(np.median(cosines)), 1.0)
        fit_vectors = index.vectors.copy()
        for rows in _steps(size):
            odd_rows = nearness[rows, None] < least
            estimates = _estimate(anchors[nearest[rows]], own[rows], likeness)
            np.copyto(fit_vectors[rows], estimates, where=~odd_rows)
        screen = cls(
            rarity=rarity,
            sketches=sketches,
            anchors=anchors,
            least_nearness=least,
            likeness=likeness,
            fit_vectors=fit_vectors,
            calibration_vectors=held_out,
        )
        vectors, odd = screen.sift(cores[size:], vocabulary)
        vectors[odd] = held_out[odd]
        sketches.shrink()
        return replace(screen, calibration_vectors=vectors)

    def sift(self, cores: Sequence[str], vocabulary: Vocabulary) -> tuple[Vectors, Labels]:
        """An estimate for each core, and the rows of those that need a true vector instead."""
        sketched = _sketch(cores, self.rarity, vocabulary)
        nearest, nearness = _look_up(sketched, self.sketches)
        odd = np.flatnonzero(nearness < self.least_nearness)
        return _estimate(self.anchors[nearest], sketched, self.likeness), odd


def _sketch(cores: Sequence[str], rarity: NDArray[np.float64], vocabulary: Vocabulary) -> Vectors:
    sums = np.empty((len(cores), vocabulary.vectors.shape[1]), np.float32)
    for row, core in enumerate(cores):
        ids = np.array(vocabulary.reader.read(core))
        sums[row] = rarity[ids].astype(np.float32) @ vocabulary.vectors[ids]
    for rows in _steps(len(cores)):
        sums[rows] = on_grid(unit_length(sums[rows]))
    return sums


def _steps(count: int) -> list[slice]:
    """Arithmetic on all the vectors of a large baseline at once would copy them several times."""
    return [slice(start, start + _STEP) for start in range(0, count, _STEP)]


def _look_up(
    sketched: Vectors, sketches: Index, without: Labels | None = None
) -> tuple[Labels, NDArray[np.float64]]:
    """Each sketch's nearest row, and its mean cosine with the nearest few."""
    rows, cosines = sketches.nearest(sketched, _NEIGHBORS, without)
    return rows[:, 0], cosines.mean(axis=1, dtype=np.float64, where=np.isfinite(cosines))


def _estimate(anchors: Vectors, sketched: Vectors, likeness: float) -> Vectors:
    """As far from its anchor as a usual prompt is, so never odd. Its sketch gives the direction,
    which keeps different prompts apart."""
    aside = unit_length(sketched - np.vecdot(sketched, anchors)[:, None] * anchors)
    return on_grid(unit_length(likeness * anchors + (1 - likeness**2) ** 0.5 * aside))
