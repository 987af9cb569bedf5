"""The default model's own vector for each token, as it is before any layer of the network."""

import mmap
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from oodguard._core.vectors import Embedder, Vectors
from oodguard._scoring.embedding.default_model import DIMENSIONS, NAME, TOKENS
from oodguard._scoring.embedding.tokens import TokenReader
from oodguard._trace.errors import InputError

# In an ONNX file a tensor's name is followed by the tag of its raw data, and that data's length.
_HEADER = b"embeddings.word_embeddings.weight\x4a"
_LENGTH_BYTES = 4


@dataclass(frozen=True, slots=True, eq=False)
class Vocabulary:
    reader: TokenReader
    vectors: Vectors
    """By token id."""


def vocabulary_of(embedder: Embedder) -> Vocabulary:
    if (load := getattr(embedder, "vocabulary", None)) is None:
        raise InputError(
            f"The screen works only with {NAME} on the CPU. Set embedding.model and "
            "embedding.device back, or turn baseline.screen off and fit a new baseline."
        )
    vocabulary: Vocabulary = load()
    return vocabulary


@cache
def read_vocabulary(network: Path, reader: TokenReader) -> Vocabulary:
    with network.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        place = data.find(_HEADER)
    if place < 0:
        raise InputError(
            f"The screen cannot find the token vectors in {network}. Use the model's own ONNX "
            "file, or turn baseline.screen off and fit a new baseline."
        )
    start = place + len(_HEADER) + _LENGTH_BYTES
    vectors = np.fromfile(network, "<f4", TOKENS * DIMENSIONS, offset=start)
    return Vocabulary(reader, vectors.reshape(TOKENS, DIMENSIONS))
