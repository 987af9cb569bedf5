"""Probing traces with any way of asking, and from their replies to their measures."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, islice, zip_longest
from statistics import fmean

from oodguard._evals.probes.perturbations.order import with_old_labels
from oodguard._evals.probes.stability.agreement import Same
from oodguard._evals.probes.stability.plan import INTACT, REPEAT, Plan, Step, steps_for
from oodguard._evals.probes.stability.results import ProbeResult, VariantResult
from oodguard._evals.targets.calls import Ask, Failure, Outcome
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.split import is_cut_off
from oodguard._trace.records import Trace

_UNUSABLE = Failure("refused", "the target's paraphrase changed a number, or was no paraphrase")

# Characters enough to see what changed. Each trace stores dozens of variants.
_LONGEST_KEPT = 2_000


def probe(
    traces: Sequence[Trace],
    ask: Ask,
    plan: Plan,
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


def _followed_up(asked: list[tuple[Step, Outcome]], ask: Ask) -> list[tuple[Step, Outcome]]:
    """Replaces each preparing call, such as a request for a paraphrase, by the call it leads to."""
    second: dict[int, Step] = {}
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


def judge(trace: Trace, asked: Sequence[tuple[Step, Outcome]], same: Same) -> ProbeResult:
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
    trace: Trace, asked: Sequence[tuple[Step, Outcome]]
) -> tuple[str | None, bool, list[tuple[Step, Outcome]]]:
    """The answer under test, whether it was cut off, and the calls to compare it with.

    For a trace with no answer, the first repeat gives one, and is then left out of those calls.
    """
    if trace.answer:
        return trace.answer, is_cut_off(trace.finish_reason), list(asked)
    for index, (step, outcome) in enumerate(asked):
        if step.kind == REPEAT and isinstance(outcome, Reply) and outcome.answer:
            others = [*asked[:index], *asked[index + 1 :]]
            return outcome.answer, is_cut_off(outcome.finish_reason), others
    return None, False, list(asked)


def _answer(step: Step, outcome: Outcome, tested_was_cut_off: bool) -> str | None:
    """The answer to compare, or None if the call gave none that can be."""
    if isinstance(outcome, Failure) or not (outcome.answer or outcome.reasoning):
        return None
    # A reply that ran into the target's `max_tokens` says nothing of the answer it was to give.
    if is_cut_off(outcome.finish_reason) and not (tested_was_cut_off and outcome.answer):
        return None
    return with_old_labels(outcome.answer or "", step.variant)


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
    step: Step, outcome: Outcome, answer: str | None, control: Sequence[str], same: Same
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
