"""What the baseline leads us to expect of a reply, and how one departs from it."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oodguard._drift.monitors.observations import VANISHED, Floats, Ints, Mask, Styles
from oodguard._drift.monitors.prediction import Design, fit_ridge
from oodguard._drift.monitors.word_use import LEAST_TEXTS, Wording
from oodguard._scoring.text.words import estimated_tokens
from oodguard._trace.records import Trace, answered_by_fallback

Size = Callable[[Trace], float]

# Kana, Han and Hangul, of which one character says about as much as three letters.
_SYLLABLE = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_LEAST_SIZES = 10
_CHARACTERS_A_TOKEN = 4
# Reasoning is expected where at least this share of similar prompts have it.
_EXPECTED = 0.35
# Added to an answer's length, so that 7 against 1,200 is no change of length.
_ANSWER_SLACK = 20


def completed(trace: Trace) -> bool:
    """Whether the model itself replied to the end. A guard's fallback is not the model."""
    return trace.status == "ok" and not answered_by_fallback(trace)


def reasoning_text(trace: Trace) -> str | None:
    return (trace.reasoning or "").strip() or None


def answer_text(trace: Trace) -> str | None:
    return (trace.answer or "").strip() or None


def _length(text: str) -> int:
    """In letters, so that a reply is about as long in any language."""
    return len(text) if text.isascii() else len(text) + 2 * len(_SYLLABLE.findall(text))


def _text_size(kind: str) -> Size:
    def size(trace: Trace) -> float:
        text = reasoning_text(trace) if trace.reasoning_kind == kind else None
        return math.log(_length(text)) if text else math.nan

    return size


def _token_size(trace: Trace) -> float:
    tokens = trace.reasoning_tokens if trace.reasoning_kind != "raw" else None
    return math.log(tokens * _CHARACTERS_A_TOKEN) if tokens and tokens > 0 else math.nan


def _answer_size(trace: Trace) -> float:
    text = answer_text(trace)
    return math.log(_length(text) + _ANSWER_SLACK) if text else math.nan


def _has(present: Callable[[Trace], object]) -> Size:
    return lambda trace: float(bool(present(trace)))


# Reasoning is compared only with reasoning measured in the same way: the first that applies.
_REASONING_SIZES: dict[str, Size] = {
    "raw": _text_size("raw"),
    "tokens": _token_size,
    "summary": _text_size("summary"),
}
_MEASURES: dict[str, Size] = _REASONING_SIZES | {
    "answer": _answer_size,
    "visible": _has(reasoning_text),
    "reasoned": _has(lambda trace: reasoning_text(trace) or trace.reasoning_tokens),
}


class Replies:
    """Fitted to the baseline. `usual` is what `measure` would say of it, were it new."""

    def __init__(
        self, traces: Sequence[Trace], cores: Sequence[str], vectors: Floats, units: Ints
    ) -> None:
        self._design = Design.fit(traces, cores)
        # Some servers report no reasoning tokens for every reply, whatever it holds.
        self._trusts_zero = not any(t.reasoning_tokens == 0 and reasoning_text(t) for t in traces)
        design, measured = self._design.matrix(traces, cores, vectors), _measured(traces)
        self._weights: dict[str, Floats] = {}
        expected = {name: np.full(len(traces), np.nan) for name in measured}
        for name, values in measured.items():
            if (known := ~np.isnan(values)).sum() >= _LEAST_SIZES:
                self._weights[name], held_out = fit_ridge(
                    design[known], values[known], units[known]
                )
                expected[name] = design @ self._weights[name]
                expected[name][known] = held_out
        self.usual = self._departures(traces, measured, expected)

        self._wordings: dict[str, Wording] = {}
        for name, (texts, rows) in _styled(traces, self.usual).items():
            self.usual[name] = np.zeros((len(traces), 0), np.int8)
            if len(set(units[rows])) >= LEAST_TEXTS:
                self._wordings[name], styles = Wording.fit(
                    texts, [cores[row] for row in rows], design[rows], units[rows]
                )
                self.usual[name] = _spread(styles, rows, len(traces))

    def measure(
        self, traces: Sequence[Trace], cores: Sequence[str], vectors: Floats
    ) -> dict[str, Any]:
        """The columns of `Observations` that describe replies."""
        design, measured = self._design.matrix(traces, cores, vectors), _measured(traces)
        expected = {name: np.full(len(traces), np.nan) for name in measured}
        expected |= {name: design @ weights for name, weights in self._weights.items()}
        columns = self._departures(traces, measured, expected)
        for name, (texts, rows) in _styled(traces, columns).items():
            columns[name] = np.zeros((len(traces), 0), np.int8)
            if wording := self._wordings.get(name):
                columns[name] = _spread(wording.measure(texts, design[rows]), rows, len(traces))
        return columns

    def _departures(
        self, traces: Sequence[Trace], measured: dict[str, Floats], expected: dict[str, Floats]
    ) -> dict[str, Any]:
        ratio, usual_size = np.full((2, len(traces)), np.nan)
        for name in _REASONING_SIZES:
            ratio = np.where(np.isnan(ratio), measured[name] - expected[name], ratio)
            usual_size = np.where(np.isnan(usual_size), np.exp(expected[name]), usual_size)
        # Reasoning that now arrives inside the answer has not gone.
        moved = np.exp(measured["answer"]) - np.exp(expected["answer"]) > usual_size / 2
        said_none = np.array([self._says_it_did_not_reason(trace) for trace in traces], np.bool_)
        done: Mask = np.array([completed(trace) for trace in traces], np.bool_)
        due = done & (expected["reasoned"] > _EXPECTED)
        vanished = due & said_none & ~moved
        unseen = (expected["visible"] > _EXPECTED) & (measured["visible"] == 0)
        lost = due & ~vanished & (unseen | np.isnan(ratio))
        return {
            "reasoning_ratio": np.where(vanished, VANISHED, np.where(done, ratio, np.nan)).round(3),
            "answer_ratio": np.where(
                done & ~(lost & moved), measured["answer"] - expected["answer"], np.nan
            ).round(3),
            "lost": np.where(due, lost, np.nan),
        }

    def _says_it_did_not_reason(self, trace: Trace) -> bool:
        """Absence proves nothing: it takes an empty text, or token counts that leave no room."""
        if reasoning_text(trace) or trace.reasoning_tokens or trace.reasoning_kind == "hidden":
            return False
        if trace.output_tokens and trace.answer is not None and not trace.tool_calls:
            # Twice the estimate, since digits, code and rare scripts take more tokens.
            return trace.output_tokens <= 10 + 2 * estimated_tokens(trace.answer)
        return trace.reasoning is not None or (self._trusts_zero and trace.reasoning_tokens == 0)


def _measured(traces: Sequence[Trace]) -> dict[str, Floats]:
    return {
        name: np.array([size(trace) for trace in traces], np.float64)
        for name, size in _MEASURES.items()
    }


def _styled(traces: Sequence[Trace], columns: dict[str, Any]) -> dict[str, tuple[list[str], Ints]]:
    """For each style column, the texts that can be compared with the baseline's, and their rows."""
    found = {}
    for part, read in (("reasoning", reasoning_text), ("answer", answer_text)):
        comparable = np.flatnonzero(~np.isnan(columns[f"{part}_ratio"])).tolist()
        texts = {row: text for row in comparable if (text := read(traces[row]))}
        found[f"{part}_style"] = (list(texts.values()), np.array(list(texts), np.int64))
    return found


def _spread(styles: Styles, rows: Ints, count: int) -> Styles:
    spread = np.zeros((count, styles.shape[1]), np.int8)
    spread[rows] = styles
    return spread
