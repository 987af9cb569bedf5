"""Simulated verdicts in which the truth about modes, length and personas is known."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from oodguard._tuning.advice.analysis.outcomes import Floats, Outcomes

Simulation = Callable[[Generator], Outcomes]


def outcomes_of(correct: Any, **given: Any) -> Outcomes:
    """By default each row is a question of its own, with a short answer and no labels."""
    count = len(correct)
    question = np.asarray(given.get("question", np.arange(count)))
    labels = ("topic", "mode", "persona", "answer", "truth")
    numbers = ("prompt_size", "input_tokens", "output_tokens", "reasoning_tokens")

    def columns(kind: type, default: object, *names: str) -> dict[str, Any]:
        return {
            name: np.broadcast_to(np.array(given.get(name, default), kind), count) for name in names
        }

    return Outcomes(
        correct=np.asarray(correct, float),
        question=question,
        unit=np.asarray(given.get("unit", question)),
        **columns(object, None, *labels),
        **columns(float, 1, *numbers),
        **columns(bool, False, "reviewed", "estimated"),
        **columns(bool, True, "finished"),
        **columns(int, 0, "model"),
    )


def _drawn(chances: Floats, rng: Generator, **columns: Any) -> Outcomes:
    return outcomes_of(rng.random(len(chances)) < chances, **columns)


def _named(prefix: str, numbers: Any) -> list[str]:
    return [f"{prefix}{number}" for number in numbers]


def three_paired_modes(rng: Generator) -> Outcomes:
    question, mode = np.divmod(np.arange(1_800), 3)
    chances = expit(rng.normal(0.5, 1.5, 600))[question]
    names = {"mode": _named("m", mode), "topic": _named("t", question % 6)}
    return _drawn(chances, rng, question=question, **names)


def repeated_prompts(rng: Generator) -> Outcomes:
    """Each mode is steadily right or wrong on a prompt, and is asked it ten times."""
    cell = np.arange(1_200) // 10
    chances = rng.choice([0.05, 0.95], 120)[cell]
    return _drawn(chances, rng, question=cell // 2, mode=_named("m", cell % 2))


def easy_topics_go_direct(rng: Generator) -> Outcomes:
    topic = rng.integers(4, size=2_000)
    direct = rng.random(2_000) < np.array([0.9, 0.7, 0.3, 0.1])[topic]
    chances = np.array([0.95, 0.8, 0.6, 0.4])[topic]
    return _drawn(chances, rng, topic=_named("t", topic), mode=np.where(direct, "direct", "cot"))


def few_sessions_in_one_mode(rng: Generator) -> Outcomes:
    """A session's ten turns stand or fall together, and span topics."""
    session = np.arange(1_500) // 10
    chances = rng.choice([0.02, 0.99], 150, p=[0.1, 0.9])[session]
    names = {"mode": _named("m", session < 20), "topic": _named("t", rng.integers(3, size=1_500))}
    return _drawn(chances, rng, unit=session, **names)


NO_MODE_IS_BETTER: dict[str, Simulation] = {
    "3 paired modes in 6 topics": three_paired_modes,
    "prompts repeated 10 times": repeated_prompts,
    "easy topics sent to direct": easy_topics_go_direct,
    "20 sessions against 130": few_sessions_in_one_mode,
}


def lengths(
    curve: Callable[[Floats], Floats], *, repeats: int = 1, rows: int = 2_000
) -> Simulation:
    """`curve` gives log-odds from the log of the length over 150 tokens, beside the difficulty's.

    Hard questions get longer reasoning.
    """

    def simulate(rng: Generator) -> Outcomes:
        question = np.arange(rows) // repeats
        hardness = rng.normal(size=rows)[question]
        logs = 0.3 * hardness + rng.normal(0, 0.6, rows)
        chances = expit(1 - 0.7 * hardness + curve(logs))
        return _drawn(chances, rng, question=question, reasoning_tokens=np.ceil(150 * np.exp(logs)))

    return simulate


def easy_topic_of_middle_length(rng: Generator) -> Outcomes:
    """Taken together the topics draw an inverted U, though length matters in none."""
    topic = rng.integers(3, size=2_000)
    tokens = np.ceil(np.array([50, 150, 450])[topic] * rng.lognormal(0, 0.5, 2_000))
    chances = np.array([0.5, 0.9, 0.4])[topic]
    return _drawn(chances, rng, topic=_named("t", topic), reasoning_tokens=tokens)


def easy_questions_of_middle_length(rng: Generator) -> Outcomes:
    """The same with no topic to show it, and eight repeats of each question."""
    question = np.arange(2_000) // 8
    usual = rng.normal(size=250)[question]
    tokens = np.ceil(150 * np.exp(usual + rng.normal(0, 0.4, 2_000)))
    return _drawn(expit(2 - 1.5 * usual**2), rng, question=question, reasoning_tokens=tokens)


NO_BEST_LENGTH: dict[str, Simulation] = {
    "length does nothing": lengths(np.zeros_like, repeats=8),
    "it helps, then levels off": lengths(lambda logs: 3 * np.minimum(logs, -0.3), repeats=8),
    "it is level, then hurts": lengths(lambda logs: -2 * np.maximum(logs, 0.3)),
    "an easy topic of middle length": easy_topic_of_middle_length,
    "easy prompts of middle length": easy_questions_of_middle_length,
}
BEST_AT_150: dict[str, Simulation] = {
    "2,000 prompts": lengths(lambda logs: 0.5 - logs**2),
    "250 prompts, 8 times each": lengths(lambda logs: 0.5 - logs**2, repeats=8),
}


def personas(accuracies: Floats, sizes: Any, rng: Generator) -> Outcomes:
    persona = np.repeat(np.arange(len(accuracies)), sizes)
    return _drawn(accuracies[persona], rng, persona=_named("p", persona))
