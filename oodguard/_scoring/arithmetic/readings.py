"""Whether a step holds. Sums are written loosely, so one fair reading that is true is enough."""

import re
from collections.abc import Iterator
from fractions import Fraction

from oodguard._scoring.arithmetic.evaluation import (
    FRACTIONS_FIRST,
    LEFT_TO_RIGHT,
    evaluate,
    face_value,
)
from oodguard._scoring.arithmetic.steps import Step
from oodguard._scoring.arithmetic.tokens import NUMBER, Number, Token
from oodguard._scoring.arithmetic.units import conversions

_ROUGH = Fraction(1, 10)
_SAYS_ROUGH = re.compile(r"approx|\brough|\bround|\bor so\b|\bnearest", re.IGNORECASE)
_REMAINDER = re.compile(
    r"\d+,? ?(?:with )?(?:a )?(?:remainder|rem|[rR])(?: of)? ?(\d{1,30})(?![./]?\d)"
)


def correction(step: Step) -> Number | None:
    """What the left side really comes to, if the step is false."""
    value, claim = evaluate(step.left), evaluate(step.right)
    if value is None or claim is None or value == claim or _is_no_sum(step, claim):
        return None
    if (remainder := stated_remainder(step)) is not None:
        dividend, _, divisor = step.left
        return None if claim * divisor.value + remainder == dividend.value else value
    slack = _ROUGH if step.approximate or _SAYS_ROUGH.search(step.after) else _inexactness(step)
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
    smallest = evaluate(step.left, read=lambda token: face_value(token) * token.size)
    return None if smallest is None else Fraction(smallest, size)


def _is_no_sum(step: Step, claim: Number) -> bool:
    kinds, numbers = _kinds(step.left), _numbers(step.left)
    first, second = numbers[:2]
    # "2/5 = 40 pupils" says what a share stands for.
    if kinds.strip("()") == "n|n" and first.value < second.value <= 12 and claim >= 2:
        return not step.right[-1].percent
    # "Days 1-5 = 100" names a range.
    if kinds == "n-n" and first.value < second.value and claim > second.value:
        return True
    # "2 adults + 3 children = $50" prices things.
    priced = _is_money(step.right[0]) and step.worded and not any(n.units for n in numbers)
    return priced and "+" in kinds and "*" not in kinds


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
    yield evaluate(left, LEFT_TO_RIGHT)
    if left[0].kind == "-" and step.worded:  # A bullet.
        yield evaluate(left[1:])
    if step.chained and "(" not in _kinds(left):  # "2 * 3 = 6 + 4 * 5 = 20" is two sums.
        yield from (evaluate(left[at + 1 :]) for at, t in enumerate(left[:-2]) if t.kind == "+")
    if shares := [number for number in numbers if number.percent]:
        if step.right[-1].percent or shares == numbers or shares[-1].value == 100:
            yield evaluate(left, read=lambda token: token.value)
        if _kinds(left) in ("n+n", "n-n"):  # "50 + 10% = 55"
            change = face_value(left[2]) * (1 if left[1].kind == "+" else -1)
            yield face_value(left[0]) * (1 + change)
    if value is not None:
        yield from _converted(step, value)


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
        if not kindred:  # With no unit on the left to go by, only an exact match is believed.
            yield from {value * factor for factor in conversions(unit)} & {result.value}


def _claims(step: Step) -> Iterator[tuple[Number, Number]]:
    """All that the right side may mean, each with the unit of its last decimal place."""
    right, numbers = step.right, _numbers(step.right)
    if len(numbers) > 1:
        decimals = max(number.decimals or 0 for number in numbers)
        for whole in (evaluate(right), evaluate(right, FRACTIONS_FIRST)):
            if whole is not None:
                yield whole, 0
                if set(_kinds(right)) <= set("n+-"):  # Its terms may be rounded.
                    yield whole, Fraction(1, 10**decimals)
                elif decimals > 1:
                    yield whole, abs(Fraction(whole, 10**decimals))
        if _kinds(right).strip("-()") == "n|n":
            return
    # In a running total such as "3 + 4 = 7 * 2 = 14", one number on the right is the result.
    for number in numbers:
        value = -number.value if right[0].kind == "-" and number is numbers[0] else number.value
        last_place = 0 if number.decimals is None else Fraction(1, 10**number.decimals)
        yield value, last_place
        if number.percent:
            yield Fraction(value, 100), Fraction(last_place, 100)
        if number.decimals == 3:  # A point between thousands, as in much of Europe.
            yield value * 1000, 0


def _inexactness(step: Step) -> Number:
    """The relative error that factors such as 0.33 and 3.14 bring, being rounded themselves."""
    if not set(_kinds(step.left)) & set("*/|^"):
        return 0
    return sum(
        Fraction(1, 2 * 10**number.decimals) / number.value
        for number in _numbers(step.left)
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
