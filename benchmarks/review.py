"""Whether flags find wrong answers, how good risk is, and whether the intervals hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks import traffic
from benchmarks.data import cached_embedder, rows
from benchmarks.review_rounds import TEAMS, Traffic, review_round
from benchmarks.table import Row, print_table
from oodguard._core.intervals import Floats
from oodguard._core.scored import Scored
from oodguard._review.risk_model.fitting import (
    LabelledTrace,
    auroc,
    calibration_error,
    fit_model,
    spread_over,
)
from oodguard._scoring.conformal.baseline import as_if_new
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.prior import STRATA, forecast, stratum_of
from oodguard._trace.records import Trace

BASELINE, FOREIGN, VERDICTS = 660, 400, 400
FOREIGN_SHARE = 0.15
SPLITS, FITS, ROUNDS = 3, 3, 500
FOLDS = 5


@dataclass(frozen=True)
class Pool:
    """One model's answers, scored against a gsm baseline that holds none of them."""

    scored: Sequence[Scored]

    @property
    def wrong(self) -> Floats:
        return np.array([not each.trace.correct for each in self.scored], dtype=float)

    @property
    def foreign(self) -> Floats:
        return np.array([each.trace.tags["task"] != "gsm" for each in self.scored], dtype=float)

    @property
    def shares(self) -> Floats:
        """Weights that make it 85% gsm."""
        foreign, gsm = self.foreign, 1 - self.foreign
        mixed: Floats = FOREIGN_SHARE * foreign / foreign.sum()
        mixed += (1 - FOREIGN_SHARE) * gsm / gsm.sum()
        return mixed

    def flag_ratio(self, weights: Floats) -> float:
        flagged = np.array([each.assessment.flagged for each in self.scored])
        rates = [np.average(self.wrong, weights=weights * part) for part in (flagged, ~flagged)]
        return float(rates[0] / rates[1])


def answers_by_model() -> dict[str, list[Trace]]:
    by_model: dict[str, list[Trace]] = {}
    for row in rows("zeroeval"):
        trace = Trace.from_dict(row | {"tags": {"task": row["task"]}})
        by_model.setdefault(row["model"], []).append(trace)
    return by_model


def against_training_prompts() -> dict[str, list[Pool]]:
    """Every answer, against gsm8k's training prompts. With no replies there, prompts decide."""
    usual = [Trace(prompt=row["prompt"]) for row in rows("gsm8k") if row["split"] == "train"]
    by_model = answers_by_model()
    prompts = sorted({trace.prompt for traces in by_model.values() for trace in traces})
    queries = [Trace(prompt=prompt) for prompt in prompts]
    results = fit_baseline(usual, cached_embedder()).assess(queries, cached_embedder())
    scored = dict(zip(prompts, results, strict=True))
    return {
        name: [Pool([replace(scored[trace.prompt], trace=trace) for trace in traces])]
        for name, traces in by_model.items()
    }


def against_own_traces(rng: np.random.Generator) -> dict[str, list[Pool]]:
    by_model = answers_by_model()
    return {name: [_pool(traces, rng) for _ in range(SPLITS)] for name, traces in by_model.items()}


def _pool(traces: Sequence[Trace], rng: np.random.Generator) -> Pool:
    shuffled = [traces[row] for row in rng.permutation(len(traces))]
    gsm = [trace for trace in shuffled if trace.tags["task"] == "gsm"]
    foreign = [trace for trace in shuffled if trace.tags["task"] != "gsm"]
    baseline = fit_baseline(gsm[:BASELINE], cached_embedder())
    return Pool(baseline.assess(gsm[BASELINE:] + foreign[:FOREIGN], cached_embedder()))


def flag_rows(pools: dict[str, list[Pool]]) -> Iterator[Row]:
    means = []
    for name, own in pools.items():
        ratios = [pool.flag_ratio(pool.shares) for pool in own]
        means.append(mean := float(np.mean(ratios)))
        spread = f" ({min(ratios):.1f} to {max(ratios):.1f})" if len(ratios) > 1 else ""
        figure = f"{mean:.1f} times{spread}"
        yield Row(f"Flagged against unflagged, wrong: {name}", figure, ">= 2.5", mean >= 2.5)
    mean = float(np.mean(means))
    yield Row("The same, mean of the models", f"{mean:.1f} times", ">= 4", mean >= 4)


def held_out(pool: Pool, rng: np.random.Generator) -> list[float]:
    """AUROC and calibration error of risk, AUROC of the score, and both AUROCs within gsm."""
    foreign = round(VERDICTS * FOREIGN_SHARE)
    judged = {
        *rng.choice(np.flatnonzero(pool.foreign), foreign, replace=False),
        *rng.choice(np.flatnonzero(pool.foreign == 0), VERDICTS - foreign, replace=False),
    }
    examples = [
        LabelledTrace(s, not s.trace.correct) for n, s in enumerate(pool.scored) if n in judged
    ]
    model = fit_model(examples, rng)
    rest = Pool([each for row, each in enumerate(pool.scored) if row not in judged])
    scores = np.array([each.assessment.score for each in rest.scored])
    risks = np.array([model.risk(each) for each in rest.scored], dtype=float)
    # A model that is not used counts as the plain score, with no calibration at all.
    ranking = risks if model.full.used else scores
    chances = risks if model.full.used else np.zeros(len(risks))
    return [
        auroc(rest.wrong, ranking, rest.shares),
        calibration_error(rest.wrong, chances, rest.shares),
        auroc(rest.wrong, scores, rest.shares),
        auroc(rest.wrong, ranking, 1 - rest.foreign),
        auroc(rest.wrong, scores, 1 - rest.foreign),
    ]


def risk_rows(pools: dict[str, list[Pool]], rng: np.random.Generator) -> Iterator[Row]:
    means = []
    for name, own in pools.items():
        means.append(np.mean([held_out(pool, rng) for pool in own for _ in range(FITS)], axis=0))
        yield Row(f"Risk, AUROC and calibration error: {name}", "{:.3f}, {:.3f}".format(*means[-1]))
    area, error, plain, within, plain_within = np.mean(means, axis=0).tolist()
    yield Row("Risk, mean AUROC", f"{area:.3f} (plain score {plain:.3f})", ">= 0.80", area >= 0.8)
    yield Row("Risk, mean calibration error", f"{error:.3f}", "<= 0.05", error <= 0.05)
    yield Row("Risk, mean AUROC within gsm alone", f"{within:.3f} (plain score {plain_within:.3f})")


def run_risks(seed: int) -> tuple[Floats, Floats, int]:
    """Each taubench run's risk and plain score, from a baseline and verdicts of other tasks.

    Also how many folds had a model that passed validation. One that did not gives no ranking.
    """
    runs, rng = traffic.sessions("taubench"), np.random.default_rng(seed)
    tasks = np.unique([row["task_id"] for row in rows("taubench")], return_inverse=True)[1]
    folds = rng.permutation(tasks.max() + 1)[tasks] % FOLDS
    risks, scores, used = np.empty(len(runs)), np.empty(len(runs)), 0
    for fold in range(FOLDS):
        known = [runs[row] for row in np.flatnonzero(folds != fold)]
        baseline = fit_baseline([call for run in known for call in run], cached_embedder())
        chosen = [spread_over(run, len(known)) for run in known]
        calls = [call for run in chosen for call in run]
        assessed = dict(enumerate(baseline.assess(calls, cached_embedder())))
        scored = iter((assessed | as_if_new(baseline, calls)).values())
        examples = []
        for run in chosen:
            *earlier, last = (next(scored) for _ in run)
            examples.append(LabelledTrace(last, not last.trace.correct, earlier=earlier))
        model = fit_model(examples, rng)
        used += model.full.used
        for row in np.flatnonzero(folds == fold):
            own = baseline.assess(runs[row], cached_embedder())
            risks[row] = model.risk(own[-1]) or np.mean([each.wrong for each in examples])
            scores[row] = max(each.assessment.score for each in own)
    return risks, scores, used


def run_rows() -> Iterator[Row]:
    failed = np.array([not run[-1].correct for run in traffic.sessions("taubench")], dtype=float)
    risks, scores, used = zip(*map(run_risks, range(SPLITS)), strict=True)
    areas, plain = ([auroc(failed, each) for each in values] for values in (risks, scores))
    area = float(np.mean(areas))
    figure = f"{area:.3f} ({min(areas):.3f} to {max(areas):.3f}; plain score {np.mean(plain):.3f})"
    yield Row("Failed taubench runs, risk AUROC", figure, ">= 0.72", area >= 0.72)
    error = np.mean([calibration_error(failed, each) for each in risks])
    yield Row("The same, calibration error", f"{error:.3f}")
    yield Row("Models that passed validation", f"{sum(used)} of {SPLITS * FOLDS}")


def coverage_rows(pools: dict[str, list[Pool]], rng: np.random.Generator) -> Iterator[Row]:
    sources = [(_as_traffic(own[0]), own[0].shares) for own in pools.values()]
    for team in TEAMS:
        results = []
        for number in range(ROUNDS):
            source, shares = sources[number % len(sources)]
            drawn = source.drawn(sum(team.days), shares, rng)
            found, truth = review_round(drawn, team, rng).overall, drawn.wrong.mean()
            miss = np.nan if found.rate is None else found.rate - truth
            results.append((found.low <= truth <= found.high, found.high - found.low, miss))
        covered, width, bias = np.nanmean(results, axis=0).tolist()
        figure = f"{covered:.1%} (width {width * 100:.0f} points, bias {bias * 100:+.1f})"
        yield Row(f"Interval covers the truth: {team.name}", figure, ">= 93%", covered >= 0.93)


def _as_traffic(pool: Pool) -> Traffic:
    assessments = [each.assessment for each in pool.scored]
    return Traffic(
        strata=np.array([STRATA.index(stratum_of(each)) for each in assessments]),
        forecasts=np.array([forecast(each) for each in assessments]),
        wrong=pool.wrong > 0,
        prompts=np.arange(len(assessments)),
        vectors=np.array([each.vector for each in pool.scored]),
    )


def main() -> None:
    met = [print_table("Flags, gsm8k's training prompts", flag_rows(against_training_prompts()))]
    rng = np.random.default_rng(0)
    pools = against_own_traces(rng)
    met += [
        print_table(f"Flags, {BASELINE} of the model's gsm traces", flag_rows(pools)),
        print_table("Risk", risk_rows(pools, rng)),
        print_table("Risk of a run", run_rows()),
        print_table("Error rate", coverage_rows(pools, rng)),
    ]
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
