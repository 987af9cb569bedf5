"""The exact value of an expression."""

import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

from oodguard._scoring.checks.arithmetic.tokens import BAR, NUMBER, Number, Token

Precedence = Mapping[str, int]

_NEGATE = "~"
USUAL: Precedence = {"(": 0, "+": 1, "-": 1, "*": 2, "/": 2, BAR: 2, _NEGATE: 4, "^": 5}
FRACTIONS_FIRST: Precedence = {**USUAL, BAR: 3}
DIVISION_LAST: Precedence = {**USUAL, "*": 3}
LEFT_TO_RIGHT: Precedence = {**USUAL, "+": 2, "-": 2}

# A tower of powers must not stall the worker, and no reply works out so large a one.
_MOST_BITS = 1000


def _power(base: Number, exponent: Number) -> Number:
    bits = max(base.numerator.bit_length(), base.denominator.bit_length())
    if exponent.denominator != 1 or abs(exponent.numerator) * bits > _MOST_BITS:
        raise OverflowError
    return Fraction(base) ** int(exponent)


_OPERATIONS: Mapping[str, Callable[[Number, Number], Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": Fraction,
    BAR: Fraction,
    "^": _power,
}


def face_value(token: Token) -> Number:
    return Fraction(token.value, 100) if token.percent else token.value


def evaluate(
    tokens: Sequence[Token],
    precedence: Precedence = USUAL,
    read: Callable[[Token], Number] = face_value,
) -> Number | None:
    """Of a well-formed expression. None for a division by zero, a root or a huge power."""
    values: list[Number] = []
    waiting: list[str] = []

    def apply_down_to(level: int) -> None:
        while waiting and precedence[waiting[-1]] >= level:
            sign, right = waiting.pop(), values.pop()
            values.append(-right if sign == _NEGATE else _OPERATIONS[sign](values.pop(), right))

    previous = "("
    try:
        for token in tokens:
            kind = token.kind
            if kind == NUMBER:
                values.append(read(token))
            elif kind == ")":
                apply_down_to(1)
                waiting.pop()
            elif previous not in (NUMBER, ")"):
                waiting.append(_NEGATE if kind == "-" else kind)
            else:
                apply_down_to(precedence[kind] + (kind == "^"))
                waiting.append(kind)
            previous = kind
        apply_down_to(1)
    except (ZeroDivisionError, OverflowError):
        return None
    return values[0]
