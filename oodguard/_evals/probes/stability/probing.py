"""Which calls probe a trace, and from their replies to its measures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice, zip_longest
from random import Random
from statistics import fmean

from oodguard._core.settings.probes import Aim
from oodguard._evals.probes.perturbations import reasoning
from oodguard._evals.probes.perturbations.base import Original, Perturbation, Variant
from oodguard._evals.probes.perturbations.order import with_old_labels
from oodguard._evals.probes.stability.agreement import Same
from oodguard._evals.probes.stability.results import ProbeResult, VariantResult
from oodguard._evals.targets.calls import Ask, Failure, Outcome, answer_of, gap_in, probe_call
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.split import is_cut_off
from oodguard._trace.records import Trace, answered_by_fallback

REPEAT = "repeat"
INTACT = "intact"


@dataclass(frozen=True, slots=True)
class ProbePlan:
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
class PlannedCall:
    """One call of a probe: a repeat, a perturbation's variant or the reasoning's control."""

    kind: str
    family: str
    variant: Variant


def steps_for(
    trace: Trace, plan: ProbePlan, key: int | None = None, other_contexts: Sequence[str] = ()
) -> list[PlannedCall]:
    """The calls that probe a trace. They are repeatable, so a second run finds them cached."""
    call = probe_call(trace, key)
    original = Original(
        call, trace.reasoning, trace.context, other_contexts, plan.noise_rate, plan.noise_aim
    )
    # A trace with no answer is asked once more, for the answer to test.
    numbers = range(1 if answer_of(trace) else 0, plan.repeats + 1)
    steps = [
        PlannedCall(REPEAT, REPEAT, Variant(replace(call, repeat=number))) for number in numbers
    ]
    for each in plan.perturbations:
        rng = Random(f"{plan.seed} {each.kind} {trace.prompt}".encode(errors="replace"))
        steps += [
            PlannedCall(each.kind, each.family, variant) for variant in each.vary(original, rng)
        ]
    if any(step.family == "reasoning" for step in steps) and (
        control := reasoning.intact(original)
    ):
        steps += [PlannedCall(INTACT, INTACT, Variant(replace(control, repeat=n))) for n in (1, 2)]
    return steps


def obstacle(trace: Trace) -> str | None:
    """Why the trace cannot be probed, or None if it can."""
    if not trace.prompt.strip():
        return "its prompt is empty"
    if answered_by_fallback(trace):
        return "its answer is a fallback's"
    return gap_in(trace)


_UNUSABLE = Failure("refused", "the target's paraphrase changed a number, or was no paraphrase")

# Characters enough to see what changed. Each trace stores dozens of variants.
_LONGEST_KEPT = 2_000


def probe(
    traces: Sequence[Trace],
    ask: Ask,
    plan: ProbePlan,
    same: Same,
    keys: Sequence[int | None] | None = None,
    other_contexts: Sequence[str] = (),
) -> list[ProbeResult]:
    """One result for each trace. `keys` are those of stored traces. `ask` is used at most twice."""
    planned = [
        steps_for(t, plan, key, other_contexts) for t, key in zip_longest(traces, keys or ())
    ]
    steps = [step for each in planned for step in each]
    first = zip(steps, ask([step.variant.call for step in steps]), strict=True)
    asked = iter(_followed_up(list(first), ask))
    return [
        judge(trace, list(islice(asked, len(each))), same)
        for trace, each in zip(traces, planned, strict=True)
    ]


def _followed_up(
    asked: list[tuple[PlannedCall, Outcome]], ask: Ask
) -> list[tuple[PlannedCall, Outcome]]:
    """Replaces each preparing call, such as a request for a paraphrase, by the call it leads to."""
    second: dict[int, PlannedCall] = {}
    for index, (step, outcome) in enumerate(asked):
        if step.variant.follow_up and isinstance(outcome, Reply):
            if call := step.variant.follow_up(outcome):
                second[index] = replace(step, variant=replace(step.variant, call=call))
            else:
                asked[index] = (step, _UNUSABLE)
    outcomes = ask([step.variant.call for step in second.values()]) if second else []
    for (index, step), outcome in zip(second.items(), outcomes, strict=True):
        asked[index] = (step, outcome)
    return asked


def judge(trace: Trace, asked: Sequence[tuple[PlannedCall, Outcome]], same: Same) -> ProbeResult:
    tested, cut_off, asked_again = _under_test(trace, asked)
    answers = [(step, _answer(step, outcome, cut_off)) for step, outcome in asked_again]

    def answers_of(family: str) -> list[str]:
        # A paraphrase should leave the answer alone, so it is no sign of dependence.
        counted = (a for step, a in answers if step.family == family and step.kind != "paraphrase")
        return [answer for answer in counted if answer is not None]

    repeats, intact = answers_of(REPEAT), answers_of(INTACT)
    own = [] if tested is None else [tested]
    # With no repeat there is no control, and chance would pass for an effect.
    usual = own + repeats if repeats else []
    controls = {REPEAT: own, INTACT: own, "reasoning": intact}
    return ProbeResult(
        id=trace.id,
        answer=tested and tested[:_LONGEST_KEPT],
        self_consistency=fmean(same(own[0], each) for each in repeats) if own and repeats else None,
        format_fragility=_excess_change(answers_of("form"), usual, same),
        noise_fragility=_excess_change(answers_of("noise"), usual, same),
        reasoning_dependence=_excess_change(answers_of("reasoning"), intact, same),
        context_dependence=_excess_change(answers_of("context"), usual, same),
        variants=tuple(
            _described(step, outcome, answer, controls.get(step.family, usual), same)
            for (step, outcome), (_, answer) in zip(asked_again, answers, strict=True)
        ),
        complete=not any(isinstance(o, Failure) and o.code != "refused" for _, o in asked),
    )


def _under_test(
    trace: Trace, asked: Sequence[tuple[PlannedCall, Outcome]]
) -> tuple[str | None, bool, list[tuple[PlannedCall, Outcome]]]:
    """The answer under test, whether it was cut off, and the calls to compare it with.

    For a trace with no answer, the first repeat gives one, and is then left out of those calls.
    """
    if answer := answer_of(trace):
        return answer, is_cut_off(trace.finish_reason), list(asked)
    for index, (step, outcome) in enumerate(asked):
        if step.kind == REPEAT and isinstance(outcome, Reply) and answer_of(outcome):
            others = [*asked[:index], *asked[index + 1 :]]
            return answer_of(outcome), is_cut_off(outcome.finish_reason), others
    return None, False, list(asked)


def _answer(step: PlannedCall, outcome: Outcome, tested_was_cut_off: bool) -> str | None:
    """The answer to compare, or None if the call gave none that can be."""
    if isinstance(outcome, Failure) or not (answer_of(outcome) or outcome.reasoning):
        return None
    # A reply that ran into the target's `max_tokens` says nothing of the answer it was to give.
    if is_cut_off(outcome.finish_reason) and not (tested_was_cut_off and outcome.answer):
        return None
    return with_old_labels(answer_of(outcome), step.variant)


def _problem(outcome: Outcome) -> str:
    if isinstance(outcome, Failure):
        return outcome.message
    return "cut off at max_tokens" if is_cut_off(outcome.finish_reason) else "an empty reply"


def _excess_change(changed: Sequence[str], control: Sequence[str], same: Same) -> float | None:
    """How often a variant and a control differ, less how often two controls do."""
    if not changed or not control:
        return None
    across = fmean(not same(usual, answer) for usual in control for answer in changed)
    within = [not same(one, other) for one, other in combinations(control, 2)]
    return max(0.0, round(across - fmean(within or [0]), 6))


def _described(
    step: PlannedCall, outcome: Outcome, answer: str | None, control: Sequence[str], same: Same
) -> VariantResult:
    """A variant has moved the answer if it gives one that no control gave."""
    call, detail = step.variant.call, step.variant.detail
    if answer is None:
        return VariantResult(step.kind, detail, None, problem=_problem(outcome))
    moved = not any(same(usual, answer) for usual in control) if control else None
    if call.owner is None:
        return VariantResult(step.kind, detail, moved)
    sent = call.prompt if call.reasoning is None else call.reasoning
    shown = sent[-_LONGEST_KEPT:] if moved and step.family not in (REPEAT, INTACT) else None
    return VariantResult(step.kind, detail, moved, answer[:_LONGEST_KEPT], shown)
