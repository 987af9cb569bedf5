"""What the risk model reads of a scored trace. Nothing here embeds anything."""

import math
import re
import zlib

from oodguard._core.scored import Scored, numbers_in
from oodguard._scoring.measures.late import late_axis_of
from oodguard._scoring.measures.registry import MEASURES, declared_columns
from oodguard._scoring.measures.stored import FORMER_NAMES, PROMPT_AXES
from oodguard._scoring.text import straying
from oodguard._trace.records import AXES, Trace

Features = dict[str, float]
"""By name. One with `=` in its name is an indicator and 0 if absent; others are then unknown."""

PRIOR = "suspicion"
"""The feature that is in log odds already, and that a model starts from."""

# Enough letters to tell most words apart, and few enough to join their endings.
_STEM = 5
_TERM = re.compile(r"[^\W\d]+|[^\w\s]")


def has_reply(trace: Trace) -> bool:
    """False for a query that is checked before the model is called."""
    return (
        trace.answer is not None
        or trace.reasoning_kind != "none"
        or bool(trace.tool_calls)
        or trace.status != "ok"
    )


def prompt_features(scored: Scored) -> Features:
    """The features that are known before the model is called."""
    axes = scored.assessment.axes
    features = {f"axis.{name}": axis.score for name in PROMPT_AXES if (axis := axes.get(name))}
    return _compressed(features | _prompt_columns(scored)) | {f"topic={scored.topic}": 1.0}


def all_features(scored: Scored) -> Features:
    trace, assessment = scored.trace, scored.assessment
    features = {f"axis.{name}": axis.score for name in AXES if (axis := assessment.axes.get(name))}
    features |= {"score": assessment.score, **_straying(trace)}
    # The form of a late prompt, such as "yes, please", is a score of columns with little to tell.
    unread = _not_for_risk() | (_prompt_columns(scored).keys() if trace.history else set())
    features |= {name: x for name, x in numbers_in(scored.features).items() if name not in unread}
    facts = [f"check={reason.code}" for reason in assessment.reasons if reason.axis == "check"]
    facts += [f"topic={scored.topic}", f"answer={straying.answer_kind(trace.answer)}"]
    facts += [f"{n}={value[:100]}" for n in ("model", "mode") if (value := getattr(trace, n))]
    facts += _words("word", trace.reasoning)
    if trace.history or trace.tool_calls:
        # How a run or a chat is going shows in what it has done, and in what it tells the user.
        names = [call["name"] for turn in trace.history for call in turn.get("tool_calls", ())]
        names += [call["name"] for call in trace.tool_calls]
        facts += [f"tool={name[:100]}" for name in names]
        facts += _words("said", trace.answer)
    return _compressed(features) | dict.fromkeys(facts, 1.0) | {PRIOR: assessment.suspicion}


def plain_score(scored: Scored, *, prompt_only: bool) -> float:
    """The ranking that needs no verdicts, which a risk model is compared with."""
    if not prompt_only or not has_reply(scored.trace):
        return scored.assessment.score
    axes = scored.assessment.axes
    return max((axis.score for name in PROMPT_AXES if (axis := axes.get(name))), default=0.0)


def _prompt_columns(scored: Scored) -> Features:
    of_reply = declared_columns() | FORMER_NAMES.keys()
    measured = numbers_in(scored.features).items()
    return {name: x for name, x in measured if name not in of_reply and not late_axis_of(name)}


def _not_for_risk() -> set[str]:
    offered = {column for measure in MEASURES.values() for column in measure.for_risk}
    return (declared_columns() - offered) | FORMER_NAMES.keys()


def _compressed(features: Features) -> Features:
    """Logarithms, so that one huge count cannot rule a linear model."""
    return {name: math.copysign(math.log1p(abs(x)), x) for name, x in features.items()}


def _words(kind: str, text: str | None) -> list[str]:
    """Hashed, so that a model holds no text."""
    hashes = (zlib.crc32(stem.encode(errors="replace")) for stem in sorted(_stems(text or "")))
    return [f"{kind}={each:x}" for each in hashes]


def _stems(text: str) -> set[str]:
    """The first letters of each word, and each punctuation mark or symbol.

    >>> sorted(_stems("Assuming, as assumed: 2"))
    [':', 'as', 'assum']
    """
    return {term[:_STEM] for term in _TERM.findall(straying.normalized(text))}


def _straying(trace: Trace) -> Features:
    """By the names that stored models know them by."""
    if not trace.reasoning:
        return {}
    reasoning, said = straying.normalized(trace.reasoning), _stems(trace.reasoning)
    given = straying.numbers(straying.normalized(trace.prompt))
    signs = {
        "reasoning_doubts": float(straying.doubts(reasoning)),
        "reasoning_own_words": len(said - _stems(trace.prompt)) / max(len(said), 1),
        "reasoning_long_decimals": float(straying.has_long_decimal(reasoning)),
        "reasoning_unused_numbers": straying.unused_share(given, reasoning),
    }
    if trace.answer:
        stated = straying.numbers(answer := straying.normalized(trace.answer))
        signs["answer_concluded"] = float(straying.concludes(reasoning, answer))
        signs["answer_in_prompt"] = float(bool(stated) and stated <= given)
    return signs
