"""How well suspicion ranks wrong answers, and risk after a few verdicts.

With `--fit`, it fits the weights that ship, and writes them into the package.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks import suspicion_apps
from benchmarks.data import cached_embedder
from benchmarks.suspicion_apps import App
from benchmarks.table import Row, print_table
from oodguard._core.intervals import Floats
from oodguard._review.risk_model.fitting import LabelledTrace, auroc, calibration_error, fit_model
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.suspicion import weights
from oodguard._scoring.suspicion.norms import GUESSED
from oodguard._scoring.suspicion.signs import OF_COLUMNS, SIGNS
from oodguard._scoring.suspicion.weighing import SUSPECT, with_suspicion

BARS = {"gsm": 0.69, "math-l5": 0.63, "crux": 0.59, "long_reasoning": 0.78}
# By the number of verdicts, how often they are drawn for each model.
DRAWS = {50: 5, 400: 2}
# Of the splits into a baseline and the rest.
SEED, FIT_SEED = 0, 100

# Before any data every sign weighs the same, give or take so much. One app's own weights are a
# poor guide to another's, so each app counts as this many calls however many it has.
_ALIKE, _CALLS_AN_APP = 0.25, 200
# The signs of passages and tools serve one kind of app, which may therefore move them further.
_GIVE_OR_TAKE = np.array([0.2 if code in OF_COLUMNS else 0.03 for code in SIGNS])


def fit_weights(apps: Sequence[App]) -> Floats:
    """Logistic regression with an intercept for each app. No weight is below 0."""
    signs = np.vstack([app.deviations for app in apps])
    wrong = np.concatenate([app.wrong for app in apps])
    stated = np.concatenate([app.suspicion(np.zeros(len(SIGNS))) for app in apps])
    owner = np.repeat(np.arange(len(apps)), [len(app.scored) for app in apps])
    shares = _CALLS_AN_APP / np.bincount(owner)[owner]

    def loss(guess: Floats) -> tuple[float, Floats]:
        slopes, intercepts = np.split(guess, [len(SIGNS)])
        odds, pull = stated + signs @ slopes + intercepts[owner], (slopes - _ALIKE) / _GIVE_OR_TAKE
        misses = shares * (expit(odds) - wrong)
        value = shares @ (np.logaddexp(0, odds) - wrong * odds) + pull @ pull / 2
        return value, np.append(misses @ signs + pull / _GIVE_OR_TAKE, np.bincount(owner, misses))

    bounds = [(0, None)] * len(SIGNS) + [(None, None)] * len(apps)
    best = minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds)
    return np.asarray(best.x[: len(SIGNS)].round(2))


def write_weights() -> None:
    fitted = fit_weights([*suspicion_apps.others(FIT_SEED)])
    lines = [f'    "{code}": {weight},' for code, weight in zip(SIGNS, fitted, strict=True)]
    text = "\n".join([f'"""{weights.__doc__}"""', "", "WEIGHTS = {", *lines, "}", ""])
    Path(weights.__file__).write_text(text)
    print(text)


def held_out(app: App, every: Sequence[App]) -> Floats:
    """Its suspicion, by weights that were fitted on neither its task nor its model's family."""
    return app.suspicion(
        fit_weights([o for o in every if o.task != app.task and o.family != app.family])
    )


def ranking_rows(every: Sequence[App]) -> Iterator[Row]:
    for name in dict.fromkeys(app.name for app in every):
        areas = [
            [auroc(app.wrong, each) for each in (held_out(app, every), app.suspicion())]
            + [auroc(app.wrong, np.array([each.assessment.score for each in app.scored]))]
            for app in every
            if app.name == name
        ]
        apart, shipped, plain = np.mean(areas, axis=0).tolist()
        figure = f"{apart:.3f} held out, {shipped:.3f} shipped (plain score {plain:.3f})"
        bar = BARS.get(name)
        met = min(apart, shipped) >= bar if bar else None
        yield Row(name, figure, f">= {bar}" if bar else "", met)
    given = np.concatenate([app.suspicion() for app in every])
    yield Row(f"Calls with a suspicion of {SUSPECT} or more", f"{(given >= SUSPECT).mean():.1%}")


def other_rows(apps: Sequence[App]) -> Iterator[Row]:
    """By the shipped weights."""
    tasks = [
        app for app in suspicion_apps.unseen(SEED) if 5 <= app.wrong.sum() <= len(app.wrong) - 5
    ]
    area = np.mean([auroc(app.wrong, app.suspicion()) for app in tasks])
    yield Row(f"bbh, mean of {len(tasks)} tasks", f"{area:.3f}")

    mixes = [_mixed(model) for task, model in suspicion_apps.zeroeval() if task == "gsm"]
    figure = "{:.3f} (plain score {:.3f})".format(*np.mean(mixes, axis=0))
    yield Row("gsm with 15% of math-l5 and crux mixed in", figure)

    started, areas = time.process_time(), []
    for app in (gsm := [app for app in apps if app.name == "gsm"]):
        guessed = [
            with_suspicion(s.assessment, s.trace, s.trace.prompt, s.features, GUESSED).suspicion
            for s in app.scored
        ]
        areas.append((app.wrong, np.array(guessed)))
    each = (time.process_time() - started) / sum(len(app.scored) for app in gsm)
    yield Row("gsm, with no norms of the app", f"{np.mean([auroc(*pair) for pair in areas]):.3f}")
    yield Row("CPU time for a gsm call", f"{each * 1e6:.0f} µs")


def _mixed(model: str) -> tuple[float, float]:
    rng, by_task = np.random.default_rng(SEED), suspicion_apps.zeroeval()
    gsm, foreign = by_task["gsm", model], by_task["math-l5", model] + by_task["crux", model]
    gsm = [gsm[row] for row in rng.permutation(len(gsm))]
    usual, live = gsm[: len(gsm) // 2], gsm[len(gsm) // 2 :]
    live += [foreign[row] for row in rng.permutation(len(foreign))[: len(live) * 15 // 85]]
    scored = fit_baseline(usual, cached_embedder()).assess(live, cached_embedder())
    wrong = np.array([not trace.correct for trace in live], dtype=float)
    values = np.array([(each.assessment.suspicion, each.assessment.score) for each in scored])
    return auroc(wrong, values[:, 0]), auroc(wrong, values[:, 1])


def learned(app: App, verdicts: int, rng: np.random.Generator) -> tuple[float, float, float]:
    """On the calls with no verdict: the AUROCs of risk and suspicion, and the calibration error.

    Where no model is used, suspicion orders the queue and nothing is calibrated.
    """
    judged, rest = np.split(rng.permutation(len(app.scored)), [verdicts])
    model = fit_model([LabelledTrace(app.scored[n], bool(app.wrong[n])) for n in judged], rng)
    wrong, suspicion = app.wrong[rest], app.suspicion()[rest]
    if not model.full.used:
        return auroc(wrong, suspicion), auroc(wrong, suspicion), np.nan
    risks = np.array([model.risk(app.scored[n]) for n in rest])
    return auroc(wrong, risks), auroc(wrong, suspicion), calibration_error(wrong, risks)


def risk_rows(apps: Sequence[App]) -> Iterator[Row]:
    for verdicts, draws in DRAWS.items():
        rng, errors = np.random.default_rng(SEED), []
        for name in ("gsm", "math-l5", "crux"):
            own = [app for app in apps if app.name == name]
            found = np.array([learned(app, verdicts, rng) for app in own for _ in range(draws)])
            gains, used = found[:, 0] - found[:, 1], ~np.isnan(found[:, 2])
            noise = 2 * gains.std() / np.sqrt(len(gains))
            errors.append(np.nanmean(found[:, 2]))
            figure = (
                f"{found[:, 0].mean():.3f} ({gains.mean():+.3f} ± {noise:.3f}; worst "
                f"{gains.min():+.3f}); used in {used.sum()} of {len(used)}; error {errors[-1]:.3f}"
            )
            met = bool(gains.mean() >= -noise)
            yield Row(f"{verdicts} verdicts, {name}", figure, "not below suspicion", met)
        error = float(np.mean(errors))
        row = Row(f"{verdicts} verdicts, mean calibration error", f"{error:.3f}")
        yield replace(row, bar="<= 0.05", met=error <= 0.05) if verdicts == 400 else row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true", help="write the shipped weights, and stop")
    if parser.parse_args().fit:
        write_weights()
        return
    apps = [*suspicion_apps.reported(SEED), *suspicion_apps.others(SEED)]
    met = [
        print_table("Suspicion, AUROC within a task", ranking_rows(apps)),
        print_table("Risk against suspicion", risk_rows(apps)),
        print_table("Suspicion elsewhere", other_rows(apps)),
    ]
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
