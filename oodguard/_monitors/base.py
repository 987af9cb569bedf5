"""What every monitor promises."""

from dataclasses import dataclass
from typing import Any, Protocol

from oodguard._monitors.incident import Kind
from oodguard._monitors.observations import Floats, Mask, Observations

State = dict[str, Any]
"""Plain JSON values. A monitor starts from an empty one, and changes it in place."""


@dataclass(frozen=True, slots=True)
class Finding:
    """A signal has gone up, or come down again."""

    signal: str
    kind: Kind
    row: int
    onset_row: int | None
    """Where the change seems to have begun. None when the signal comes down."""


class Monitor(Protocol):
    """Built from `Usual`, and unchanged afterwards: all that it learns goes into the state."""

    def update(
        self, state: State, units: Observations, watched: Mask, rarity: Floats
    ) -> list[Finding]:
        """Reads the next independent calls. How they are cut into batches changes nothing.

        Only `watched` calls are evidence of a change. On usual traffic, the chance of an alarm
        at a call is at most exp(-rarity).
        """
