"""A callback for TRL's trainers that notices when the reasoning collapses."""

import inspect
import logging
import sys
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean, median
from typing import Any

from oodguard._scoring.text.words import word_count
from oodguard._trace.errors import InputError
from oodguard._tuning.training.collapse import CollapseWatch
from oodguard._tuning.training.completions import Turns, read_completion

log = logging.getLogger("oodguard.training")

Reward = Callable[..., Any]

# Below this, even no reasoning at all is hardly under a third of the usual.
_LEAST_WORDS = 3
_SAVED_AS = "oodguard.collapse"


class CollapseCallback:
    """Logs the reasoning's length, warns when it collapses, and with `stop` ends the training.

    A trainer shows completions only to reward functions, so one of them must pass through `watch`:

        collapse = CollapseCallback(stop=True)
        GRPOTrainer(..., reward_funcs=collapse.watch(LengthReward()), callbacks=[collapse])

    `reference` holds healthy lengths in words. Without it, the first `reference_steps` give them.
    """

    def __init__(
        self,
        *,
        stop: bool = False,
        reference_steps: int = 10,
        reference: Sequence[float] | None = None,
    ) -> None:
        if reference_steps < 1:
            raise InputError("reference_steps must be at least 1.")
        self.collapsed_at: int | None = None
        """The step of the first alarm."""
        self._stop, self._watch = stop, CollapseWatch(reference_steps, reference)
        self._reference_steps = reference_steps
        self._wrapped, self._speaks, self._group = False, True, 1
        self._step: int | None = None

    @property
    def reference(self) -> list[float]:
        """The lengths that later steps are compared with. Checkpoints keep them."""
        return list(self._watch.reference)

    def watch(self, reward: Reward) -> Reward:
        """The same reward function, under the same name, showing its completions to the monitor."""
        if self._wrapped:
            raise InputError("Watch one reward function: they all see the same completions.")
        awaited = callable(reward) and any(
            map(inspect.iscoroutinefunction, (reward, type(reward).__call__))
        )
        if not callable(reward) or awaited or hasattr(reward, "forward"):
            raise InputError("Watch a plain reward function, not a model or a coroutine function.")
        self._wrapped = True

        def watched(**batch: Any) -> Any:
            if self._step:
                metrics = self._read(batch["prompts"], batch["completions"])
                if log_metric := batch.get("log_metric"):  # Not every trainer passes one.
                    for name, value in metrics.items():
                        log_metric(f"collapse/{name}", value)
            return reward(**batch)

        watched.__name__ = _name_of(reward)
        return watched

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not self._wrapped:
            raise InputError(
                "CollapseCallback would see no completions. Pass one reward function through it: "
                "reward_funcs=callback.watch(reward)."
            )
        self._speaks, self._group = state.is_world_process_zero, args.num_generations
        if state.global_step and self._watch.usual is None:
            self._resume(state)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._step = state.global_step + 1

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._step = None  # Evaluation calls the rewards too, between steps.
        if self._watch.usual is not None:
            _checkpointed(state)[_SAVED_AS] = {"reference": self._watch.reference}
        if self._stop and self._watch.collapsed:
            control.should_training_stop = True

    def __getattr__(self, name: str) -> Callable[..., None]:
        """The trainer's other events. Subclassing its TrainerCallback would import torch."""
        if name.startswith("on_"):
            return lambda *_, **__: None
        raise AttributeError(f"CollapseCallback has no attribute {name!r}")

    def _resume(self, state: Any) -> None:
        if saved := _checkpointed(state).get(_SAVED_AS):
            self._watch = CollapseWatch(self._reference_steps, saved["reference"])
        else:
            self._warn(
                "This run resumes with no reference, so its next steps will count as healthy. "
                "Pass healthy lengths as reference=."
            )

    def _read(self, prompts: Sequence[Turns], completions: Sequence[Turns]) -> dict[str, float]:
        """The metrics of a batch of completions."""
        lengths = _from_all_processes(list(map(_reasoning_words, completions, prompts)))
        starts = range(0, len(lengths), self._group)
        watch, was_collapsed = self._watch, self._watch.collapsed
        share = watch.update([median(lengths[at : at + self._group]) for at in starts])
        if share is None and watch.usual is not None and watch.usual < _LEAST_WORDS:
            self._warn("The first steps have next to no reasoning, so no collapse can be seen.")
        if watch.collapsed and not was_collapsed:
            self.collapsed_at = self.collapsed_at or self._step
            self._warn(
                f"The reasoning has collapsed at step {self._step}: {median(lengths):.0f} words, "
                f"where {watch.usual:.0f} were usual.{' Training stops.' if self._stop else ''}"
            )
        metrics = {"reasoning_words": fmean(lengths), "alarm": float(watch.collapsed)}
        return metrics if share is None else metrics | {"share": share}

    def _warn(self, message: str) -> None:
        if self._speaks:
            log.warning(message)


def _checkpointed(state: Any) -> dict[str, Any]:
    """The part of its state that a trainer keeps for callbacks in each checkpoint, if any."""
    return getattr(state, "stateful_callbacks", {})


def _name_of(reward: Reward) -> str:
    """As TRL finds it for its logs."""
    while isinstance(reward, partial):
        reward = reward.func
    return getattr(reward, "__name__", type(reward).__name__)


def _reasoning_words(completion: Turns, prompt: Turns) -> float:
    """Unmarked text counts whole: it may be reasoning that was cut off before its closing tag."""
    reasoning, answer = read_completion(completion, prompt)
    return word_count(answer if reasoning is None else reasoning)


def _from_all_processes(lengths: list[float]) -> list[float]:
    """Every process then decides alike. One that stopped alone would leave the others waiting."""
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return lengths
    gathered: list[list[float]] = [[] for _ in range(distributed.get_world_size())]
    distributed.all_gather_object(gathered, lengths)
    return [length for part in gathered for length in part]
