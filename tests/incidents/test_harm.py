"""Whether an incident's answers are worse, from simulated ratings."""

from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import pytest
from scipy.stats import betabinom, binom

from benchmarks.ratings import WRONG, calls_between, passing, rated
from oodguard._core.rise import Share, rise
from oodguard._incidents.harm import Harm
from oodguard._incidents.incident import NEXT_STEPS, Evidence, Incident, NewTraffic
from oodguard._scoring.rated import UsualRatings
from oodguard._scoring.ratings import Series

OPINIONS, PROBES, JUDGE = Series("opinion", "mini"), Series("probe", "own"), Series("score", "done")
ONSET = 601


@dataclass
class Listed:
    ratings: list
    calls_between = staticmethod(calls_between)

    def series(self):
        return {each.series for each in self.ratings}

    def newest(self, series, since, until):
        later = (r for r in self.ratings if r.series == series and (since or r.point) <= r.point)
        return [each for each in later if not until or each.point < until]


def weighed(ratings, others=(), baseline=(), **fields):
    time = rated(WRONG, np.zeros(ONSET))[-1].time
    evidence = Evidence(size="", next_step=NEXT_STEPS["input_drift"])
    fields = {
        "app": "a",
        "kind": "input_drift",
        "severity": "ticket",
        "evidence": evidence,
    } | fields
    incident = Incident(onset=time, opened_at=time, onset_row=ONSET, **fields)
    usual = UsualRatings({WRONG: baseline}, 600)
    return Harm(Listed(ratings), usual).weigh(incident, others, may_page=True)


def changing(before, since, count=600):
    rng = np.random.default_rng(3)
    return np.append(passing(before)(rng, ONSET - 1), passing(since)(rng, count))


def test_the_interval_is_where_scipys_likelihoods_put_it():
    shares = np.linspace(0.001, 0.999, 999)
    usual, now = (
        betabinom.logpmf(hits, size, 0.5, 0.5) - binom.logpmf(hits, size, shares)
        for hits, size in ((12, 150), (21, 60))
    )
    rises = np.subtract.outer(shares, shares)[np.add.outer(now, usual) < np.log(20)]
    found = rise(Share(12 / 150, 150), Share(21 / 60, 60))
    assert found.bounds == pytest.approx((rises.min(), rises.max()), abs=0.005)


def test_the_interval_holds_however_often_it_is_looked_at():
    """A plain interval at this level is left in most such runs."""
    missed = 0
    for rng in map(np.random.default_rng, range(20)):
        hits, sizes = (rng.random((2, 2_000)) < 0.2).cumsum(axis=1), 2 ** np.arange(3, 11, 0.5)
        looks = (rise(*(Share(h[n - 1] / n, n) for h in hits), 0.3) for n in sizes.astype(int))
        missed += any(not each.low <= 0 <= each.high for each in looks)
    assert missed <= 6


def test_a_harmful_ticket_pages_and_a_harmless_one_offers_the_baseline():
    worse, same = (weighed(rated(OPINIONS, changing(0.1, since))) for since in (0.3, 0.1))
    assert (worse.answers.finding, worse.severity) == ("worse", "page")
    assert worse.answers.comparisons[0].low < 0.2 < worse.answers.comparisons[0].high
    assert "baseline fit" not in worse.next_step
    assert (same.answers.finding, same.severity) == ("no_sign", "ticket")
    assert same.next_step.startswith("The answers seem no worse")
    assert "--include-incidents --app a`" in same.next_step
    assert "review start --app a`" in worse.next_step
    assert "--app" not in replace(same, app="default").next_step


@pytest.mark.parametrize(
    "ratings",
    [
        pytest.param([], id="none"),
        pytest.param(rated(OPINIONS, changing(0.1, 0.1, 12)), id="few"),
        pytest.param(rated(OPINIONS, changing(0.1, 0.1))[ONSET:], id="none from before"),
        pytest.param(rated(OPINIONS, changing(0, 1), turns=600), id="one session"),
        pytest.param(rated(PROBES, changing(0.1, 0.1)), id="probes"),
        pytest.param(rated(WRONG, changing(1, 1)), id="only bad ones"),
        pytest.param(rated(WRONG, changing(0, 0)), id="only good ones"),
        pytest.param(rated(WRONG, changing(0.1, 0)), id="only good ones since"),
        pytest.param(
            [r for r in rated(WRONG, changing(0.1, 0.1)) if r.value or r.place < ONSET],
            id="only bad ones since",
        ),
    ],
)
def test_no_finding_comes_from_no_evidence(ratings):
    incident = weighed(ratings)
    assert (incident.answers.finding, incident.severity) == ("unknown", "ticket")


@pytest.mark.parametrize(("good", "finding"), [("high", "worse"), ("low", "no_sign")])
def test_a_judge_speaks_in_its_own_direction(good, finding):
    ratings = [replace(each, good=good) for each in rated(JUDGE, changing(0.6, 0.3))]
    assert weighed(ratings).answers.finding == finding


def test_weights_undo_a_sample_that_favours_hard_calls():
    ratings = rated(OPINIONS, changing(0.1, 0.5))
    favoured = [replace(r, chance=0.9 if r.value and r.place >= ONSET else 0.1) for r in ratings]
    assert weighed(favoured).answers.comparisons[0].rate == pytest.approx(0.1, abs=0.02)


def test_harm_to_a_little_new_traffic_is_not_diluted_into_an_all_clear():
    ratings = rated(OPINIONS, changing(0.1, 0.1))
    ratings[-20:] = [replace(each, odd=True, value=1.0) for each in ratings[-20:]]
    assert weighed(ratings).answers.finding == "no_sign"
    assert weighed(ratings, new_traffic=NewTraffic(0.03)).answers.finding == "worse"
    assert weighed(ratings[:-17], new_traffic=NewTraffic(0.03)).answers.finding == "unknown"


def test_an_earlier_harm_is_not_what_is_usual_and_an_open_one_has_paged_already():
    values = changing(0.1, 0.4)
    values[300 : ONSET - 1] = 1
    ratings = rated(OPINIONS, values)
    earlier = replace(weighed([], kind="wrong_answers"), onset=ratings[300].time, onset_row=301)
    slow = weighed(ratings, [earlier], kind="latency_drift")
    assert (slow.answers.finding, slow.severity) == ("worse", "ticket")


def test_a_rare_error_that_has_trebled_gets_no_all_clear():
    values = np.append(np.arange(ONSET - 1) % 50 == 0, np.arange(500) % 16 == 0)
    answers = weighed(rated(OPINIONS, values * 1.0)).answers
    assert answers.comparisons[0].low < 0 < answers.comparisons[0].high < 0.15
    assert answers.finding == "unknown"


def test_a_page_for_wrong_answers_says_worse_before_the_rise_can_be_sized():
    few = rated(WRONG, np.append(changing(0.08, 0, count=0), [1, 0, 0, 0] * 5))
    assert weighed(few).answers.finding == "unknown"
    said = str(weighed(few, kind="wrong_answers").answers)
    assert said.startswith("Worse.")
    assert "25% wrong" in said
    assert "(up to +" in said


def test_more_wrong_answers_get_no_all_clear_from_another_series():
    ratings = rated(OPINIONS, changing(0.1, 0.1))
    assert weighed(ratings, kind="wrong_answers").answers.finding == "unknown"


def test_a_harm_that_a_baseline_accepted_does_not_page_again_with_the_next_ticket():
    values = changing(0.35, 0.35)
    values[:400] = 0
    ratings = rated(OPINIONS, values)
    accepted = replace(
        weighed([], kind="wrong_answers"),
        onset=ratings[400].time,
        onset_row=401,
        resolved_at=ratings[550].time,
        resolution="new_baseline",
    )
    assert weighed(ratings, [accepted], kind="latency_drift").severity == "ticket"


def test_an_ended_incident_is_not_compared_with_a_baseline_of_its_own_calls():
    ratings = rated(WRONG, changing(0.05, 0.35))[300:]
    ended = weighed(ratings, baseline=ratings[300:], resolved_at=ratings[-1].time)
    assert ended.answers.finding == "worse"


@pytest.mark.parametrize(("hours", "severity"), [(1, "ticket"), (24 * 9, "page")])
def test_a_page_that_was_left_open_does_not_silence_later_wrong_answers(hours, severity):
    page = weighed([], kind="wrong_answers")
    then = page.onset - timedelta(hours=hours)
    earlier = replace(page, onset=then, opened_at=then, onset_row=1)
    assert weighed([], [earlier], kind="wrong_answers").severity == severity
