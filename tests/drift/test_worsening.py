from dataclasses import replace

import numpy as np
import pytest

from oodguard._drift.episodes.worsening import worsening
from oodguard._drift.monitors.observations import Observations
from oodguard._scoring.measures.table import Table


def alarms(shown, batch, session_length=1):
    state, rows = {}, np.arange(len(shown))
    calls = Observations.of(Table({}, rows), first_row=0)
    calls = replace(calls, sessions=rows // session_length + 1, turns=rows % session_length + 1)
    cuts = (slice(start, start + batch) for start in range(0, len(shown), batch))
    return [found for cut in cuts if (found := worsening(state, calls[cut], shown[cut]))]


@pytest.mark.parametrize("share", [0.05, 0.15, 0.3, 0.5])
def test_a_steady_fault_is_no_news(share):
    shown = np.random.default_rng(0).random(100_000) < share
    assert alarms(shown.astype(float), 500) == []


@pytest.mark.parametrize("batch", [1, 7, 1_000])
def test_an_outage_that_comes_and_goes_is_news_once(batch):
    mild = np.resize([1.0, 0, 0, 0, 0, np.nan, 0], 300)
    ((onset, row),) = alarms(np.r_[mild, np.ones(100), mild, mild, np.ones(100)], batch)
    assert onset == 300
    assert row < 330


def test_a_steady_share_of_stuck_sessions_is_no_news():
    stuck = np.random.default_rng(0).random(500) < 0.15
    assert alarms(stuck.repeat(30).astype(float), 500, session_length=30) == []


def test_a_fault_that_spreads_through_later_turns_is_news():
    mild, wide = np.resize([0.0, 0, 0, 0, 1], 500), np.resize([0.0, 1, 1, 1, 1], 300)
    ((onset, _),) = alarms(np.r_[mild, wide], 100, session_length=5)
    assert onset == 500
