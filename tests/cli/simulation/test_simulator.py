import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from statistics import fmean, median

import pytest

from oodguard._cli.simulation.simulator import simulate
from oodguard._scoring.checks.generic_reasoning import UsualContexts
from oodguard._scoring.checks.registry import failed_checks
from oodguard._scoring.conformal.fitting import fit_baseline

END = datetime(2026, 3, 12, 9, 30, tzinfo=UTC)
STEP = re.compile(r"([\d.]+) ([-+*/]) ([\d.]+) = (\d+(?:\.\d+)?)")


@pytest.fixture(scope="module")
def simulation():
    return simulate(END)


def during(episode, simulation):
    return [trace for trace in simulation.traces if episode.covers(trace.time)]


def quiet(simulation):
    episodes = simulation.story.episodes
    return [t for t in simulation.traces if not any(each.covers(t.time) for each in episodes)]


def error_rate(traces):
    return fmean(not trace.correct for trace in traces)


def test_the_seed_decides_the_traffic(simulation):
    assert simulate(END) == simulation
    assert simulate(END, seed=1).traces[:5] != simulation.traces[:5]


def test_it_is_two_weeks_of_varied_traffic_in_order(simulation):
    traces = simulation.traces
    times = [trace.time for trace in traces]
    assert times == sorted(times)
    assert END - timedelta(days=14) <= times[0] < times[-1] < END
    assert 5500 < len({trace.id for trace in traces}) == len(traces) < 6500
    assert len({trace.prompt for trace in traces}) > 5000
    assert 0.05 < fmean(trace.reasoning is None for trace in traces) < 0.2


def test_nights_and_weekends_are_slower(simulation):
    hours = Counter(trace.time.hour for trace in simulation.traces)
    days = Counter(trace.time.weekday() for trace in simulation.traces)
    assert hours[15] > 2 * hours[3]
    assert days[1] > 1.2 * days[6]


def test_no_pattern_is_left_unfilled_and_no_check_fails(simulation):
    contexts = UsualContexts.of(list(quiet(simulation)))
    for trace in quiet(simulation):
        assert not re.search(r"[\[\]{}|]", f"{trace.prompt}{trace.reasoning}{trace.answer}")
        allowed = set() if trace.correct else {"false_step"}
        allowed |= {"refusal"} if "outside what I can look up" in trace.answer else set()
        assert {reason.code for reason in failed_checks(trace, contexts=contexts)} <= allowed


def test_right_answers_have_true_sums_and_wrong_ones_miss_the_result(simulation):
    checked = 0
    for trace in simulation.traces:
        states_it = re.search(rf"(?<![\d.]){re.escape(trace.expected)}(?!\.?\d)", trace.answer)
        if not trace.correct:
            assert not states_it, trace
            continue
        assert states_it, trace
        for left, sign, right, result in STEP.findall(trace.reasoning or ""):
            a, b = Fraction(left), Fraction(right)
            exact = {"+": a + b, "-": a - b, "*": a * b, "/": a / b}[sign]
            assert abs(exact - Fraction(result)) <= Fraction(1, 200)
            checked += 1
    assert checked > 2000


def test_each_episode_brings_more_errors(simulation):
    for episode in simulation.story.episodes:
        assert error_rate(during(episode, simulation)) > 1.5 * error_rate(quiet(simulation))


def test_the_changes_follow_deploys_and_stay_within_their_episodes(simulation):
    story = simulation.story
    marked = {deploy.time for deploy in story.deploys}
    assert {story.template_change.onset, story.template_change.end, story.collapse.onset} <= marked
    assert not [t for t in quiet(simulation) if "battery" in t.prompt or t.prompt[0] == "{"]


def test_scoring_sees_each_episode_on_its_own_axis(simulation, embedder):
    story, calm = simulation.story, quiet(simulation)
    baseline = fit_baseline(calm[:400], embedder)
    changed = {
        "task": [t for t in during(story.new_topic, simulation) if "battery" in t.prompt],
        "format": [t for t in during(story.template_change, simulation) if t.prompt[0] == "{"],
        "reasoning": [t for t in during(story.collapse, simulation) if t.reasoning],
    }

    def usual_p_value(traces, axis):
        axes = [each.assessment.axes[axis] for each in baseline.assess(traces[:30], embedder)]
        return median(each.p_value for each in axes if each)

    for axis in (episode.axis for episode in story.episodes):
        assert usual_p_value(changed[axis], axis) < 0.05
        assert usual_p_value(calm[-30:], axis) > 0.2
