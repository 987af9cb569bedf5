"""The controlled experiment: where a model really fails, beside what oodguard flags."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from random import Random
from statistics import fmean

import numpy as np

from oodguard._core.vectors import Embedder
from oodguard._core.workspace import Workspace
from oodguard._evals.audit.marking.grading import likeness
from oodguard._lab.conditions import REPORTED, Condition, conditions
from oodguard._lab.gpt import TinyGPT, one_thread
from oodguard._lab.patch_set import TRAFFIC, patch_set
from oodguard._lab.replies import Generation, ask
from oodguard._lab.results import ConditionResult, Flags, LabResult, Patch
from oodguard._lab.target import model_path
from oodguard._lab.tasks import NEW_COMPOSITION, USUAL, Problem
from oodguard._lab.tracking import Observed, correlations, windows
from oodguard._lab.training import PATCH_STEPS, TRAINING_STEPS, fine_tune, train
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._trace.records import Advance, Trace

Stage = Callable[[str, int], AbstractContextManager[Advance]]
"""Opens a part of the work, given its name and size."""

# For each condition: an error rate is then within seven points, at 95%.
CASES = 200

# Enough calibration rows for the default flag rate of 1%.
_BASELINE_SIZE = 1000


def _unwatched(name: str, total: int) -> AbstractContextManager[Advance]:
    return nullcontext(lambda count: None)


def run_lab(
    workspace: Workspace, seed: int, cases: int = CASES, stage: Stage = _unwatched
) -> LabResult:
    """Trains a model, keeps it in the data folder, and tests it. The store is not touched."""
    embedder = workspace.embedder  # If it cannot be had, say so before the training.
    with stage("Training the model", TRAINING_STEPS) as advance:
        model = train(seed, advance=advance)
    model.save(model_path(workspace.settings.home))
    return experiment(model, embedder, seed, cases, stage)


def experiment(
    model: TinyGPT, embedder: Embedder, seed: int, cases: int = CASES, stage: Stage = _unwatched
) -> LabResult:
    usual = USUAL.problems(_BASELINE_SIZE, Random(f"baseline {seed}"))
    with stage("Fitting a baseline on usual prompts", len(usual)) as advance:
        traces = [Trace(prompt=problem.prompt) for problem in usual]
        baseline = fit_baseline(traces, embedder, seed=seed, advance=advance)

    tests = list(conditions(cases, seed))
    results, observed = [], {}
    with stage("Asking the model and scoring the prompts", len(tests) * cases) as advance:
        for test in tests:
            replies = _replies(model, test)
            scored = baseline.assess([Trace(prompt=case.prompt) for case in test.cases], embedder)
            observed[test.name] = [
                Observed(each, _is_right(reply, case.problem), case.problem.complexity)
                for each, reply, case in zip(scored, replies, test.cases, strict=True)
            ]
            results.append(_result(test, replies, observed[test.name]))
            advance(cases)

    with stage("Reviewing shifted traffic and exporting a patch set", TRAFFIC) as advance:
        tested = {case.problem for test in tests for case in test.cases}
        chats, held_out = patch_set(model, baseline, embedder, tested, seed, advance)
    with stage("Patching the model", PATCH_STEPS) as advance:
        patched = fine_tune(model, chats, seed, advance=advance)
        after = {test.name: exact_match(patched, test) for test in tests if test.kind != "format"}

    every = [case for seen in observed.values() for case in seen]
    by_task = [case for t in tests if t.kind in ("none", "task") for case in observed[t.name]]
    in_distribution = observed.pop(USUAL.name)
    rng = np.random.default_rng(seed)
    measured = list(windows(baseline.fit_vectors, in_distribution, observed, rng))
    return LabResult(
        seed=seed,
        parameters=model.parameters,
        cases=cases,
        conditions=results,
        patch=Patch(NEW_COMPOSITION.name, len(chats), held_out, after),
        exact_match_by_tgc=_by_complexity(by_task),
        flags=Flags.of([c.scored.assessment.flagged for c in every], [c.right for c in every]),
        windows=measured,
        tracking=correlations(measured),
    )


def exact_match(model: TinyGPT, test: Condition) -> float:
    return fmean(map(_is_right, _replies(model, test), [case.problem for case in test.cases]))


def _replies(model: TinyGPT, test: Condition) -> list[Generation]:
    with one_thread():
        return ask(model, [case.prompt for case in test.cases])


def _is_right(reply: Generation, problem: Problem) -> bool:
    return (reply.reasoning, reply.answer) == (problem.reasoning, problem.answer)


def _result(test: Condition, replies: list[Generation], seen: list[Observed]) -> ConditionResult:
    pairs = [(reply, case.problem) for reply, case in zip(replies, test.cases, strict=True)]
    chains = [likeness(f"{r.reasoning} {r.answer}", f"{p.reasoning} {p.answer}") for r, p in pairs]
    return ConditionResult(
        name=test.name,
        shift=test.kind,
        exact_match=fmean(case.right for case in seen),
        reasoning_match=fmean(reply.reasoning == problem.reasoning for reply, problem in pairs),
        answer_match=fmean(reply.answer == problem.answer for reply, problem in pairs),
        edit_distance=fmean(chain.edit_distance for chain in chains),
        bleu=fmean(chain.bleu for chain in chains),
        tgc=fmean(case.tgc for case in seen),
        flagged=fmean(case.scored.assessment.flagged for case in seen),
        paper=REPORTED.get(test.name),
    )


def _by_complexity(cases: Sequence[Observed]) -> dict[int, float]:
    rights = defaultdict(list)
    for case in cases:
        rights[case.tgc].append(case.right)
    return {tgc: fmean(rights[tgc]) for tgc in sorted(rights)}
