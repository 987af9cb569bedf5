"""A sample of bounded size that keeps the traces of one prompt together."""

import zlib
from collections.abc import Iterable

import numpy as np

from oodguard._trace.textless import NOT_KEPT

_LEAST_REPEATS = 64
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def sample_by_prompt(prompts: Iterable[tuple[int, str]], most: int) -> tuple[list[int], int]:
    """From keys and their prompts: at most so many keys, in order, and how many there were.

    A sample of rows would break most pairs. The same keys and prompts give the same sample.
    """
    hashed = (
        (key, key if text == NOT_KEPT else zlib.crc32(text.encode())) for key, text in prompts
    )
    keys, hashes = np.fromiter(hashed, np.dtype((np.uint64, 2))).T
    if len(keys) <= most:
        return sorted(keys.tolist()), len(keys)
    order = np.lexsort((keys * _MIXER, hashes * _MIXER))
    starts = np.flatnonzero(np.append(True, np.diff(hashes[order]) != 0))
    repeat = np.arange(len(keys)) - np.repeat(starts, np.diff(starts, append=len(keys)))
    # One popular prompt must not fill the sample.
    kept = order[repeat < max(_LEAST_REPEATS, most // len(starts))][:most]
    return sorted(keys[kept].tolist()), len(keys)
