"""The account of a run: what was called, with which versions, and which calls failed."""

import hashlib
import platform
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from oodguard._evals.audit.job import Audit, Side
from oodguard._evals.audit.marking.result import TargetRecord
from oodguard._evals.targets.calls import Failure, Outcome
from oodguard._trace.payloads.draft import Reply
from oodguard._version import __version__

_MOST_MODELS = 5
_LIBRARIES = ("rapidfuzz", "sacrebleu", "numpy", "scipy")


def versions() -> dict[str, str]:
    """Of everything that can change a figure."""
    own = {"oodguard": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}


def target_record(side: Side, outcomes: Sequence[Outcome], cached: int) -> TargetRecord:
    settings = side.target.settings
    models = Counter(each.model for each in outcomes if isinstance(each, Reply) and each.model)
    return TargetRecord(
        name=side.target.shown_name,
        type=settings.type,
        url=side.target.shown_url,
        model=settings.model or settings.function,
        served_by=tuple(model for model, _ in models.most_common(_MOST_MODELS)),
        temperature=settings.temperature,
        max_tokens=settings.max_tokens,
        extra=tuple(settings.extra),
        template_digest=_sha256(side.prompting.template),
        system_digest=_sha256(side.prompting.system),
        calls=len(outcomes),
        cached=cached,
        failed=dict(Counter(each.code for each in outcomes if isinstance(each, Failure))),
    )


def failures_in_words(audit: Audit, outcomes: Sequence[Sequence[Outcome]]) -> Iterator[str]:
    """A line for each side and kind of failure. A refusal also names the first row that it hit."""
    for side, found in zip(audit.sides, outcomes, strict=True):
        pairs = zip(audit.questions, found, strict=True)
        failures = [(q.row, each) for q, each in pairs if isinstance(each, Failure)]
        for code, count in Counter(failure.code for _, failure in failures).items():
            row, first = next(pair for pair in failures if pair[1].code == code)
            where = f", first for {row.trace.id or row.trace.prompt[:60]!r}"
            yield (
                f"{side.target.shown_name}: no reply to {count:,} of {len(found):,} calls"
                f"{where if code == 'refused' else ''}: {first.message}"
            )


def _sha256(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(text.encode()).hexdigest()
