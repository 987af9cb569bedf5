"""The scored stream as columns of numbers, which is all that a monitor sees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oodguard._drift.monitors import rhythm
from oodguard._scoring.measures.stored import ODD, PROMPT_AXES
from oodguard._scoring.measures.table import Floats, Ints, Mask, Table

DEPTHS = 6
"""A baseline has too few turns past the 16th to tell them apart."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Observations:
    """One entry for each call: where it stands in the stream, and what was measured of it."""

    rows: Ints
    """Rising places in the stream, from 1."""
    times: Floats
    """Seconds since 1970."""
    sessions: Ints
    """A hash of the session's id, or 0 for none."""
    turns: Ints
    """The place in the session, from 1. The engine counts them, since that takes memory."""
    prompts: Ints
    """A hash that a call shares with its retries."""
    topics: Ints
    columns: Table

    @classmethod
    def of(cls, columns: Table, first_row: int = 1) -> Self:
        """Independent calls of one topic, at unknown times."""
        rows, zeros = (
            first_row + np.arange(len(columns.rows)),
            np.zeros(len(columns.rows), np.int64),
        )
        return cls(
            rows=rows,
            times=np.full(len(rows), np.nan),
            sessions=zeros,
            turns=zeros + 1,
            prompts=rows,
            topics=zeros,
            columns=columns,
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | NDArray[Any]) -> Self:
        if isinstance(which, np.ndarray) and which.dtype == np.bool_:
            which = np.flatnonzero(which)
        names = ("rows", "times", "sessions", "turns", "prompts", "topics")
        places = {name: getattr(self, name)[which] for name in names}
        return type(self)(**places, columns=self.columns.take(which))

    @cached_property
    def slots(self) -> Ints:
        return rhythm.slots(self.times)

    @cached_property
    def depths(self) -> Ints:
        """Turns in groups that double: 1, 2, 3 to 4, 5 to 8, and so on up to `DEPTHS`."""
        return np.ceil(np.log2(self.turns)).astype(np.int64).clip(max=DEPTHS - 1)

    @cached_property
    def failed(self) -> Mask:
        return np.asarray(self.columns["check.failed"] == 1)

    @cached_property
    def asks(self) -> Mask:
        """Whether the prompt is news. An agent's later steps only carry it along."""
        return np.asarray((self.columns["step"] != 1) | (self.turns == 1))

    @cached_property
    def odd(self) -> Mask:
        """Whether the prompt is unusual, whatever the reply."""
        scores = np.array([self.columns[f"axis.{name}"] for name in PROMPT_AXES])
        return np.asarray((scores >= ODD).any(axis=0))


@dataclass(frozen=True, slots=True)
class Usual:
    """The baseline, observed as live traffic is. A monitor takes its bounds from this."""

    seen: Observations
    """Without the repeats of a prompt. No entry was scored with the help of its own unit."""
    units: Ints
    """The same label for entries that are not independent."""
    failure_rate: float = 0.0
    """The share of calls that failed, and so were left out of the baseline."""
    stock_prompts: bool = False
    """Whether the app asks a few prompts over and over, so that a repeat is its usual traffic."""

    def only(self, which: Mask) -> Self:
        return replace(self, seen=self.seen[which], units=self.units[which])
