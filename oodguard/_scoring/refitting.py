"""Fits a baseline again without some of its members, from the vectors that it holds."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from oodguard._embedding.base import Embedder, Vectors
from oodguard._embedding.vocabulary import vocabulary_of
from oodguard._records import Advance, Trace
from oodguard._scoring.baseline import FittedBaseline
from oodguard._scoring.fitting import fit_baseline
from oodguard._scoring.screening import with_screen

_HIGHEST_RATE = 0.49


def refit(
    old: FittedBaseline, kept: Sequence[Trace], embedder: Callable[[], Embedder]
) -> FittedBaseline:
    """`embedder` is called only for a screen, or for a prompt whose template has changed."""
    rate = min(old.flag_rate, _HIGHEST_RATE)
    new = fit_baseline(kept, _Recalling(old.in_full, embedder), flag_rate=rate, max_size=len(kept))
    if old.screen:
        new = with_screen(new, vocabulary_of(embedder()))
    return replace(new, notes=tuple(dict.fromkeys((*old.notes, *new.notes))))


class _Recalling:
    def __init__(self, old: FittedBaseline, embedder: Callable[[], Embedder]) -> None:
        self.name, self.fingerprint = old.embedder_name, old.fingerprint
        self.dimensions: int = old.fit_vectors.shape[1]
        self._old, self._embedder = old, embedder

    def embed(self, texts: Sequence[str], advance: Advance | None = None) -> Vectors:
        old = self._old
        cores = [
            old.core(old.members[row].prompt) for row in (*old.fit_rows, *old.calibration_rows)
        ]
        known = dict(zip(cores, (*old.fit_vectors, *old.calibration_vectors), strict=True))
        if missing := [text for text in texts if text not in known]:
            embedder = self._embedder()
            old.check_embedder(embedder)
            known.update(zip(missing, embedder.embed(missing), strict=True))
        return np.array([known[text] for text in texts], np.float32)
