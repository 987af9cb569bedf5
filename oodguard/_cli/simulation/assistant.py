"""The simulated model: it reasons, answers, and is wrong at a known rate."""

from collections.abc import Mapping
from dataclasses import dataclass
from random import Random
from typing import Literal

from oodguard._cli.simulation.phrases import Intent, say, wording
from oodguard._cli.simulation.sums import Numbers, work_out, work_out_wrongly

Effort = Literal["full", "collapsed", "none"]

# The chance of a wrong answer on usual traffic. Sums need the reasoning; look-ups hardly do.
_ERROR_ON_SUMS: dict[Effort, float] = {"full": 0.05, "none": 0.45, "collapsed": 0.35}
_ERROR_ON_LOOK_UPS: dict[Effort, float] = {"full": 0.04, "none": 0.04, "collapsed": 0.12}


@dataclass(frozen=True, slots=True)
class Reply:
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
) -> Reply:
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
    return Reply(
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
