"""Cheap measurements of text: hashed wording, and traits of length and format."""

import re
import zlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from oodguard._core.vectors import Vectors
from oodguard._drift.window.permutation import Floats
from oodguard._scoring.text.words import UNSPACED, both_ends, word_count

_READ = 3_000
_DIMENSIONS = 512
_PIECE = re.compile(rf"[^\W{UNSPACED}]+|[^ ]")
_NUMBER = re.compile(r"\d+")
_CHARACTER_KINDS = {
    "capital letters": re.compile("[A-Z\u00c0-\u00de\u0391-\u03a9\u0410-\u042f]"),
    "digits": re.compile(r"\d"),
    "spaces": re.compile(" "),
    "line breaks": re.compile("\n"),
    "odd spaces": re.compile(r"[^\S \n]|[\u200b-\u200f\u2060\ufeff]| (?= )"),
    "punctuation": re.compile("[.,;:!?]"),
    "quotes": re.compile("[\"'\u2018-\u201f]"),
    "brackets": re.compile(r"[(){}\[\]<>]"),
    "markup signs": re.compile(r"[*#`_|\\~^]"),
    "non-ASCII characters": re.compile(r"[^\x00-\x7f]"),
}


def wording(texts: Sequence[str]) -> Vectors:
    """Unit vectors of the words, signs and neighbouring pairs in each text, hashed.

    They show style, which is what another model changes, and they need no embedding model.
    """
    vectors = np.zeros((len(texts), _DIMENSIONS), dtype=np.float32)
    for row, text in enumerate(texts):
        pieces = _PIECE.findall(both_ends(text, _READ))
        grams = {*pieces, *map(" ".join, pairwise(pieces))}
        hashes = np.array([zlib.crc32(gram.encode(errors="replace")) for gram in grams], np.int64)
        vectors[row] = np.bincount(hashes % _DIMENSIONS, np.sign(hashes - 2**31), _DIMENSIONS)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
    return vectors


def length_traits(texts: Sequence[str]) -> dict[str, Floats]:
    """Each trait's name reads on from a number, as in "40 words"."""
    numbers = [_NUMBER.findall(both_ends(text, _READ)) for text in texts]
    counts = {
        "words": [word_count(text) for text in texts],
        "characters": [len(text) for text in texts],
        "numbers": [len(found) for found in numbers],
        "digits in a number": [max(map(len, found), default=0) for found in numbers],
    }
    return {name: np.array(values, dtype=np.float64) for name, values in counts.items()}


def format_traits(texts: Sequence[str]) -> dict[str, Floats]:
    """The percentage of each kind of character. No text may be empty."""
    read = [both_ends(text, _READ) for text in texts]
    return {
        f"% {name}": np.array([100 * len(kind.findall(text)) / len(text) for text in read])
        for name, kind in _CHARACTER_KINDS.items()
    }
