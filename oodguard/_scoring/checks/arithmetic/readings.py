"""Whether a step holds. Sums are written loosely, so one fair reading that is true is enough."""

import re
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from functools import partial

from oodguard._scoring.checks.arithmetic.evaluation import (
    DIVISION_LAST,
    FRACTIONS_FIRST,
    LEFT_TO_RIGHT,
    evaluate,
    face_value,
)
from oodguard._scoring.checks.arithmetic.steps import Step
from oodguard._scoring.checks.arithmetic.tokens import NUMBER, Number, Token
from oodguard._scoring.text.units import UNNAMED_CONVERSIONS, conversions

# A result that is called approximate may be rounded to a figure or two.
_ROUGH = Fraction(1, 10)
# Past four figures, a long decimal that is worked out by hand is as good as right.
_FINE = Fraction(1, 10_000)
_CONTINENTAL = re.compile(r"\D?([1-9]\d{0,2}\.|\d{1,3},)\d{3}")
_SPACED_THOUSANDS = re.compile(r"\d{1,3}(?:, \d{3})+\b")
# How many of an unknown an equation is likely to hold.
_COEFFICIENT = 12
_RANGE = re.compile(r"(?:n\*)*\(?n-n\)?(?:[*/|]n)*")
_SAYS_ROUGH = re.compile(
    r"approx|\brough|\bround|\bor so\b|\bnearest|aprox|arrond|\benviron\b|\bcirca\b|ungefähr|rundet"
    r"|примерно|округл|[约約]|四[舍捨]五入",
    re.IGNORECASE,
)
_REMAINDER = re.compile(
    r"\d+,? ?(?:with )?(?:a )?(?:remainder|rem|[rR])(?: of)? ?(\d{1,30})(?![./]?\d)"
)


def correction(step: Step) -> Number | None:
    """What the left side really comes to, if the step is false."""
    value, claim = evaluate(step.left), evaluate(step.right)
    if value is None or claim is None or value == claim or _is_no_sum(step, value, claim):
        return None
    if (remainder := stated_remainder(step)) is not None:
        dividend, _, divisor = step.left
        return None if claim * divisor.value + remainder == dividend.value else value
    if claim in (*_in_other_units(step, value), *_comparisons(step, value)):
        return None
    # "72 km / 1 hour = 72,000 m / 3,600 seconds"
    if _in_smallest_units(step.left) == _in_smallest_units(step.right):
        return None
    slack = _ROUGH if _is_rough(step) else _inexactness(step)
    abroad, claimed_abroad = (evaluate(side, read=_continental) for side in (step.left, step.right))
    if abroad and claimed_abroad and abs(Fraction(claimed_abroad, abroad) - 1) <= slack:
        return None
    values = {each for each in _values(step) if each is not None}
    for claimed, last_place in _claims(step):
        for each in values:
            gap = abs(Fraction(each - claimed))
            if gap < last_place or gap <= abs(Fraction(slack * each)):
                return None
    return _in_unit(step, step.right[-1].size) if mixes_units(step) else value


def mixes_units(step: Step) -> bool:
    """Whether it adds amounts in different units of one kind, such as hours and minutes."""
    numbers = _numbers(step.left + step.right)
    if not all(n.units for n in numbers) or not set(_kinds(step.left + step.right)) <= set("n+-"):
        return False
    units = {number.units[0] for number in numbers}
    return len(units) > 1 and len({unit.dimension for unit in units}) == 1


def _in_unit(step: Step, size: Number) -> Number | None:
    smallest = _in_smallest_units(step.left)
    return None if smallest is None else Fraction(smallest, size)


def _in_smallest_units(side: list[Token]) -> Number | None:
    return evaluate(side, read=lambda token: face_value(token) * token.size)


def _is_rough(step: Step) -> bool:
    """A kilobyte is 1,000 bytes or 1,024."""
    counts_bytes = any(unit.dimension == "data" for unit in step.right[-1].units)
    return step.approximate or counts_bytes or _SAYS_ROUGH.search(step.after) is not None


def _comparisons(step: Step, value: Number) -> Iterator[Number]:
    """As in "30 - 45 = $15 short", "120 / 100 = 20% more" and the mark "45/50 = 90"."""
    kinds, result = _kinds(step.left), step.right[-1]
    if kinds == "n-n" and result.percent:
        yield from (abs(Fraction(value, n.value)) for n in _numbers(step.left) if n.value)
    elif kinds == "n-n" and (result.noun or result.units):
        yield abs(Fraction(value))
    elif kinds in ("n/n", "n|n") and result.percent:
        yield abs(Fraction(value - 1))
    elif kinds == "n|n" and value < 1:
        yield value * 100


def _is_no_sum(step: Step, value: Number, claim: Number) -> bool:
    kinds, numbers = _kinds(step.left), _numbers(step.left)
    first, second = numbers[:2]
    # "2/5 = 40 pupils" says what a share stands for.
    if kinds.strip("()") == "n|n" and first.value < second.value <= 12 and claim >= 2:
        return not step.right[-1].percent
    if _is_a_span(step, value, claim) or _counts_an_unknown(step, value, claim):
        return True
    if _starts_the_working(step):
        return True
    # "2 adults + 3 children = $50" prices things.
    priced = _is_money(step.right[0]) and step.worded and not any(n.units for n in numbers)
    return priced and "+" in kinds and "*" not in kinds


def _starts_the_working(step: Step) -> bool:
    """As in "3 + 4 + 2 = 3 + 4 is 7, plus 2 is 9" and "6 * 78 = 6 * 70 = 420, and 48 more"."""
    whole, part = ([n.value for n in _numbers(side)] for side in (step.left, step.right))
    if len(part) < 2 or _kinds(step.right).strip("()") == "n|n":
        return False
    if step.goes_on and _kinds(step.left) == _kinds(step.right) and len(part) == 2:
        return all(new == old or _is_round(new) for new, old in zip(part, whole, strict=True))
    return part[0] == whole[0] if step.approximate else Counter(part) < Counter(whole)


def _is_round(value: Number) -> bool:
    return len(f"{float(value):f}".strip("0.")) == 1 and not 1 <= value < 10


def _is_a_span(step: Step, value: Number, claim: Number) -> bool:
    """As in "April 1-5 is 5 days", "9-5 is 8 hours", "3/15 is 2 weeks away", "2 * 3-5 = 6-10"."""
    kinds, (first, second, *_) = _kinds(step.left), (n.value for n in _numbers(step.left))
    timed = any(unit.dimension in ("time", "calendar") for unit in step.right[-1].units)
    if kinds == "n|n" and timed and first <= 12 and first < second <= 31 and claim >= 1:
        return True
    if kinds == "n-n" and timed and second < first <= 12 and claim == 12 - value:
        return True
    if kinds == "n-n" and first < second and (claim > second or claim == 1 - value):
        return True
    return _has_range(step.left) and (value < 0 <= claim or _has_range(step.right))


def _has_range(side: list[Token]) -> bool:
    """Whether it is a range, or a multiple of one."""
    kinds = _kinds(side)
    if not _RANGE.fullmatch(kinds):
        return False
    at = kinds.index("-")
    return side[at].tight and side[at - 1].value < side[at + 1].value


def _counts_an_unknown(step: Step, value: Number, claim: Number) -> bool:
    """As in "1,800 + 2 screens = 2,400" and "3 apples + 1 pear = 2 melons", which are algebra."""
    numbers, result = _numbers(step.left), step.right[-1]
    named = [number for number in numbers if number.noun and not number.units]
    if not named or not set(_kinds(step.left)) <= set("n+-"):
        return False
    if any(number.value > _COEFFICIENT for number in named):
        return False
    if len(named) == 1:
        return not result.noun and abs(Fraction(claim - value)) >= 2 * named[0].value
    nouns = {token.noun.removesuffix("s") for token in (*named, result)}
    return len(nouns) > len(numbers) and abs(Fraction(claim - value)) > 1


def _continental(token: Token) -> Number:
    """With the point between thousands and the comma before decimals, as in much of Europe."""
    if not (written := _CONTINENTAL.fullmatch(token.text)):
        return face_value(token)
    return token.value * 1000 if written[1].endswith(".") else Fraction(token.value, 1000)


def stated_remainder(step: Step) -> int | None:
    """Of a division of whole numbers, as in "17 / 5 = 3 remainder 2"."""
    whole = not any(token.decimals for token in step.left)
    stated = _REMAINDER.match(step.after) if _kinds(step.left) in ("n/n", "n|n") else None
    return int(stated[1]) if stated and whole else None


def _values(step: Step) -> Iterator[Number | None]:
    """All that the left side may mean."""
    left, numbers = step.left, _numbers(step.left)
    yield (value := evaluate(left))
    yield evaluate(left, FRACTIONS_FIRST)
    yield evaluate(left, DIVISION_LAST)
    yield evaluate(left, LEFT_TO_RIGHT)
    if left[0].kind == "-" and step.worded:  # A bullet.
        yield evaluate(left[1:])
    if value is not None and (step.dashed or (step.worded and step.right[0].kind == "-")):
        yield -value  # "4 fewer seconds * 30 = -120"
    yield from _parts(step)
    if shares := [number for number in numbers if number.percent]:
        if step.worded or step.right[-1].percent or shares == numbers or shares[-1].value == 100:
            yield evaluate(left, read=lambda token: token.value)
        if _kinds(left) in ("n+n", "n-n"):  # "50 + 10% = 55"
            change = face_value(left[2]) * (1 if left[1].kind == "+" else -1)
            yield face_value(left[0]) * (1 + change)
    if value is not None:
        yield from _converted(step, value)


def _parts(step: Step) -> Iterator[Number | None]:
    """The parts of the left side that the right may be meant for."""
    left, places = step.left, _outer_places(step.left, "+-")
    for at in places:
        rest = left[at + 1 :]
        is_last = at == places[-1]  # "270 - 19 * 2 = 38, so 232"
        is_new_sum = step.chained and left[at].kind == "+"  # "2 * 3 = 6 + 4 + 5 = 9"
        is_dash = step.worded and left[at].kind == "-" and not left[at].tight
        follows_dash = is_dash and all(left[p].tight for p in places if p > at)  # "8 cats - 2+6"
        follows_label = at == 1 and left[at].kind == "-"  # "Day 2 - 15 + 5 = 20"
        if len(_numbers(rest)) > 1 and (is_last or is_new_sum or follows_dash or follows_label):
            yield evaluate(rest)
    if places and step.goes_on and "*" in _kinds(step.right):  # "(3 + 2) * 4 + 1 = 5 * 4 = 20"
        yield evaluate(left[: places[0]])


def _outer_places(side: list[Token], operators: str) -> list[int]:
    """Where one of the operators stands between two operands, outside all brackets."""
    kinds = _kinds(side)
    return [
        at
        for at in range(1, len(kinds))
        if kinds[at] in operators
        and kinds[at - 1] in "n)"
        and kinds.count("(", 0, at) == kinds.count(")", 0, at)
    ]


def _converted(step: Step, value: Number) -> Iterator[Number | None]:
    """The left side in the right side's unit."""
    result, numbers = _numbers(step.right)[-1], _numbers(step.left)
    stated = [unit for number in numbers for unit in number.units]
    if stated:
        sizes: set[Number] = {result.size} if result.units else {1, *(u.size for u in stated)}
        yield from (_in_unit(step, size) for size in sizes)
    for unit in result.units:
        kindred = {each.size / unit.size for each in stated if each.dimension == unit.dimension}
        yield from (value * factor for factor in kindred)
        areas_and_volumes = {value * factor**power for factor in kindred for power in (2, 3)}
        # With no unit on the left to go by, only an exact match is believed.
        guesses = areas_and_volumes or {value * factor for factor in conversions(unit)}
        yield from (each for each in guesses if each == result.value or _is_near(step, each))


def _is_near(step: Step, guess: Number) -> bool:
    gap = abs(Fraction(guess - _numbers(step.right)[-1].value))
    return _is_rough(step) and gap <= _ROUGH * guess


def _in_other_units(step: Step, value: Number) -> Iterator[Number | None]:
    """As in "2 Stunden + 30 Minuten = 150 Minuten", where the units' names are not known."""
    result = step.right[-1]
    if not result.noun or result.units:
        return
    others = {number.noun for number in _numbers(step.left)} - {result.noun}
    for factor in UNNAMED_CONVERSIONS if others else ():
        for ratio in (factor, 1 / factor):
            yield value * ratio
            yield from (evaluate(step.left, read=partial(_scaled, noun, ratio)) for noun in others)


def _scaled(noun: str, ratio: Fraction, token: Token) -> Number:
    return face_value(token) * (ratio if token.noun == noun else 1)


def _claims(step: Step) -> Iterator[tuple[Number, Number]]:
    """All that the right side may mean, each with the unit of its last decimal place."""
    right, numbers = step.right, _numbers(step.right)
    if len(numbers) > 1:
        yield from _claims_of_a_sum(right)
        if _kinds(right).strip("-()") == "n|n" and not step.goes_on:
            return
    if spaced := _SPACED_THOUSANDS.match(step.after):
        yield int(spaced[0].replace(", ", "")), 0
    # In a running total such as "3 + 4 = 7 * 2 = 14", one number on the right is the result.
    for number in numbers:
        value = -number.value if right[0].kind == "-" and number is numbers[0] else number.value
        last_place = 0 if number.decimals is None else Fraction(1, 10**number.decimals)
        yield value, last_place
        if number.percent:
            yield Fraction(value, 100), Fraction(last_place, 100)
        if number.decimals == 3:  # A point between thousands, as in much of Europe.
            yield value * 1000, 0


def _claims_of_a_sum(right: list[Token]) -> Iterator[tuple[Number, Number]]:
    numbers = _numbers(right)
    decimals = max(number.decimals or 0 for number in numbers)
    for whole in (evaluate(right), evaluate(right, FRACTIONS_FIRST)):
        if whole is not None:
            yield whole, 0
            if set(_kinds(right)) <= set("n+-"):  # Its terms may be rounded.
                yield whole, Fraction(1, 10**decimals)
            elif decimals > 1:
                yield whole, abs(Fraction(whole, 10**decimals))
    if numbers[-1].percent and (points := evaluate(right, read=lambda token: token.value)):
        yield Fraction(points, 100), 0  # "(84 + 80) / 7 %"
    # "1 - 1/4 = 3/4 of 20" goes on from its result.
    starts = (evaluate(right[:at]) for at in _outer_places(right, "+-*"))
    yield from ((start, 0) for start in starts if start is not None)


def _inexactness(step: Step) -> Number:
    """The relative error that factors such as 0.33 and 3.14 bring, being rounded themselves."""
    if not set(_kinds(step.left)) & set("*/|^"):
        return 0
    result = _numbers(step.right)
    fine = _FINE if (result[0].decimals or 0) > 3 else 0
    return fine + sum(
        Fraction(1, 2 * 10**number.decimals) / number.value
        for number in _numbers(step.left) + (result if len(result) > 1 else [])
        if number.decimals
        and number.decimals + 2 * number.percent > 1
        and number.value * 10**number.decimals % 5
        and not _is_money(number)
    )


def _is_money(token: Token) -> bool:
    return any(unit.dimension == "money" for unit in token.units)


def _numbers(side: list[Token]) -> list[Token]:
    return [token for token in side if token.kind == NUMBER]


def _kinds(side: list[Token]) -> str:
    return "".join(token.kind for token in side)
