from dataclasses import replace

import pytest

from oodguard import Trace
from oodguard._drift import rebaselining
from oodguard._review.risk import current_model, fit_risk, learn_risk
from oodguard._scoring import assessing, baselines
from oodguard._scoring.assessing import assess
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period
from tests import agents, seams
from tests.review.support import APP, arrive, doubtful, fitted, labelled, odd
from tests.scoring import hashed
from tests.seams import after_first_call, send_feedback
from tests.traffic import usual


def risks(workspace, traces):
    return [scored.assessment.risk for scored in assess(workspace, APP, traces)]


def stored_risks(workspace):
    with workspace.database.read() as connection:
        return [each.risk for _, each in assessments.stream(connection, APP, Period())]


def learn(workspace):
    while learn_risk(workspace):
        pass


def test_the_worker_learns_risk_and_applies_it_everywhere(any_workspace):
    (fresh,) = usual(1, seed=7)
    arrive(any_workspace, labelled(200))
    assert set(stored_risks(any_workspace)) == {None}
    learn(any_workspace)
    assert None not in stored_risks(any_workspace)
    sure, unsure, query = risks(any_workspace, [fresh, doubtful(fresh), Trace(prompt=fresh.prompt)])
    assert sure < 0.2
    assert unsure > 0.5
    assert query is None, "the prompt alone predicts nothing here"
    for more, version in ((3, 1), (20, 2)):
        arrive(any_workspace, labelled(more, seed=more))
        learn(any_workspace)
        assert current_model(any_workspace, APP).version == version


def judged_runs(count, first=0):
    """A run that checks the stock has mostly failed. Only its last call has the verdict."""
    for number in range(first, first + count):
        *steps, last = agents.run(
            number, **agents.planning("find_order", TOOLS[number % 2], "note")
        )
        yield from (*steps, replace(last, correct=(number % 2 == 0) != (number % 13 == 0)))


TOOLS = ("track", "stock")


def test_risk_is_learned_from_a_verdict_on_each_run(workspace):
    arrive(workspace, [*judged_runs(30)])
    with seams.refused("it takes 40 verdicts"):  # They are 120 calls.
        fit_risk(workspace, APP)
    arrive(workspace, [*judged_runs(50, first=30)])
    assert fit_risk(workspace, APP).model.full.verdicts == 80
    # Also of a step, long before the end.
    good, bad = (risks(workspace, [*judged_runs(1, first)])[1] for first in (200, 201))
    assert good < 0.35 < 0.65 < bad


def test_a_query_gets_a_risk_where_prompts_predict(workspace):
    # Flagged and right, so that the plain score can be beaten.
    long = [replace(t, prompt=t.prompt * 9) for t in odd(20, seed=3, correct=True)]
    arrive(workspace, usual(80, correct=True) + long + odd(20, correct=False))
    fit_risk(workspace, APP)
    queries = [Trace(prompt=trace.prompt) for trace in usual(1, seed=7) + odd(1, seed=7)]
    low, high = risks(workspace, queries)
    assert low < 0.1 < 0.9 < high


def test_a_new_baseline_inherits_the_verdicts_without_embedding(workspace, monkeypatch):
    arrive(workspace, labelled(150))
    fit_risk(workspace, APP)
    baselines.save(workspace, APP, fitted(seed=98), "other traffic")
    assert risks(workspace, usual(1)) == [None]
    with monkeypatch.context() as patched:
        patched.setattr(hashed.HashedWords, "embed", None)
        learn(workspace)
    assert current_model(workspace, APP).model.full.verdicts == 150
    assert risks(workspace, usual(1)) != [None]


def test_a_baseline_that_is_fitted_to_the_judged_traces_inherits_them_too(workspace):
    arrive(workspace, labelled(150))
    baselines.fit(workspace, APP, rebaselining.sample_period(workspace, APP, Period()))
    learn(workspace)
    assert current_model(workspace, APP).model.full.verdicts == 150
    assert risks(workspace, usual(1, seed=7)) != [None]


@pytest.mark.parametrize("traces", [usual(5), usual(60, correct=True), labelled(30)])
def test_too_few_verdicts_or_one_kind_give_no_model(workspace, traces):
    arrive(workspace, traces)
    assert learn_risk(workspace) == 0
    with seams.refused("Too few verdicts"):
        fit_risk(workspace, APP)


def test_complaints_alone_teach_no_risk(workspace):
    traces = labelled(300)
    arrive(workspace, [replace(trace, correct=None) for trace in traces])
    send_feedback(workspace, [t.id for t in traces if not t.correct], correct=False)
    send_feedback(workspace, [t.id for t in traces if t.correct][:12], correct=True)
    model = fit_risk(workspace, APP).model
    assert not model.full.used
    assert "mostly wrong answers" in model.notes[-1]


def test_a_batch_that_a_fit_overtakes_gets_the_new_risk(any_workspace, monkeypatch):
    workspace, batch = any_workspace, usual(3, seed=7)
    arrive(workspace, labelled(150))
    scored = after_first_call(
        monkeypatch, assessing, "_assess_each", lambda: fit_risk(workspace, APP)
    )
    arrive(workspace, batch)
    assert [each.assessment.risk for each in scored[0].values()] == [None] * 3
    assert None not in stored_risks(workspace)
    assert stored_risks(workspace)[-3:] == risks(workspace, batch)
