"""How long the reasoning and the answer are, beside what similar prompts get.

Raw text, token counts and summaries are never compared with each other. Reasoning that was not
captured is not short: it has *vanished* only where the trace proves it, and is otherwise *lost*.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oodguard._scoring.measures.base import Measure, Scoring, Signal, completed, replied
from oodguard._scoring.measures.expectation import Expectation
from oodguard._scoring.measures.prose import reply_of
from oodguard._scoring.measures.table import Columns, Floats
from oodguard._scoring.prompts.query import Query
from oodguard._scoring.text.words import counted, estimated_tokens, span, word_count
from oodguard._trace.records import Trace

COLLAPSED = math.log(3)
"""A `reasoning_ratio` below minus this, a third of the usual length, is more than a terse reply."""
VANISHED = -10.0
"""The `reasoning_ratio` of a reply that is known to have had no reasoning: below any real one."""

# The ways to size reasoning, best first. The first that the trace and the baseline share is used.
_KINDS = ("raw", "tokens", "summary")
_SIZES = (*_KINDS, "answer", "visible", "reasoned")
_WORDS_A_TOKEN = 0.75  # As in English.
# Twice an English word, so that characters decide only for a text with few spaces, such as JSON.
_MOST_CHARACTERS_A_WORD = 12
# In words, added to an answer's length so that "7" against "It is 7" is no change of length.
_ANSWER_SLACK = 3
# Under a half, so that reasoning is still due where an app asks for it on every other call.
_DUE = 0.35
# Lengths within about 5% are alike, even where the baseline's never vary.
_RESOLUTION = 0.05


@dataclass(frozen=True, eq=False)
class Lengths:
    norms: dict[str, Expectation]
    """For each of `_SIZES` that the baseline has enough of."""
    trusts_zero: bool
    """Some servers report no reasoning tokens for every reply, whatever it holds."""

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self:
        norms = {}
        for name, values in _sizes([*map(reply_of, queries)]).items():
            known = np.flatnonzero(~np.isnan(values)).tolist()
            if norm := Expectation.fit([queries[row] for row in known], values[known]):
                norms[name] = norm
        return cls(
            norms,
            not any(q.trace.reasoning_tokens == 0 and reasoning_text(q.trace) for q in queries),
        )

    def measure(self, queries: Sequence[Query]) -> Columns:
        """A `_ratio` is the log of a length over the expected one; a `_z`, in deviations."""
        traces = [*map(reply_of, queries)]
        sizes = _sizes(traces)
        expected, spread = self._predict(queries)
        ratio = z = z_of_none = usual = np.full(len(queries), np.nan)
        for kind in _KINDS:
            departure = sizes[kind] - expected[kind]
            is_empty = np.array([_is_empty(trace, kind) for trace in traces])
            ratio, z = _or(ratio, departure), _or(z, departure / spread[kind])
            z_of_none = _or(z_of_none, np.where(is_empty, -expected[kind] / spread[kind], np.nan))
            usual = _or(usual, np.exp(expected[kind]))

        # Reasoning that now arrives inside the answer has not gone.
        moved = np.exp(sizes["answer"]) - np.exp(expected["answer"]) > usual / 2
        due = expected["reasoned"] > _DUE
        vanished = due & ~moved & np.array([*map(self._proves_no_reasoning, traces)], np.bool_)
        comparable = np.array(
            [t.reasoning_kind in self.norms and bool(reasoning_text(t)) for t in traces]
        )
        hidden = (expected["visible"] > _DUE) & ~comparable
        lost = due & ~vanished & (hidden | np.isnan(ratio))
        # Prose that leads up to no verdict is all there, and only cannot be divided.
        undivided = moved & np.array(["verdict_at" in query.columns for query in queries])
        answer_ratio = sizes["answer"] - expected["answer"]
        return {
            "reasoning_ratio": np.where(vanished, VANISHED, ratio),
            "reasoning_length_z": np.where(vanished, z_of_none, z),
            "reasoning_lost": np.where(due, lost & ~undivided, np.nan),
            "reasoning_comparable": np.where(comparable, 1, np.nan),
            "answer_ratio": np.where(lost & moved, np.nan, answer_ratio),
            "answer_length_z": answer_ratio / spread["answer"],
            **_counts(traces),
        }

    def explain(self, query: Query) -> str:
        sizes = _sizes([trace := reply_of(query)])
        known = [kind for kind in _KINDS if kind in self.norms]
        sized = [kind for kind in known if not np.isnan(sizes[kind][0])]
        kind, *_ = sized or [kind for kind in known if _is_empty(trace, kind)]
        noun, count, words = "word", word_count(reasoning_text(trace)), 1.0
        if kind == "tokens":
            noun, count, words = "token", _tokens(trace), _WORDS_A_TOKEN
        expected, spread = self.norms[kind].predict_one([query], _RESOLUTION)
        low, high = np.exp(np.r_[expected - 2 * spread, expected + 2 * spread]) / words
        return f"{counted(count, noun)} of reasoning; similar prompts get {span(low, high)}"

    def _predict(self, queries: Sequence[Query]) -> tuple[dict[str, Floats], dict[str, Floats]]:
        expected = dict.fromkeys(_SIZES, np.full(len(queries), np.nan))
        spread = dict(expected)
        for name, norm in self.norms.items():
            expected[name], spread[name] = norm.predict_one(queries, _RESOLUTION)
        return expected, spread

    def _proves_no_reasoning(self, trace: Trace) -> bool:
        """Absence proves nothing: it takes an empty text, or token counts that leave no room."""
        if reasoning_text(trace) or trace.reasoning_tokens or trace.reasoning_kind == "hidden":
            return False
        if trace.output_tokens and trace.answer is not None and not trace.tool_calls:
            # Twice the estimate and more, since digits, code and rare scripts take more tokens.
            return trace.output_tokens <= 10 + 2 * estimated_tokens(trace.answer)
        return trace.reasoning is not None or (self.trusts_zero and trace.reasoning_tokens == 0)


def has_comparable_reasoning(query: Query) -> bool:
    """Whether it has text of a kind that the baseline has. A new summary is no change of style."""
    return "reasoning_comparable" in query.columns


def _sizes(traces: Sequence[Trace]) -> dict[str, Floats]:
    """Logs of lengths in words, and 1 or 0 for whether reasoning was `visible` or done at all."""

    def of(trace: Trace) -> dict[str, float]:
        text, tokens, answer = reasoning_text(trace), _tokens(trace), answer_text(trace)
        sizes = {"visible": float(bool(text)), "reasoned": float(bool(text or tokens))}
        if text:
            sizes[trace.reasoning_kind] = math.log(_words(text))
        if tokens:
            sizes["tokens"] = math.log(tokens * _WORDS_A_TOKEN)
        if answer:
            sizes["answer"] = math.log(_words(answer) + _ANSWER_SLACK)
        return sizes

    rows = [*map(of, traces)]
    return {name: np.array([row.get(name, np.nan) for row in rows]) for name in _SIZES}


def _counts(traces: Sequence[Trace]) -> Columns:
    def of(trace: Trace) -> tuple[float, float, float]:
        is_text = trace.reasoning is not None and trace.reasoning_kind in _KINDS
        answered = trace.answer is not None and (trace.answer or not trace.tool_calls)
        return (
            word_count(trace.reasoning or "") if is_text else np.nan,
            _tokens(trace) or (0 if _is_empty(trace, "tokens") else np.nan),
            word_count(trace.answer or "") if answered else np.nan,
        )

    names = ("reasoning_words", "reasoning_tokens", "answer_words")
    return dict(zip(names, np.array([*map(of, traces)], np.float64).T, strict=True))


def _is_empty(trace: Trace, kind: str) -> bool:
    """Whether it states a length of nothing in that kind, and so can be scored as short."""
    if kind == "tokens":
        return trace.reasoning_tokens == 0 and trace.reasoning_kind == "none"
    return (
        trace.reasoning_kind == kind and trace.reasoning is not None and not reasoning_text(trace)
    )


def reasoning_text(trace: Trace) -> str:
    return (trace.reasoning or "").strip()


def answer_text(trace: Trace) -> str:
    """A tool call counts as an answer."""
    calls = (f"{call.get('name')}({call.get('arguments', '')})" for call in trace.tool_calls)
    return (trace.answer or "").strip() or "\n".join(calls)


def _tokens(trace: Trace) -> float:
    """A log may hold any integer, even one that no float can."""
    return float(min(max(trace.reasoning_tokens or 0, 0), 10**12))


def _words(text: str) -> float:
    return max(word_count(text), len(text) / _MOST_CHARACTERS_A_WORD)


def _or(first: Floats, second: Floats) -> Floats:
    return np.where(np.isnan(first), second, first)


def _scoring(sign: int, signal: Signal) -> Scoring[Lengths]:
    column = "reasoning_length_z"
    return Scoring(
        axis="reasoning", column=column, sign=sign, signal=signal, explain=Lengths.explain
    )


_FOR_RISK = (
    "reasoning_words",
    "reasoning_tokens",
    "reasoning_length_z",
    "answer_words",
    "answer_length_z",
)

LENGTHS = Measure(
    applies=lambda query: completed(query.trace) and replied(query.trace),
    fit=Lengths.fit,
    measure=Lengths.measure,
    columns=(
        "reasoning_ratio",
        "reasoning_lost",
        "reasoning_comparable",
        "answer_ratio",
        *_FOR_RISK,
    ),
    for_risk=_FOR_RISK,
    scorings={
        # Most baselines hold a few replies that were cut short, which must not hide a collapse.
        "short_reasoning": _scoring(-1, Signal(0.3, strays=0.01)),
        "long_reasoning": _scoring(+1, Signal(0.3, weight=0.5)),
    },
)
