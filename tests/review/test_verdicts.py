from dataclasses import replace
from datetime import timedelta

from oodguard import Trace
from oodguard._review.store import current_verdicts
from oodguard._trace.records import Period
from tests import seams
from tests.review.support import APP, LONG_AGO, arrive, fill, odd
from tests.seams import send_feedback
from tests.traffic import store, usual


def judged_traces(workspace, app):
    with workspace.database.read() as connection:
        return list(current_verdicts.stream(connection, app, Period()))


def current(workspace, app=APP):
    judged = judged_traces(workspace, app)
    return {each.trace.id: (each.verdict.source, each.verdict.correct) for each in judged}


def test_sources_take_precedence_with_no_baseline(any_workspace, run):
    send_feedback(any_workspace, ["early"], correct=False)
    rows = [
        Trace(id="early", prompt="p", correct=True),
        Trace(id="stated", prompt="p", answer="1", expected="2", correct=True),
        Trace(id="compared", prompt="p", answer="$1,000", expected="1000"),
        Trace(id="prose", prompt="p", answer="Try it again", expected="Restart the device"),
        Trace(id="unrecorded", prompt="p", expected="3"),
        Trace(id="scoped", prompt="p", correct=False),
    ]
    store(any_workspace, rows)
    send_feedback(any_workspace, ["scoped"], in_scope=False)
    assert current(any_workspace) == {
        "early": ("feedback", False),
        "stated": ("correct", True),
        "compared": ("expected", True),
        "scoped": ("correct", False),
    }
    run("review", "verdict", 1, "--as", "ana", "--right")
    send_feedback(any_workspace, ["early"], correct=False, note="again")
    assert current(any_workspace)["early"] == ("review", True)
    run("review", "undo", "--as", "ana")
    assert current(any_workspace)["early"] == ("feedback", False)


def test_feedback_is_about_one_trace_of_the_named_app(workspace):
    send_feedback(workspace, ["1"], app="other", correct=True)
    store(workspace, [Trace(id="1", prompt="monday"), Trace(id="1", prompt="tuesday")])
    send_feedback(workspace, ["1"], correct=False)
    assert [j.trace.prompt for j in judged_traces(workspace, APP)] == ["tuesday"]
    store(workspace, [Trace(id="1", prompt="elsewhere")], "other")
    assert current(workspace, "other") == {"1": ("feedback", True)}


def test_a_fully_labelled_log_is_counted_by_period(any_workspace):
    later = LONG_AGO + timedelta(days=1, minutes=30)
    arrive(any_workspace, usual(90, correct=True) + odd(10, correct=False, time=later))
    rates = seams.error_rates(any_workspace)
    assert (rates.overall.low, rates.overall.rate, rates.overall.high) == (0.1, 0.1, 0.1)
    assert rates.flags_predict == "yes"
    assert seams.error_rates(any_workspace, since=later).overall.rate == 1
    send_feedback(any_workspace, ["odd0-0"], correct=True)
    rates = seams.error_rates(any_workspace)
    assert (rates.overall.judged, rates.overall.wrong) == (100, 9)
    assert "Verdicts from feedback (1)" in rates.notes[-1]


def test_complaints_alone_give_no_rate_and_do_not_skew_the_samples(workspace, run):
    arrive(workspace, usual(300))
    send_feedback(workspace, [f"0-{n}" for n in range(30)], correct=False)
    alone = seams.error_rates(workspace)
    assert (alone.overall.rate, alone.overall.low, alone.overall.high) == (None, 0.1, 1)
    assert "not a random sample" in alone.notes[0]
    fill(workspace)
    while case := run("review", "next", "--as", "ana", "--json").json:
        run("review", "verdict", case["item"], "--as", "ana", "--right")
    sampled = seams.error_rates(workspace).overall
    assert sampled.rate == 0.1
    assert 0.2 < sampled.high < 0.4


def test_the_report_says_plainly_when_flags_find_nothing(workspace, run):
    traces = [replace(t, correct=n % 3 > 0) for n, t in enumerate(usual(90))]
    arrive(workspace, traces + odd(40, correct=True) + odd(2, seed=1))
    fill(workspace)
    text = run(
        "report", "--since", "2020-01-01", "--until", "2020-01-02", "--format", "markdown"
    ).out
    assert "Flags do not predict errors here" in text
    assert "The oldest has waited" in text
