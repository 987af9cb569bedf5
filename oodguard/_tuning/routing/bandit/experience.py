"""All that a router has learned, as a few small arrays.

It is a function of the examples alone. So a verdict counts once however often it arrives, and one
that is changed, undone, expired or forgotten leaves nothing behind.
"""

import io
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodguard._core.vectors import Vectors
from oodguard._sdk.choice import MOST_CHOICES
from oodguard._trace.errors import InputError

Floats = NDArray[np.float64]

FORMAT_VERSION = 1
WINDOW = 20_000
"""A router learns from this many of its newest judged calls, which bounds the time of a fit."""

# Each is a weight for every choice to learn from verdicts, and a choice costs their square in time.
# A few dozen leave room for as many kinds of prompt, and need hundreds of verdicts, not thousands.
_DIRECTIONS = 32
# Beside a unit vector: a prompt seven times as long is about as far off as one on another subject.
_LENGTH_WEIGHT = 0.25
# Or the rounding among near-identical prompts would be blown up into features.
_LEAST_SPREAD = 0.05


def contexts_of(prompts: Sequence[str], vectors: Vectors) -> Vectors:
    """What the router sees of each prompt: its embedding, and its length."""
    lengths = _LENGTH_WEIGHT * np.log1p([len(prompt) for prompt in prompts])
    return np.column_stack([vectors, lengths]).astype(np.float32)


@dataclass(frozen=True, slots=True)
class JudgedCalls:
    """Judged calls, newest first."""

    contexts: Vectors
    choices: Sequence[str]
    right: Floats
    tokens: Floats


@dataclass(frozen=True, slots=True)
class Experience:
    center: Floats
    directions: Floats
    """The columns along which the prompts differ most, scaled to the prompts' spread."""
    factors: Mapping[str, Floats]
    """For each choice, the R of the QR factors of its rows `[1, features, right, tokens]`.

    To a linear regression, these few rows are the same as all of those.
    """

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0), np.zeros((0, 0)), {})

    @classmethod
    def of(cls, examples: JudgedCalls) -> Self:
        if not len(examples.choices):
            return cls.none()
        center = examples.contexts.mean(axis=0, dtype=np.float64)
        centered = examples.contexts - center.astype(np.float32)
        covariance = (centered.T @ centered).astype(np.float64) / len(centered)
        spread = max(float(np.sqrt(np.trace(covariance))), _LEAST_SPREAD)
        directions = np.linalg.eigh(covariance)[1][:, -_DIRECTIONS:] / spread
        ones = np.ones(len(centered))
        rows = np.column_stack([ones, centered @ directions, examples.right, examples.tokens])
        chosen = np.array(examples.choices)
        recent = list(dict.fromkeys(examples.choices))[: 2 * MOST_CHOICES]
        factors = {
            name: np.asarray(np.linalg.qr(rows[chosen == name], mode="r")) for name in recent
        }
        return cls(center, directions, factors)

    def features(self, context: Vectors) -> Floats:
        return (context - self.center) @ self.directions if self.factors else np.zeros(0)

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(
            buffer,
            *self.factors.values(),
            version=FORMAT_VERSION,
            names=np.array(list(self.factors), dtype=np.str_),
            center=self.center,
            directions=self.directions,
        )
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
                if (version := int(arrays["version"])) == FORMAT_VERSION:
                    factors = {str(n): arrays[f"arr_{i}"] for i, n in enumerate(arrays["names"])}
                    return cls(arrays["center"], arrays["directions"], factors)
        except (zipfile.BadZipFile, EOFError, LookupError, ValueError, OSError) as error:
            raise InputError(
                "The router's state is damaged. The worker replaces it after the next verdict."
            ) from error
        raise InputError(
            f"The router's state has format {version}, and this release reads {FORMAT_VERSION}. "
            "Run the same release for the server and the worker."
        )
