"""Traits of length and format that a test's message can name, for prompts and replies alike."""

import re
from collections.abc import Sequence

import numpy as np

from oodguard._drift.window.permutation import Floats
from oodguard._scoring.text.words import both_ends, word_count

# In characters. It bounds the time, and shares have settled long before.
_READ = 3_000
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
