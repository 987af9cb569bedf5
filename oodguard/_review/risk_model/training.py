"""Which verdicts a risk model learns from, and how many traces each stands for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from oodguard._review.rules.error_rates import Count
from oodguard._review.rules.weights import Selected, random_sample
from oodguard._trace.verdicts import Source

# Fewer sampled verdicts say too little of the traces that have none.
_LEAST_SAMPLE = 20


@dataclass(frozen=True, slots=True)
class Training:
    weights: dict[int, float]
    """By the trace's key."""
    notes: tuple[str, ...]


def weigh_verdicts(
    counts: Sequence[Count], items: Sequence[Selected], newest: Mapping[Source, Sequence[int]]
) -> Training:
    """Weighs verdicts as the estimates do: only the sample stands for traces with no verdict.

    `newest` holds the keys to learn from, which for a large source are only a part.
    """
    by_source: Counter[Source | None] = Counter()
    unjudged: Counter[str] = Counter()
    for count in counts:
        by_source[count.source] += count.traces
        unjudged[count.stratum] += 0 if count.source else count.traces
    weights = {
        key: max(1.0, by_source[source] / len(keys))
        for source, keys in newest.items()
        for key in keys
    }
    sample = [pair for pair in random_sample(items).weighted if pair[0].key in weights]
    for stratum, traces in unjudged.items():
        own = {item.key: weight for item, weight in sample if item.stratum == stratum}
        total = sum(own.values())
        weights |= {key: weights[key] + traces * weight / total for key, weight in own.items()}
    if len(sample) >= _LEAST_SAMPLE or by_source[None] <= by_source.total() / 10:
        return Training(weights, ())
    notes = [
        f"{by_source[None]:,} of {by_source.total():,} traces have no verdict, and too few have "
        "been drawn at random to stand for them. Until the queue is reviewed, risk is calibrated "
        "only for traffic like the traces that have verdicts."
    ]
    complaints = sum(count.wrong for count in counts if count.source == "feedback")
    if complaints > by_source["feedback"] / 2 and by_source[None] > by_source["feedback"]:
        notes.append("Feedback is left out until then: it reports mostly wrong answers.")
        reported = set(newest.get("feedback", ()))
        weights = {key: weight for key, weight in weights.items() if key not in reported}
    return Training(weights, tuple(notes))
