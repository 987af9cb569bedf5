"""The lab model's tokens: letters, transformations and a few marks."""

import re
import string
from collections.abc import Iterable

from oodguard._lab.tasks import TRANSFORMATIONS

TOKENS = ("<end>", "<think>", "<answer>", "<unknown>", *string.ascii_uppercase, *TRANSFORMATIONS)
END, THINK, ANSWER, UNKNOWN = range(4)

_NUMBERS = {token: number for number, token in enumerate(TOKENS) if number > UNKNOWN}
_PIECE = re.compile(r"\[\w{1,9}\]|\w+|\S")


def encode(text: str) -> list[int]:
    """Any word or mark that the model has no token for is `<unknown>`.

    >>> decode(encode("A  B, please [F1][F2]"))
    'A B <unknown> <unknown> [F1] [F2]'
    """
    return [_NUMBERS.get(piece, UNKNOWN) for piece in _PIECE.findall(text)]


def decode(numbers: Iterable[int]) -> str:
    return " ".join(TOKENS[number] for number in numbers)
