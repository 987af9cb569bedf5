"""The arithmetic behind a question, done right or with a believable mistake."""

import operator
from collections.abc import Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal
from random import Random

from oodguard._cli.simulation.phrases import Intent

_CENT = Decimal("0.01")
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}

Numbers = dict[str, Decimal]


def draw_numbers(intent: Intent, rng: Random) -> Numbers:
    def draw(low: float, high: float) -> Decimal:
        if isinstance(low, int):
            return Decimal(rng.randint(low, int(high)))
        return rng.randrange(int(low), int(high)) + rng.choice((0, 25, 50, 95, 99)) * _CENT

    return {name: draw(*limits) for name, limits in intent.numbers.items()}


def work_out(steps: Sequence[str], given: Mapping[str, Decimal]) -> Numbers:
    """The given numbers, each step's value, and the last of those again as `result`.

    >>> work_out(["total = a * b"], {"a": Decimal(3), "b": Decimal("1.50")})["result"]
    Decimal('4.50')
    """
    numbers = dict(given)
    for step in steps:
        name, _, left, sign, right = step.split()
        value = _OPERATIONS[sign](numbers[left], numbers[right])
        if value != value.to_integral_value():
            value = value.quantize(_CENT, ROUND_HALF_UP)
        numbers[name] = numbers["result"] = value
    return numbers


def work_out_wrongly(steps: Sequence[str], given: Mapping[str, Decimal], rng: Random) -> Numbers:
    """Either sound sums on a misread number, or a false last step."""
    right = work_out(steps, given)
    misread = next(iter(given))
    fluent = work_out(steps, {**given, misread: given[misread] + 1})
    if rng.random() < 0.5 and fluent["result"] != right["result"]:
        return fluent
    slipped = right["result"] + rng.choice((1, 2, 10))
    return right | {steps[-1].split()[0]: slipped, "result": slipped}
