"""An audit as JSON. Its keys are public, so they are kept apart from the result's own layout."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import zip_longest
from typing import Any

from oodguard._evals.audit.marking.result import SIDE_NAMES, AuditResult
from oodguard._evals.audit.marking.slices import Slice

Json = dict[str, Any]


def as_json(result: AuditResult) -> Json:
    plan, record = result.plan, result.record
    sides = [
        asdict(target) | asdict(summary)
        for target, summary in zip(record.targets, result.sides, strict=True)
    ]
    return {
        "verdict": result.verdict,
        "gates": [asdict(gate) for gate in result.gates],
        "overall": _measured(result.overall),
        "slices": {
            axis: [{"label": s.label, "position": s.position} | _measured(s) for s in slices]
            for axis, slices in result.axes.items()
        },
        **_by_side(sides),
        "examples": [asdict(example) for example in result.examples],
        "notes": list(result.notes),
        "data": asdict(result.data),
        "plan": {
            "seed": plan.seed,
            "repeats": plan.repeats,
            "exact": plan.exact,
            "kinds": list(plan.kinds),
            "format_rows": plan.format_rows,
            "noise_rates": list(plan.noise_rates),
            "modes": plan.modes,
            "personas": plan.personas,
        },
        "release": record.release,
        "started_at": record.started_at.isoformat(),
        "seconds": record.seconds,
        "versions": dict(record.versions),
    }


def _measured(part: Slice) -> Json:
    sides = _by_side([asdict(measures) if measures else None for measures in part.sides])
    return sides | {"difference": asdict(part.difference) if part.difference else None}


def _by_side(values: Sequence[Json | None]) -> Json:
    """The keys `target` and `reference`. With no reference, that one is null."""
    return dict(zip_longest((name.lower() for name in SIDE_NAMES), values))
