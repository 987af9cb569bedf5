"""The two columns that take most of an assessment's room. Neither loses a bit."""

import numpy as np
import sqlalchemy as sa

from oodguard._core.store.damage import GarbledError
from oodguard._core.store.packed import Codec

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

# Scoring rounds a unit vector to multiples of 2**-11. A code is that multiple, then its sign.
_STEPS = 2**11
_codes = np.arange(2 * _STEPS + 2, dtype=np.uint16)
_VALUE_OF = (_codes // 2 / _STEPS * np.where(_codes % 2, -1, 1)).astype(HALF).view("<u2")
_OFF_GRID = 2**16 - 1
_CODE_OF = np.full(2**16, _OFF_GRID, np.uint16)
_CODE_OF[_VALUE_OF] = _codes


class PackedVector(sa.TypeDecorator[bytes]):
    """Takes and gives the bytes of a vector in half precision, and stores them in a Rice code.

    That is its length, each code's low byte, and the rest of each in unary: 9.3 bits a number at
    384 dimensions, where Zstandard takes 12.9. One that scaling to unit length has moved off the
    grid (7%) is stored as it is, as 0.1.0 stored all. Its bytes are even in number, so those of a
    coded one are made odd.

    >>> column, vector = PackedVector(), np.array([0.03125, -0.0, -0.25] * 20, HALF).tobytes()
    >>> packed = column.process_bind_param(vector, None)
    >>> len(vector), len(packed), column.process_result_value(packed, None) == vector
    (120, 81, True)
    """

    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        if not value:
            return value
        codes = _CODE_OF.take(np.frombuffer(value, "<u2"))
        if len(codes) >= 2**16 or codes.max() == _OFF_GRID:
            return value
        ends = np.cumsum((codes >> 8) + 1)
        unary = np.zeros(ends[-1] + 1, np.bool_)
        unary[ends] = True
        parts = codes.astype(np.uint8).tobytes(), np.packbits(unary[1:]).tobytes()
        packed = b"".join([len(codes).to_bytes(2), *parts])
        return packed if len(packed) % 2 else packed + b"\0"

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        if not (value and len(value) % 2):
            return value
        try:
            stored, length = np.frombuffer(value, np.uint8)[2:], int.from_bytes(value[:2])
            (ends,) = np.unpackbits(stored[length:]).view(np.bool_).nonzero()
            high = ends.copy()
            high[1:] -= ends[:-1] + 1
            return bytes(_VALUE_OF.take(high << 8 | stored[:length]).tobytes())
        except (IndexError, TypeError, ValueError):
            raise GarbledError from None
