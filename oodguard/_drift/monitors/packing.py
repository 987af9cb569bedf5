"""Arrays in a monitor's state. As lists they took most of the time of a small batch."""

from binascii import a2b_base64, b2a_base64
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def packed(array: NDArray[Any]) -> str:
    return b2a_base64(array.tobytes(), newline=False).decode()


def unpacked(text: str, row: DTypeLike) -> NDArray[Any]:
    """It cannot be written to.

    >>> unpacked(packed(np.array([[1, 2], [3, 4]], "<i2")), ("<i2", (2,))).tolist()
    [[1, 2], [3, 4]]
    """
    return np.frombuffer(a2b_base64(text), row)
