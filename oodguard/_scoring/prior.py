"""What is assumed of a trace before there are verdicts to learn from."""

import math
from typing import Literal

from oodguard._trace.records import Assessment

Stratum = Literal["flagged", "checked", "quiet"]
"""Flagged; unflagged with a failed check; neither. The first two are the suspects."""

STRATA: tuple[Stratum, ...] = ("flagged", "checked", "quiet")

# In log odds. A reply with no answer in it is nearly always wrong; a refusal may well be right.
_USUAL = -2.5
_CHECKS = {"no_answer": 3.0, "cut_off": 2.5, "loop": 2.5, "false_step": 2.5}
# An answer that would suit anyone is seldom wrong for that alone.
_CHECKS["generic_reasoning"] = 0.0
_OTHER_CHECK = 1.0
# A probe's p-value. At this, one steady trace in twenty is queued too.
_UNSTEADY = 0.05


def stratum(*, flagged: bool, failed_check: bool) -> Stratum:
    return "flagged" if flagged else "checked" if failed_check else "quiet"


def stratum_of(assessment: Assessment) -> Stratum:
    failed_check = any(reason.axis == "check" for reason in assessment.reasons)
    return stratum(flagged=assessment.flagged, failed_check=failed_check)


def forecast(assessment: Assessment) -> float:
    """The risk where it is known. Else a guess on the same scale, for ordering and never shown."""
    if assessment.risk is not None:
        return assessment.risk
    checks = [_CHECKS.get(r.code, _OTHER_CHECK) for r in assessment.reasons if r.axis == "check"]
    probe = assessment.axes.get("probe")
    odds = _USUAL + math.log1p(max(assessment.score, 0)) + max(checks, default=0)
    if probe:
        odds += 2 * math.log1p(max(probe.score, 0)) - 0.5
    return 1 / (1 + math.exp(-odds))


def priority(assessment: Assessment) -> float | None:
    """A trace's rank among the queue's picks. None unless it is a suspect or probed unsteady."""
    probe = assessment.axes.get("probe")
    unsteady = probe and probe.p_value <= _UNSTEADY
    return forecast(assessment) if unsteady or stratum_of(assessment) != "quiet" else None
