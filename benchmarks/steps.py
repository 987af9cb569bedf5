"""The step check: false alarms on people's solutions, planted errors found, and real traces."""

import re
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from operator import add, mul, sub, truediv
from random import Random

from benchmarks.data import rows
from benchmarks.table import Row, print_table
from oodguard._scoring.checks.registry import CHECKS
from oodguard._trace.records import Trace

# Gold solutions whose flagged step really is false as written. Model-labelled.
REAL_ERRORS = frozenset(
    f"gsm8k/{split}/{number}"
    for split, numbers in {
        "train": "167 168 198 224 502 1817 3002 3334 3409 3859 4691 4973 5350 5781 6001 6157 6256 "
        "6700 6713 6760 6812 6842 7178 7444",
        "test": "501 598 1024",
    }.items()
    for number in numbers.split()
)
# The same for long_reasoning, by the row's place in the file. Model-labelled, each in its context.
REAL_SLIPS = frozenset({451, 611, 1452, 1545, 1720, 1841, 1942, 1994, 2015})

_ANNOTATION = re.compile(r"<<[^<>]*>>")
# GSM8K's own annotations mark the results, so the planting owes nothing to the parser under test.
_RESULT = re.compile(r"<<[^<>=]*\d[-+*/][^<>=]*=[^<>]*>>(\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)")
_NUMBER = r"\$?(\d+(?:,\d{3})*(?:\.\d+)?)"
_PLAIN_SUM = re.compile(
    rf"(?:(?<=[a-z:,.] )|(?<=\n)){_NUMBER} ?([-+*×/]) ?{_NUMBER} ?= ?{_NUMBER}"
    r"(?=[.,]?\s+[^-+*×/=\d])"
)
_OPERATIONS = {"+": add, "-": sub, "*": mul, "×": mul, "/": truediv}


def check(row: dict[str, str], solution: str) -> str | None:
    trace = Trace(prompt=row["prompt"], reasoning=_ANNOTATION.sub("", solution))
    return CHECKS["false_step"](trace)


def with_planted_error(solution: str, rng: Random) -> str | None:
    if not (results := list(_RESULT.finditer(solution))):
        return None
    result = rng.choice(results)
    return solution[: result.start(1)] + _slip(result[1], rng) + solution[result.end(1) :]


def _slip(result: str, rng: Random) -> str:
    """Off by 1 to 10, by 10% to 50%, by a factor of ten, or in one digit."""
    written = result.replace(",", "")
    right = wrong = Decimal(written)
    while wrong == right or wrong < 0:
        place = rng.choice([at for at, digit in enumerate(written) if digit != "."])
        slips = (
            right + rng.choice((-1, 1)) * rng.randint(1, 10),
            (right * (100 + rng.choice((-1, 1)) * rng.randint(10, 50)) / 100).quantize(right),
            right * 10,
            Decimal(f"{written[:place]}{rng.randrange(10)}{written[place + 1 :]}"),
        )
        wrong = rng.choice(slips)
    return f"{wrong:,f}" if "," in result else f"{wrong:f}"


def planted_in_trace(text: str, rng: Random) -> tuple[str, str] | None:
    """The trace with one true sum's result changed: there alone, and from there on."""
    sums = [found for found in _PLAIN_SUM.finditer(text) if _holds(*found.groups())]
    if not sums:
        return None
    found = rng.choice(sums)
    head, wrong, rest = text[: found.start(4)], _slip(found[4], rng), text[found.end(4) :]
    carried = re.sub(rf"(?<![\d.,]){re.escape(found[4])}(?![.,]?\d)", wrong, rest)
    return head + wrong + rest, head + wrong + carried


def _holds(left: str, sign: str, right: str, result: str) -> bool:
    one, other, claim = (Fraction(number.replace(",", "")) for number in (left, right, result))
    return other != 0 and bool(_OPERATIONS[sign](one, other) == claim)


def on_gold_solutions() -> Iterator[Row]:
    gold, rng = rows("gsm8k"), Random(0)
    fired = {row["id"]: said for row in gold if (said := check(row, row["gold_reasoning"]))}
    figure = f"{len(fired)} of {len(gold):,} ({len(fired) / len(gold):.2%})"
    yield Row("gsm8k: gold solutions flagged, with their real errors", figure)
    alarms = len(fired.keys() - REAL_ERRORS)
    share = alarms / len(gold)
    yield Row(
        "gsm8k: without the real errors", f"{alarms} ({share:.2%})", "<= 0.3%", share <= 0.003
    )
    found = [
        check(row, planted) is not None
        for row in gold
        if row["id"] not in fired and (planted := with_planted_error(row["gold_reasoning"], rng))
    ]
    share = sum(found) / len(found)
    yield Row(
        "gsm8k: planted errors found", f"{share:.1%} of {len(found):,}", ">= 90%", share >= 0.9
    )
    for name, said in fired.items():
        label = "real error (model-labelled)" if name in REAL_ERRORS else "false alarm"
        yield Row(f"{name}: {label}", f"`{said}`")


def on_long_reasoning() -> Iterator[Row]:
    traces = [Trace(prompt=r["prompt"], reasoning=r["response"]) for r in rows("long_reasoning")]
    fired = {at: said for at, trace in enumerate(traces) if (said := CHECKS["false_step"](trace))}
    real = len(fired.keys() & REAL_SLIPS)
    figure = f"{real} of {len(fired)}, in {len(traces):,} traces"
    yield Row("findings that are real errors", figure, ">= 80%", real >= 0.8 * len(fired) > 0)
    rng = Random(0)
    found = [
        [CHECKS["false_step"](replace(trace, reasoning=text)) is not None for text in planted]
        for at, trace in enumerate(traces)
        if at not in fired and (planted := planted_in_trace(trace.reasoning or "", rng))
    ]
    once, carried = (sum(column) / len(found) for column in zip(*found, strict=True))
    figure = f"{carried:.1%} of {len(found):,}"
    yield Row("planted errors found, where the trace keeps them", figure, ">= 90%", carried >= 0.9)
    yield Row("planted errors found, where it goes on with the right value", f"{once:.1%}")
    for at, said in fired.items():
        label = "real error (model-labelled)" if at in REAL_SLIPS else "false alarm"
        yield Row(f"row {at}: {label}", f"`{said}`")


def on_recorded_traces() -> Iterator[Row]:
    traces = [Trace.from_dict(row) for row in rows("zeroeval")]
    start = time.process_time()
    fired = [trace for trace in traces if CHECKS["false_step"](trace)]
    microseconds = (time.process_time() - start) / len(traces) * 1e6
    for model in ("all", *sorted({str(trace.model) for trace in traces})):
        own, every = ([t for t in ts if model in ("all", t.model)] for ts in (fired, traces))
        figure = f"{len(own):,} flagged, {_wrong(own):.0%} wrong ({_wrong(every):.0%} of all are)"
        yield Row(f"zeroeval, {model}: `false_step`", figure)
    yield Row("zeroeval: `false_step` on one trace", f"{microseconds:.0f} µs")


def on_swapped_answers() -> Iterator[Row]:
    """Recorded reasoning, with its own whole-number answer and with one that is off by 2 to 9."""
    rng = Random(0)
    traces = [Trace.from_dict(row) for row in rows("zeroeval")]
    fired = sum(CHECKS["contradiction"](trace) is not None for trace in traces)
    yield Row("zeroeval: `contradiction` as recorded", f"{fired} of {len(traces):,}")
    swapped = [
        replace(trace, answer=str(int(trace.answer) + rng.randint(2, 9)))
        for trace in traces
        if trace.answer and trace.answer.isdecimal()
    ]
    share = sum(CHECKS["contradiction"](trace) is not None for trace in swapped) / len(swapped)
    yield Row(
        "zeroeval: `contradiction` with the answer changed", f"{share:.0%} of {len(swapped):,}"
    )


def _wrong(traces: list[Trace]) -> float:
    return sum(not trace.correct for trace in traces) / max(len(traces), 1)


def main() -> None:
    met = print_table("Step check on people's solutions", on_gold_solutions())
    met &= print_table("Step check on reasoning models (long_reasoning)", on_long_reasoning())
    print_table("Step check on models' traces", chain(on_recorded_traces(), on_swapped_answers()))
    sys.exit(not met)


if __name__ == "__main__":
    main()
