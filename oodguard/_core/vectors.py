"""What every embedder promises."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from oodguard._trace.records import Advance

Vectors = NDArray[np.float32]


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """The model as the user named it."""

    @property
    def fingerprint(self) -> str:
        """Equal only for embedders that give the same vectors."""

    @property
    def dimensions(self) -> int: ...

    def embed(self, texts: Sequence[str], advance: Advance | None = None) -> Vectors:
        """One unit row for each text, in order. A row never depends on the other texts."""
