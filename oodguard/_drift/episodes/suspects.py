"""The model, template or tag that stands out among the calls that show a change."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from oodguard._incidents.incident import TAG
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._trace.records import Trace
from oodguard._trace.textless import has_text, label_tags

_MOST = 4
# Two calls may share a value by chance, and so may a few points more of the calls.
_LEAST_CALLS = 3
_LEAST_EXCESS = 0.3
# A longer value is free text, which must not reach an alert.
_LONGEST_VALUE = 64


def suspects(
    affected: Sequence[Trace], others: Sequence[Trace], baseline: FittedBaseline
) -> dict[str, str]:
    """By field, the value whose share among the affected most exceeds that among the others."""
    inside, outside = (
        Counter(label for trace in traces for label in _labels(trace, baseline))
        for traces in (affected, others)
    )
    shares = {
        label: (count / len(affected), outside[label] / max(len(others), 1))
        for label, count in inside.items()
        if count >= _LEAST_CALLS
    }
    found: dict[str, str] = {}
    for (field, value), (here, elsewhere) in sorted(
        shares.items(), key=lambda s: s[1][1] - s[1][0]
    ):
        if here - elsewhere >= _LEAST_EXCESS and len(found) < _MOST:
            found.setdefault(
                field, f"{value}: {here:.0%} of these calls, {elsewhere:.0%} of others"
            )
    return found


def _labels(trace: Trace, baseline: FittedBaseline) -> list[tuple[str, str]]:
    template = baseline.templates.split(trace.prompt).template
    labels = {
        "model": trace.model,
        "template": _name_of("".join(template)) if has_text(trace) else None,
        "system": _name_of(trace.system),
        "mode": trace.mode,
        "persona": trace.persona,
    } | {TAG + name: value for name, value in label_tags(trace).items()}
    return [(k, v) for k, v in labels.items() if v and max(len(k), len(v)) <= _LONGEST_VALUE]


def _name_of(text: str | None) -> str | None:
    """A short name that gives none of the text away."""
    return text and "#" + hashlib.blake2b(text.encode(errors="replace"), digest_size=3).hexdigest()
