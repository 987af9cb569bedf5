"""The scored stream as columns of numbers, which is all that a monitor sees."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oodguard._drift.monitors import rhythm
from oodguard._trace.records import AxisName

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Styles = NDArray[np.int8]

INPUT_AXES: tuple[AxisName, ...] = ("task", "length", "format")
CHECKS = ("cut_off", "no_answer", "refusal", "loop", "failed")

DEPTHS = 6
"""A baseline has too few turns past the 16th to tell them apart."""
ODD = 2.0
"""The score on an input axis that one usual prompt in a hundred reaches."""
VANISHED = -10.0
"""The `reasoning_ratio` of a reply that is known to have had no reasoning."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Observations:
    """One entry for each call. A measurement that does not apply to a call is NaN."""

    rows: Ints
    """Rising places in the stream, from 1."""
    times: Floats
    """Seconds since 1970."""
    sessions: Ints
    """A hash of the session's id, or 0 for none."""
    turns: Ints
    """The place in the session, from 1. The engine counts them, since that takes memory."""
    prompts: Ints
    """A hash of the prompt."""
    topics: Ints
    oddness: Floats
    """A score for each of `INPUT_AXES`."""
    checks: Floats
    """For each of `CHECKS`, 1 if it failed."""
    reasoning_ratio: Floats
    """The log of the reasoning's length over that which similar prompts get."""
    answer_ratio: Floats
    lost: Floats
    """1 where similar prompts come with reasoning and this one hides it or does not say."""
    generic: Floats
    """1 where the reasoning makes no use of the user's context."""
    replied: Mask
    """Whether anything of the reply was recorded."""
    reasoning_style: Styles
    """How the wording departs from that for similar prompts. All zero where there is none."""
    answer_style: Styles

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | NDArray[Any]) -> Self:
        if isinstance(which, np.ndarray) and which.dtype == np.bool_:
            which = np.flatnonzero(which)
        return type(self)(**{f.name: getattr(self, f.name)[which] for f in fields(self)})

    @cached_property
    def slots(self) -> Ints:
        return rhythm.slots(self.times)

    @cached_property
    def depths(self) -> Ints:
        """Turns in groups that double: 1, 2, 3 to 4, 5 to 8, and so on up to `DEPTHS`."""
        return np.ceil(np.log2(self.turns)).astype(np.int64).clip(max=DEPTHS - 1)

    @property
    def unrecorded(self) -> Floats:
        return np.logical_not(self.replied).astype(np.float64)

    @cached_property
    def failed(self) -> Mask:
        return np.asarray(self.checks[:, CHECKS.index("failed")] == 1)

    @cached_property
    def odd(self) -> Mask:
        """Whether the prompt is unusual, whatever the reply."""
        return np.asarray((self.oddness >= ODD).any(axis=1))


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
