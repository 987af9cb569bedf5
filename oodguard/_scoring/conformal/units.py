"""Which traces count as one observation, and a split that keeps each of them whole."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodguard._trace.history import is_step
from oodguard._trace.records import Trace

Labels = NDArray[np.intp]

# One or two endless sessions, such as a load test's, count for only so many times the next longest.
_GIANTS, _GIANT_RATIO = 2, 10
# Of a history, so many last messages and so many characters of each tell its call from others.
_LAST_MESSAGES, _CHARACTERS = 4, 400
# In characters. A program repeats a longer prompt exactly, and to split it into words is slow.
_LONGEST_TYPED = 64_000


def prompt_key(prompt: str) -> bytes:
    """Equal for prompts that differ only in letter case and spacing."""
    plain = prompt if len(prompt) > _LONGEST_TYPED else " ".join(prompt.casefold().split())
    return hashlib.blake2b(plain.encode(errors="replace"), digest_size=12).digest()


def call_key(trace: Trace) -> bytes:
    """Equal for a call and its retry. An agent's steps share a prompt, as many a follow-up does
    across conversations, and it is what came just before that sets them apart."""
    parts = [trace.prompt, str(len(trace.history))] if is_step(trace.history) else [trace.prompt]
    # The model's own wording is chance, and would tell a retried conversation from the first.
    given = (each for each in trace.history[-_LAST_MESSAGES:] if each["role"] != "assistant")
    parts += [each["content"][:_CHARACTERS] for each in given]
    return prompt_key("\0".join(parts))


def text_digest(text: str) -> str:
    """Equal only for the very same text."""
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def duplicate_labels(traces: Sequence[Trace]) -> Labels:
    """The same label for traces with the same prompt, counting from 0 in order of appearance."""
    return numbered(prompt_key(trace.prompt) for trace in traces)


def call_labels(traces: Sequence[Trace]) -> Labels:
    """As `duplicate_labels`, by `call_key`."""
    return numbered(map(call_key, traces))


def unit_labels(traces: Sequence[Trace]) -> Labels:
    """The same label for traces that are not independent: a session, or repeats of a prompt.

    Two conversations are not joined by a prompt that they share, or one "thanks" would chain
    all traffic into a single unit.

    >>> turns = [("a", "s1"), ("b", "s1"), ("b", None), ("c", "s2"), ("C ", "s3"), ("d", None)]
    >>> unit_labels([Trace(prompt=prompt, session=s) for prompt, s in turns]).tolist()
    [0, 0, 0, 1, 1, 2]
    """
    prompts: list[int] = duplicate_labels(traces).tolist()
    asked: defaultdict[str | None, set[int]] = defaultdict(set)
    for trace, prompt in zip(traces, prompts, strict=True):
        asked[trace.session].add(prompt)
    conversations = [t.session if t.session and len(asked[t.session]) > 1 else None for t in traces]
    homes: dict[int, str] = {}
    for conversation, prompt in zip(conversations, prompts, strict=True):
        if conversation:
            homes.setdefault(prompt, conversation)
    return numbered(
        conversation or homes.get(prompt, prompt)
        for conversation, prompt in zip(conversations, prompts, strict=True)
    )


@dataclass(frozen=True, slots=True, eq=False)
class Split:
    """Row numbers of the two parts. No unit is in both, and no call with its repeat."""

    fit: Labels
    """One row for a call and its repeats."""
    calibration: Labels


def split(units: Labels, duplicates: Labels, rng: np.random.Generator) -> Split:
    """Deals whole units to the two parts.

    A prompt asked in several units goes where one of them, drawn at random, goes; its copies
    on the other side are in neither part.
    """
    order = rng.permutation(len(units))
    _, first = np.unique(duplicates[order], return_index=True)
    owners = order[first]
    owning = rng.permutation(np.unique(units[owners]))
    wanted = _calibration_size(len(owning))
    held_out = np.isin(units, owning[:wanted])
    return Split(
        fit=np.sort(owners[~held_out[owners]]),
        calibration=np.flatnonzero(held_out & held_out[owners][duplicates]),
    )


def _calibration_size(units: int) -> int:
    """Half of a small baseline, and a falling share of a large one."""
    return int(min(units / 2, max(400, 0.35 * units), 24 * math.sqrt(units)))


@dataclass(frozen=True, slots=True, eq=False)
class Weights:
    """How much each row says about usual traffic."""

    rows: NDArray[np.float64]
    units: float
    """The number of equal, independent units that would say as much (Kish 1965)."""

    @classmethod
    def of(cls, units: Labels, duplicates: Labels) -> Self:
        """A prompt counts once however often it was asked, so a retry storm cannot set the bar.

        A long session counts for its length, but its turns may all be odd together, so unequal
        sessions are worth fewer units than they number.

        >>> Weights.of(np.array([0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 4, 5]), np.arange(12)).units
        4.8
        """
        rows = 1 / np.bincount(duplicates)[duplicates]
        _, unit_of = np.unique(units, return_inverse=True)
        sizes = np.bincount(unit_of, rows)
        counted = np.minimum(sizes, _GIANT_RATIO * np.sort(sizes)[-_GIANTS - 1 :][0])
        worth = min(counted.sum() ** 2 / (counted @ counted), len(set(duplicates)))
        return cls(rows * (counted / sizes)[unit_of], float(worth))


def numbered(keys: Iterable[Hashable]) -> Labels:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)
