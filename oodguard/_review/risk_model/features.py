"""What the risk model reads of a scored trace. Nothing here embeds anything."""

import math
import re
import zlib

from oodguard._core.scored import Scored, numbers_in
from oodguard._scoring.measures.late import late_axis_of
from oodguard._scoring.measures.registry import MEASURES, declared_columns
from oodguard._scoring.measures.stored import FORMER_NAMES, PROMPT_AXES
from oodguard._scoring.text.words import both_ends
from oodguard._trace.records import AXES, Trace

Features = dict[str, float]
"""By name. One with `=` in its name is an indicator and 0 if absent; others are then unknown."""

# These bound the time, and hold the last sentence or two, where reasoning states its result.
_CHARACTERS_READ = 4_000
_CONCLUSION_CHARACTERS = 200
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_PLAIN_NUMBER = re.compile(
    r"[$€£]?(-?)[$€£]?\d[\d,]{0,40}(\.\d{1,40}|/\d{1,40})?(?:%| [^\d]{1,30})?"
)
_TERM = re.compile(r"[^\W\d]+|[^\w\s]")
# Enough letters to tell most words apart, and few enough to join their endings.
_STEM = 5
_LONG_DECIMAL = re.compile(r"\d\.\d{3}")
_DOUBT = re.compile(
    r"\b(?:however|but|wait|actually|assum\w+|approximate\w*|round\w*|probably|maybe|perhaps|"
    r"seems?|unclear|mistake|incorrect|impossible|cannot|can't|not (?:possible|sure|given))\b"
)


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
    of_reply = declared_columns() | FORMER_NAMES.keys()
    measured = numbers_in(scored.features).items()
    features |= {n: x for n, x in measured if n not in of_reply and not late_axis_of(n)}
    return _compressed(features) | {f"topic={scored.topic}": 1.0}


def all_features(scored: Scored) -> Features:
    trace, assessment = scored.trace, scored.assessment
    features = {f"axis.{name}": axis.score for name in AXES if (axis := assessment.axes.get(name))}
    features |= {"score": assessment.score, **_reply_features(trace)}
    unread = _not_for_risk()
    features |= {name: x for name, x in numbers_in(scored.features).items() if name not in unread}
    facts = [f"check={reason.code}" for reason in assessment.reasons if reason.axis == "check"]
    facts += [f"topic={scored.topic}", f"answer={_answer_kind(trace.answer)}"]
    facts += [f"{n}={value[:100]}" for n in ("model", "mode") if (value := getattr(trace, n))]
    # Hashed, so that a model holds no text.
    stems = _stems(_normalized(trace.reasoning or ""))
    facts += [f"word={zlib.crc32(stem.encode(errors='replace')):x}" for stem in sorted(stems)]
    return _compressed(features) | dict.fromkeys(facts, 1.0)


def plain_score(scored: Scored, *, prompt_only: bool) -> float:
    """The ranking that needs no verdicts, which a risk model is compared with."""
    if not prompt_only or not has_reply(scored.trace):
        return scored.assessment.score
    axes = scored.assessment.axes
    return max((axis.score for name in PROMPT_AXES if (axis := axes.get(name))), default=0.0)


def _not_for_risk() -> set[str]:
    offered = {column for measure in MEASURES.values() for column in measure.for_risk}
    return (declared_columns() - offered) | FORMER_NAMES.keys()


def _compressed(features: Features) -> Features:
    """Logarithms, so that one huge count cannot rule a linear model."""
    return {name: math.copysign(math.log1p(abs(x)), x) for name, x in features.items()}


def _reply_features(trace: Trace) -> Features:
    """Signs of reasoning that has lost its way."""
    if not trace.reasoning:
        return {}
    reasoning, prompt = _normalized(trace.reasoning), _normalized(trace.prompt)
    stems = _stems(reasoning)
    features = {
        "reasoning_doubts": float(len(_DOUBT.findall(reasoning))),
        "reasoning_own_words": len(stems - _stems(prompt)) / max(len(stems), 1),
        "reasoning_long_decimals": float(bool(_LONG_DECIMAL.search(reasoning))),
    }
    given = _numbers(prompt)
    features["reasoning_unused_numbers"] = len(given - _numbers(reasoning)) / max(len(given), 1)
    if trace.answer:
        answer, ending = _normalized(trace.answer), reasoning[-_CONCLUSION_CHARACTERS:]
        stated = _numbers(answer)
        concluded = stated <= _numbers(ending) if stated else answer.strip(" .'\"") in ending
        features["answer_concluded"] = float(concluded)
        features["answer_in_prompt"] = float(bool(stated) and stated <= given)
    return features


def _normalized(text: str) -> str:
    return both_ends(text, _CHARACTERS_READ).casefold().replace(",", "")


def _stems(text: str) -> set[str]:
    """The first letters of each word, and each punctuation mark or symbol."""
    return {term[:_STEM] for term in _TERM.findall(text)}


def _numbers(text: str) -> set[float]:
    return set(map(float, _NUMBER.findall(text)))


def _answer_kind(answer: str | None) -> str:
    if not answer:
        return "none"
    if not (number := _PLAIN_NUMBER.fullmatch(answer.strip())):
        return "text"
    if number[1]:
        return "negative"
    return "fraction" if (number[2] or "").strip(".0") else "whole"
