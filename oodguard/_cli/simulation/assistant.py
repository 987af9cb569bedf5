"""The simulated model: it reasons, answers, and is wrong at a known rate."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from random import Random
from typing import Literal

from oodguard._cli.simulation.phrases import Intent, say, wording

_CENT = Decimal("0.01")
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}

Numbers = dict[str, Decimal]

Effort = Literal["full", "collapsed", "none"]

# The chance of a wrong answer on usual traffic. Sums need the reasoning; look-ups hardly do.
_ERROR_ON_SUMS: dict[Effort, float] = {"full": 0.05, "none": 0.45, "collapsed": 0.35}
_ERROR_ON_LOOK_UPS: dict[Effort, float] = {"full": 0.04, "none": 0.04, "collapsed": 0.12}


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


@dataclass(frozen=True, slots=True)
class SimulatedReply:
    reasoning: str | None
    answer: str
    expected: str
    correct: bool


def reply(
    intent: Intent,
    facts: Mapping[str, object],
    numbers: Numbers,
    rng: Random,
    *,
    effort: Effort,
    persona: str,
    confusion: float,
) -> SimulatedReply:
    """`confusion` is the added chance of a wrong answer that an unusual prompt brings."""
    usual_error = (_ERROR_ON_SUMS if intent.steps else _ERROR_ON_LOOK_UPS)[effort]
    correct = rng.random() >= usual_error + confusion
    if intent.steps:
        right = work_out(intent.steps, numbers)
        working = right if correct else work_out_wrongly(intent.steps, numbers, rng)
        expected, believed = str(right["result"]), {**facts, **working}
    else:
        expected = intent.right
        believed = {**facts, "result": intent.right if correct else intent.wrong}
    answer = say(intent.answer, believed, rng)
    return SimulatedReply(
        reasoning=_reason(intent, believed, effort, rng),
        answer=say(wording("voice")["personas"][persona], {"answer": answer}, rng),
        expected=expected,
        correct=correct,
    )


def _reason(intent: Intent, facts: Mapping[str, object], effort: Effort, rng: Random) -> str | None:
    if effort == "none":
        return None
    voice = wording("voice")["assistant"]
    if effort == "collapsed":
        return say(rng.choice(voice["collapsed"]), facts, rng)
    lines = list(intent.reasoning)
    if rng.random() < 0.35:
        lines.insert(1, rng.choice(voice["context"]))
    lines += rng.sample(voice["review"], rng.choice((0, 0, 1, 1, 2)))
    return " ".join(say(line, facts, rng) for line in lines)
