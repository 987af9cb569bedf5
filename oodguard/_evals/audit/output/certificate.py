"""An audit as one HTML file, which needs no network and runs no script."""

from functools import cache

import jinja2

from oodguard._evals.audit.marking.result import SIDE_NAMES, AuditResult
from oodguard._evals.audit.output.provenance import provenance, subject_of
from oodguard._evals.audit.output.sections import sections_of
from oodguard._reports.html import environment

_WORST_FIRST = ("fail", "inconclusive", "pass")


def to_certificate(result: AuditResult) -> str:
    return _template().render(
        result=result,
        gates=sorted(result.gates, key=lambda gate: _WORST_FIRST.index(gate.verdict)),
        subject=subject_of(result),
        sections=sections_of(result),
        provenance=provenance(result),
        side_names=SIDE_NAMES if result.paired else (),
    )


@cache
def _template() -> jinja2.Template:
    shared = environment()
    assert shared.loader
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(__package__), shared.loader])
    return shared.overlay(loader=loader).get_template("certificate.html")
