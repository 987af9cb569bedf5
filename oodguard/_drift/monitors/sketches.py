"""A prompt's vector in 256 bits, so that a monitor can remember some hundreds of them.

Each bit is the side of a random plane through the baseline's mean. The share of bits in which two
sketches differ estimates their angle (Charikar, 2002).
"""

import hashlib
import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from oodguard._core.vectors import Vectors
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.measures.table import Styles, Table
from oodguard._scoring.prompts.nearest import on_grid

COLUMN = "prompt_sketch"
BYTES = 32
"""More bits find hardly more of CLINC150's intents, and a monitor's state must stay small."""
# The distance of a call that has no sketch, which is all zero.
_FAR = 8 * BYTES + 1
_SIGNS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) * np.float32(2) - 1
"""By byte, those of its bits."""


class Sketcher:
    def __init__(self, usual: Vectors) -> None:
        self._center = on_grid(usual.mean(axis=0))

    def added_to(self, table: Table, vectors: Sequence[Vectors] | Vectors) -> Table:
        """With the sketch of each of its rows as one more column."""
        whole = np.zeros((int(table.rows.max(initial=-1)) + 1, BYTES), np.int8)
        whole[table.rows] = self.sketch(vectors)
        return Table({**table.whole, COLUMN: whole}, table.rows)

    def sketch(self, vectors: Sequence[Vectors] | Vectors) -> Styles:
        """None for a vector that was erased, or is another embedder's."""
        sketches = np.zeros((len(vectors), BYTES), np.uint8)
        if rows := [n for n, x in enumerate(vectors) if x.shape == self._center.shape and x.any()]:
            # On the grid the sums are exact, and so the same in any batch.
            apart = on_grid(np.array([vectors[row] for row in rows])) - self._center
            sketches[rows] = np.packbits(apart @ _planes(len(self._center)) > 0, axis=1)
        return sketches.view(np.int8)


def usual_vectors(baseline: FittedBaseline) -> Vectors:
    """Those of its usual rows, made as the vectors of traffic are."""
    held = (baseline.screen or baseline).calibration_vectors
    rows = np.append(baseline.calibration_rows, baseline.fit_rows)
    places = np.zeros(len(baseline.stand_ins), np.intp)
    places[rows] = np.arange(len(rows))
    return np.asarray(np.vstack([held, baseline.fit_vectors])[places[baseline.usual.members]])


def distances(some: Styles, others: Styles) -> NDArray[np.uint16]:
    """In bits, from each of some sketches to each of others.

    >>> some = np.array([[1] * BYTES, [3] * BYTES, [0] * BYTES], np.int8)
    >>> distances(some[:1], some).tolist()
    [[0, 32, 257]]
    """
    rows, columns = (np.ascontiguousarray(each).view(np.uint64).T.copy() for each in (some, others))
    apart = np.zeros((len(some), len(others)), np.uint16)
    for mine, theirs in zip(rows, columns, strict=True):
        apart += np.bitwise_count(mine[:, None] ^ theirs)
    apart[~rows.any(axis=0)] = apart[:, ~columns.any(axis=0)] = _FAR
    return apart


def signs(sketches: Styles) -> Vectors:
    """1 or -1 for each bit, and 0 throughout for a call that has no sketch."""
    found = _SIGNS.take(sketches.view(np.uint8), axis=0).reshape(len(sketches), 8 * BYTES)
    found[~sketches.any(axis=1)] = 0
    return found


@cache
def _planes(dimensions: int) -> Vectors:
    """At right angles as far as they can be, which makes the estimate less noisy.

    They come from a hash, so that stored sketches outlive a change of NumPy's generators.
    """
    shape = (-(-8 * BYTES // dimensions), dimensions, min(8 * BYTES, dimensions))
    noise = np.frombuffer(hashlib.shake_128(COLUMN.encode()).digest(math.prod(shape)), np.int8)
    return on_grid(np.hstack([*np.linalg.qr(noise.reshape(shape) + 0.5).Q])[:, : 8 * BYTES])
