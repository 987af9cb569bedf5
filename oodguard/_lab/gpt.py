"""The lab model: its few tokens, and a decoder-only transformer of about 60,000 parameters."""

from __future__ import annotations

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from zipfile import BadZipFile

import numpy as np

from oodguard._lab.tasks import TRANSFORMATIONS
from oodguard._trace.errors import InputError, MissingExtraError

if TYPE_CHECKING:
    from torch import Tensor

TOKENS = ("<end>", "<think>", "<answer>", "<unknown>", *string.ascii_uppercase, *TRANSFORMATIONS)
END, THINK, ANSWER, UNKNOWN = range(4)

_NUMBERS = {token: number for number, token in enumerate(TOKENS) if number > UNKNOWN}
_PIECE = re.compile(r"\[\w{1,9}\]|\w+|\S")


# In tokens. The longest shifted problem fits, with its reply.
CONTEXT = 48

_FORMAT_VERSION = 1
# Large enough to learn the usual tasks, and small enough to train on one core.
_WIDTH, _HEADS, _LAYERS = 48, 4, 2
_BLOCK = {
    "attend": (3 * _WIDTH, _WIDTH),
    "merge": (_WIDTH, _WIDTH),
    "widen": (4 * _WIDTH, _WIDTH),
    "narrow": (_WIDTH, 4 * _WIDTH),
}
_SHAPES = {
    "tokens": (len(TOKENS), _WIDTH),
    "positions": (CONTEXT, _WIDTH),
    **{f"{name}{layer}": shape for layer in range(_LAYERS) for name, shape in _BLOCK.items()},
    "output": (len(TOKENS), _WIDTH),
}


def encode(text: str) -> list[int]:
    """Any word or mark that the model has no token for is `<unknown>`.

    >>> decode(encode("A  B, please [F1][F2]"))
    'A B <unknown> <unknown> [F1] [F2]'
    """
    return [_NUMBERS.get(piece, UNKNOWN) for piece in _PIECE.findall(text)]


def decode(numbers: Iterable[int]) -> str:
    return " ".join(TOKENS[number] for number in numbers)


def load_torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise MissingExtraError("The lab's model", "lab") from error
    return torch


@contextmanager
def one_thread() -> Iterator[None]:
    """At this size more threads gain little, stall on a busy machine, and change the rounding."""
    torch = load_torch()
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True, slots=True, eq=False)
class TinyGPT:
    weights: dict[str, Tensor]

    @classmethod
    def untrained(cls, rng: np.random.Generator) -> Self:
        return cls._of({name: rng.normal(0, 0.08, shape) for name, shape in _SHAPES.items()})

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path, allow_pickle=False) as stored:
                version, arrays = stored["version"], {name: stored[name] for name in _SHAPES}
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(f"{path} holds no lab model. Run `oodguard lab` first.") from error
        if version != _FORMAT_VERSION or any(arrays[n].shape != _SHAPES[n] for n in _SHAPES):
            raise InputError(f"{path} is from another release. Run `oodguard lab` again.")
        return cls._of(arrays)

    @classmethod
    def _of(cls, arrays: dict[str, Any]) -> Self:
        torch = load_torch()
        return cls({name: torch.tensor(each, dtype=torch.float32) for name, each in arrays.items()})

    def save(self, path: Path) -> None:
        arrays = {name: each.numpy() for name, each in self.weights.items()}
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                np.savez(file, version=_FORMAT_VERSION, **arrays)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error

    @property
    def parameters(self) -> int:
        return sum(each.numel() for each in self.weights.values())

    def logits(self, tokens: Tensor) -> Tensor:
        """For each row and position, the scores of the next token."""
        ops, weights = load_torch().nn.functional, self.weights
        rows, length = tokens.shape
        state = ops.embedding(tokens, weights["tokens"]) + weights["positions"][:length]
        for layer in range(_LAYERS):
            attend, merge, widen, narrow = (weights[f"{name}{layer}"] for name in _BLOCK)
            heads = ops.linear(ops.layer_norm(state, (_WIDTH,)), attend)
            query, key, value = heads.view(rows, length, 3, _HEADS, -1).permute(2, 0, 3, 1, 4)
            attended = ops.scaled_dot_product_attention(query, key, value, is_causal=True)
            state = state + ops.linear(attended.transpose(1, 2).flatten(2), merge)
            hidden = ops.relu(ops.linear(ops.layer_norm(state, (_WIDTH,)), widen))
            state = state + ops.linear(hidden, narrow)
        return ops.linear(ops.layer_norm(state, (_WIDTH,)), weights["output"])

    def complete(
        self,
        starts: Sequence[Sequence[int]],
        *,
        temperature: float = 0.0,
        rng: np.random.Generator | None = None,
    ) -> list[list[int]]:
        """The tokens that follow each start, up to `<end>` or the end of the context."""
        by_length = defaultdict(list)
        for row, start in enumerate(starts):
            by_length[len(start)].append(row)
        completions: dict[int, list[int]] = {}
        for rows in by_length.values():
            batch = np.array([starts[row] for row in rows])
            completions |= zip(rows, self._generate(batch, temperature, rng), strict=True)
        return [completions[row] for row in range(len(starts))]

    def _generate(
        self, tokens: Any, temperature: float, rng: np.random.Generator | None
    ) -> list[list[int]]:
        torch = load_torch()
        written: list[list[int]] = [[] for _ in tokens]
        going = np.arange(len(tokens))
        while len(going) and tokens.shape[1] < CONTEXT:
            with torch.inference_mode():
                scores = self.logits(torch.from_numpy(tokens))[:, -1].numpy()
            if rng is not None:  # The largest score under Gumbel noise is a draw from the softmax.
                scores = scores + temperature * rng.gumbel(size=scores.shape)
            chosen = scores.argmax(axis=1)
            tokens, going = np.column_stack([tokens, chosen])[chosen != END], going[chosen != END]
            for row, token in zip(going, tokens[:, -1].tolist(), strict=True):
                written[row].append(token)
        return written
