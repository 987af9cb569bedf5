import numpy as np
import pytest

from oodguard._drift.episodes.worsening import worsening


def alarms(shown, batch):
    state, rows = {}, np.arange(len(shown))
    cuts = (slice(start, start + batch) for start in range(0, len(shown), batch))
    return [found for cut in cuts if (found := worsening(state, rows[cut], shown[cut]))]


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
