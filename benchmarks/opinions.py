"""How well one second opinion finds wrong answers, beside a resample and the format probes.

Recorded replies are replayed by a Python target, through the code of `score --second-opinion`.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from itertools import chain, combinations
from pathlib import Path
from random import Random
from statistics import fmean, median

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import lab, suspicion_apps
from benchmarks.data import cached_embedder, rows
from benchmarks.suspicion import held_out
from benchmarks.suspicion_apps import App
from benchmarks.table import Row, print_table
from oodguard._core.intervals import Floats
from oodguard._core.settings.settings import Settings
from oodguard._core.workspace import Workspace
from oodguard._evals.opinions.comparing.rules import compare
from oodguard._evals.opinions.on_request import with_opinions
from oodguard._evals.probes.perturbations.registry import chosen
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._evals.probes.stability.probing import ProbePlan, probe
from oodguard._evals.targets.calls import TargetCall
from oodguard._evals.targets.opening import find_target, open_runner
from oodguard._lab.conditions import conditions
from oodguard._lab.training import train
from oodguard._scoring.opinion import PARTLY
from oodguard._trace.records import Trace
from oodguard._wiring import workspace_for

BARS = {"gsm": 0.91, "math-l5": 0.79, "crux": 0.87}
CHEAP, FOR_ITSELF = "gpt-4o-mini-2024-07-18", "claude-3-haiku-20240307"

_recorded: dict[str, str] = {}
_kept = ExitStack()


def replay(prompt: str) -> str:
    return _recorded[prompt]


def as_json(trace: Trace) -> str:
    """As zeroeval's models were asked to reply. One whose answer was never found gives its text."""
    said = {"reasoning": trace.reasoning, "answer": trace.answer}
    return trace.reasoning or "" if trace.answer is None else json.dumps(said)


def unmarked(trace: Trace) -> str:
    return trace.reasoning or ""


@cache
def workspace() -> Workspace:
    home = _kept.enter_context(tempfile.TemporaryDirectory())
    return _kept.enter_context(workspace_for(Settings(home=Path(home))))


def asked(app: App, replies: Mapping[str, str], scope: str) -> tuple[Floats, Floats]:
    """By call: how far the opinion moved its suspicion, and the disagreement, or NaN for none.

    Without their ids, calls of one `scope` share the cache, so that each reply is fetched once.
    """
    _recorded.update(replies)
    scored = [replace(each, trace=replace(each.trace, id=None)) for each in app.scored]
    target = find_target(workspace(), f"{__name__}:replay", daily_calls=10**6, daily_tokens=10**9)
    with open_runner(workspace(), target, scope=scope) as runner:
        found = [*with_opinions(workspace(), runner, scored, None)]
    assert not runner.halted, runner.halted
    moved = np.array([row.assessment.suspicion for row, _ in found]) - app.suspicion()
    return moved, np.array([opinion.disagreement for _, opinion in found], dtype=float)


def from_model(app: App, model: str, spell: Callable[[Trace], str]) -> tuple[Floats, Floats]:
    replies = {trace.prompt: spell(trace) for trace in suspicion_apps.zeroeval()[app.name, model]}
    return asked(app, replies, f"{model} {spell.__name__}")


def area(app: App, scores: Floats) -> float:
    return float(roc_auc_score(app.wrong, np.nan_to_num(scores, nan=PARTLY)))


def zeroeval_rows(every: Sequence[App]) -> Iterator[Row]:
    models = [app.model for app in every if app.name == "gsm"]
    pairs: dict[tuple[str, str], list[float]] = {}
    for task, bar in BARS.items():
        figures = []
        for app in (app for app in every if app.name == task):
            alone, named = held_out(app, every), FOR_ITSELF if app.model == CHEAP else CHEAP
            found = {m: from_model(app, m, as_json) for m in models if m != app.model}
            for model, (moved, _) in found.items():
                pairs.setdefault((app.model, model), []).append(area(app, alone + moved))
            (moved, disagreement), (bare, _) = found[named], from_model(app, named, unmarked)
            scores = (alone + moved, app.suspicion() + moved, alone, disagreement, alone + bare)
            figures.append([area(app, each) for each in scores])
        apart, *others = np.mean(figures, axis=0)
        yield Row(f"{task}, with one second opinion", f"{apart:.3f}", f">= {bar}", apart >= bar)
        names = ("by the shipped weights", "the trace alone", "the disagreement alone")
        for name, figure in zip((*names, "with no marked answer"), others, strict=True):
            yield Row(f"{task}, {name}", f"{figure:.3f}")
    for (model, other), areas in pairs.items():
        yield Row(f"{model}, by {other}", ", ".join(f"{each:.3f}" for each in areas))
    means = np.mean([*pairs.values()], axis=0)
    yield Row(f"Mean of the {len(pairs)} pairs", ", ".join(f"{each:.3f}" for each in means))


def resample_rows(every: Sequence[App]) -> Iterator[Row]:
    """Each solution's opinion is the next of its problem's eight."""
    (app,) = (app for app in every if app.name == "math_8samples")
    by_id = {row["id"]: Trace.from_dict(row) for row in rows(app.name)}
    moved, disagreement = np.zeros((2, len(app.scored)))
    ids = [str(each.trace.id).rpartition("/") for each in app.scored]
    for sample in range(8):
        at = [n for n, (*_, own) in enumerate(ids) if own == str(sample)]
        others = [by_id[f"{ids[n][0]}/{(sample + 1) % 8}"] for n in at]
        part = App(app.name, app.model, [app.scored[n] for n in at], app.deviations[at])
        replies = {trace.prompt: as_json(trace) for trace in others}
        moved[at], disagreement[at] = asked(part, replies, str(sample))
    alone = held_out(app, every)
    scores = {"with one resample": alone + moved, "the trace alone": alone}
    for name, each in (scores | {"the disagreement alone": disagreement}).items():
        yield Row(f"math_8samples, {name}", f"{area(app, each):.3f}")


def lab_rows(seed: int) -> Iterator[Row]:
    """The one model here that can be asked a changed prompt. Each figure is of that sign alone."""
    own, other = (lab.sampler(train(each), 1.0, each) for each in (seed, seed + 1))
    _, *shifted = conditions(20, seed)
    cases = [case for condition in shifted for case in condition.cases]
    traces = lab.answered(cases + lab.usual_cases(len(cases), Random(seed)), own)
    wrong, same = [not trace.correct for trace in traces], Agreement()
    for name, target in {"one second opinion": other, "one resample": own}.items():
        replies = target([TargetCall(trace.prompt) for trace in traces])
        found = [
            compare(t.prompt, t.answer, said, same).disagreement if t.answer and said else None
            for t, said in zip(traces, (getattr(r, "answer", "") for r in replies), strict=True)
        ]
        scores = [PARTLY if each is None else each for each in found]
        yield Row(f"Lab model, {name}", f"{roc_auc_score(wrong, scores):.3f}")
    results = probe(traces, own, ProbePlan(1, chosen(["form"]), seed=seed), same)
    moves = [[bool(v.moved) for v in r.variants if v.kind != "repeat"] for r in results]
    figure = f"{roc_auc_score(wrong, [fmean(each or [0]) for each in moves]):.3f}"
    yield Row(f"Lab model, the format probes ({fmean(map(len, moves)):.1f} calls)", figure)


def free_text_rows() -> Iterator[Row]:
    """The cosines in `comparing/prose.py` were chosen on the first 80 questions, left out here."""
    questions: dict[str, list[tuple[str, str, bool]]] = {}
    for row in rows("mtrag_faithfulness"):
        said = row["messages"][-1]["content"], row["answer"], median(row["faithfulness"]) >= 3.5
        questions.setdefault(row["id"], []).append(said)
    same, found = Agreement(cached_embedder), []
    for answers in [*questions.values()][80:]:
        for (question, one, faithful), (_, other, too) in combinations(answers, 2):
            if (disagreement := compare(question, one, other, same).disagreement) is not None:
                found.append((not (faithful and too), disagreement))
    disputed = fmean(value > PARTLY for flawed, value in found if not flawed)
    yield Row("mtrag_faithfulness, pairs of faithful answers that disagree", f"{disputed:.1%}")
    figure = f"{roc_auc_score(*zip(*found, strict=True)):.3f}"
    yield Row("mtrag_faithfulness, telling a pair that holds an unfaithful one", figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    every = [*suspicion_apps.reported(seed), *suspicion_apps.others(seed)]
    with _kept:
        met = print_table("Second opinions, by gsm, math-l5 and crux", zeroeval_rows(every))
        print_table("Beside it", chain(resample_rows(every), free_text_rows(), lab_rows(seed)))
    sys.exit(not met)


if __name__ == "__main__":
    main()
