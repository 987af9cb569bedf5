"""The reasoning axis: did the model think differently than it does for similar prompts?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from oodguard._scoring.axes.base import Reading, Signal
from oodguard._scoring.axes.shapes import shares
from oodguard._scoring.axes.usual import Expectation, counted
from oodguard._scoring.prompts.query import Query
from oodguard._scoring.text.words import both_ends, word_count, words
from oodguard._trace.records import AxisName, Trace

_ByKind = Mapping[str, list[float]]

_TEXTS = ("raw", "summary")
_FEATURES = {
    "raw": "reasoning_words",
    "summary": "reasoning_words",
    "tokens": "reasoning_tokens",
    "answer": "answer_words",
}
_MAKEUP = {
    "upper_share": "capitals",
    "digit_share": "digits",
    "symbol_share": "symbols",
    "space_share": "spaces",
    "line_share": "line breaks",
    "non_ascii_share": "non-ASCII characters",
}


@dataclass(frozen=True, eq=False)
class ReasoningAxis:
    """Like is compared with like: raw text, summaries and token counts each have their own norm."""

    name: ClassVar[AxisName] = "reasoning"
    signals: ClassVar[dict[str, Signal]] = {
        "short_reasoning": Signal(0.3, strays=0.01),
        "long_reasoning": Signal(0.3, weight=0.5),
        "repetitive_reasoning": Signal(0.5, weight=0.2),
        "odd_reasoning": Signal(0.5, weight=0.2),
    }

    lengths: dict[str, Expectation]
    """By what is counted: `raw`, `tokens`, `summary` or `answer`."""
    styles: dict[str, Expectation]
    """By kind of text: its repetition, and then its make-up."""

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self:
        counts = [_counts(query.trace) for query in queries]
        lengths, styles = {}, {}
        for kind in ("raw", "tokens", "summary", "answer"):
            logs = [[math.log1p(row[kind])] if kind in row else None for row in counts]
            varied = any(row.get(kind) for row in counts)
            if varied and (length := Expectation.fit(queries, logs, resolution=0.05)):
                lengths[kind] = length
        for kind in _TEXTS:
            found = [
                _style(q.trace) if kind in row else None
                for q, row in zip(queries, counts, strict=True)
            ]
            if style := Expectation.fit(queries, found, resolution=0.02):
                styles[kind] = style
        return cls(lengths, styles)

    def measure(self, queries: Sequence[Query]) -> list[Reading]:
        counts = [_counts(query.trace) for query in queries]
        logs = [{kind: [math.log1p(count)] for kind, count in row.items()} for row in counts]
        styles = [
            {kind: _style(query.trace) for kind in _TEXTS if kind in row}
            for query, row in zip(queries, counts, strict=True)
        ]
        by_length = _deviations(self.lengths, queries, logs)
        by_style = _deviations(self.styles, queries, styles)
        return [*map(self._read, counts, styles, by_length, by_style)]

    def _read(
        self, counts: dict[str, float], styles: _ByKind, by_length: _ByKind, by_style: _ByKind
    ) -> Reading:
        signals: dict[str, float] = {}
        features = {_FEATURES[kind]: count for kind, count in counts.items()}
        if counts and (kind := self._length_kind(counts)):
            (deviation,) = by_length[kind]
            signals |= {"short_reasoning": -deviation, "long_reasoning": deviation}
            features["reasoning_length_z"] = deviation
        for kind, style in styles.items():
            features["reasoning_repetition"] = style[0] ** 2
            if kind in by_style:
                repetition, *makeup = by_style[kind]
                signals["repetitive_reasoning"] = repetition
                signals["odd_reasoning"] = math.hypot(*makeup)
        if "answer" in by_length:
            (features["answer_length_z"],) = by_length["answer"]
        return Reading(signals, features)

    def explain(self, query: Query, code: str) -> str:
        counts = _counts(query.trace)
        if code in ("short_reasoning", "long_reasoning") and (kind := self._length_kind(counts)):
            length = counted(counts[kind], "token" if kind == "tokens" else "word")
            usual = self.lengths[kind].usual_count(query)
            return f"{length} of reasoning; similar prompts get {usual}"
        style, norm = _style(query.trace), self.styles[query.trace.reasoning_kind]
        (expected,) = norm.predict([query])[0].clip(0)
        (deviations,) = norm.deviations([query], [style])
        if code == "repetitive_reasoning":
            return (
                f"{style[0] ** 2:.0%} of the reasoning repeats itself; "
                f"for similar prompts about {expected[0] ** 2:.0%} does"
            )
        place, noun = max(enumerate(_MAKEUP.values(), 1), key=lambda each: abs(deviations[each[0]]))
        return (
            f"the reasoning is built differently: {style[place] ** 2:.1%} {noun}; "
            f"similar prompts get about {expected[place] ** 2:.1%}"
        )

    def _length_kind(self, counts: dict[str, float]) -> str | None:
        """The best measure of the reasoning's length that both the trace and the baseline have."""
        kinds = ("raw", "tokens", "summary")
        return next((kind for kind in kinds if kind in counts and kind in self.lengths), None)


def _deviations(
    norms: Mapping[str, Expectation], queries: Sequence[Query], measured: Sequence[_ByKind]
) -> Sequence[_ByKind]:
    """For each query, from the norm of each kind that it has been measured in."""
    found: list[dict[str, list[float]]] = [{} for _ in queries]
    for kind, norm in norms.items():
        rows = [row for row, kinds in enumerate(measured) if kind in kinds]
        values = norm.deviations([queries[r] for r in rows], [measured[r][kind] for r in rows])
        for row, deviations in zip(rows, values, strict=True):
            found[row][kind] = deviations
    return found


def _counts(trace: Trace) -> dict[str, float]:
    """The lengths that are known. Reasoning that was not captured has none: it is not short."""
    counts: dict[str, float] = {}
    if trace.status != "ok":
        return counts
    if trace.reasoning is not None and trace.reasoning_kind in _TEXTS:
        counts[trace.reasoning_kind] = word_count(trace.reasoning)
    # Some servers report 0 tokens beside reasoning that they did not count.
    tokens = trace.reasoning_tokens
    if tokens is not None and (tokens > 0 or trace.reasoning_kind == "none"):
        counts["tokens"] = float(min(max(tokens, 0), 10**12))
    if trace.answer is not None and (trace.answer or not trace.tool_calls):
        counts["answer"] = word_count(trace.answer)
    return counts


def _style(trace: Trace) -> list[float]:
    """Square roots of shares, which vary about as much whether they are small or large."""
    text = both_ends(trace.reasoning or "", 8_000)
    said = words(text)
    triples = len(said) - 2
    distinct = len(set(zip(said, said[1:], said[2:], strict=False)))
    mix = shares(text)
    repetition = 1 - distinct / triples if triples > 0 else 0.0
    return [math.sqrt(share) for share in (repetition, *(mix[name] for name in _MAKEUP))]
