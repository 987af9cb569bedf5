"""Generic reasoning, from text to an incident."""

from dataclasses import replace
from datetime import timedelta

import pytest

from oodguard._admin.textless import drop_text
from oodguard._drift.watching import run_monitors
from oodguard._incidents import incidents
from oodguard._scoring import baselines, sampling
from oodguard._scoring.assessing import score_pending
from oodguard._trace.records import Period
from tests import seams, traffic
from tests.review.support import APP, LONG_AGO
from tests.traffic import personal

pytestmark = pytest.mark.usefixtures("hashed_words")


@pytest.mark.parametrize("keep_text", [True, False])
def test_reasoning_about_the_wrong_user_opens_one_incident(workspace, keep_text):
    baselines.fit(workspace, APP, sampling.sample(workspace, personal(300, 0), "test traffic"))
    seams.configure(workspace, privacy={"keep_text": keep_text})
    calls = personal(360, 1)
    calls[300:] = [replace(t, context=calls[n].context) for n, t in enumerate(calls[300:])]
    calls = [replace(t, time=LONG_AGO + timedelta(seconds=3 * n)) for n, t in enumerate(calls)]
    for part in (calls[:310], calls[310:]):
        traffic.store(workspace, part)
        score_pending(workspace)
        run_monitors(workspace)
        drop_text(workspace)

    (found,) = incidents.list_incidents(workspace, APP, Period())
    assert (found.kind, found.severity) == ("generic_reasoning", "page")
    assert 295 <= found.onset_row <= 310 < found.row
    assert "with no use of the user's context, usually 0%" in found.evidence.size
    assert "still reaches the model" in found.evidence.next_step
