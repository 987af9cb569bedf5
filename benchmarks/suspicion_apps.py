"""Public logs whose answers are known to be right or wrong, each scored as one app's traffic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from benchmarks import traffic
from benchmarks.data import cached_embedder, rows
from oodguard._core.intervals import Floats
from oodguard._core.scored import Scored
from oodguard._drift.drill.faults import Session
from oodguard._scoring.conformal.baseline import FittedBaseline, as_if_new
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.suspicion.signs import SIGNS, read_signs
from oodguard._scoring.suspicion.weights import WEIGHTS
from oodguard._trace.records import Trace

# By a part of a model's name. The distilled R1 is a Qwen, so those two makers count as one.
FAMILIES = {"gpt": "gpt", "davinci": "gpt", "claude": "claude", "llama": "llama"}
FAMILIES |= dict.fromkeys(("deepseek", "qwq", "dsq", "qwen"), "qwen")
# Tasks whose questions come from one source.
SAME_TASK = {"long_reasoning": "gsm", "math_8samples": "math-l5"}
_PRIME_MODELS = ("gpt-3.5-turbo-0301", "gpt-3.5-turbo-0613", "gpt-4-0314")
_FAITHFUL = 3.5


@dataclass(frozen=True)
class App:
    """One model on one task. A session is judged by its last call."""

    name: str
    model: str
    scored: Sequence[Scored]
    deviations: Floats
    """By call and sign."""

    @classmethod
    def of(cls, name: str, model: str, sessions: Sequence[Session], seed: int) -> Self:
        """The baseline is a half of it, without verdicts. Its own calls are scored as if new."""
        usual, _ = traffic.split(sessions, seed)
        baseline = fit_baseline([replace(t, correct=None) for t in usual], cached_embedder())
        calls = [session[-1] for session in sessions if session[-1].correct is not None]
        scored = dict(enumerate(baseline.assess(calls, cached_embedder())))
        return cls.against(baseline, name, model, [*(scored | as_if_new(baseline, calls)).values()])

    @classmethod
    def against(cls, baseline: FittedBaseline, name: str, model: str, scored: list[Scored]) -> Self:
        def far(each: Scored) -> list[float]:
            question, norms = baseline.core(each.trace.prompt), baseline.norms
            signs = read_signs(each.trace, question, each.features, norms.usual_kinds)
            found = norms.deviations(signs)
            return [found.get(code, 0.0) for code in SIGNS]

        return cls(name, model, scored, np.array([*map(far, scored)]))

    @property
    def task(self) -> str:
        return SAME_TASK.get(self.name, self.name)

    @property
    def family(self) -> str:
        return next((f for part, f in FAMILIES.items() if part in self.model.lower()), self.model)

    @property
    def wrong(self) -> Floats:
        return np.array([not each.trace.correct for each in self.scored], dtype=float)

    def suspicion(self, weights: Floats | None = None) -> Floats:
        """What the product gave, or what it would have given with other weights."""
        given = np.array([each.assessment.suspicion for each in self.scored])
        shipped = np.array([WEIGHTS[code] for code in SIGNS])
        return given if weights is None else given + self.deviations @ (weights - shipped)


@cache
def zeroeval() -> dict[tuple[str, str], list[Trace]]:
    """By task and model."""
    found: dict[tuple[str, str], list[Trace]] = {}
    for row in rows("zeroeval"):
        found.setdefault((row["task"], row["model"]), []).append(Trace.from_dict(row))
    return found


def reported(seed: int) -> Iterator[App]:
    """The tasks that have a bar, and one more with the same questions."""
    for (task, model), traces in zeroeval().items():
        yield App.of(task, model, [[trace] for trace in traces], seed)
    gsm8k = {row["prompt"] for row in rows("long_reasoning") if row["dataset"] == "gsm8k"}
    for model in ("deepseekR1", "QwQ", "DSQ"):
        every = traffic.sessions("long_reasoning", model=model, premise_missing=False)
        yield App.of("long_reasoning", model, [s for s in every if s[0].prompt in gsm8k], seed)
    yield App.of("math_8samples", "qwen", traffic.sessions("math_8samples"), seed)


def others(seed: int) -> Iterator[App]:
    """What the shipped weights are fitted to."""
    for model in _PRIME_MODELS:
        sessions = traffic.sessions("llmdrift_prime", model=model)
        yield App.of("llmdrift_prime", model, [[_prime(call)] for (call,) in sessions], seed)
    yield App.of("taubench", "gpt-4o", traffic.sessions("taubench"), seed)
    for model in ("gpt-4o", "llama-3.1-405b-instruct"):
        sessions = traffic.sessions("mtrag_faithfulness", model=model)
        ratings = [r["faithfulness"] for r in rows("mtrag_faithfulness") if r["model"] == model]
        rated = [
            [replace(session[-1], correct=bool(np.median(own) >= _FAITHFUL))]
            for session, own in zip(sessions, ratings, strict=True)
        ]
        yield App.of("mtrag_faithfulness", model, rated, seed)


def unseen(seed: int) -> Iterator[App]:
    """bbh, which nothing may be fitted to. A reply that states no answer is left out."""
    tasks: dict[str, list[Session]] = {}
    for row in rows("bbh"):
        if row["mode"] == "cot" and row["answer"] is not None:
            tasks.setdefault(row["task"], []).append([Trace.from_dict(row)])
    return (App.of("bbh", "code-davinci-002", sessions, seed) for sessions in tasks.values())


def _prime(call: Trace) -> Trace:
    """Judged by its last "[Yes]" or "[No]", and not at all without one."""
    places = {word: (call.answer or "").lower().rfind(f"[{word}]") for word in ("yes", "no")}
    said = max(places, key=places.__getitem__)
    right = said == (call.expected or "").lower()
    return replace(call, correct=right if places[said] >= 0 else None)
