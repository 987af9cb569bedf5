"""Baselines for notebooks and scripts, with no database."""

import os
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from oodguard._core.batches import SAMPLE_BYTES, batches, size_of
from oodguard._core.scored import Scored
from oodguard._core.settings.settings import load_settings
from oodguard._core.vectors import Embedder
from oodguard._drift.window.results import DriftResult
from oodguard._drift.window.verdict import check_level, compare_window
from oodguard._ingest.privacy.redaction import Redactor
from oodguard._ingest.rows.calls import numbered_calls
from oodguard._ingest.sources import read_records
from oodguard._scoring.by_row import most_suspect_by_row
from oodguard._scoring.conformal import archive
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.drawing import Drawn, draw
from oodguard._scoring.conformal.fitting import fit_baseline, with_screen
from oodguard._scoring.conformal.topics import Topic
from oodguard._scoring.embedding.loading import load_embedder, load_matching
from oodguard._scoring.embedding.vocabulary import vocabulary_of
from oodguard._trace.errors import InputError
from oodguard._trace.records import Assessment, Trace

Traffic = Iterable[str | Trace | Mapping[str, Any]] | Trace | Mapping[str, Any]
"""Prompts, traces or rows with the usual field names; one of them; or a data frame."""

# Enough for the embedder to sort by length.
_BATCH = 2_048
# Of a data frame. Their size is not known until they are converted.
_CONVERTED_AT_ONCE = 256
_TO_LISTS = ("to_dicts", "to_pylist", "tolist")  # Polars, Arrow, NumPy


class Baseline:
    """A sample of usual traffic to score other traffic against. Make one with `fit` or `load`.

    Options that are left out come from oodguard's settings, as they do on the command line.
    """

    def __init__(self, fitted: FittedBaseline, embedder: Embedder) -> None:
        self._fitted = fitted
        self._embedder = embedder
        self._redactor = _redactor()

    @classmethod
    def fit(
        cls,
        traces: Traffic,
        *,
        flag_rate: float | None = None,
        model: str | None = None,
        seed: int = 0,
    ) -> Self:
        """Learns what is usual. It warns of rows left out, and of too few rows for `flag_rate`.

        `flag_rate` is the largest share of usual traffic to flag; `model` is the embedding model.
        """
        settings = load_settings().baseline
        drawn = _drawn(traces, _redactor(), settings.max_size, settings.max_megabytes)
        embedder = _embedder(model)
        fitted = fit_baseline(
            drawn.traces,
            embedder,
            flag_rate=settings.flag_rate if flag_rate is None else flag_rate,
            seed=seed,
        )
        if settings.screen:
            fitted = with_screen(fitted, vocabulary_of(embedder))
        fitted = replace(fitted, notes=(*drawn.notes, *fitted.notes))
        for note in fitted.notes:
            warnings.warn(note, stacklevel=2)
        return cls(fitted, embedder)

    def score(self, traces: Traffic) -> list[Assessment]:
        """One assessment for each row, in order. A row that cannot be read is an error.

        A row that holds a whole conversation or run gets that of its most suspect call.
        """
        reading, redact = _Reading(traces), self._redactor.trace

        def assess(calls: Iterable[Trace]) -> Iterator[Scored]:
            for batch in batches(map(redact, calls), _BATCH, size_of):
                yield from self._fitted.assess(batch, self._embedder)

        # Past a bad row, the others are only counted.
        calls = (call for call in reading.calls() if not reading.bad)
        assessments = [scored.assessment for scored, _ in most_suspect_by_row(calls, assess)]
        if reading.bad:
            raise InputError(f"{reading.problem} Mend or drop them, and score again.")
        return assessments

    def drift(self, traces: Traffic, *, level: float | None = None, seed: int = 0) -> DriftResult:
        """Tests a window of traffic. At most `level` of quiet windows are called drift."""
        level = load_settings().drift.level if level is None else level
        check_level(level)
        fitted = self._fitted.in_full
        drawn = _drawn(traces, self._redactor, sys.maxsize, SAMPLE_BYTES / 1e6)
        window = fitted.assess(drawn.traces, self._embedder)
        result = compare_window(fitted, window, level=level, rng=np.random.default_rng(seed))
        if drawn.given == len(window):
            return result
        note = f"Tested a random {len(window):,} of {drawn.given:,} rows."
        return replace(result, rows=drawn.given, notes=(note, *result.notes))

    @property
    def flag_rate(self) -> float:
        """The largest share of usual traffic that it promises to flag."""
        return self._fitted.flag_rate

    @property
    def topics(self) -> Sequence[Topic]:
        """Largest first, each with its `keywords`, `share` and `examples`."""
        return self._fitted.topics

    def oddest(self, count: int = 10) -> list[tuple[Trace, Assessment]]:
        """The members least like the rest. Drop any junk among them, and fit again."""
        return [(scored.trace, scored.assessment) for scored in self._fitted.oddest(count)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file, whole or not at all. It is private: it holds the redacted traces."""
        target = Path(path).expanduser().resolve()
        saved, data = archive.within_limits(self._fitted, lambda: self._embedder)
        if saved is not self._fitted:
            note = f"It is too large for a file, which has a random {len(saved.members):,} traces."
            warnings.warn(note, stacklevel=2)
        try:
            with tempfile.TemporaryDirectory(prefix=".oodguard-", dir=target.parent) as scratch:
                partial = Path(scratch, "baseline")
                partial.touch(mode=0o600)
                with partial.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(target)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Nothing changed.") from error

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, model: str | None = None) -> Self:
        """Reads what `save` wrote. A file never chooses the model: give `model` as for `fit`.

        One from another release is fitted again from its traces. Save it again to spare the wait.
        """
        try:
            data = Path(path).expanduser().read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        fitted = archive.from_bytes(
            data, lambda: _embedder(model, archive.Archive(data).recipe().fingerprint)
        )
        embedder = _embedder(model, fitted.fingerprint)
        fitted.check_embedder(embedder)
        return cls(fitted, embedder)

    def __len__(self) -> int:
        return len(self._fitted.members)

    def __repr__(self) -> str:
        return (
            f"<Baseline of {len(self):,} traces in {len(self.topics)} topics; "
            f"flags at most {self.flag_rate * 100:g}% of usual traffic>"
        )


def _embedder(model: str | None, fingerprint: str = "") -> Embedder:
    chosen = load_settings().embedding
    model, device, threads = model or chosen.model, chosen.device, chosen.threads
    matching = load_matching(fingerprint, model, device=device, threads=threads)
    return matching or load_embedder(
        model, device=device, threads=threads, precision=chosen.precision
    )


def _redactor() -> Redactor:
    chosen = load_settings().privacy
    return Redactor(chosen.redact, chosen.patterns)


def _drawn(traffic: Traffic, redactor: Redactor, size: int, megabytes: float) -> Drawn:
    """From the rows that can be read, with a warning about the others.

    Members and queries are redacted alike, as they are on the command line.
    """
    reading = _Reading(traffic)
    drawn = draw((call for _, call in reading.calls()), size, megabytes, prepare=redactor.trace)
    if reading.bad and not drawn.traces:
        raise InputError(reading.problem)
    if reading.bad:
        warnings.warn(f"{reading.problem} They were left out.", stacklevel=3)
    return drawn


class _Reading:
    """Reads rows as they are asked for, and counts those that it cannot."""

    def __init__(self, traffic: Traffic) -> None:
        self._records, self._rows, self._first = _records(traffic), 0, ""
        self.bad = 0

    def calls(self) -> Iterator[tuple[int, Trace]]:
        """Each with the number of its row."""
        for number, call in numbered_calls(read_records(self._records, "the given rows")):
            self._rows = number
            if isinstance(call, Trace):
                yield number, call
            else:
                self.bad += 1
                place = f"row {call.line}, counting from 1"
                self._first = self._first or f"{place}: {call.reason.rstrip('.')}"

    @property
    def problem(self) -> str:
        return f"{self.bad:,} of {self._rows:,} rows cannot be read. The first is {self._first}."


def _records(traffic: Any) -> Iterable[Any]:
    """Data frames are known by their methods, so that no frame library is imported."""
    if isinstance(traffic, Mapping) and _is_columns(traffic):
        return [dict(zip(traffic, row, strict=True)) for row in zip(*traffic.values(), strict=True)]
    if isinstance(traffic, str | Trace | Mapping):
        return [traffic]
    if any(hasattr(traffic, method) for method in ("notna", *_TO_LISTS)):
        return _Frame(traffic)
    if isinstance(traffic, bytes) or not isinstance(traffic, Iterable):
        raise InputError(
            f"Cannot read traces from a {type(traffic).__name__}. Give a list of prompts, dicts or "
            "traces, or a data frame, such as pandas.read_json(path, lines=True)."
        )
    return traffic


class _Frame:
    """Its rows as Python's values, a few at a time, since those are a copy."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __iter__(self) -> Iterator[Any]:
        by_place = getattr(self._frame, "iloc", self._frame)
        for start in range(0, len(self._frame), _CONVERTED_AT_ONCE):
            part = by_place[start : start + _CONVERTED_AT_ONCE]
            if hasattr(part, "notna"):  # pandas, whose NaN, NA and NaT all mean an absent value
                plain = part.astype(object).where(part.notna(), None)
                yield from plain.to_dict("records") if hasattr(plain, "columns") else plain
            else:
                yield from next(getattr(part, name) for name in _TO_LISTS if hasattr(part, name))()


def _is_columns(mapping: Mapping[str, Any]) -> bool:
    """As in {"prompt": [...], "answer": [...]}, and unlike {"messages": [{...}, {...}]}."""
    columns = list(mapping.values())
    return (
        all(isinstance(column, list | tuple) for column in columns)
        and len({len(column) for column in columns}) == 1
        and any(isinstance(cell, str) for column in columns for cell in column[:1])
    )
