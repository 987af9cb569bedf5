import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression

from oodguard import Assessment, Trace
from oodguard._core.scored import Scored
from oodguard._review.risk_model.fitting import LabelledTrace, deal_folds, fit_model, group_labels
from oodguard._review.risk_model.logistic import logistic
from oodguard._review.risk_model.model import RiskModel
from oodguard._trace.records import AxisScore


def scored(prompt, size=0.0, score=0.3, probe=None, **fields):
    axes = {"probe": probe and AxisScore(probe, 0.5)}
    return Scored(
        trace=Trace(prompt=str(prompt), answer="1", **fields),
        assessment=Assessment(
            id=None, baseline=1, score=score, p_value=1, flagged=False, axes=axes
        ),
        vector=np.ones(1, np.float32),
        topic=0,
        features={"prompt_words": size},
    )


def fit(examples):
    return fit_model(examples, np.random.default_rng(0))


def test_weights_undo_a_selection_that_favours_errors():
    rng = np.random.default_rng(0)
    large = rng.random(6_000) < 0.3
    wrong = rng.random(6_000) < np.where(large, 0.4, 0.05)
    chances = np.where(wrong, 0.5, 0.1)
    model = fit(
        [
            LabelledTrace(scored(row, 100.0 * large[row]), wrong[row], 1 / chances[row])
            for row in np.flatnonzero(rng.random(6_000) < chances)
        ]
    )
    assert model.risk(scored("new", 0)) == pytest.approx(0.05, abs=0.02)
    assert model.risk(scored("new", 100)) == pytest.approx(0.4, abs=0.06)
    assert model.risk(scored("new", 1e300)) == model.risk(scored("new", 100))


def test_noise_is_not_learned_from_repeats_of_a_prompt():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefgh"), 5)) for _ in range(40)]
    cases = [LabelledTrace(scored(word, reasoning=word), rng.random() < 0.5) for word in words]
    model = fit(cases * 10)
    assert not model.full.used
    assert model.risk(cases[0].scored) is None


def test_noise_is_not_learned_from_the_calls_of_long_sessions():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefgh"), 5)) for _ in range(50)]
    runs = [[scored(word, rng.random(), reasoning=word)] * 8 for word in words]
    model = fit([LabelledTrace(last, rng.random() < 0.5, earlier=rest) for last, *rest in runs])
    assert (model.full.used, model.full.verdicts) == (False, 50)


def test_a_model_that_ranks_worse_than_the_score_is_not_used():
    rng = np.random.default_rng(0)
    wrong = rng.random(200) < 0.3
    # One far-out score leaves the others too close together for a linear model to use.
    scores = np.append(wrong[:-1] * 1e-3, 1e9)
    sizes = wrong * 2 + rng.random(200) * 4
    model = fit([LabelledTrace(scored(n, sizes[n], scores[n]), wrong[n]) for n in range(200)])
    assert not model.full.used
    assert "plain score" in model.full.why


def test_a_model_that_only_ties_the_score_is_not_used():
    rng = np.random.default_rng(0)
    wrong = rng.random(300) < 0.3
    scores = wrong + 2 * rng.random(300)
    full = fit([LabelledTrace(scored(n, score=scores[n]), wrong[n]) for n in range(300)]).full
    assert full.auroc == pytest.approx(full.score_auroc, abs=0.01)
    assert (full.used, "plain score" in full.why) == (False, True)


def test_a_probe_counts_where_there_is_one_and_a_model_survives_json():
    model = fit(
        [
            LabelledTrace(
                scored(n, probe=(3.0 if n % 4 == 0 else 0.1) if n < 120 else None), n % 4 == 0
            )
            for n in range(160)
        ]
    )
    steady, unknown, unsteady = (model.risk(scored("new", probe=p)) for p in (0.1, None, 3.0))
    assert steady < unknown < unsteady
    assert RiskModel.from_json(model.to_json()) == model
    assert RiskModel.from_json(json.dumps({"format": 0})) is None


def test_repeats_and_sessions_never_straddle_folds():
    rng = np.random.default_rng(0)
    turns = [scored(f"{n % 90}", session=f"s{n // 2}") for n in range(100)]
    folds = deal_folds(group_labels(turns), (rng.random(100) < 0.3).astype(float), rng)
    assert (folds[::2] == folds[1::2]).all()
    assert (folds[:10] == folds[90:]).all()
    assert set(folds) == {0, 1, 2, 3, 4}


def suspected(count, slope, rng):
    """Verdicts whose log odds are `slope` times the suspicion, beside a feature that is noise."""
    examples = []
    for n, suspicion in enumerate(rng.normal(0, 1, count).tolist()):
        call = scored(n, rng.random())
        call = replace(call, assessment=replace(call.assessment, suspicion=suspicion))
        examples.append(LabelledTrace(call, rng.random() < expit(slope * suspicion - 1.5)))
    return examples


def test_fifty_verdicts_give_a_risk_that_ranks_as_suspicion_does():
    rng = np.random.default_rng(0)
    models, later = [fit(suspected(50, 1, rng)) for _ in range(10)], suspected(300, 1, rng)
    used = [model for model in models if model.full.used]
    assert len(used) >= 8
    for model in used:
        pairs = [(model.risk(each.scored), each.scored.assessment.suspicion) for each in later]
        assert spearmanr(pairs).statistic > 0.95
    # Past all that was judged, as a first disagreement is.
    call = later[0].scored
    high, higher = (replace(call, assessment=replace(call.assessment, suspicion=x)) for x in (4, 6))
    assert used[0].risk(high) < used[0].risk(higher)


def test_verdicts_overrule_a_suspicion_that_tells_nothing_or_points_the_wrong_way():
    rng = np.random.default_rng(0)
    assert not fit(suspected(600, 0, rng)).full.used
    model, later = fit(suspected(600, -1.5, rng)), suspected(50, 0, rng)
    pairs = [(model.risk(each.scored), each.scored.assessment.suspicion) for each in later]
    assert spearmanr(pairs).statistic < -0.9


def test_the_regression_is_scikit_learns_where_the_priors_are_centred_on_zero():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(3, 2, (200, 4)), rng.uniform(0.1, 3, 200)
    wrong = 1.0 * (rng.random(200) < expit(values @ [1, -1, 0.3, 0]))
    slopes, intercept = logistic(values, wrong, weights, np.zeros(4), np.full(4, 0.5))
    theirs = LogisticRegression(C=0.25, tol=1e-10).fit(values, wrong, weights)
    assert [*slopes, intercept] == pytest.approx([*theirs.coef_[0], *theirs.intercept_], abs=1e-3)
