"""Estimates as text, each followed by its interval in brackets."""

from oodguard._core.formatting import UNKNOWN
from oodguard._evals.audit.marking.intervals import Estimate


def points(difference: float) -> str:
    """A difference of two shares, in percentage points with a sign."""
    return f"{difference * 100:+z.1f}".replace("-", "−").replace("+0.0", "0.0")


def as_percent(estimate: Estimate | None) -> str:
    if not estimate:
        return UNKNOWN
    return f"{estimate.value:.1%} ({estimate.low * 100:.1f} to {estimate.high * 100:.1f})"


def as_points(estimate: Estimate | None) -> str:
    if not estimate:
        return UNKNOWN
    return f"{points(estimate.value)} ({points(estimate.low)} to {points(estimate.high)})"


def as_decimal(estimate: Estimate | None) -> str:
    if not estimate:
        return UNKNOWN
    return f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"
