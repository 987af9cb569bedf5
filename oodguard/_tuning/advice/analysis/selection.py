"""Which traces advice reads, and which of their verdicts it trusts."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from oodguard._scoring.text.words import word_count
from oodguard._trace.records import Trace
from oodguard._trace.textless import NOT_KEPT
from oodguard._tuning.advice.analysis.outcomes import Outcome

# A prompt keeps at least this many of its traces: several in each of a dozen modes.
_LEAST_REPEATS = 64
# Fibonacci hashing's multiplier, which scatters neighbouring numbers.
_MIXER = np.uint64(0x9E3779B97F4A7C15)

# With fewer, an accuracy's interval is some 30 points wide.
LEAST_SAMPLED = 50
# A few very heavy items would otherwise thin all the others away.
_MOST_WEIGHT_TRIMMED = 0.05

# Free text hardly ever matches its reference, so there a miss says nothing.
_LEAST_MATCHING = 0.1
# Matching misjudges a mode that wraps more of its answers in prose.
_MOST_WORDY = 0.2
# Where hardly any reply is there, they were not recorded. Else the model gave no answer.
_MOST_SILENT = 0.9


def sample_by_prompt(prompts: Iterable[tuple[int, str]], most: int) -> tuple[list[int], int]:
    """From keys and their prompts: at most so many keys, in order, and how many there were.

    A sample of rows would break most pairs. The same keys and prompts give the same sample.
    """
    hashed = (
        (key, key if text == NOT_KEPT else zlib.crc32(text.encode())) for key, text in prompts
    )
    keys, hashes = np.fromiter(hashed, np.dtype((np.uint64, 2))).T
    if len(keys) <= most:
        return sorted(keys.tolist()), len(keys)
    order = np.lexsort((keys * _MIXER, hashes * _MIXER))
    starts = np.flatnonzero(np.append(True, np.diff(hashes[order]) != 0))
    repeat = np.arange(len(keys)) - np.repeat(starts, np.diff(starts, append=len(keys)))
    # One popular prompt must not fill the sample.
    kept = order[repeat < max(_LEAST_REPEATS, most // len(starts))][:most]
    return sorted(keys[kept].tolist()), len(keys)


def like_traffic(judged: Sequence[Outcome], weights: Mapping[int, float]) -> list[Outcome] | None:
    """A part of the verdicts in which every trace of the traffic had the same chance to be.

    `weights` says how many traces each item of the queue's random sample stands for. Any other
    stands for itself. Each is kept with a chance in proportion to that, so that every later test
    holds as it is, with no weights. None if too little of the sample would be left.
    """
    if len(weights) < LEAST_SAMPLED:
        return None
    stands_for = np.array([weights.get(outcome.key, 1.0) for outcome in judged])
    falling = np.sort(stands_for)[::-1]
    trimmed = np.cumsum(falling) - falling * np.arange(1, len(falling) + 1)
    cap = falling[trimmed <= _MOST_WEIGHT_TRIMMED * falling.sum()][-1]
    kept = [
        replace(outcome, reviewed=False)
        for outcome, weight in zip(judged, stands_for, strict=True)
        if _lot(outcome) * cap < weight
    ]
    return kept if sum(outcome.key in weights for outcome in kept) >= LEAST_SAMPLED else None


def _lot(outcome: Outcome) -> float:
    """From 0 to 1, and the same for both halves of a pair."""
    return int(outcome.question[:8], 16) / 16**8


@dataclass(slots=True)
class Matching:
    """Answers that could be told neither right nor wrong against their `expected`.

    A sorted list that is right matches, and one that is wrong looks like a paraphrase. To leave all
    such answers out would make every mode perfect, and to count them all would punish a wordy one.
    """

    unmatched: list[Outcome] = field(default_factory=list)
    _matched: Counter[str | None] = field(default_factory=Counter)
    _silent: Counter[str | None] = field(default_factory=Counter)
    _wordy: Counter[str | None] = field(default_factory=Counter)

    def note_match(self, outcome: Outcome) -> None:
        self._matched[outcome.mode] += 1

    def note_undecided(self, outcome: Outcome, trace: Trace) -> None:
        """A call that broke off, or is a tool call, has no answer to compare."""
        if not trace.expected or trace.tool_calls:
            return
        if trace.answer or trace.reasoning:
            self._wordy[outcome.mode] += _is_wordy(trace.answer or "", trace.expected)
        elif trace.status == "ok":
            self._silent[outcome.mode] += 1
        else:
            return
        self.unmatched.append(outcome)

    def wrong(self) -> list[Outcome]:
        """The unmatched answers of the modes that give a bare answer, in a task that has one."""
        answers = self._matched + Counter(outcome.mode for outcome in self.unmatched)
        if self._matched.total() < _LEAST_MATCHING * (answers - self._silent).total():
            return []
        bare = {
            mode
            for mode, count in answers.items()
            if self._wordy[mode] <= _MOST_WORDY * count
            and self._silent[mode] <= _MOST_SILENT * count
        }
        return [outcome for outcome in self.unmatched if outcome.mode in bare]


def _is_wordy(answer: str, expected: str) -> bool:
    """Much longer than the reference, or the reference with words around it."""
    around = any(map(str.isalpha, expected)) and expected.casefold() in answer.casefold()
    return around or word_count(answer) > 2 * word_count(expected) + 1
