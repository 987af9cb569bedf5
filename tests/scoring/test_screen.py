import random
from dataclasses import replace

import numpy as np
import pytest

from oodguard import Trace
from oodguard._core.settings.settings import Settings
from oodguard._drift import comparison
from oodguard._drift.window.verdict import compare_window
from oodguard._scoring import baselines, sampling
from oodguard._scoring.assessing import score_pending
from oodguard._scoring.conformal import archive
from oodguard._scoring.conformal.fitting import fit_baseline, with_screen
from oodguard._scoring.conformal.refitting import refit
from oodguard._scoring.embedding.loading import load_embedder
from oodguard._scoring.embedding.vocabulary import read_vocabulary, vocabulary_of
from oodguard._scoring.reassessing import as_scored_by
from oodguard._trace.errors import InputError
from oodguard._trace.records import Period
from oodguard._wiring import workspace_for
from tests import traffic
from tests.scoring.hashed import HashedWords

OFF_TOPIC = [
    Trace(prompt="Which wine goes best with a ripe blue cheese?"),
    Trace(prompt="My router drops the connection every evening."),
]


class Counting(HashedWords):
    """Quick vectors, with the real model's tokens for the screen."""

    dimensions = 384

    def __init__(self):
        self.embedded = []

    def vocabulary(self):
        return vocabulary_of(load_embedder())

    def embed(self, texts, advance=None):
        self.embedded += texts
        return super().embed(texts, advance)


def prompts(count, seed):
    return traffic.usual(count, seed, reasoning=None, answer=None)


def fit(traces, **options):
    return with_screen(fit_baseline(traces, Counting(), **options), Counting().vocabulary())


def assessments(baseline, traces):
    return [scored.assessment for scored in baseline.assess(traces, Counting())]


@pytest.fixture(scope="module")
def screened():
    return fit(prompts(800, seed=1), flag_rate=0.05)


def test_token_vectors_are_the_models_own():
    vocabulary = vocabulary_of(load_embedder())
    ids = vocabulary.reader.read("cat cats invoice")[1:-1]
    cat, cats, invoice = (v / np.linalg.norm(v) for v in vocabulary.vectors[ids[:3]])
    assert cat @ cats > 0.5 > cat @ invoice
    assert abs(vocabulary.vectors).max() < 2


def test_a_file_without_token_vectors_is_refused(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"another layout")
    with pytest.raises(InputError, match="cannot find the token vectors"):
        read_vocabulary(tmp_path / "model.onnx", None)


def test_only_odd_prompts_are_embedded(screened):
    embedder, told = Counting(), []
    screened.assess(prompts(400, seed=2) + OFF_TOPIC, embedder, told.append)
    assert 20 < len(embedder.embedded) < 260
    assert {trace.prompt for trace in OFF_TOPIC} <= set(embedder.embedded)
    assert sum(told) == 402


def test_a_prompt_that_is_sent_on_is_assessed_as_without_the_screen(screened):
    found = assessments(screened, OFF_TOPIC)
    assert found == assessments(screened.in_full, OFF_TOPIC)
    assert all(assessment.flagged for assessment in found)


def test_every_flag_is_one_that_the_transformer_raises(screened):
    traces = prompts(600, seed=3)
    pairs = zip(assessments(screened, traces), assessments(screened.in_full, traces), strict=True)
    flagged = [(found, full) for found, full in pairs if found.flagged]
    assert len(flagged) > 5
    assert all(found == full for found, full in flagged)


def test_a_result_is_the_same_alone_and_from_an_archive(screened):
    traces = [*prompts(20, seed=4), *OFF_TOPIC, Trace(prompt=""), Trace(prompt="\ud800 " * 9_000)]
    loaded = archive.from_bytes(archive.to_bytes(screened))
    assert [assessments(loaded, [each])[0] for each in traces] == assessments(screened, traces)


def test_the_baselines_own_rows_get_the_vectors_that_traffic_would(screened):
    again = assessments(screened, [each.trace for each in screened.calibration])
    assert [each.assessment for each in screened.calibration] == again
    estimated = (screened.fit_vectors != screened.in_full.fit_vectors).any(axis=1)
    assert 0.3 < estimated.mean() < 0.9


def test_estimated_vectors_are_not_drift_and_do_not_hide_it(screened):
    def drifted(traces):
        window, rng = screened.assess(traces, Counting()), np.random.default_rng(0)
        return compare_window(screened, window, level=0.01, rng=rng, parts=("prompts",)).drifted

    assert not drifted(prompts(300, seed=5))
    assert drifted([trace for trace in prompts(900, seed=6) if "stamps" in trace.prompt])


def test_the_smallest_baseline_can_have_a_screen():
    traces = [replace(t, session=str(n % 10)) for n, t in enumerate(prompts(12, seed=7))]
    assert all(np.isfinite(each.score) for each in assessments(fit(traces), prompts(5, seed=8)))


def test_a_refit_keeps_the_screen_and_the_true_vectors(screened):
    kept = random.Random(0).sample(list(screened.members), 200)
    expected = fit(kept, flag_rate=screened.flag_rate)
    assert archive.to_bytes(replace(refit(screened, kept, Counting), notes=expected.notes)) == (
        archive.to_bytes(expected)
    )


@pytest.fixture
def screening(tmp_path):
    with workspace_for(Settings(home=tmp_path, baseline={"screen": True})) as workspace:
        workspace.embedder = Counting()
        baselines.fit(workspace, "default", sampling.Sample(prompts(200, seed=9), "test"))
        traffic.store(workspace, prompts(60, seed=10))
        yield workspace


def test_the_worker_screens_and_a_drift_test_embeds_its_whole_sample(screening):
    screening.embedder = Counting()
    assert "screen is on" in baselines.active_baseline(screening, "default").fitted.notes[-1]
    assert score_pending(screening) == 60
    assert len(screening.embedder.embedded) < 45
    screening.embedder = Counting()
    comparison.compare(screening, comparison.stored_window(screening, "default", Period()))
    assert len(screening.embedder.embedded) == len({t.prompt for t in prompts(60, seed=10)})


def test_reports_and_the_dashboard_test_true_vectors(screening):
    score_pending(screening)
    screening.embedder = Counting()
    tested = comparison.compare_period(screening, "default", Period())
    core = tested.baseline.fitted.core
    assert set(screening.embedder.embedded) == {core(t.prompt) for t in prompts(60, seed=10)}


def test_a_window_is_embedded_only_as_far_as_its_budget_goes(screening, monkeypatch):
    monkeypatch.setattr(comparison, "_EMBEDDED_CHARACTERS", 1_000)
    tested = comparison.compare_period(screening, "default", Period())
    assert 500 < sum(len(each.trace.prompt) for each in tested.scored) < 1_500
    assert f"a random {len(tested.scored)} of 60 rows" in tested.result.notes[0]


def test_without_the_model_a_report_tests_the_estimates_and_says_so(screening):
    score_pending(screening)
    screening.embedder = Counting()
    screening.embedder.fingerprint = "another model"
    result = comparison.compare_period(screening, "default", Period()).result
    assert result.rows == 60
    assert "those are estimates" in result.notes[0]


def test_a_new_baseline_does_not_inherit_the_estimates_of_another(screening):
    score_pending(screening)
    window = comparison.stored_window(screening, "default", Period())
    new = baselines.save(screening, "default", window.baseline.fitted.in_full, "test")
    for stored, again in zip(
        window.sample, as_scored_by(screening, new, window.sample), strict=True
    ):
        assert again.features == new.fitted.assess([stored.trace], Counting())[0].features


def test_a_screened_baseline_that_is_too_large_is_refused_before_it_is_fitted(tmp_path):
    with pytest.raises(ValueError, match="at most 80,000 traces"):
        Settings(home=tmp_path, baseline={"screen": True, "max_size": 80_001})


def test_a_runtime_without_token_vectors_is_refused_and_loses_nothing(screening):
    screening.embedder = HashedWords()
    with pytest.raises(InputError, match="The screen works only with"):
        score_pending(screening)
    screening.embedder = Counting()
    assert score_pending(screening) == 60
