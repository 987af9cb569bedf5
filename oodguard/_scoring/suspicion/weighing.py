"""Adds up a call's signs, its checks and its late results, and says which counted most."""

import math
from collections.abc import Mapping
from dataclasses import replace

from oodguard._core.copying import copy_with
from oodguard._core.scored import Row, Scored
from oodguard._scoring.suspicion.norms import Norms
from oodguard._scoring.suspicion.signs import read_signs
from oodguard._scoring.suspicion.weights import WEIGHTS
from oodguard._trace.records import Assessment, Reason, Trace

AXIS = "suspicion"
"""Of its reasons."""
SUSPECT = 1.5
"""From here a call is worth a second look. `benchmarks.suspicion` gives the share that is."""
DISAGREEMENT = "opinion_disagreement"
"""The column of a second opinion: from 0 where it agrees to 1 where it does not."""

# These are stated, and not fitted: public logs hold too few of each.
# A reply with no answer in it is nearly always wrong; a refusal may well be right. An answer that
# would suit anyone is seldom wrong for that alone.
_CHECKS = {"no_answer": 3.0, "cut_off": 2.5, "loop": 2.5, "false_step": 2.5, "generic_reasoning": 0}
_OTHER_CHECK = 1.0
# A score of one call in twenty. Within a task, lower ones say nothing of the answer.
_ORDINARY = 1.3
# Further apart than the trace alone puts nearly any two calls, since a second opinion knows more.
_AGREES, _DISAGREES = -2.0, 3.0

# A reason takes about one spread and a half of a sign.
_TELLING, _MOST_REASONS = 0.35, 3
_LATE = {
    "disagreed": "a second opinion gives another answer",
    "unsteady": "the answer changes when the model is asked again",
}


def with_suspicion(
    assessment: Assessment, trace: Trace, question: str, columns: Row, norms: Norms
) -> Assessment:
    """`question` is the prompt without its template and its passages."""
    signs = read_signs(trace, question, columns, norms.usual_kinds)
    terms = {code: WEIGHTS[code] * far for code, far in norms.deviations(signs).items()}
    checks = {r.code: _CHECKS.get(r.code, _OTHER_CHECK) for r in assessment.reasons if _failed(r)}
    if checks:
        terms["failed_check"] = max(checks.values())
    if assessment.score > _ORDINARY:
        terms["unusual"] = math.log1p(assessment.score - _ORDINARY)
    terms |= _late_terms(assessment, columns)

    def message(code: str) -> str:
        if code == "failed_check":
            return f"it fails the check {max(checks, key=checks.__getitem__)}"
        if code == "unusual":
            return f"it is unlike the baseline, with a score of {assessment.score:.1f}"
        return _LATE.get(code) or norms.explain(code, signs[code])

    reasons = tuple(Reason(AXIS, code, message(code)) for code in _telling(terms))
    return copy_with(assessment, suspicion=round(sum(terms.values()), 4), suspicion_reasons=reasons)


def after_late_result(before: Scored, after: Scored) -> Scored:
    """`after` has gained or changed a late result, which now moves its suspicion too."""
    old, new = (_late_terms(each.assessment, each.features) for each in (before, after))
    assessment = after.assessment
    total = assessment.suspicion + sum(new.values()) - sum(old.values())
    reasons = [Reason(AXIS, code, _LATE[code]) for code in _telling(new)]
    reasons += [each for each in assessment.suspicion_reasons if each.code not in _LATE]
    moved = replace(assessment, suspicion=round(total, 4), suspicion_reasons=tuple(reasons))
    return replace(after, assessment=moved)


def _late_terms(assessment: Assessment, columns: Row) -> dict[str, float]:
    terms = {}
    if DISAGREEMENT in columns:
        terms["disagreed"] = _AGREES + (_DISAGREES - _AGREES) * float(columns[DISAGREEMENT])
    if probe := assessment.axes.get("probe"):
        terms["unsteady"] = 2 * math.log1p(max(probe.score, 0)) - 0.5
    return terms


def _failed(reason: Reason) -> bool:
    return reason.axis == "check"


def _telling(terms: Mapping[str, float]) -> list[str]:
    codes = [code for code, term in terms.items() if term >= _TELLING]
    return sorted(codes, key=lambda code: -terms[code])[:_MOST_REASONS]
