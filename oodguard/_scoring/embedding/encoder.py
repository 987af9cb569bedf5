"""The embedder proper: reads each distinct text once and feeds a network in sorted batches."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oodguard._core.vectors import Vectors
from oodguard._scoring.embedding.tokens import TokenReader
from oodguard._scoring.embedding.vocabulary import Vocabulary
from oodguard._trace.records import Advance

Tokens = NDArray[np.int64]

# Small enough that a batch's activations stay in the processor's cache.
CPU_BATCH_TOKENS = 384
# Texts tokenized and sorted together. It bounds the memory that token ids take.
_CHUNK = 4096
# Starting another batch costs about this share of a full one, so no more is spent on padding.
_MOST_PADDING = 1 / 64


@dataclass(frozen=True, slots=True)
class Network:
    """A model on a runtime."""

    forward: Callable[[Tokens, Tokens], Vectors]
    """From padded token ids and their mask to one row for each text. Threads may share it."""
    dimensions: int
    batch_tokens: int
    pad_id: int = 0
    at_once: int = 1
    """How many batches run side by side, each on a thread."""


@dataclass(frozen=True, slots=True)
class Encoder:
    name: str
    fingerprint: str
    reader: TokenReader
    network: Network
    vocabulary: Callable[[], Vocabulary] | None = None
    """Loads the token vectors, where the runtime offers them to the screen."""

    @property
    def dimensions(self) -> int:
        return self.network.dimensions

    def embed(self, texts: Sequence[str], advance: Advance | None = None) -> Vectors:
        rows_of: dict[str, list[int]] = {}
        for row, text in enumerate(texts):
            rows_of.setdefault(text, []).append(row)
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        for batch, embedded in self._embed_distinct(list(rows_of)):
            for text, vector in zip(batch, embedded, strict=True):
                vectors[rows_of[text]] = vector
            if advance:
                advance(sum(len(rows_of[text]) for text in batch))
        return vectors

    def _embed_distinct(self, texts: list[str]) -> Iterator[tuple[list[str], Vectors]]:
        for start in range(0, len(texts), _CHUNK):
            chunk = texts[start : start + _CHUNK]
            ids = [self.reader.read(text) for text in chunk]
            batches = [*sorted_batches([len(each) for each in ids], self.network.batch_tokens)]
            vectors = self._forward_each([[ids[i] for i in batch] for batch in batches])
            yield from zip(([chunk[i] for i in batch] for batch in batches), vectors, strict=True)

    def _forward_each(self, batches: list[list[list[int]]]) -> Iterator[Vectors]:
        if (threads := min(self.network.at_once, len(batches))) == 1:
            yield from map(self._forward, batches)
            return
        # No thread outlives the call, so a forked child misses none.
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(self._forward, batches)

    def _forward(self, sequences: list[list[int]]) -> Vectors:
        ids = np.full((len(sequences), max(map(len, sequences))), self.network.pad_id, np.int64)
        mask = np.zeros_like(ids)
        for row, sequence in enumerate(sequences):
            ids[row, : len(sequence)] = sequence
            mask[row, : len(sequence)] = 1
        return unit_rows(self.network.forward(ids, mask))


def unit_rows(vectors: Vectors) -> Vectors:
    # Some models give zeros for an empty text, which must still get a direction.
    vectors = np.where(vectors.any(axis=1, keepdims=True), vectors, np.float32(1))
    unit: Vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit


def sorted_batches(lengths: Sequence[int], batch_tokens: int) -> Iterator[list[int]]:
    """Indices in batches of like length, so that little of the work is padding.

    >>> list(sorted_batches([9, 3, 4, 3], batch_tokens=128))
    [[1, 3, 2], [0]]
    """
    batch: list[int] = []
    tokens = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        length = lengths[index]
        padding = len(batch) * length - tokens
        full = (len(batch) + 1) * length > batch_tokens
        if batch and (full or padding > _MOST_PADDING * batch_tokens):
            yield batch
            batch, tokens = [], 0
        batch.append(index)
        tokens += length
    if batch:
        yield batch
