"""What is assumed of a trace before there are verdicts to learn from."""

import math
from typing import Literal

from oodguard._scoring.suspicion.weighing import SUSPECT
from oodguard._trace.records import Assessment

Stratum = Literal["flagged", "checked", "quiet"]
"""Flagged; unflagged with a failed check; neither. The first two are the suspects."""

STRATA: tuple[Stratum, ...] = ("flagged", "checked", "quiet")

# The log odds that an average call is wrong, where nothing is known of the app.
_USUAL = -2.5
# A probe's p-value. At this, one steady trace in twenty is queued too.
_UNSTEADY = 0.05


def stratum(*, flagged: bool, failed_check: bool) -> Stratum:
    return "flagged" if flagged else "checked" if failed_check else "quiet"


def stratum_of(assessment: Assessment) -> Stratum:
    failed_check = any(reason.axis == "check" for reason in assessment.reasons)
    return stratum(flagged=assessment.flagged, failed_check=failed_check)


def forecast(assessment: Assessment) -> float:
    """The risk where it is known. Else suspicion on that scale, for ordering and never shown."""
    if assessment.risk is not None:
        return assessment.risk
    return 1 / (1 + math.exp(-_USUAL - assessment.suspicion))


def priority(assessment: Assessment) -> float | None:
    """A trace's rank among the queue's picks. None where nothing speaks against it."""
    probe = assessment.axes.get("probe")
    doubted = assessment.suspicion >= SUSPECT or (probe and probe.p_value <= _UNSTEADY)
    return forecast(assessment) if doubted or stratum_of(assessment) != "quiet" else None
