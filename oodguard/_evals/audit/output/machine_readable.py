"""An audit as JSON and as JUnit XML. The keys are public, and so apart from the result's own."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import zip_longest
from typing import Any
from xml.etree import ElementTree

from oodguard._core.formatting import plain
from oodguard._evals.audit.marking.result import SIDE_NAMES, AuditResult
from oodguard._evals.audit.marking.slices import Slice
from oodguard._evals.audit.output.provenance import provenance

Json = dict[str, Any]

# An inconclusive gate is an error, because CI systems show a skipped test as green.
_ELEMENTS = {"fail": "failure", "inconclusive": "error"}
_NOT_XML = dict.fromkeys((0xFFFE, 0xFFFF), "\N{REPLACEMENT CHARACTER}")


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


def to_junit(result: AuditResult) -> str:
    verdicts = [gate.verdict for gate in result.gates]
    totals = {
        "name": "oodguard audit",
        "tests": str(len(verdicts)),
        "failures": str(verdicts.count("fail")),
        "errors": str(verdicts.count("inconclusive")),
        "time": f"{result.record.seconds:.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    started = f"{result.record.started_at:%Y-%m-%dT%H:%M:%S}"
    suite = ElementTree.SubElement(root, "testsuite", totals, skipped="0", timestamp=started)
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in provenance(result).items():
        ElementTree.SubElement(properties, "property", name=name, value=_text(value))
    for gate in result.gates:
        case = ElementTree.SubElement(suite, "testcase", classname="oodguard.audit", name=gate.name)
        message = _text(gate.message)
        if element := _ELEMENTS.get(gate.verdict):
            ElementTree.SubElement(case, element, type=gate.verdict, message=message).text = message
        else:
            ElementTree.SubElement(case, "system-out").text = message
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _text(text: str) -> str:
    return plain(text).translate(_NOT_XML)
