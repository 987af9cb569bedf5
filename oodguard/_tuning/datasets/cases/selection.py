"""A bounded pool of distinct questions, a patch set from it, and the part to hold out."""

import hashlib
import heapq
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from oodguard._core.vectors import Vectors
from oodguard._review.rules.selection import NEAR_DUPLICATE
from oodguard._scoring.conformal.units import prompt_key
from oodguard._scoring.text.answers import same_answer
from oodguard._trace.records import Trace
from oodguard._tuning.datasets.cases.cases import Case, Omission

# More refusals than this share would teach the model to refuse.
_MOST_DECLINED = 0.25
_WORD = re.compile(r"[^\W\d_]{3}")


def rank_of(trace: Trace, seed: int) -> int:
    """A seeded hash of the question. Case, spacing and the system prompt make no other one."""
    asked = [" ".join((text or "").casefold().split()) for text in (trace.prompt, trace.context)]
    spelt = json.dumps([seed, asked, *filter(None, (trace.history, trace.passages))])
    return int.from_bytes(hashlib.blake2b(spelt.encode(), digest_size=12).digest())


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


def diverse(
    cases: Sequence[Case], vectors: Vectors, size: int
) -> tuple[list[int], Counter[Omission]]:
    """The rows chosen, and why the rest were not.

    Each next case is the farthest from those chosen, and corrected ones go before right ones.
    """
    declined = np.array([case.declined for case in cases], np.bool_)
    corrected = np.array([case.corrected for case in cases], np.bool_)
    nearest, free = np.full(len(cases), -1.0), np.ones(len(cases), np.bool_)
    rows: list[int] = []

    def fill(tier: NDArray[np.bool_], up_to: int) -> None:
        while len(rows) < up_to and (wanted := tier & free).any():
            rows.append(row := int(np.where(wanted, nearest, np.inf).argmin()))
            free[row] = False
            cosines = vectors @ vectors[row]
            np.maximum(nearest, cosines, out=nearest)
            for other in np.flatnonzero(free & (cosines >= NEAR_DUPLICATE)).tolist():
                free[other] = not _repeats(cases[row], cases[other])

    for tier in (corrected, ~declined):
        fill(tier, size - int(_MOST_DECLINED * size))
    fill(declined, min(size, int(len(rows) / (1 - _MOST_DECLINED))))
    for tier in (corrected, ~declined):
        fill(tier, size)
    left_out = {
        Omission.DUPLICATE: len(cases) - len(rows) - int(free.sum()),
        Omission.TOO_MANY_DECLINED: int((free & declined).sum()),
        Omission.OVER_SIZE: int((free & ~declined).sum()),
    }
    return sorted(rows), Counter(left_out)


def held_out(cases: Sequence[Case], vectors: Vectors, share: float) -> set[int]:
    """Up to that share of the rows, with no near-duplicate, session or user among the rest."""
    labels = _groups(cases, vectors)
    groups: defaultdict[int, list[int]] = defaultdict(list)
    for row, label in enumerate(labels):
        groups[label].append(row)
    rows: set[int] = set()
    for group in groups.values():  # The cases come in seeded order.
        if len(rows) + len(group) <= round(share * len(cases)) and len(group) < len(cases):
            rows.update(group)
    return rows


def _groups(cases: Sequence[Case], vectors: Vectors) -> list[int]:
    firsts: dict[tuple[str, object], int] = {}
    links = [(0, 0)]
    for row, case in enumerate(cases):
        trace = case.trace
        marks = (("user", trace.user), ("session", trace.session), ("", prompt_key(trace.prompt)))
        links += [(row, firsts.setdefault(mark, row)) for mark in marks if mark[1]]
        near = np.flatnonzero(vectors[:row] @ vectors[row] >= NEAR_DUPLICATE).tolist()
        links += [(row, other) for other in near if not _other_problem(case, cases[other])]
    graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(len(cases),) * 2)
    labels: list[int] = connected_components(graph, directed=False)[1].tolist()
    return labels


def _repeats(one: Case, other: Case) -> bool:
    """Of two cases with prompts that are near. Another context or history makes another lesson."""
    setting = attrgetter("context", "history", "passages")
    return setting(one.trace) == setting(other.trace) and not _other_problem(one, other)


def _other_problem(one: Case, other: Case) -> bool:
    """An embedding hardly sees a changed number or symbol. A different answer shows it."""
    if one.answer == other.answer:
        return False
    if not _WORD.search(one.answer) and not _WORD.search(other.answer):
        return True
    return same_answer(one.answer, other.answer) is False
