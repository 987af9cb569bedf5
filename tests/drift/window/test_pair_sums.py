import numpy as np
import pytest

from oodguard._drift.window.mmd import PooledKernels, mmd_test


def samples(seed, usual, window, shift):
    rows = np.random.default_rng(seed).standard_normal((usual + window, 8), np.float32)
    return rows[:usual], rows[usual:] + np.float32(shift)


def test_a_quiet_window_beats_nine_assembled_splits_one_time_in_ten():
    rng = np.random.default_rng(0)
    wins = [
        PooledKernels(*samples(seed, 90, 40, 0), rng).beats_assembled_splits(9, rng)
        for seed in range(100)
    ]
    assert 0.03 < np.mean(wins) < 0.19


@pytest.mark.parametrize(("shift", "settled"), [(0, False), (0.05, False), (0.3, True)])
def test_the_result_is_that_of_the_long_way(monkeypatch, shift, settled):
    def result():
        rng = np.random.default_rng(0)
        return mmd_test(*samples(1, 800, 250, shift), permutations=1_000, rng=rng), rng.random()

    def recording(*arguments):
        answers.append(beats(*arguments))
        return answers[-1]

    beats, answers = PooledKernels.beats_assembled_splits, []
    monkeypatch.setattr(PooledKernels, "beats_assembled_splits", recording)
    quick = result()
    assert any(answers) == settled
    monkeypatch.setattr(PooledKernels, "beats_assembled_splits", lambda *_: False)
    assert quick == result()
