"""The worker's second opinions, from stored traffic to the monitors and the reviewer."""

from dataclasses import replace
from datetime import timedelta

import pytest
import sqlalchemy as sa

from oodguard import Trace
from oodguard._cli.options import login_name
from oodguard._evals.opinions.worker import ask_in_turn
from oodguard._evals.probes.worker import probe_in_turn
from oodguard._review import reviewing
from oodguard._review.selection import fill_queues
from oodguard._review.store import queue
from oodguard._scoring.store import assessments, opinions, ratings
from oodguard._server.worker.loop import run_once
from tests import seams, traffic
from tests.dashboard.site import MARKUP, open_page, text, written
from tests.evals.probes.support import NOW, arrive, model

EVENING = NOW.replace(hour=23)


def set_up(workspace, daily_calls=2_000, **settings):
    model.__init__()
    target = {"type": "python", "function": "tests.evals.probes.support:model", "retries": 0}
    seams.configure(
        workspace,
        targets={"t": target | {"daily_calls": daily_calls}},
        opinions={"apps": {"default": "t"}} | settings,
    )
    traffic.fit(workspace)


def work(workspace, now=NOW):
    while ask_in_turn(workspace, now):
        pass


def rated(workspace):
    query = sa.select(ratings.table, assessments.table.c.draw).join_from(
        ratings.table, assessments.table, ratings.table.c.trace == assessments.table.c.trace
    )
    with workspace.database.read() as connection:
        return {row.trace: row for row in connection.execute(query) if row.rater == "opinion"}


def suspicions(workspace):
    scored = assessments.table.c
    with workspace.database.read() as connection:
        return dict(connection.execute(sa.select(scored.trace, scored.suspicion)).all())


def wrong(trace):
    return replace(trace, reasoning="Hm, wait, maybe not. I am not sure. " * 9, answer="-1.23456")


def test_suspects_and_a_sample_are_asked_once_each_with_its_chance(any_workspace):
    set_up(any_workspace, sample_rate=0.3)
    usual = traffic.usual(40, time=NOW)
    arrive(any_workspace, [*map(wrong, usual[:6]), *usual[6:]])
    before = suspicions(any_workspace)
    work(any_workspace)
    work(any_workspace)
    found, after = rated(any_workspace), suspicions(any_workspace)

    assert 6 < len(model.prompts) == len(found) < 30
    assert [key for key in sorted(found) if found[key].value] == [1, 2, 3, 4, 5, 6]
    assert all(row.chance == (0.3 if row.draw < 0.3 else None) for row in found.values())
    for key in before:
        moved = (after[key] > before[key]) - (after[key] < before[key])
        assert moved == (2 * found[key].value - 1 if key in found else 0)


def test_one_run_of_the_worker_also_monitors_the_opinions_that_it_got(workspace):
    set_up(workspace, sample_rate=1)
    traffic.store(workspace, traffic.usual(5))
    assert run_once(workspace)["opinions"]
    assert not run_once(workspace)["monitors"]


def test_another_model_behind_the_target_is_monitored_apart(workspace):
    set_up(workspace, sample_rate=1)
    target = workspace.settings.targets["t"].model_dump()
    for seed, name in enumerate(("small", "small", "large")):
        seams.configure(workspace, targets={"t": target | {"model": name}})
        arrive(workspace, traffic.usual(1, seed))
        work(workspace)
    first, second, third = (row.name for _, row in sorted(rated(workspace).items()))
    assert first == second != third


def test_nothing_is_asked_without_a_target_for_it_or_without_text(workspace):
    set_up(workspace, sample_rate=1, apps={})
    arrive(workspace, traffic.usual(2))
    work(workspace)
    seams.configure(workspace, opinions={"apps": {"default": "t"}}, privacy={"keep_text": False})
    work(workspace)
    assert not model.prompts
    assert "gets no second opinions" in repr(seams.status(workspace))


def test_neither_probes_nor_suspects_starve_the_sample_of_a_shared_cap(workspace):
    set_up(workspace, daily_calls=60, sample_rate=0.3)
    seams.configure(workspace, probes={"apps": {"default": "t"}})
    arrive(workspace, [*map(wrong, traffic.usual(90, time=NOW))])
    while probe_in_turn(workspace, EVENING):
        pass
    assert len(model.prompts) == 30
    work(workspace, EVENING)
    chances = [row.chance for row in rated(workspace).values()]
    assert (len(model.prompts), chances.count(0.3), chances.count(None)) == (60, 15, 15)


def test_an_outage_is_shown_and_is_no_disagreement_and_loses_no_trace(workspace):
    set_up(workspace, sample_rate=1)
    arrive(workspace, traffic.usual(5))
    model.error = ConnectionError()
    work(workspace)
    assert not rated(workspace)
    assert "gets no second opinions: ConnectionError" in seams.status(workspace).problems[0]

    model.error = None
    work(workspace, NOW + timedelta(days=2))
    assert [row.value for row in rated(workspace).values()] == [0] * 5
    assert "second opinions" not in repr(seams.status(workspace))


def test_a_target_whose_replies_can_never_be_compared_is_not_paid_for_long(workspace):
    set_up(workspace, sample_rate=1)
    arrive(workspace, traffic.usual(60, answer='{"queue": "billing"}'))
    work(workspace)
    assert len(model.prompts) < 30
    assert "no answer of that type" in seams.status(workspace).problems[0]


@pytest.fixture
def disputed(workspace):
    set_up(workspace, sample_rate=1)
    (trace,) = traffic.usual(1)
    arrive(workspace, [replace(trace, answer="1")])
    work(workspace)
    return trace


def test_an_opinion_outlives_a_new_baseline_and_goes_with_the_text(workspace, disputed, run):
    before = suspicions(workspace)
    traffic.fit(workspace)
    assert run("rescore", "--json").json["rescored"] == 1
    assert suspicions(workspace) == pytest.approx(before, abs=0.01)

    seams.configure(workspace, privacy={"keep_text": False})
    seams.monitor(workspace)
    seams.drop_text(workspace, NOW + timedelta(days=3))
    with workspace.database.read() as connection:
        assert opinions.of(connection, 1) is None
    assert rated(workspace)[1].value == 1


def test_the_reviewer_sees_both_answers_as_text_everywhere(workspace, run):
    set_up(workspace, sample_rate=0)
    model.guess = MARKUP
    arrive(workspace, [Trace(prompt=traffic.ODD, answer="none"), *traffic.usual(30)])
    fill_queues(workspace)
    work(workspace)
    with workspace.database.read() as connection:
        queued = connection.scalars(sa.select(queue.table.c.trace)).all()
    assert len(queued) > 1
    assert set(queued) <= rated(workspace).keys(), "or having one would tell the picks"

    with workspace.database.write() as connection:
        connection.execute(queue.table.delete().where(queue.table.c.trace != 1))
    assert run("review", "next", "--json").json["second_opinion"]["answer"] == f"{MARKUP}1"
    assert f"t disagrees.\n{MARKUP}1" in run("review", "next").out
    reviewing.release(workspace, login_name())
    with seams.api_client(workspace) as client:
        case = client.post("/v1/review/next", json={"reviewer": "ana"}).json()
    assert (case["trace"]["answer"], case["second_opinion"]["disagreement"]) == ("none", 1)
    reviewing.release(workspace, "ana")
    for page in (open_page(workspace, address) for address in ("review", "traces?key=1")):
        assert f"Second opinion {MARKUP}1 t disagrees." in text(page)
        assert "<img" not in written(page)
