"""Probing traces with any way of asking."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, zip_longest

from oodguard._evals.probes.stability.agreement import Same
from oodguard._evals.probes.stability.judging import judge
from oodguard._evals.probes.stability.plan import Plan, Step, steps_for
from oodguard._evals.probes.stability.results import ProbeResult
from oodguard._evals.targets.calls import Ask, Failure, Outcome
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.records import Trace

_UNUSABLE = Failure("refused", "the target's paraphrase changed a number, or was no paraphrase")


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
