"""The reply states a sum that is false, and lets it stand."""

import re
from collections.abc import Iterator
from decimal import Context
from itertools import islice

from oodguard._scoring.checks.arithmetic.notation import plain
from oodguard._scoring.checks.arithmetic.readings import correction, mixes_units, stated_remainder
from oodguard._scoring.checks.arithmetic.steps import Step, doubtful_steps, written
from oodguard._scoring.checks.arithmetic.tokens import NUMBER, Number, tokenize
from oodguard._scoring.checks.endings import ending
from oodguard._scoring.checks.retractions import is_taken_back
from oodguard._trace.records import Trace

# Some 40,000 tokens, which is more than reasoning models are usually allowed.
_LONGEST_READ = 150_000
# Each is a search of the text for its retraction, so this bounds the time.
_MOST_SUSPECTS = 10
_SENTENCE = 100
_LONGEST_SHOWN = 60

_OTHER_ARITHMETIC = re.compile(
    r"\bp?mod(?:ulo|ular)?\b|\bbase[- ](?:\$?\d|two|eight|sixteen)"
    r"|\b(?:binary|octal|hexadecimal|xor|bitwise|boolean algebra|finite field|floating.point)\b"
    r"|(?<!stack )\b(?:over|under)flow|\bwrap(?:s|ped)?.?around|\bGF\(\d",
    re.IGNORECASE,
)
_FIRST_ITEM = re.compile(r"(?:^|[a-z.:]|[.:] )1\. ")


def false_step(trace: Trace) -> str | None:
    """The first false step.

    >>> false_step(Trace(prompt="", reasoning="So 17 boxes × 23 pens = 381 pens."))
    '17 * 23 = 381 is false (391)'
    """
    # A reply that was not split into reasoning and answer has its working in the answer.
    text = "\n".join(part[:_LONGEST_READ] for part in (trace.reasoning, trace.answer) if part)
    prompt = trace.prompt[:_LONGEST_READ]
    ended_early = trace.status != "ok" or ending(trace)
    for step, value in islice(_suspects(text), _MOST_SUSPECTS):
        if _OTHER_ARITHMETIC.search(text) or _OTHER_ARITHMETIC.search(prompt):
            return None
        if (text.endswith(step.after) and ended_early) or _runs_into_next_item(step, text):
            continue
        if not (
            _carries_on(step, value, text)
            or is_taken_back(step, value, text)
            or _is_quoted(step, prompt)
        ):
            return _message(step, value)
    return None


def _suspects(text: str) -> Iterator[tuple[Step, Number]]:
    return (
        (step, value) for step in doubtful_steps(text) if (value := correction(step)) is not None
    )


def _runs_into_next_item(step: Step, text: str) -> bool:
    """Where a list has lost its line breaks, "1. 4 * 18 = 722. Then" has 72 as its result."""
    item = step.after[-1]
    if item not in "23456789" or not text[step.end :].lstrip().startswith(f"{step.after}. "):
        return False
    line = text[: step.end].rpartition("\n")[2]
    return f"{int(item) - 1}. " in line and _FIRST_ITEM.search(line) is not None


def _carries_on(step: Step, value: Number, text: str) -> bool:
    """Whether it changes the last result, as in "That makes 140. Next stop: -50 + 100 = 190"."""
    if step.left[0].kind != "-" or len(step.right) > 1:
        return False
    earlier = tokenize(plain(text[max(0, step.start - _SENTENCE) : step.start]))
    return any(t.kind == NUMBER and t.value + value == step.right[0].value for t in earlier)


def _is_quoted(step: Step, prompt: str) -> bool:
    return any(
        (each.left, each.right) == (step.left, step.right) for each in doubtful_steps(prompt)
    )


def _message(step: Step, value: Number) -> str:
    left, right = (written(side, with_units=mixes_units(step)) for side in (step.left, step.right))
    truth = _decimal(value)
    if (remainder := stated_remainder(step)) is not None:
        right += f" remainder {remainder}"
        truth = "{} remainder {}".format(*divmod(step.left[0].value, step.left[-1].value))
    elif step.right[-1].percent and value < 1:
        truth = f"{_decimal(value * 100)}%"
    return f"{_shortened(left)} = {_shortened(right)} is false ({_shortened(truth)})"


def _decimal(value: Number) -> str:
    digits = 24 if 10**12 % value.denominator == 0 else len(str(abs(int(value)))[:18]) + 4
    number = Context(prec=digits).divide(value.numerator, value.denominator)
    return f"{number:f}" if abs(number.adjusted()) < 24 else f"{number:.6e}"


def _shortened(side: str) -> str:
    return side if len(side) <= _LONGEST_SHOWN else f"…{side[1 - _LONGEST_SHOWN :]}"
