"""Estimates as every form of an audit's result writes them."""

from oodguard._audit.intervals import Estimate
from oodguard._reports.wording import UNKNOWN


def points(difference: float) -> str:
    return f"{difference * 100:+z.1f}".replace("-", "−").replace("+0.0", "0.0")


def share_in(estimate: Estimate | None) -> str:
    if not estimate:
        return UNKNOWN
    return f"{estimate.value:.1%} ({estimate.low * 100:.1f} to {estimate.high * 100:.1f})"


def points_in(estimate: Estimate | None) -> str:
    if not estimate:
        return UNKNOWN
    return f"{points(estimate.value)} ({points(estimate.low)} to {points(estimate.high)})"


def score_in(estimate: Estimate | None) -> str:
    if not estimate:
        return UNKNOWN
    return f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"
