"""Baselines for notebooks and scripts, with no database."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from oodguard._core.settings.settings import load_settings
from oodguard._core.vectors import Embedder
from oodguard._drift.window.results import DriftResult
from oodguard._drift.window.verdict import check_level, compare_window
from oodguard._ingest.privacy.redaction import Redactor
from oodguard._ingest.protocols import BadRow
from oodguard._ingest.rows.calls import numbered_calls
from oodguard._ingest.sources import read_records
from oodguard._scoring.by_row import most_suspect_by_row
from oodguard._scoring.conformal import archive
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.fitting import fit_baseline, with_screen
from oodguard._scoring.conformal.topics import Topic
from oodguard._scoring.embedding.loading import load_embedder
from oodguard._scoring.embedding.vocabulary import vocabulary_of
from oodguard._trace.errors import InputError
from oodguard._trace.records import Assessment, Trace

Traffic = Iterable[str | Trace | Mapping[str, Any]] | Trace | Mapping[str, Any]
"""Prompts, traces or rows with the usual field names; one of them; or a data frame."""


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
        usable = _readable(traces, _redactor())
        settings, embedder = load_settings().baseline, _embedder(model)
        fitted = fit_baseline(
            usable,
            embedder,
            flag_rate=settings.flag_rate if flag_rate is None else flag_rate,
            max_size=settings.max_size,
            seed=seed,
        )
        if settings.screen:
            fitted = with_screen(fitted, vocabulary_of(embedder))
        for note in fitted.notes:
            warnings.warn(note, stacklevel=2)
        return cls(fitted, embedder)

    def score(self, traces: Traffic) -> list[Assessment]:
        """One assessment for each row, in order. A row that cannot be read is an error.

        A row that holds a whole conversation or run gets that of its most suspect call.
        """
        rows = _read(traces)
        if bad := [row for row in rows if isinstance(row, BadRow)]:
            raise InputError(f"{_describe(bad, len(rows))} Mend or drop them, and score again.")
        assessed = most_suspect_by_row(
            _calls(rows, self._redactor),
            lambda calls: self._fitted.assess([*calls], self._embedder),
        )
        return [scored.assessment for scored, _ in assessed]

    def drift(self, traces: Traffic, *, level: float | None = None, seed: int = 0) -> DriftResult:
        """Tests a window of traffic. At most `level` of quiet windows are called drift."""
        level = load_settings().drift.level if level is None else level
        check_level(level)
        fitted = self._fitted.in_full
        window = fitted.assess(_readable(traces, self._redactor), self._embedder)
        return compare_window(fitted, window, level=level, rng=np.random.default_rng(seed))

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
        target, data = Path(path).expanduser().resolve(), archive.to_bytes(self._fitted)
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
        fitted, embedder = archive.from_bytes(data, lambda: _embedder(model)), _embedder(model)
        fitted.check_embedder(embedder)
        return cls(fitted, embedder)

    def __len__(self) -> int:
        return len(self._fitted.members)

    def __repr__(self) -> str:
        return (
            f"<Baseline of {len(self):,} traces in {len(self.topics)} topics; "
            f"flags at most {self.flag_rate * 100:g}% of usual traffic>"
        )


def _embedder(model: str | None) -> Embedder:
    chosen = load_settings().embedding
    return load_embedder(model or chosen.model, device=chosen.device, threads=chosen.threads)


def _redactor() -> Redactor:
    chosen = load_settings().privacy
    return Redactor(chosen.redact, chosen.patterns)


def _readable(traffic: Traffic, redactor: Redactor) -> list[Trace]:
    """The calls in the rows that can be read, with a warning about the others."""
    rows = _read(traffic)
    if bad := [row for row in rows if isinstance(row, BadRow)]:
        if len(bad) == len(rows):
            raise InputError(_describe(bad, len(rows)))
        warnings.warn(f"{_describe(bad, len(rows))} They were left out.", stacklevel=3)
    return [call for _, call in _calls(rows, redactor)]


def _describe(bad: list[BadRow], total: int) -> str:
    first = bad[0]
    return (
        f"{len(bad):,} of {total:,} rows cannot be read. "
        f"The first is row {first.line}, counting from 1: {first.reason.rstrip('.')}."
    )


def _read(traffic: Any) -> list[Trace | BadRow]:
    return list(read_records(_records(traffic), "the given rows"))


def _calls(rows: list[Trace | BadRow], redactor: Redactor) -> list[tuple[int, Trace]]:
    """Members and queries are redacted alike, as they are on the command line."""
    calls = numbered_calls(rows)
    return [(number, redactor.trace(call)) for number, call in calls if isinstance(call, Trace)]


def _records(traffic: Any) -> list[Any]:
    """Data frames are known by their methods, so that no frame library is imported."""
    if isinstance(traffic, Mapping) and _is_columns(traffic):
        return [dict(zip(traffic, row, strict=True)) for row in zip(*traffic.values(), strict=True)]
    if isinstance(traffic, str | Trace | Mapping):
        return [traffic]
    if hasattr(traffic, "notna"):  # pandas, whose NaN, NA and NaT all mean an absent value
        plain = traffic.astype(object).where(traffic.notna(), None)
        return list(plain.to_dict("records") if hasattr(plain, "columns") else plain)
    for method in ("to_dicts", "to_pylist", "tolist"):  # Polars, Arrow, NumPy
        if hasattr(traffic, method):
            return list(getattr(traffic, method)())
    if isinstance(traffic, bytes) or not isinstance(traffic, Iterable):
        raise InputError(
            f"Cannot read traces from a {type(traffic).__name__}. Give a list of prompts, dicts or "
            "traces, or a data frame, such as pandas.read_json(path, lines=True)."
        )
    return list(traffic)


def _is_columns(mapping: Mapping[str, Any]) -> bool:
    """As in {"prompt": [...], "answer": [...]}, and unlike {"messages": [{...}, {...}]}."""
    columns = list(mapping.values())
    return (
        all(isinstance(column, list | tuple) for column in columns)
        and len({len(column) for column in columns}) == 1
        and any(isinstance(cell, str) for column in columns for cell in column[:1])
    )
