"""The style of a text: which common words and marks it uses, and how it starts and ends."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oodguard._drift.monitors.observations import Floats, Ints, Styles
from oodguard._drift.monitors.prediction import fit_ridge
from oodguard._scoring.text.words import UNSPACED, both_ends

LEAST_TEXTS = 60
FULL_LENGTH = 127
"""No style vector is longer, so that no one text can move a window far."""

_READ = 2_000
_TOKEN = re.compile(rf"[{UNSPACED}]|[^\W\d_{UNSPACED}]{{1,20}}|\d+|\*\*|\n\n|[^\w ]")
_MOST_WORDS = 96
_LEAST_SHARE = 0.04
# A model that never used these marks would otherwise show nothing when its successor does.
_LAYOUT = ("\n", "\n\n", "**", "#", "\\", "`", "-", ":", "{", "!", "Step", "I")
# Even a habit that the baseline never varies is taken to vary this much.
_LEAST_VARIANCE = 0.02


def habits(text: str) -> set[str]:
    """
    >>> sorted(habits("So: 12 eggs."))
    ['.', '.$', '0', ':', 'So', '^So', 'eggs']
    """
    tokens = _TOKEN.findall(both_ends(text, _READ))
    if not tokens:
        return set()
    found = {"0" if token[0].isdigit() else token for token in set(tokens)}
    first, last = ("0" if token[0].isdigit() else token for token in (tokens[0], tokens[-1]))
    return found | {f"^{first}", f"{last}$"}


@dataclass(frozen=True, slots=True)
class Wording:
    """Turns texts into vectors that average zero on usual traffic, with uncorrelated parts."""

    columns: dict[str, int]
    weights: Floats
    whitening: Floats
    radius: float
    center: Floats

    @classmethod
    def fit(
        cls, texts: Sequence[str], cores: Sequence[str], design: Floats, units: Ints
    ) -> tuple[Self, Styles]:
        """Also gives the vector of each of the texts, with its own unit left out."""
        used = [habits(text) for text in texts]
        columns = {habit: i for i, habit in enumerate(_vocabulary(used, cores))}
        present = _presence(used, columns)
        weights, expected = fit_ridge(design, present, units)
        errors = present - expected.clip(0, 1)
        covariance = np.cov(errors, rowvar=False)
        # With few texts for each habit, most correlations are noise.
        trust = len(texts) / (len(texts) + 2 * len(columns))
        own = np.diag(np.diag(covariance) * (1 - trust) + _LEAST_VARIANCE)
        variances, axes = np.linalg.eigh(trust * covariance + own)
        whitening = axes / np.sqrt(variances) @ axes.T
        white = errors @ whitening
        radius = max(float(np.median(np.linalg.norm(white, axis=1))), 2.0)
        fitted = cls(columns, weights, whitening, radius, _clipped(white, radius).mean(axis=0))
        return fitted, fitted._styles(white)

    def measure(self, texts: Sequence[str], design: Floats) -> Styles:
        present = _presence([habits(text) for text in texts], self.columns)
        return self._styles((present - (design @ self.weights).clip(0, 1)) @ self.whitening)

    def _styles(self, white: Floats) -> Styles:
        centered = _clipped(_clipped(white, self.radius) - self.center, 1.0)
        styles: Styles = np.rint(centered * FULL_LENGTH).astype(np.int8)
        styles[~styles.any(axis=1), 0] = 1  # All zero is kept for "no text".
        return styles


def _vocabulary(used: Sequence[set[str]], cores: Sequence[str]) -> list[str]:
    """Common habits, less the words that mostly echo the prompt and so tell its topic."""
    counts = Counter(habit for found in used for habit in found)
    echoes = Counter(
        habit for found, core in zip(used, cores, strict=True) for habit in found & habits(core)
    )
    common = sorted(
        (habit for habit, count in counts.items() if count >= _LEAST_SHARE * len(used)),
        key=lambda habit: (-counts[habit], habit),
    )
    own = [habit for habit in common if echoes[habit] <= 0.6 * counts[habit]]
    return list(dict.fromkeys([*_LAYOUT, *own]))[:_MOST_WORDS]


def _presence(used: Sequence[set[str]], columns: dict[str, int]) -> Floats:
    present = np.zeros((len(used), len(columns)))
    for row, found in enumerate(used):
        present[row, [columns[habit] for habit in found & columns.keys()]] = 1
    return present


def _clipped(vectors: Floats, radius: float) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, radius))
