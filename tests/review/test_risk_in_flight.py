from oodguard._review.risk import fit_risk
from oodguard._scoring import assessing
from tests.admin.privacy.test_in_flight import after_first_call
from tests.review.conftest import APP, arrive
from tests.review.test_risk import labelled, risks, stored_risks
from tests.traffic import usual


def test_a_batch_that_a_fit_overtakes_gets_the_new_risk(any_workspace, monkeypatch):
    workspace, batch = any_workspace, usual(3, seed=7)
    arrive(workspace, labelled(150))
    scored = after_first_call(monkeypatch, assessing, "_assessed", lambda: fit_risk(workspace, APP))
    arrive(workspace, batch)
    assert [each.assessment.risk for each in scored[0]] == [None] * 3
    assert None not in stored_risks(workspace)
    assert stored_risks(workspace)[-3:] == risks(workspace, batch)
