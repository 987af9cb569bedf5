"""Fits a baseline again from its members and settings, with the vectors that it holds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from oodguard._core.batches import Pool
from oodguard._core.vectors import Embedder, Vectors
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.fitting import fit_baseline, with_screen
from oodguard._scoring.conformal.topics import Topic, as_example
from oodguard._scoring.conformal.units import text_digest
from oodguard._scoring.embedding.vocabulary import vocabulary_of
from oodguard._trace.errors import InputError
from oodguard._trace.records import Advance, Trace

# A tiny baseline may have promised more than `fit_baseline` can be asked for.
_HIGHEST_RATE = 0.49


@dataclass(frozen=True, kw_only=True, eq=False)
class Recipe:
    """The part of a baseline that no change of measurement outdates. The rest derives from it."""

    members: Sequence[Trace]
    embedder_name: str
    fingerprint: str
    flag_rate: float
    failure_rate: float
    screened: bool
    notes: tuple[str, ...]
    topics: tuple[Topic, ...]
    topic_centers: Vectors
    texts: Sequence[str]
    """The `text_digest` of what was embedded, for each row of the vectors."""
    vectors: tuple[Vectors, ...]
    """In the parts that the baseline holds them in, which saves a copy."""

    @classmethod
    def of(cls, fitted: FittedBaseline) -> Self:
        rows = chain(fitted.fit_rows, fitted.calibration_rows)
        return cls(
            members=fitted.members,
            embedder_name=fitted.embedder_name,
            fingerprint=fitted.fingerprint,
            flag_rate=fitted.flag_rate,
            failure_rate=fitted.failure_rate,
            screened=fitted.screen is not None,
            notes=fitted.notes,
            topics=fitted.topics,
            topic_centers=fitted.topic_centers,
            texts=[text_digest(fitted.embedded(fitted.members[row])) for row in rows],
            vectors=(fitted.index.vectors, fitted.calibration_vectors),
        )


def derive(recipe: Recipe, embedder: Callable[[], Embedder]) -> FittedBaseline:
    """As this release measures. The topics stay, since stored assessments name them by number."""
    fitted = _fit(recipe, [*map(Pool().add, recipe.members)], embedder)
    return replace(fitted, topics=recipe.topics, topic_centers=recipe.topic_centers)


def sampled_down(
    recipe: Recipe, kept: Sequence[Trace], notes: Sequence[str], embedder: Callable[[], Embedder]
) -> FittedBaseline:
    """With the same topics, less the examples from members that went: `forget` would miss them."""
    fitted = _fit(replace(recipe, notes=(*recipe.notes, *notes)), kept, embedder)
    own = {as_example(fitted.embedded(member)) for member in kept}
    topics = (replace(t, examples=(*filter(own.__contains__, t.examples),)) for t in recipe.topics)
    return replace(fitted, topics=(*topics,), topic_centers=recipe.topic_centers)


def refit(
    old: FittedBaseline, kept: Sequence[Trace], embedder: Callable[[], Embedder]
) -> FittedBaseline:
    """With only those members, and with topics that quote no others."""
    return _fit(Recipe.of(old), kept, embedder)


def _fit(
    recipe: Recipe, members: Sequence[Trace], embedder: Callable[[], Embedder]
) -> FittedBaseline:
    recalling, rate = Recalling(recipe, embedder), min(recipe.flag_rate, _HIGHEST_RATE)
    new = fit_baseline(members, recalling, flag_rate=rate)
    if recipe.screened:
        new = with_screen(new, vocabulary_of(recalling.model()))
    notes = _latest((*recipe.notes, *new.notes))
    return replace(new, failure_rate=recipe.failure_rate, notes=notes)


def _latest(notes: Iterable[str]) -> tuple[str, ...]:
    """A note gives way to a later one that is the same up to its colon."""
    return tuple({note.partition(": ")[0]: note for note in notes}.values())


class Recalling:
    """An embedder that loads its model only for a text that the recipe has no vector for."""

    def __init__(self, recipe: Recipe, embedder: Callable[[], Embedder]) -> None:
        self.name, self.fingerprint = recipe.embedder_name, recipe.fingerprint
        self.dimensions: int = recipe.topic_centers.shape[1]
        self._known = dict(zip(recipe.texts, chain(*recipe.vectors), strict=True))
        self._embedder = embedder

    def model(self) -> Embedder:
        embedder = self._embedder()
        if embedder.fingerprint != self.fingerprint:
            raise InputError(
                f"The baseline was fitted with the embedding model {self.name!r}, and "
                f"{embedder.name!r} gives other vectors. Use that model, or fit a new baseline."
            )
        return embedder

    def embed(self, texts: Sequence[str], advance: Advance | None = None) -> Vectors:
        digests = [*map(text_digest, texts)]
        missing = {d: text for d, text in zip(digests, texts, strict=True) if d not in self._known}
        fresh = self.model().embed([*missing.values()]) if missing else ()
        known = self._known | dict(zip(missing, fresh, strict=True))
        return np.array([known[digest] for digest in digests], np.float32)
