"""The lab's bars, and how well each kind of probe tells the lab model's wrong answers."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.table import Row, print_table
from oodguard._core.settings.settings import load_settings
from oodguard._evals.probes.perturbations.registry import PERTURBATIONS, chosen
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._evals.probes.stability.axis import ProbeAxis
from oodguard._evals.probes.stability.probing import ProbePlan, probe
from oodguard._evals.probes.stability.results import ProbeResult
from oodguard._evals.targets.calls import Ask, TargetCall
from oodguard._lab.conditions import LabCase, conditions
from oodguard._lab.experiment import run_lab
from oodguard._lab.gpt import TinyGPT
from oodguard._lab.replies import ask
from oodguard._lab.target import model_path
from oodguard._lab.tasks import USUAL
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.records import Trace
from oodguard._wiring import workspace_for

_CASES_OF_EACH_SHIFT = 20
_PROBED_BASELINE_ROWS = 100


def experiment(home: Path, seed: int) -> Iterator[Row]:
    wall, cpu = time.monotonic(), time.process_time()
    with workspace_for(load_settings(home)) as workspace:
        result = run_lab(workspace, seed)
    wall, cpu = time.monotonic() - wall, time.process_time() - cpu
    figure = f"{wall:.0f} s ({cpu:.0f} s of CPU; {os.cpu_count()} cores)"
    yield Row("Run time", figure, "< 300 s", wall < 300)
    usual = result.mean("exact_match", "none")
    yield Row("Exact match in distribution", f"{usual:.1%}", ">= 99%", usual >= 0.99)
    yield Row("Flagged in distribution", f"{result.mean('flagged', 'none'):.1%}")
    for shift in ("task", "length"):
        own = [each for each in result.conditions if each.shift == shift]
        best, least = max(each.answer_match for each in own), min(each.flagged for each in own)
        yield Row(f"Right answers, easiest {shift} shift", f"{best:.1%}", "<= 5%", best <= 0.05)
        yield Row(f"Flagged, least flagged {shift} shift", f"{least:.1%}", ">= 95%", least >= 0.95)
    for each in result.conditions:
        if each.shift == "format":
            yield Row(each.name, f"{each.exact_match:.0%} exact, {each.flagged:.0%} flagged")
    for name in (result.patch.shift, USUAL.name):
        yield Row(f"After the patch: {name}", f"{result.patch.exact_match[name]:.1%}")
    for name, value in result.tracking.items():
        yield Row(f"Spearman with the error: {name}", "none" if value is None else f"{value:.2f}")


def sampler(model: TinyGPT, temperature: float, seed: int) -> Ask:
    """The lab's target, asked in batches and with a seed."""
    rng = np.random.default_rng(seed)

    def ask_all(calls: Sequence[TargetCall]) -> list[Reply]:
        prompts, reasonings = [c.prompt for c in calls], [c.reasoning for c in calls]
        replies = ask(model, prompts, reasonings, temperature=temperature, rng=rng)
        return [Reply(reply.reasoning, "raw", reply.answer) for reply in replies]

    return ask_all


def answered(cases: Sequence[LabCase], target: Ask) -> list[Trace]:
    replies = target([TargetCall(case.prompt) for case in cases])
    return [
        Trace(
            prompt=case.prompt,
            reasoning=reply.reasoning,
            answer=reply.answer,
            correct=reply.answer == case.problem.answer,
        )
        for case, reply in zip(cases, replies, strict=True)
        if isinstance(reply, Reply)
    ]


def usual_cases(count: int, rng: Random) -> list[LabCase]:
    return [LabCase(problem.prompt, problem) for problem in USUAL.problems(count, rng)]


def probes(model: TinyGPT, seed: int) -> Iterator[Row]:
    """Half of the traffic is in distribution; the rest is every shift and noise in equal parts."""
    rng, target = Random(seed), sampler(model, 1.0, seed)
    _, *shifted = conditions(_CASES_OF_EACH_SHIFT, seed)
    cases = [case for condition in shifted for case in condition.cases]
    traffic = answered(cases + usual_cases(len(cases), rng), target)
    baseline = answered(usual_cases(_PROBED_BASELINE_ROWS, rng), target)
    wrong = [not trace.correct for trace in traffic]
    yield Row("Mixed traffic", f"{len(traffic)} traces, {np.mean(wrong):.0%} wrong")

    plan = ProbePlan(perturbations=chosen(["form"]), seed=seed)
    axis = ProbeAxis.of(each.measures for each in probe(baseline, target, plan, Agreement()))
    assert axis
    scores = [axis.score(each) for each in probe(traffic, target, plan, Agreement())]
    area = roc_auc_score(wrong, [each.score if each else 0 for each in scores])
    yield Row("Probe axis, AUROC", f"{area:.2f}", ">= 0.85", area >= 0.85)

    results = probe(
        traffic, target, ProbePlan(perturbations=chosen(["all"]), seed=seed), Agreement()
    )
    for kind in ("repeat", *PERTURBATIONS):
        yield Row(f"`{kind}` alone, AUROC", own_figure(kind, results, wrong))


def own_figure(kind: str, results: Sequence[ProbeResult], wrong: Sequence[bool]) -> str:
    """By the share of its variants that moved the answer."""
    moves = [
        [v.moved for v in r.variants if v.kind == kind and v.moved is not None] for r in results
    ]
    pairs = [(bad, np.mean(moved)) for bad, moved in zip(wrong, moves, strict=True) if moved]
    if len({bad for bad, _ in pairs}) < 2:
        return "does not apply"
    labels, shares = zip(*pairs, strict=True)
    return f"{roc_auc_score(labels, shares):.2f} (moves {np.mean(shares):.0%} of answers)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", type=Path, help="only probe this saved model")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        met = bool(options.model) or print_table("Lab", experiment(Path(home), options.seed))
        model = TinyGPT.load(options.model or model_path(Path(home)))
    met &= print_table("Probes on the lab model", probes(model, options.seed))
    sys.exit(not met)


if __name__ == "__main__":
    main()
