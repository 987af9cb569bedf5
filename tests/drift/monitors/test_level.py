"""The monitor of one series of ratings, on simulated ones."""

import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import ratings as simulated
from benchmarks.ratings import SCORE, SHARE, WRONG, calls_between, openings, passing, rated
from oodguard._drift.monitors.level import Level
from oodguard._scoring.rated import UsualRatings
from oodguard._scoring.ratings import REVIEW, Series

NONE = np.empty(0)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def shifts(ratings, state=None):
    level = Level(ratings[0].series, {} if state is None else state, UsualRatings({}, 600))
    return [*level.read(ratings, SHARE, calls_between)]


@pytest.mark.parametrize("scale", [1, -1, 1e-9, 1e300])
@pytest.mark.parametrize("in_the_baseline", [300, 0])
def test_a_score_of_any_scale_and_direction_is_found_once(rng, scale, in_the_baseline):
    live = np.append(passing(0.85)(rng, 300), passing(0.55)(rng, 300))
    (row,) = openings(SCORE, scale * passing(0.85)(rng, in_the_baseline), scale * live)
    assert 300 < row <= 550


def test_fewer_wrong_answers_and_a_judges_better_scores_are_no_incident(rng):
    better = np.append(passing(0.5)(rng, 200), np.zeros(200))
    assert shifts(rated(WRONG, better)) == []
    assert shifts([replace(each, good="low") for each in rated(SCORE, better)]) == []
    assert shifts([replace(each, good="high") for each in rated(SCORE, better)])


def test_batches_and_restarts_change_nothing(rng):
    values = np.concatenate([rng.normal(0, 1, 200), rng.normal(2, 1, 80), rng.normal(0, 1, 200)])
    ratings, state, found = rated(SCORE, values, turns=2), {}, []
    for start in range(0, len(ratings), 37):
        state = json.loads(json.dumps(state))
        found += shifts(ratings[start : start + 37], state)
    assert found == shifts(ratings)
    assert (bool(found[0].since), bool(found[-1].since)) == (True, False)


def test_one_session_or_one_retried_prompt_is_no_change(rng):
    ratings = rated(WRONG, np.append(passing(0.08)(rng, 200), np.ones(150)))
    for same in ({"session": "stuck"}, {"prompt": -1}):
        assert shifts(ratings[:200] + [replace(each, **same) for each in ratings[200:]]) == []
    assert shifts(ratings)


def test_users_who_report_only_bad_answers_page_only_if_those_are_too_many(rng):
    def only_the_bad(share):
        return np.where(passing(share)(rng, 2_500), 1, np.nan)

    judged = passing(0.08)(rng, 600)
    assert openings(WRONG, judged, only_the_bad(0.08)) == []
    assert openings(WRONG, NONE, np.append(passing(0.08)(rng, 300), only_the_bad(0.08))) == []
    assert openings(WRONG, judged, only_the_bad(0.35)[:400])


def test_sparse_feedback_with_a_bias_of_its_own_is_learned_and_then_watched(rng):
    def sent(share, calls):
        wrong = passing(share)(rng, calls)
        return np.where(rng.random(calls) < np.where(wrong, 0.2, 0.03), wrong, np.nan)

    (row,) = openings(
        WRONG, passing(0.08)(rng, 600), np.append(sent(0.08, 9_000), sent(0.4, 2_500))
    )
    assert row > 9_000


def test_a_sample_that_turns_to_hard_calls_is_no_change(rng):
    hard = np.append(rng.random(300) < 0.1, rng.random(500) < 0.5)
    values = rng.random(800) < np.where(hard, 0.8, 0.02)
    ratings = rated(Series("verdict", REVIEW), values * 1.0)
    assert shifts(ratings)
    chances = np.where(hard & (np.arange(800) >= 300), 0.09, 0.01)
    assert shifts([replace(r, chance=c) for r, c in zip(ratings, chances, strict=True)]) == []


@pytest.mark.parametrize("case", simulated.CASES[::3], ids=lambda case: case.name)
def test_false_alarms_keep_to_their_share(case):
    """At a share of one in a thousand calls, since the real one would take months to test."""
    streams = [np.random.default_rng(seed) for seed in range(8)]
    found = [openings(SCORE, case.usual(r, 60), case.usual(r, 500), share=1_000) for r in streams]
    assert sum(map(len, found)) <= 4


def by_the_hour(rng, shares):
    """Sixty ratings an hour from a Monday's start, which pass as often as that hour's share."""
    values = 1.0 * (rng.random(60 * len(shares)) < np.repeat(shares, 60))
    return rated(SCORE, values, times=simulated.evenly(len(values), 60 * 24 * 30))


def days_of_opening(ratings):
    return [place // (60 * 24) for place in simulated.opened_by([], ratings)]


def test_a_score_that_dips_every_night_is_a_ticket_only_on_the_first(rng):
    day = [0.9] * 12 + [0.55] * 6 + [0.9] * 6
    assert days_of_opening(by_the_hour(rng, day * 7 + [0.5] * 6)) == [0, 7]


def test_a_fault_of_the_first_night_is_not_usual_once_that_hour_has_been_calm(rng):
    faulty, sound = [0.9] * 12 + [0.4] * 6 + [0.9] * 6, [0.9] * 24
    assert days_of_opening(by_the_hour(rng, faulty + sound + faulty)) == [0, 2]


@pytest.mark.parametrize(("series", "good"), [(Series("verdict", REVIEW), None), (SCORE, "low")])
def test_harm_that_comes_back_at_the_same_hour_is_found_again(rng, series, good):
    day = [0.08] * 12 + [0.5] * 4 + [0.08] * 8
    ratings = [replace(each, series=series, good=good) for each in by_the_hour(rng, day * 2)]
    assert days_of_opening(ratings) == [0, 1]
