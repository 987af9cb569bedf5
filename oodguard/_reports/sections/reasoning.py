"""How long the reasoning was."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from oodguard._core.documents.blocks import (
    Bar,
    Bars,
    Block,
    Figure,
    Figures,
    Section,
    Sentence,
    Takeaway,
)
from oodguard._core.scored import Scored
from oodguard._reports.scope import LEAST_SCORED, ReportScope, ratio
from oodguard._scoring.text.words import word_count
from oodguard._trace.records import Trace

# A length that grows or shrinks by this factor is reported.
_STRIKING = 2

_mean_words = ratio("reasoning_words", "with_reasoning")


def section(scope: ReportScope) -> Section | None:
    if not scope.this["scored"]:
        return None
    shown = scope.figure("Traces that show it", ratio("with_reasoning", "scored"), "share")
    blocks: tuple[Block, ...]
    if scope.this["with_reasoning"] or scope.last["with_reasoning"]:
        figures = Figures.keyed(
            mean_reasoning_words=scope.figure("Mean words of reasoning", _mean_words),
            median_reasoning_words=_median(scope, "Median words", _words),
            reasoning_rate=shown,
        )
        blocks = figures, Bars("Mean words by day", tuple(map(_marked, scope.by_day(_mean_words))))
    elif (tokens := _median(scope, "Median reasoning tokens", lambda t: t.reasoning_tokens)).value:
        # Where a provider hides the reasoning, its count of tokens is all there is.
        blocks = (Figures.keyed(median_reasoning_tokens=tokens, reasoning_rate=shown),)
    else:
        blocks = (Sentence("No reasoning was recorded."),)
    return Section("reasoning", "Reasoning length", blocks, tuple(_findings(scope)))


def _words(trace: Trace) -> int:
    return round(word_count(trace.reasoning or ""))


def _median(scope: ReportScope, label: str, length: Callable[[Trace], int | None]) -> Figure:
    def of(sample: Sequence[Scored]) -> float | None:
        lengths = [n for each in sample if each.trace.status == "ok" and (n := length(each.trace))]
        return statistics.median(lengths) if lengths else None

    return Figure(label, of(scope.sample), of(scope.last_sample))


def _striking(this: float | None, last: float | None) -> bool:
    return max(this / last, last / this) >= _STRIKING if this and last else False


def _marked(bar: Bar) -> Bar:
    return replace(bar, tone="warning") if _striking(bar.value, bar.previous) else bar


def _findings(scope: ReportScope) -> Iterator[Takeaway]:
    this, last = _mean_words(scope.this), _mean_words(scope.last)
    enough = min(scope.this["with_reasoning"], scope.last["with_reasoning"]) >= LEAST_SCORED
    if enough and _striking(this, last):
        text = f"Reasoning averaged {this:,.0f} words, against {last:,.0f} {scope.span.last}."
        yield Takeaway("changed", text)
