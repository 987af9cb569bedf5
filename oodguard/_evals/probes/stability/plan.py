"""Which calls probe a trace."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from oodguard._core.settings.probes import Aim
from oodguard._evals.probes.perturbations import reasoning
from oodguard._evals.probes.perturbations.base import Perturbation, Subject, Variant
from oodguard._evals.targets.calls import call_for
from oodguard._trace.records import Trace, answered_by_fallback

REPEAT = "repeat"
INTACT = "intact"


@dataclass(frozen=True, slots=True)
class Plan:
    repeats: int = 4
    perturbations: tuple[Perturbation, ...] = ()
    noise_rate: float = 0.1
    noise_aim: Aim = "all"
    seed: int = 0

    @property
    def signature(self) -> str:
        """Two plans with the same signature give results on the same scale of the probe axis."""
        form = [each.kind for each in self.perturbations if each.family == "form"]
        return " ".join([str(self.repeats), *form])


@dataclass(frozen=True, slots=True)
class Step:
    """One call of a probe: a repeat, a perturbation's variant or the reasoning's control."""

    kind: str
    family: str
    variant: Variant


def steps_for(
    trace: Trace, plan: Plan, key: int | None = None, other_contexts: Sequence[str] = ()
) -> list[Step]:
    """The calls that probe a trace. They are repeatable, so a second run finds them cached."""
    call = call_for(trace, key)
    subject = Subject(
        call, trace.reasoning, trace.context, other_contexts, plan.noise_rate, plan.noise_aim
    )
    # A trace with no answer is asked once more, for the answer to test.
    numbers = range(1 if trace.answer else 0, plan.repeats + 1)
    steps = [Step(REPEAT, REPEAT, Variant(replace(call, repeat=number))) for number in numbers]
    for each in plan.perturbations:
        rng = Random(f"{plan.seed} {each.kind} {trace.prompt}".encode(errors="replace"))
        steps += [Step(each.kind, each.family, variant) for variant in each.vary(subject, rng)]
    if any(step.family == "reasoning" for step in steps) and (control := reasoning.intact(subject)):
        steps += [Step(INTACT, INTACT, Variant(replace(control, repeat=n))) for n in (1, 2)]
    return steps


def obstacle(trace: Trace) -> str | None:
    """Why the trace cannot be probed, or None if it can."""
    if not trace.prompt.strip():
        return "its prompt is empty"
    if trace.tool_calls and not trace.answer:
        return "its answer is a tool call, and targets are given no tools"
    if answered_by_fallback(trace):
        return "its answer is a fallback's"
    return None
