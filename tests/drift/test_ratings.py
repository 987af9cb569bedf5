"""Scores, verdicts and second opinions, from their arrival to the person on call."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import sqlalchemy as sa

from oodguard import Trace
from oodguard._incidents.focus import chance_of
from oodguard._review.selection import fill_queue
from oodguard._scoring.rated import Rated
from oodguard._scoring.ratings import Rating
from oodguard._scoring.store import assessments, ratings
from tests import seams, traffic
from tests.drift.support import news, timed, work

pytestmark = pytest.mark.usefixtures("channels")


def lately(calls):
    start = datetime.now(UTC) - timedelta(minutes=10)
    return [replace(t, time=start + timedelta(seconds=n)) for n, t in enumerate(calls)]


def one_in(count, calls, **fields):
    return [replace(t, **fields) if n % count == 0 else t for n, t in enumerate(calls)]


def drifted(count):
    calls = traffic.usual(count, seed=2)
    planets = (Trace(id=f"new-{n}", prompt=f"Why is planet {n} so cold?") for n in range(count))
    return [replace(next(planets), answer="Far") if n % 4 == 0 else t for n, t in enumerate(calls)]


def draw_for_review(workspace):
    """At the end of a day, when all of its budget is free."""
    late = datetime.now(UTC).replace(hour=23, minute=59, second=59)
    fill_queue(workspace, "default", late, np.random.default_rng(0))


def stored(workspace, *columns):
    with workspace.database.read() as connection:
        query = sa.select(*columns).select_from(assessments.table)
        return connection.execute(query.order_by(assessments.table.c.position)).all()


@pytest.mark.slow
def test_late_verdicts_page_once_however_often_they_are_sent(any_workspace, run):
    workspace, calls = any_workspace, lately(traffic.usual(160, seed=1))
    traffic.fit(workspace)
    assert work(workspace, calls) == []
    ids = [each.id for each in calls]
    seams.send_feedback(workspace, ids[:100], correct=True)
    for correct in (False, True):
        seams.send_feedback(workspace, ids[100:102], correct=False)
        seams.send_feedback(workspace, ids[:50], correct=True, note=str(correct))
        assert work(workspace) == []
    seams.send_feedback(workspace, ids[102:], correct=False)
    (incident,) = work(workspace)
    assert (incident.kind, incident.severity, incident.onset_row) == ("wrong_answers", "page", 101)
    (state,) = seams.every_row(workspace)["monitor_states"]
    assert state.levels["series"]["verdict feedback"]["rows"] <= len(calls)
    (alert,) = news(workspace)
    assert alert.facts["Answers"].startswith("Worse. By feedback, 100% wrong, usually 0%")
    shown = run("incident", "show", incident.id, "--json").json
    assert shown["answers"] == alert.answers
    assert shown["examples"]
    assert run("report", "--json").json["findings"][0]["text"].endswith(alert.facts["Answers"])


def test_a_drift_turns_the_samples_to_it_and_pages_once_opinions_disagree(any_workspace):
    workspace, calls = any_workspace, lately(traffic.usual(40, seed=1) + drifted(160))
    traffic.fit(workspace)
    (ticket,) = work(workspace, calls[:120])
    assert (ticket.kind, ticket.severity) == ("input_drift", "ticket")
    assert news(workspace)[0].answers["finding"] == "unknown"
    seams.configure(workspace, review={"daily_budget": 40, "sample_share": 0.95})
    work(workspace, calls[120:])
    with workspace.database.read() as connection:
        rows = stored(workspace, assessments.table.c.trace, chance_of(connection, "default", 0.1))
    is_new = np.array([each.id.startswith("new") for each in calls])
    keys, chances = map(np.array, zip(*rows, strict=True))
    assert (chances[: ticket.row] == 0.1).all()
    assert chances[120:][is_new[120:]].min() > 0.15
    assert chances[120:].mean() == pytest.approx(0.1, abs=0.02)

    draw_for_review(workspace)
    drawn = {i.trace: i.chance for i in seams.every_row(workspace)["review_items"] if i.sampled}
    with workspace.database.write() as connection:
        for key, new in zip(keys.tolist(), is_new, strict=True):
            ratings.add(connection, "default", key, Rating("opinion", "mini", float(new)))
    assert sum(key in drawn for key in keys[is_new]) >= 0.35 * len(drawn)
    assert sum(1 / chance for chance in drawn.values()) == pytest.approx(200, rel=0.2)
    pages = [each for each in work(workspace) if each.severity == "page"]
    assert [(each.id, each.answers.finding) for each in pages] == [(ticket.id, "worse")]
    assert [each.event for each in news(workspace) if each.severity == "page"] == ["raised-2"]


def test_only_the_blind_sample_of_the_review_counts(workspace, run):
    traffic.fit(workspace)
    seams.configure(workspace, review={"daily_budget": 8, "sample_share": 0.5})
    work(workspace, lately(one_in(2, traffic.usual(40, seed=1), finish_reason="length")))
    draw_for_review(workspace)
    items = seams.every_row(workspace)["review_items"]
    for item in items:
        assert run("review", "verdict", item.trace, "--wrong").code == 0
    chances = {row.trace: row.chance for row in seams.every_row(workspace)["ratings"]}
    assert chances == {item.trace: item.chance if item.sampled else None for item in items}
    work(workspace)
    assert "ratings that say what is usual" in " ".join(run("doctor").out.split())
    assert {item.sampled for item in items} == {True, False}


def test_a_stored_rating_knows_its_prompt_as_a_replayed_one_does(workspace):
    traffic.fit(workspace)
    traffic.store(workspace, traffic.usual(3, seed=1, correct=True))
    seams.score(workspace)
    with workspace.database.read() as connection:
        rows = assessments.after(connection, "default", 0, 3)
        read = ratings.of_the_traffic(ratings.unread(connection, "default", 3, 3))
    own = [Rated.own(row.scored, row.position, row.scored.trace.time)[0] for row in rows]
    assert (len(read), read) == (3, own)


def test_a_log_is_read_in_order_of_time_and_what_is_over_pages_nobody(workspace):
    traffic.fit(workspace)
    calls = [traffic.usual(n, n, correct=n != 40, scores={"grade": n == 40}) for n in (100, 40, 90)]
    found = work(workspace, timed(call for part in calls for call in part)[::-1])
    assert sorted((i.kind, i.severity, i.resolution) for i in found) == [
        ("score_drift", "ticket", "recovered"),
        ("wrong_answers", "ticket", "recovered"),
    ]


@pytest.mark.slow
def test_scores_that_move_together_are_one_ticket_until_a_baseline_accepts_them(
    workspace, run, tmp_path
):
    def fit(name, **fields):
        run("baseline", "fit", traffic.write_log(tmp_path / name, traffic.usual(150, 9, **fields)))

    usual, moved = {"scores": {"tone": 9, "toxic": 0}}, {"scores": {"tone": 2, "toxic": 1}}
    fit("usual.jsonl", **usual)
    calls = lately(traffic.usual(60, seed=1, **moved))
    (first,) = work(workspace, calls[:30])
    said = " ".join([first.evidence.size, *first.evidence.moved])
    assert "score 'tone' is 2, usually 9" in said
    assert "score 'toxic' is 1, usually 0" in said
    run("incident", "resolve", first.id)
    again, _ = work(workspace, calls[30:])
    traffic.fit(workspace)  # It has no scores, and none of the incident's calls.
    assert [each.resolution for each in work(workspace)] == [None, "by_hand"]
    fit("moved.jsonl", **moved)
    assert {i.id: i.resolution for i in work(workspace)}[again.id] == "new_baseline"


@pytest.mark.slow
def test_a_score_with_ratings_to_read_does_not_give_way_to_a_new_name(workspace):
    traffic.fit(workspace)
    calls = lately(traffic.usual(101, seed=1))
    scores = [{f"s{n}": 1 for n in range(40)}] + [{"s0": n < 60} for n in range(100)]
    scores[-1] |= {"new": 1}
    calls = [replace(each, scores=own) for each, own in zip(calls, scores, strict=True)]
    assert work(workspace, calls[:1]) == []
    assert [each.kind for each in work(workspace, calls[1:])] == ["score_drift"]


def test_scores_that_are_no_longer_sent_give_way_to_a_new_one(workspace):
    traffic.fit(workspace)
    calls, long_ago = lately(traffic.usual(150, seed=1)), timedelta(days=100)
    retired = {f"s{n}": 1 for n in range(40)}
    work(workspace, [replace(t, time=t.time - long_ago, scores=retired) for t in calls[:50]])
    fallen = [replace(each, scores={"new": n < 60}) for n, each in enumerate(calls[50:])]
    assert [each.kind for each in work(workspace, fallen)] == ["score_drift"]
