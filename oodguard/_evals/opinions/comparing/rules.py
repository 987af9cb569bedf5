"""One rule for each type of answer. The first that applies decides."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

from oodguard._evals.opinions.comparing import results
from oodguard._evals.opinions.comparing.prose import as_prose, is_terse
from oodguard._evals.probes.perturbations.order import options_in
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._evals.probes.stability.formulas import same_formula
from oodguard._evals.targets.calls import CALLS, json_object
from oodguard._scoring.opinion import PARTLY, AnswerType
from oodguard._scoring.text.answers import same_answer

# Enough to judge by, and a bound on the time that an answer of megabytes takes.
_LONGEST, _LONGEST_LITERAL, _DEEPEST, _MOST_SENTENCES = 100_000, 2_000, 20, 20
_PROGRAM = re.compile(
    r"^[ \t]{0,16}(?:def \w+\(|assert |print\(|function \w*\(|>>> )|console\.log\(|System\.out\.",
    re.MULTILINE,
)
_SENTENCE = re.compile(r"[A-Z][^ ]* (?:[^ ]+ ){3}.*[.!?:`]", re.DOTALL)
_QUANTITY = re.compile(r"(?:about )?[-$€£¥]{0,2}[\d.,/]+ ?%?((?: [^\W\d]+){0,3})\.?")
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
# Fields in which a model comments on its answer. Two that agree would still fill them differently.
_COMMENT = re.compile(r"confidence|certainty|reasoning|rationale|explanation", re.IGNORECASE)
_WORKING = re.compile(r"= ?\\?[$€£¥]?-?\d")


class Comparison(NamedTuple):
    type: AnswerType
    disagreement: float | None
    """From 0 to 1. None where the opinion holds no answer of that type."""


@dataclass(frozen=True, slots=True)
class _Pair:
    answer: str
    opinion: str
    question: str
    same: Agreement

    @property
    def both(self) -> tuple[str, str]:
        return self.answer, self.opinion

    @property
    def about_code(self) -> bool:
        """Then case, spaces and order are part of the answer."""
        return _PROGRAM.search(self.question) is not None


def compare(question: str, answer: str, opinion: str, same: Agreement) -> Comparison:
    """Both answers are spelt as by `answer_of`.

    >>> compare("Rome or Oslo?\\n(A) Rome\\n(B) Oslo", "B", "I would say Oslo.", Agreement())
    Comparison(type='choice', disagreement=0.0)
    """
    if answer.startswith(CALLS) or opinion.startswith(CALLS):
        return Comparison("tool_calls", _as_calls(answer, opinion, same))
    whole = _Pair(answer[:_LONGEST].strip(), opinion[:_LONGEST].strip(), question[-_LONGEST:], same)
    data = results.json_in(whole.answer)
    if isinstance(data, dict) or (data and not whole.about_code):
        return Comparison("json", _as_json(whole, data))
    pair = _Pair(results.stated(whole.answer), results.stated(whole.opinion), whole.question, same)
    for answer_type, rule in _RULES.items():
        if (agree := rule(pair)) is not None:
            return Comparison(answer_type, 1 - float(agree))
    return Comparison("text", as_prose(pair.question, *pair.both, same))


def _as_calls(answer: str, opinion: str, same: Agreement) -> float:
    """Some of the same calls agree in part: the rest may have been left for the next step."""
    if same(answer, opinion):
        return 0.0
    fewer, more = sorted(map(_each_call, (answer, opinion)), key=len)
    included = len(fewer) < len(more) and all(any(same(a, b) for b in more) for a in fewer)
    return PARTLY if fewer and included else 1.0


def _each_call(answer: str) -> list[str]:
    held = answer.startswith(CALLS) and json_object(f'{{"": {answer.removeprefix(CALLS)}}}')
    calls = held[""] if held and isinstance(held[""], list) else []
    return [CALLS + json.dumps([each]) for each in calls[:_MOST_SENTENCES]]


def _as_json(pair: _Pair, data: Any) -> float | None:
    """One value that differs is a disagreement. Sentences count only by their share of the fields.

    A response format is not recorded, so the opinion may have other keys, or be no JSON at all.
    """
    other = results.json_in(pair.opinion)
    if other is None:
        said = results.literal_in(results.stated(pair.opinion))
        agree = _as_literals(replace(pair, opinion=said)) or same_answer(pair.answer, said)
        return 0.0 if agree else 1.0 if pair.about_code and is_terse(said) else None
    ours, theirs = (dict(_leaves(each)) for each in (data, other))
    if not pair.about_code:
        ours, theirs = _without_comments(ours), _without_comments(theirs)
    if pair.about_code and ours.keys() != theirs.keys():
        return 1.0
    if not (shared := [path for path in ours if path in theirs]):
        return 0.0 if [*ours.values()] == [*theirs.values()] else None
    prose = [path for path in shared if all(_is_sentence(x[path]) for x in (ours, theirs))]
    exact = set(shared) - set(prose)
    if not all(_same_value(ours[path], theirs[path], pair) for path in exact):
        reordered = sorted(map(repr, ours.values())) == sorted(map(repr, theirs.values()))
        in_lists = all(ours[path] == theirs[path] or int in map(type, path) for path in exact)
        return PARTLY if reordered and in_lists and not pair.about_code else 1.0
    fields = [0.0] * len(exact) + [PARTLY] * len(ours.keys() ^ theirs.keys())
    told = (as_prose(pair.question, ours[p], theirs[p], pair.same) for p in prose[:_MOST_SENTENCES])
    return fmean([*fields, *(PARTLY if each is None else each for each in told)])


def _leaves(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """A list's length is one of them."""
    if not isinstance(value, dict | list) or len(path) >= _DEEPEST:
        yield path, value
        return
    if isinstance(value, list):
        yield (*path, len), len(value)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(item, (*path, key))


def _without_comments(leaves: dict[tuple[Any, ...], Any]) -> dict[tuple[Any, ...], Any]:
    """Unless they are all that it has."""
    kept = {path: leaf for path, leaf in leaves.items() if not _COMMENT.search(str(path))}
    return kept or leaves


def _is_sentence(value: object) -> bool:
    return isinstance(value, str) and value.count(" ") >= 4


def _same_value(one: object, other: object, pair: _Pair) -> bool:
    if isinstance(one, bool) or isinstance(other, bool):
        return one is other
    # With no schema to follow, an opinion spells the label billing_issue as "Billing Issue".
    spelt = (str(each).replace("_", " ") for each in (one, other))
    return one == other or (not pair.about_code and bool(same_answer(*spelt)))


def _as_choices(pair: _Pair) -> bool | None:
    options = options_in(pair.question)
    one, other = (results.choice_in(each, options) if options else None for each in pair.both)
    return one == other if one and other else None


def _as_literals(pair: _Pair) -> bool | None:
    """What a program prints or returns. A model may leave out a string's quotes."""
    if not pair.about_code:
        return None
    spelt = [results.literal_in(each) for each in pair.both]
    values = [*map(_value_of, spelt)]
    # Code in a sentence is only a name, unless the other answer is a value and nothing else.
    bare = [not _SENTENCE.fullmatch(each) and each.count("\n") < 2 for each in pair.both]
    if not any(bare) or max(map(len, spelt)) > _LONGEST_LITERAL:
        return None
    if any(_SENTENCE.fullmatch(each) for each in spelt):
        return spelt[0] == spelt[1] or (True if values[0] == values[1] else None)
    if all(isinstance(value, str) for value in values):
        quoted = all(value != text for value, text in zip(values, spelt, strict=True))
        return bool(values[0] == values[1] if quoted else values[0].strip() == values[1].strip())
    return bool(values[0] == values[1] or spelt[0] == values[1] or spelt[1] == values[0])


def _value_of(code: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # Odd escapes would be quoted in the log.
            return ast.literal_eval(code[:_LONGEST_LITERAL])
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, OverflowError):
        return {"true": True, "false": False, "null": None}.get(code, code)


def _quantity(answer: str) -> re.Match[str] | None:
    """A number and no more than its unit."""
    return _QUANTITY.fullmatch(answer.replace("\\", "")) if len(answer) <= results.BRIEF else None


def _as_numbers(pair: _Pair) -> float | None:
    quantities = [*map(_quantity, pair.both)]
    if any(quantities) and (agree := same_answer(*pair.both)) is not None:
        return agree
    worked = any(_WORKING.search(each) and "```" not in each for each in pair.both)
    ends_on_one = all(results.numbers_in(results.closing(each)) for each in pair.both)
    prose = [bool(q) or not is_terse(each) for q, each in zip(quantities, pair.both, strict=True)]
    if not (all(prose) and (any(quantities) or (worked and ends_on_one))):
        return None
    one, other = (results.number_in(each, pair.question) for each in pair.both)
    if not (one and other):
        return None
    scales = [_scale(*each) for each in zip((one, other), pair.both, strict=True)]
    if scales[0] != scales[1]:
        scaled = same_answer(f"{one}e{scales[0]}", f"{other}e{scales[1]}")
        # Where only one has a scale, the question may have asked for millions.
        if scaled or all(scales):
            return bool(scaled)
    units = {q[1][:4].casefold() for q in quantities if q and q[1]}
    return same_answer(one, other) or (PARTLY if len(units) > 1 else False)


def _scale(number: str, answer: str) -> int:
    """The power of ten of the word that follows the number, if it is one such as "million"."""
    words = re.findall(rf"(?<![\d.]){re.escape(number)} ([a-z]+)", answer.replace(",", "").lower())
    return _SCALES.get(words[-1], 0) if words else 0


def _as_formulas(pair: _Pair) -> bool | None:
    if not all(map(_quantity, pair.both)) and (agree := same_formula(*pair.both)) is not None:
        return agree
    ends = [results.MATHS.findall(results.closing(each)) for each in pair.both]
    one, other = (
        "".join(found[-1]).rpartition("=")[2].strip() if found else each
        for found, each in zip(ends, pair.both, strict=True)
    )
    return None if _quantity(one) and _quantity(other) else same_formula(one, other)


# Each gives how far they agree, or None where it does not apply.
_RULES: dict[AnswerType, Callable[[_Pair], float | None]] = {
    "choice": _as_choices,
    "literal": _as_literals,
    "formula": _as_formulas,
    "number": _as_numbers,
}
