"""Error rates: of all traffic, and of flagged against unflagged traces.

A trace with a verdict is counted once, as right or wrong, wherever the verdict came from. Traces
with no verdict are estimated from the random sample alone, so complaints cannot skew a rate.
A judge's word is no verdict: it only sharpens that estimate. A session is one trace here.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from oodguard._core.intervals import Interval, clopper_pearson, weighted_sum
from oodguard._review.rules.agreement import (
    Agreement,
    JudgedShare,
    Judgements,
    agreement,
    most_telling,
)
from oodguard._review.rules.shares import sampled_share
from oodguard._review.rules.weights import RandomSample, Selected, random_sample
from oodguard._scoring.prior import STRATA, Stratum
from oodguard._trace.verdicts import Source

FlagsPredict = Literal["yes", "no", "unknown"]

# The share of traces that may go unrepresented before a rate is withheld, or a note is due.
# They could move the rate by as much, which is about the width of a week's interval.
_TOLERATED = 0.1
# Flags "do not predict errors" once this ratio of the two rates is ruled out, or once there is no
# excess at all with this many verdicts on each side. Both are judgements: a smaller ratio would
# hardly repay reviewing flags first, and with fewer verdicts no excess is often chance.
_USEFUL_RATIO = 1.5
_ENOUGH_TO_DENY = 30


@dataclass(frozen=True, slots=True)
class Count:
    """The scored traces of a stratum whose verdicts have one source, or that have none."""

    stratum: Stratum
    source: Source | None
    traces: int
    wrong: int
    forecast: float
    """The sum of the traces' forecast chances of being wrong."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Rate:
    rate: float | None
    """None where too many traces have no verdict and no random sample to estimate them from."""
    low: float
    """With `high`, the 95% interval. It allows for any outcome of such traces."""
    high: float
    traces: int
    judged: int
    """Traces with a verdict, of which `wrong` are wrong and `sampled` were drawn at random."""
    wrong: int
    sampled: int

    def margins(self) -> tuple[float, float]:
        """The margins above and below, for comparing two rates.

        They are never narrower than binomial ones, since even a counted rate varies by chance.
        """
        assert self.rate is not None
        binomial = clopper_pearson(self.rate, self.traces)
        return max(self.high, binomial.high) - self.rate, self.rate - min(self.low, binomial.low)

    def clearly_above(self, other: "Rate") -> bool:
        """Whether their margins do not even touch."""
        if self.rate is None or other.rate is None:
            return False
        return self.rate - self.margins()[1] > other.rate + other.margins()[0]

    def __str__(self) -> str:
        if self.rate is None:
            return "not known"
        limits = "exact" if self.judged == self.traces else f"{self.low:.1%} to {self.high:.1%}"
        return f"{self.rate:.1%} ({limits})"


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimates:
    overall: Rate
    flagged: Rate
    unflagged: Rate
    ratio: float | None
    """How many times as often flagged answers are wrong."""
    flags_predict: FlagsPredict
    finding: str
    """`flags_predict` and the two rates, in one sentence."""
    notes: tuple[str, ...]
    """What the rates rest on, and what they assume."""
    judges: tuple[Agreement, ...] = ()


@dataclass(frozen=True, slots=True)
class _Part:
    """The counts and the estimate of one stratum."""

    traces: int
    judged: int
    wrong: int
    sampled: int
    unjudged_share: Interval | None
    """The share wrong among its traces with no verdict. None if none was sampled."""


def estimate(
    counts: Sequence[Count],
    items: Sequence[Selected],
    undrawn: float = 0,
    judges: Sequence[Judgements] = (),
) -> Estimates:
    """`undrawn` is the number of traces that were scored after the sample was last drawn."""
    sample = random_sample(items)
    parts = {stratum: _part(stratum, counts, sample) for stratum in STRATA}
    overall, leant_on = _rate([*parts.values()]), None
    if judge := most_telling(judges, sample.weighted):
        sharper = {stratum: _part(stratum, counts, sample, judge) for stratum in STRATA}
        parts, plain, overall = sharper, overall, _rate([*sharper.values()])
        leant_on = judge if overall.high - overall.low < plain.high - plain.low else None
    agreements = (replace(agreement(j, sample.weighted), narrows=j is leant_on) for j in judges)
    flagged, unflagged = _rate([parts["flagged"]]), _rate([parts["checked"], parts["quiet"]])
    ratio = flagged.rate / unflagged.rate if flagged.rate is not None and unflagged.rate else None
    predict, finding = _compare(flagged, unflagged, ratio)
    from_feedback = sum(count.traces for count in counts if count.source == "feedback")
    return Estimates(
        overall=overall,
        flagged=flagged,
        unflagged=unflagged,
        ratio=ratio,
        flags_predict=predict,
        finding=finding,
        notes=tuple(_notes(overall, from_feedback, sample, undrawn)),
        judges=tuple(agreements),
    )


def _part(
    stratum: Stratum, counts: Sequence[Count], sample: RandomSample, judge: Judgements | None = None
) -> _Part:
    own = [count for count in counts if count.stratum == stratum]
    traces, unjudged = sum(c.traces for c in own), sum(c.traces for c in own if not c.source)
    drawn = [(item, weight) for item, weight in sample.weighted if item.stratum == stratum]
    share = None
    if drawn and unjudged:
        wrong, forecast, weights = np.array([(i.wrong, i.forecast, w) for i, w in drawn], float).T
        # A sampled item stands for itself exactly, and for the rest of its weight by estimate.
        others = weights - 1 if (weights > 1).any() else weights
        mean_forecast = sum(c.forecast for c in own if not c.source) / unjudged
        judged = None
        if judge:
            # A reply that gave no score faults nothing, here as in the judge's own sample.
            faults = np.array([judge.faults.get(item.key, np.nan) or 0 for item, _ in drawn], float)
            judged = faults, judge.traffic.get(stratum, JudgedShare())
        share = sampled_share(wrong, forecast, others, mean_forecast, judged)
    return _Part(traces, traces - unjudged, sum(c.wrong for c in own), len(drawn), share)


def _rate(parts: Sequence[_Part]) -> Rate:
    traces, judged = sum(p.traces for p in parts), sum(p.judged for p in parts)
    wrong = sum(p.wrong for p in parts)
    estimated = weighted_sum(
        [(p.traces - p.judged, p.unjudged_share) for p in parts if p.unjudged_share]
    )
    unrepresented = sum(p.traces - p.judged for p in parts if not p.unjudged_share)
    known = traces > 0 and unrepresented <= _TOLERATED * traces
    return Rate(
        rate=(wrong + estimated.value) / (traces - unrepresented) if known else None,
        low=(wrong + estimated.low) / traces if traces else 0.0,
        high=min(1.0, (wrong + estimated.high + unrepresented) / traces) if traces else 1.0,
        traces=traces,
        judged=judged,
        wrong=wrong,
        sampled=sum(p.sampled for p in parts),
    )


def _compare(flagged: Rate, unflagged: Rate, ratio: float | None) -> tuple[FlagsPredict, str]:
    if not flagged.traces:
        return "unknown", "No trace was flagged, so there is nothing to compare."
    if flagged.rate is None or unflagged.rate is None:
        return "unknown", (
            "Whether flags predict errors is not known yet: it takes verdicts on the random "
            "sample in the review queue."
        )
    rates = (
        f"{flagged.rate:.1%} of flagged answers are wrong, and {unflagged.rate:.1%} of the others"
    )
    (above, below), (other_above, other_below) = flagged.margins(), unflagged.margins()
    if flagged.rate - unflagged.rate > math.hypot(below, other_above):
        times = f", {ratio:.1f} times as often" if ratio else ""
        return "yes", f"Flags predict errors: {rates}{times}."
    short_of_useful = _USEFUL_RATIO * unflagged.rate - flagged.rate
    ruled_out = short_of_useful > math.hypot(above, _USEFUL_RATIO * other_below)
    plenty = min(flagged.judged, unflagged.judged) >= _ENOUGH_TO_DENY
    if ruled_out or (plenty and flagged.rate <= unflagged.rate):
        return "no", f"Flags do not predict errors here: {rates}."
    return "unknown", f"There is no clear sign yet that flags predict errors: {rates}."


def _notes(overall: Rate, from_feedback: int, sample: RandomSample, undrawn: float) -> list[str]:
    traces, judged = overall.traces, overall.judged
    if not traces:
        return ["No trace of this period has been scored."]
    if not judged:
        return ["No trace has a verdict yet. Give some with `oodguard review start`."]
    notes = []
    if judged == traces:
        notes.append(
            f"All {traces:,} sessions or single calls have a verdict: the rates are counts."
        )
    elif overall.rate is None:
        notes.append(
            f"{judged:,} of {traces:,} sessions or single calls have a verdict, and "
            f"{overall.wrong:,} of those are wrong ({overall.wrong / judged:.1%}). They are not a "
            "random sample, so that is not the error rate of all traffic. Review the queue to "
            "estimate it."
        )
    else:
        rest = (
            f"{overall.sampled:,} of them, drawn at random, give the estimate for the rest"
            if overall.sampled
            else "the interval allows for any outcome of the rest"
        )
        notes.append(f"{judged:,} of {traces:,} sessions or single calls have a verdict; {rest}.")
    if from_feedback:
        notes.append(f"Verdicts from feedback ({from_feedback:,}) are taken at their word.")
    if overall.rate is None or not overall.sampled or judged == traces:
        return notes
    if (missed := min(sample.unreached + undrawn, traces - judged) / traces) > _TOLERATED:
        notes.append(
            f"About {missed:.0%} of the traffic has no reviewed sample of its own yet, and is "
            "assumed to be like the rest."
        )
    if sample.declined > _TOLERATED * overall.sampled:
        notes.append(
            f"{sample.declined:,} sampled items were skipped or left undecided. If those are the "
            "hard ones, the true rate is higher."
        )
    return notes
