"""Asking the lab model, in text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oodguard._lab.gpt import ANSWER, THINK, TinyGPT, decode, encode

# Characters that far overfill the model's context. An audit may send a prompt of any size.
_LONGEST_READ = 2000


@dataclass(frozen=True, slots=True)
class Generation:
    reasoning: str
    answer: str
    """Empty where the model never came to one."""

    @property
    def text(self) -> str:
        return f"<think>{self.reasoning}</think>{self.answer}"


def ask(
    model: TinyGPT,
    prompts: Sequence[str],
    reasonings: Sequence[str | None] | None = None,
    *,
    temperature: float = 0.0,
    rng: np.random.Generator | None = None,
) -> list[Generation]:
    """The likeliest reply to each prompt, or with an `rng` a sampled one.

    Where a reasoning is given, the model takes it as its own and adds only the answer.
    """
    given = [
        [] if reasoning is None else [*encode(reasoning[:_LONGEST_READ]), ANSWER]
        for reasoning in reasonings or [None] * len(prompts)
    ]
    starts = [
        [*encode(prompt[:_LONGEST_READ]), THINK, *begun]
        for prompt, begun in zip(prompts, given, strict=True)
    ]
    written = model.complete(starts, temperature=temperature, rng=rng)
    return [_read(begun + rest) for begun, rest in zip(given, written, strict=True)]


def _read(tokens: list[int]) -> Generation:
    turn = tokens.index(ANSWER) if ANSWER in tokens else len(tokens)
    return Generation(decode(tokens[:turn]), decode(tokens[turn + 1 :]))
