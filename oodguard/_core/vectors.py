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


class Remembering:
    """Embeds no text twice. It forgets none, so it is for one bounded job."""

    def __init__(self, embedder: Embedder) -> None:
        self.name, self.fingerprint = embedder.name, embedder.fingerprint
        self.dimensions = embedder.dimensions
        self.vocabulary = getattr(embedder, "vocabulary", None)
        self._embedder = embedder
        self._known: dict[str, Vectors] = {}

    def embed(self, texts: Sequence[str], advance: Advance | None = None) -> Vectors:
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        self._known.update(zip(new, self._embedder.embed(new, advance), strict=True))
        if advance:
            advance(len(texts) - len(new))
        vectors = np.array([self._known[text] for text in texts], dtype=np.float32)
        return vectors.reshape(len(texts), self.dimensions)
