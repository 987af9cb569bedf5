"""A bounded sample of distinct questions, the same in whatever order they come."""

import hashlib
import heapq
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from oodguard._scoring.text.answers import same_answer
from oodguard._trace.records import Trace
from oodguard._tuning.datasets.cases.cases import Case
from oodguard._tuning.datasets.cases.omissions import Omission


def rank_of(trace: Trace, seed: int) -> int:
    """A seeded hash of the question. Case, spacing and the system prompt make no other one."""
    asked = [" ".join((text or "").casefold().split()) for text in (trace.prompt, trace.context)]
    return int.from_bytes(
        hashlib.blake2b(json.dumps([seed, asked]).encode(), digest_size=12).digest()
    )


@dataclass(slots=True)
class _Question:
    case: Case
    traces: int = 1
    conflicting: bool = False

    def take(self, other: "_Question") -> None:
        """A corrected case stands for the rest, and among equals the newest."""
        disagree = same_answer(self.case.answer, other.case.answer) is False
        self.conflicting |= (
            other.conflicting or disagree or self.case.declined != other.case.declined
        )
        self.case = max(self.case, other.case, key=lambda case: (case.corrected, case.key))
        self.traces += other.traces


class Pool:
    """Keeps the `size` questions of highest rank, and counts in `left_out` those that it drops."""

    def __init__(self, size: int, left_out: Counter[Omission]) -> None:
        self._size, self._left_out = size, left_out
        self._ranks: list[int] = []
        self._questions: dict[int, _Question] = {}

    def wants(self, rank: int) -> bool:
        return len(self._ranks) < self._size or rank >= self._ranks[0]

    def add(self, rank: int, case: Case) -> None:
        if known := self._questions.get(rank):
            known.take(_Question(case))
            return
        self._questions[rank] = _Question(case)
        heapq.heappush(self._ranks, rank)
        if len(self._ranks) > self._size:
            self._left_out[Omission.OVER_SIZE] += self._questions.pop(
                heapq.heappop(self._ranks)
            ).traces


def distinct_cases(pools: Iterable[Pool], seed: int, left_out: Counter[Omission]) -> list[Case]:
    """One case for each question, in seeded order. Ranked anew, as redaction makes some alike."""
    merged: dict[int, _Question] = {}
    for question in (each for pool in pools for each in pool._questions.values()):
        if (
            known := merged.setdefault(rank_of(question.case.trace, seed), question)
        ) is not question:
            known.take(question)
    for question in merged.values():
        if question.conflicting:
            left_out[Omission.CONFLICTING] += question.traces
        else:
            left_out[Omission.DUPLICATE] += question.traces - 1
    return [merged[r].case for r in sorted(merged, reverse=True) if not merged[r].conflicting]
