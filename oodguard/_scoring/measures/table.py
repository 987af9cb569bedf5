"""Named columns for a batch of calls, and the same values a call at a time, as they are stored."""

import math
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oodguard._core.scored import Row

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Styles = NDArray[np.int8]
"""A vector for each call, which is all zero where the call has none."""

Columns = Mapping[str, NDArray[Any]]
"""`Floats`, with NaN for a call that has no value, or `Styles`."""

# Finer than any measure is, and far coarser than the last bits, which depend on the batch.
_DECIMALS = 4


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    """A column that it lacks reads as absent. Taking rows copies no column.

    >>> table = Table.of([{"words": 7.0}, {}, {"words": 9.0}]).take(slice(1, None))
    >>> table["words"].tolist(), table["cost"].tolist()
    ([nan, 9.0], [nan, nan])
    """

    whole: Columns
    rows: Ints

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Self:
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: _column([row.get(name) for row in rows]) for name in names}
        return cls(columns, np.arange(len(rows)))

    def __getitem__(self, name: str) -> Floats:
        if name not in self.whole:
            return np.full(len(self.rows), np.nan)
        return self.whole[name].take(self.rows)

    def styles(self, name: str, width: int = 0) -> Styles:
        """`width` is for where no call has one."""
        if name not in self.whole:
            return np.zeros((len(self.rows), width), np.int8)
        return self.whole[name].take(self.rows, axis=0)

    def take(self, which: slice | NDArray[Any]) -> Self:
        return type(self)(self.whole, self.rows[which])


def cells(column: NDArray[Any]) -> Iterator[tuple[int, float | str]]:
    """The values that are present, each after its place, as a `Row` holds them."""
    if column.ndim == 2:
        return ((n, b64encode(x.tobytes()).decode()) for n, x in enumerate(column) if x.any())
    values = column.astype(np.float64).round(_DECIMALS).tolist()
    return ((n, value) for n, value in enumerate(values) if math.isfinite(value))


def _column(values: Sequence[float | str | None]) -> NDArray[Any]:
    packed = {n: b64decode(value) for n, value in enumerate(values) if isinstance(value, str)}
    if not packed:
        return np.array(values, np.float64)
    present = np.frombuffer(b"".join(packed.values()), np.int8).reshape(len(packed), -1)
    styles = np.zeros((len(values), present.shape[1]), np.int8)
    styles[[*packed]] = present
    return styles
