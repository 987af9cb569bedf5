"""The conditional length reward of Dong et al., "LLM Reasoning for Subjective Tasks"."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from oodguard._scoring.text.answers import same_answer
from oodguard._scoring.text.words import word_count
from oodguard._trace.errors import InputError
from oodguard._tuning.training.completions import Turns, read_completion

_ANSWER_COLUMNS = ("expected", "answer", "solution")
# The most that length adds by default: always less than being right does.
_MOST_BONUS = 0.5


@dataclass(frozen=True, kw_only=True)
class LengthReward:
    """`1 + weight * L` for a right answer with `L < target_length`; else 1 if right, 0 if wrong.

    L is the length of the reasoning alone, so that padding the answer earns nothing.

    >>> reward = LengthReward(target_length=10)
    >>> replies = ["<think>Two and two, so four.</think>4", "4", "<think>Hm.</think>5"]
    >>> reward(completions=replies, answer=[4, 4, 4])
    [1.25, 1.0, 0.0]
    """

    target_length: float = 200
    weight: float | None = None
    """The paper's lambda. By default `0.5 / target_length`."""
    length: Callable[[str], float] = word_count
    """Measures the reasoning: in words, unless you pass a count of tokens."""
    answer_column: str | None = None
    """By default the first of `expected`, `answer` and `solution` that the dataset has."""
    judge: Callable[[str, Mapping[str, Any]], bool | None] | None = None
    """Given an answer and its row, says whether it is right. None leaves it without a reward."""

    __name__ = "length_reward"

    def __post_init__(self) -> None:
        if not 0 < self.target_length < math.inf:
            raise InputError("target_length must be a number above 0.")
        if not 0 <= (self.weight or 0) < math.inf:
            raise InputError("weight must be a number from 0 up, or None for the default.")

    def __call__(
        self, *, completions: Sequence[Turns], prompts: Sequence[Turns] = (), **columns: Any
    ) -> list[float | None]:
        """One reward for each completion; None where its row has no answer to compare with."""
        count = len(completions)
        # The trainer's state and hooks come among the dataset's columns.
        columns = {n: c for n, c in columns.items() if isinstance(c, list) and len(c) == count}
        columns["prompt"] = prompts or [""] * count
        return [
            self._reward(completion, {name: column[row] for name, column in columns.items()})
            for row, completion in enumerate(completions)
        ]

    def _reward(self, completion: Turns, row: Mapping[str, Any]) -> float | None:
        reasoning, answer = read_completion(completion, row["prompt"])
        right = (self.judge or self._matches)(answer, row)
        if not right:
            return None if right is None else 0.0
        length = self.length(reasoning) if reasoning else 0
        weight = _MOST_BONUS / self.target_length if self.weight is None else self.weight
        return 1.0 + weight * length if length < self.target_length else 1.0

    def _matches(self, answer: str, row: Mapping[str, Any]) -> bool | None:
        names = (self.answer_column,) if self.answer_column else _ANSWER_COLUMNS
        if (name := next((each for each in names if each in row), None)) is None:
            present = ", ".join(each for each in row if each != "completion_ids")
            raise InputError(
                f"The dataset has no column {' or '.join(map(repr, names))}; it has: {present}. "
                "Name the right answers with answer_column=, or pass a judge=."
            )
        if (expected := row[name]) is None or expected == "":
            return None
        # GSM8K and its kin put a worked solution before "####".
        text = expected.rpartition("####")[2] if isinstance(expected, str) else json.dumps(expected)
        # What cannot be compared is wrong: left unscored, nonsense would cost the model nothing.
        return same_answer(answer, text) is True
