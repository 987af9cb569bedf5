"""How fast this worker scores an app's traces, so that a batch is bounded in time."""

from dataclasses import dataclass

# For a batch of each app that has traces waiting. A page may wait for a round or two.
_ROUND_SECONDS = 2.0
# In a shorter turn, claiming and storing would take much of the time.
_LEAST_SECONDS, _LEAST_TRACES = 0.25, 8
# Few enough to be quick whatever they hold, and enough to be timed.
_FIRST_TRACES = 32
# What is remembered of earlier batches at each new one.
_DECAY = 0.7


@dataclass(slots=True)
class Pace:
    traces: float = 0
    seconds: float = 0

    def note(self, traces: int, seconds: float) -> None:
        self.traces = _DECAY * self.traces + traces
        self.seconds = _DECAY * self.seconds + seconds

    def room(self, apps: int) -> int:
        """How many traces fit into its turn, in a round of so many apps.

        >>> Pace(traces=100, seconds=1).room(apps=4)
        50
        """
        if not self.seconds:
            return _FIRST_TRACES
        turn = max(_ROUND_SECONDS / apps, _LEAST_SECONDS)
        return max(round(turn * self.traces / self.seconds), _LEAST_TRACES)
