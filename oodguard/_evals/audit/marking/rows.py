"""The rows that an audit asks, each with the answer that it should get."""

import hashlib
import heapq
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from oodguard._evals.targets.calls import answer_of, gap_in
from oodguard._scoring.conformal.units import unit_labels
from oodguard._scoring.text.words import word_count
from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace

GOLD_REASONING = "gold_reasoning"
"""The tag in which a trace carries the reasoning that it should have."""
WORDS = "words"

TASK_COLUMNS = ("task", "variant", "category", "subject", "topic")
_CALCULATOR_NOTE = re.compile(r"<<[^<>=]{1,80}=[^<>=]{1,40}>>")
# A larger number is an id or a time, not a length.
_LONGEST_LENGTH = 1e9

Keyed = tuple[int | None, Trace]
"""A trace, with its key if it is stored."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    digest: str
    """Identifies the row: a hash of what is asked and what is expected."""
    trace: Trace
    key: int | None
    unit: int
    """Shared by rows that are not independent: a session's, or those with one prompt."""
    expected: str
    gold_reasoning: str | None
    task: str | None
    length: float | None
    """None for a row that was shifted in another way, which would blur the fall with length."""
    shifted: bool
    """Whether its `shift` column says that it is out of distribution already."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Dataset:
    name: str
    digest: str
    """SHA-256 of the rows that are asked, whatever their order and the file's format."""
    rows: Sequence[Row]
    """In random order, so that a run cut short has still asked a fair sample."""
    read: int
    """How many rows the source had."""
    length_unit: str
    usual_length: float | None
    """The length of the rows that are not shifted, if they all have the same."""
    notes: tuple[str, ...]


def choose_rows(
    name: str,
    incoming: Iterable[Keyed],
    *,
    most: int,
    seed: int,
    task_column: str | None = None,
    length_column: str | None = None,
) -> Dataset:
    """A seeded sample of the distinct rows with a known answer, in flat memory.

    Where no row has one, the recorded answers stand in.
    """
    known, recorded, read = _Sample(most, seed), _Sample(most, seed), 0
    for key, trace in incoming:
        read += 1
        if gap_in(trace):
            continue
        # A model cannot make the same call again unless it is offered the tools.
        answer = answer_of(trace) if trace.tools else trace.answer or ""
        if (trace.expected or "").strip():
            known.add(key, trace)
        elif answer.strip() and trace.status == "ok" and trace.correct is not False:
            (known if trace.correct else recorded).add(key, replace(trace, expected=answer))
    if not read:
        raise InputError(f"There are no rows in {name}. Name a dataset or an --app, or use --lab.")
    sample = known if known.offered else recorded
    if not sample.offered:
        raise InputError(
            f"No row of {name} has an answer to compare with ({read:,} read). Give it an "
            "'expected' column, name one with --map expected=COLUMN, or review some traces."
        )
    chosen = sample.chosen()
    traces = [trace for _, _, trace in chosen]
    task_column = _column(traces, task_column, TASK_COLUMNS, "--map task")
    length_column = _column(traces, length_column, ("length",), "--map length", numeric=True)
    lengths, usual_length = _lengths(traces, length_column)
    rows = [
        Row(
            digest=digest,
            trace=trace,
            key=key,
            unit=unit,
            expected=trace.expected or "",
            gold_reasoning=_gold_reasoning(trace, or_recorded=sample is recorded),
            task=trace.tags.get(task_column, "(none)") if task_column else None,
            length=length,
            shifted=bool(_shift(trace)),
        )
        for (digest, key, trace), unit, length in zip(
            chosen, unit_labels(traces).tolist(), lengths, strict=True
        )
    ]
    contents = sorted(digest_of(r.digest, r.gold_reasoning, r.task, r.length) for r in rows)
    return Dataset(
        name=name,
        digest=digest_of(*contents),
        rows=rows,
        read=read,
        length_unit=length_column or WORDS,
        usual_length=usual_length,
        notes=tuple(_notes(sample, read, len(rows), recorded=sample is recorded)),
    )


def digest_of(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


class _Sample:
    """Keeps the rows with the largest seeded hashes, so that a grown file keeps most of them."""

    def __init__(self, most: int, seed: int) -> None:
        self.offered = 0
        self.overflowed = False
        self._most, self._seed = most, seed
        self._ranks: list[tuple[str, str]] = []
        self._kept: dict[str, Keyed] = {}

    def add(self, key: int | None, trace: Trace) -> None:
        self.offered += 1
        rest = filter(None, (trace.history, trace.tools, trace.passages))
        digest = digest_of(trace.prompt, trace.system, trace.context, trace.expected, *rest)
        if digest in self._kept:
            return
        self._kept[digest] = key, trace
        heapq.heappush(self._ranks, (digest_of(self._seed, digest), digest))
        if len(self._ranks) > self._most:
            self.overflowed = True
            del self._kept[heapq.heappop(self._ranks)[1]]

    def chosen(self) -> list[tuple[str, int | None, Trace]]:
        return [(digest, *self._kept[digest]) for _, digest in sorted(self._ranks, reverse=True)]


def _notes(sample: _Sample, read: int, asked: int, *, recorded: bool) -> Iterable[str]:
    if recorded:
        yield "No row has an expected answer, so accuracy is agreement with the recorded answers."
    if left_out := read - sample.offered:
        yield (
            f"Left out {left_out:,} of {read:,} rows, which have no answer to compare with or "
            "only a part of their request."
        )
    if sample.overflowed:
        yield f"Took a random {asked:,} of {sample.offered:,} rows (--rows)."
    elif asked < sample.offered:
        yield f"Left out {sample.offered - asked:,} of {read:,} rows, which repeat others."


def _gold_reasoning(trace: Trace, *, or_recorded: bool) -> str | None:
    gold = trace.tags.get(GOLD_REASONING) or (trace.reasoning if or_recorded else None)
    return _CALCULATOR_NOTE.sub("", gold) if gold else None


def _column(
    traces: Sequence[Trace],
    named: str | None,
    usual: Sequence[str],
    flag: str,
    *,
    numeric: bool = False,
) -> str | None:
    """The tag that the user named, or else the first usual one that half of the rows have."""
    counts = Counter(
        name
        for trace in traces
        for name, value in trace.tags.items()
        if name != GOLD_REASONING and (not numeric or _length(value) is not None)
    )
    present = {name.casefold(): name for name in counts}
    if named is None:
        found = (present[name] for name in usual if name in present)
        return next((name for name in found if 2 * counts[name] >= len(traces)), None)
    if named.casefold() not in present:
        raise InputError(
            f"{flag} names no column{' of numbers' if numeric else ''} in these rows: {named!r}. "
            f"Choose among: {', '.join(sorted(counts)[:20]) or 'there are none'}."
        )
    return present[named.casefold()]


def _shift(trace: Trace) -> str | None:
    shift = trace.tags.get("shift")
    return shift if shift in ("task", "length", "format") else None


def _length(text: str) -> float | None:
    try:
        length = float(text)
    except ValueError:
        return None
    return length if math.isfinite(length) and abs(length) <= _LONGEST_LENGTH else None


def _lengths(
    traces: Sequence[Trace], column: str | None
) -> tuple[list[float | None], float | None]:
    """Each row's `length`, and the dataset's `usual_length`."""
    lengths = [
        _length(trace.tags.get(column, "")) if column else float(round(word_count(trace.prompt)))
        for trace in traces
    ]
    pairs = list(zip(lengths, map(_shift, traces), strict=True))
    usual = {length for length, shift in pairs if not shift}
    usual_length = next(iter(usual)) if len(usual) == 1 else None

    def is_shifted_otherwise(length: float | None, shift: str | None) -> bool:
        return shift in ("task", "format") or (shift == "length" and length == usual_length)

    return [None if is_shifted_otherwise(*pair) else pair[0] for pair in pairs], usual_length
