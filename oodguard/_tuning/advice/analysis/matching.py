"""Answers that could be told neither right nor wrong against their `expected`.

A sorted list that is right matches, and one that is wrong looks like a paraphrase. To leave all
such answers out would make every mode perfect, and to count them all would punish a wordy one.
"""

from collections import Counter
from dataclasses import dataclass, field

from oodguard._scoring.text.words import word_count
from oodguard._trace.records import Trace
from oodguard._tuning.advice.analysis.outcomes import Outcome

# Free text hardly ever matches its reference, so there a miss says nothing.
_LEAST_MATCHING = 0.1
_MOST_WORDY = 0.2
# Where hardly any reply is there, they were not recorded. Else the model gave no answer.
_MOST_SILENT = 0.9


@dataclass(slots=True)
class Matching:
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
