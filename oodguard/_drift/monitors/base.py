"""What every monitor promises."""

from dataclasses import dataclass
from typing import Any, Protocol

from oodguard._drift.monitors.observations import Observations
from oodguard._scoring.measures.table import Floats, Mask

State = dict[str, Any]
"""Plain JSON values. A monitor starts from an empty one, and changes it in place.

A signal that is up may set `quiet` in its state, if its last few dozen calls look usual, and
`fading`, if it is well on its way down.
"""

RELAPSE_ROWS = 20_000
"""A change that is back within this many rows is one that comes and goes, and ends more slowly."""


@dataclass(frozen=True, slots=True)
class SignalChange:
    """A signal, which is one test of a monitor, has gone up (fired) or come down (recovered)."""

    signal: str
    row: int
    onset_row: int | None
    """Where the change seems to have begun. None when the signal comes down."""
    abrupt: bool = False
    """It came down because a large change stopped all at once, as after a rollback."""


class Monitor(Protocol):
    """Built from `Usual`, and unchanged afterwards: all that it learns goes into the state."""

    @property
    def is_blind(self) -> bool:
        """Whether the baseline says too little for it ever to fire."""

    def update(
        self, state: State, units: Observations, watched: Mask, rarity: Floats
    ) -> list[SignalChange]:
        """Reads the next calls. How they are cut into batches changes nothing.

        Only `watched` calls are evidence of a change. `rarity` is the threshold for each call: on
        usual traffic, the chance of an alarm there is at most exp(-rarity).
        """
