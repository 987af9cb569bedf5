"""Training the lab model from scratch, and patching it with a few examples."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from oodguard._lab.gpt import ANSWER, CONTEXT, END, THINK, TinyGPT, encode, load_torch, one_thread
from oodguard._lab.tasks import USUAL
from oodguard._trace.errors import InputError
from oodguard._trace.payloads.split import split_reply
from oodguard._trace.records import Advance

# Enough to be always right in distribution. Longer training makes it surer of its wrong answers.
TRAINING_STEPS = 500
# Fewer, since a patch starts from the trained model and has at most a few hundred chats.
PATCH_STEPS = 400

# A small batch keeps a step quick on one core.
_BATCH = 64
# Torch's mark for a target that adds nothing to the loss.
_IGNORED = -100

Chat = Mapping[str, Any]
"""One line of a fine-tuning file: {"messages": [{"role": ..., "content": ...}, ...]}."""


class _Example(NamedTuple):
    given: list[int]
    wanted: list[int]


def train(seed: int, *, steps: int = TRAINING_STEPS, advance: Advance | None = None) -> TinyGPT:
    """A new model, taught on fresh in-distribution problems at every step."""
    rng = Random(f"training {seed}")
    start = TinyGPT.untrained(np.random.default_rng(rng.getrandbits(64)))
    return _descend(start, lambda: _usual(_BATCH, rng), steps, 3e-3, advance)


def fine_tune(
    model: TinyGPT,
    chats: Sequence[Chat],
    seed: int = 0,
    *,
    steps: int = PATCH_STEPS,
    advance: Advance | None = None,
) -> TinyGPT:
    """A copy of the model, taught the chats. Half of each batch rehearses what it knew."""
    if not chats:
        raise InputError("There is nothing to fine-tune on. Give at least one chat.")
    rng = Random(f"patch {seed}")
    examples = [_from_chat(chat, number) for number, chat in enumerate(chats, 1)]

    def batch() -> list[_Example]:
        return rng.choices(examples, k=_BATCH // 4) + _usual(_BATCH // 4, rng)

    return _descend(model, batch, steps, 4e-3, advance)


def _from_chat(chat: Chat, number: int) -> _Example:
    try:
        said = {message["role"]: message["content"] for message in chat["messages"]}
        reasoning, answer = split_reply(said["assistant"], None)
        example = _example(said["user"], reasoning or "", answer)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"Chat {number} needs a user's and an assistant's text.") from error
    if len(example.given) + len(example.wanted) > CONTEXT:
        raise InputError(f"Chat {number} is longer than the model's {CONTEXT} tokens.")
    return example


def _usual(count: int, rng: Random) -> list[_Example]:
    return [_example(p.prompt, p.reasoning, p.answer) for p in USUAL.problems(count, rng)]


def _example(prompt: str, reasoning: str, answer: str) -> _Example:
    return _Example([*encode(prompt), THINK], [*encode(reasoning), ANSWER, *encode(answer), END])


@one_thread()
def _descend(
    start: TinyGPT,
    batch: Callable[[], list[_Example]],
    steps: int,
    peak_rate: float,
    advance: Advance | None,
) -> TinyGPT:
    torch = load_torch()
    model = TinyGPT({name: each.clone().requires_grad_() for name, each in start.weights.items()})
    weights = list(model.weights.values())
    optimizer = torch.optim.AdamW(weights, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    for step in range(steps):
        done = (step + 0.5) / steps
        optimizer.param_groups[0]["lr"] = peak_rate * min(10 * done, 1, 2 * (1 - done))
        tokens, targets = map(torch.tensor, _padded(batch()))
        loss = torch.nn.functional.cross_entropy(
            model.logits(tokens).flatten(0, 1), targets.flatten(), ignore_index=_IGNORED
        )
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        if advance:
            advance(1)
    return TinyGPT({name: each.detach() for name, each in model.weights.items()})


def _padded(examples: list[_Example]) -> tuple[list[list[int]], list[list[int]]]:
    """Each row's tokens and the token that should follow each. Only the reply is learned."""
    longest = max(len(given) + len(wanted) for given, wanted in examples)
    tokens, targets = [], []
    for given, wanted in examples:
        spare = longest - len(given) - len(wanted)
        tokens.append((given + wanted + [END] * spare)[:-1])
        targets.append(([_IGNORED] * len(given) + wanted + [_IGNORED] * spare)[1:])
    return tokens, targets
