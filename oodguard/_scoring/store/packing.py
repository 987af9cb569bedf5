"""Making an assessment's vector and figures small, without losing a bit."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from oodguard._core.scored import Row
from oodguard._core.store.damage import GarbledError
from oodguard._core.store.packed import Codec
from oodguard._scoring.measures.stored import ODD, PROMPT_AXES

HALF = np.dtype("<f2")

# Stored rows refer to these very bytes, so they never change. A name that is not here costs its
# letters in each row, and no more.
FIGURES = Codec(
    b'"unconcluded","the reasoning does not end in the answer"],["unused_givens","100% of the '
    b'prompt\'s numbers go unused; "rare_answer","the answer is of a kind that is rare here"],'
    b'["doubt","words of doubt or backtracking: "failed_check","it fails the check '
    b'["lengthy_answer","characters of answer: % is usual"]]'
    b'"tools","retrieval","latency","cost",'
    b'[["task","length","format","reasoning"],["reasoning_ratio","reasoning_length_z",'
    b'"reasoning_lost","reasoning_comparable","answer_ratio","answer_length_z","reasoning_words",'
    b'"answer_words","reasoning_repetition","reasoning_repetition_z","reasoning_style",'
    b'"reasoning_style_distance","answer_style","measured_by","distance","new_term_share",'
    b'"prompt_words","prompt_characters","prompt_parts","prompt_questions","prompt_numbers",'
    b'"number_digits","significant_digits","upper_share","digit_share","symbol_share",'
    b'"space_share","line_share","non_ascii_share","odd_space_share","new_template"],[[0.'
)

# Scoring rounds a vector to multiples of 2**-11, and then scales it to unit length.
_STEPS = np.float32(2**11)
# A code is a number of steps, and then its sign, so that -0 too comes back as it was.
_STEPS_OF = np.arange(2 * _STEPS + 2, dtype=np.float32) // 2
_STEPS_OF[1::2] *= -1
_nearest = np.rint(np.arange(0x3C01, dtype="<u2").view(HALF).astype(np.float32) * _STEPS)
_CODE_OF = np.zeros(2**16, np.uint16)  # By the bits of a half, of which 0x3C00 is 1.
_CODE_OF[: len(_nearest)], _CODE_OF[2**15 :][: len(_nearest)] = 2 * _nearest, 2 * _nearest + 1


FIRST_COLUMNS = ("axes", "features", "reasons", "shift", "neighbors")
"""Those in which 0.1.0 kept a `Detail`."""


class Detail(NamedTuple):
    """What no query asks about, as JSON values."""

    axes: Mapping[str, Sequence[float]]
    features: Row
    reasons: Sequence[Sequence[str]]
    shift: Sequence[float] | None
    neighbors: Sequence[tuple[str | None, str, float]]
    """Each one's id, unless its quote has that, then the quote's digest, and the similarity."""
    suspicion_reasons: Sequence[Sequence[str]] = ()

    @classmethod
    def of(cls, row: sa.Row[Any]) -> "Detail":
        if row.detail is None:
            return cls(*(getattr(row, name) for name in FIRST_COLUMNS))
        axes, names, scores, values, *rest = row.detail
        features = zip(names, _with_styles(values, row.styles), strict=True)
        return cls(dict(zip(axes, scores, strict=True)), dict(features), *rest)

    def columns(self) -> dict[str, Any]:
        """The names stand together, as they do in `FIGURES`, and so take a few bytes in all."""
        axes, (values, styles) = self.axes, _without_styles(self.features)
        return {
            "detail": [[*axes], [*self.features], [*axes.values()], values, *self[2:]],
            "styles": styles or None,
            "axes": {n: axes[n] for n in PROMPT_AXES if n in axes and axes[n][0] >= ODD},
        }


def pack_vectors(vectors: Iterable[NDArray[np.floating]]) -> list[bytes]:
    """Each in half precision, which moves a cosine by less than 0.001, and then in a Rice code.

    That is its length, each code's low byte, and the rest of each in unary: 9.3 bits a number at
    384 dimensions, where Zstandard takes 12.9. One that would not come back the same is stored as
    it is, as 0.1.0 stored all. Its bytes are even in number, so those of a coded one are made odd.

    >>> given = [np.array([0.125, -0.0, -0.125] * 32), np.array([0.3, 0.4])]
    >>> [*map(len, packed := pack_vectors(given))], unpack_vectors(packed)[0][:3].tolist()
    ([127, 4], [0.125, -0.0, -0.125])
    """
    return [x for _, alike in groupby(vectors, len) for x in _pack(np.array([*alike], HALF))]


def unpack_vectors(stored: Iterable[bytes]) -> list[NDArray[np.float32]]:
    vectors: list[NDArray[np.float32]] = []
    for length, group in groupby(stored, lambda x: len(x) % 2 and int.from_bytes(x[:2])):
        alike = [*group]
        try:
            halves = _unpack(alike, length) if length else [np.frombuffer(x, HALF) for x in alike]
            vectors += (half.astype(np.float32) for half in halves)
        except (IndexError, ValueError):
            raise GarbledError from None
    return vectors


def _pack(halves: NDArray[np.float16]) -> Iterator[bytes]:
    count, length = halves.shape
    if not 0 < length < 2**16:
        yield from (half.tobytes() for half in halves)
        return
    codes = _CODE_OF.take(halves.view("<u2"))
    exact = (_unit_vectors(codes).view("<u2") == halves.view("<u2")).all(axis=1)
    ends = ((codes >> 8) + 1).cumsum(axis=1, dtype=np.intp) - 1
    unary = np.zeros((count, ends.max() + 1), np.bool_)
    np.put_along_axis(unary, ends, True, axis=1)
    coded = np.hstack([codes.astype(np.uint8), np.packbits(unary, axis=1)])
    for half, row, is_exact in zip(halves, coded, exact, strict=True):
        packed = length.to_bytes(2) + row.tobytes().rstrip(b"\0")
        yield packed + bytes(1 - len(packed) % 2) if is_exact else half.tobytes()


def _unpack(stored: list[bytes], length: int) -> NDArray[np.float16]:
    width = max(map(len, stored))
    rows = np.frombuffer(b"".join(x.ljust(width, b"\0") for x in stored), np.uint8)
    low, unary = np.hsplit(rows.reshape(-1, width)[:, 2:], [length])
    bits = np.unpackbits(unary, axis=1).view(np.bool_)
    before = np.arange(len(bits))[:, None] * bits.shape[1] - 1
    high = np.diff(np.flatnonzero(bits).reshape(low.shape), prepend=before) - 1
    return _unit_vectors(high << 8 | low)


def _unit_vectors(codes: NDArray[np.integer]) -> NDArray[np.float16]:
    """The same on every processor, since the sums are of whole numbers that float32 holds."""
    steps = _STEPS_OF.take(codes)
    lengths = np.sqrt((steps * steps).sum(axis=1, keepdims=True))
    return np.asarray(steps / np.maximum(lengths, 1), HALF)


def _without_styles(features: Row) -> tuple[list[float | str | list[int]], bytes]:
    """The values, with its length in the place of each style vector, and those vectors' bytes.

    They do not compress, and as text they would make the digits beside them compress worse.
    """
    values: list[float | str | list[int]] = [*features.values()]
    styles = b""
    for place, text in [(n, x) for n, x in enumerate(values) if isinstance(x, str)]:
        with suppress(ValueError):
            if b64encode(style := b64decode(text)).decode() == text:
                values[place], styles = [len(style)], styles + style
    return values, styles


def _with_styles(values: Iterable[Any], styles: bytes | None) -> list[float | str]:
    read = BytesIO(styles or b"").read
    return [b64encode(read(*x)).decode() if isinstance(x, list) else x for x in values]
