from dataclasses import replace
from datetime import UTC, datetime, timedelta

from oodguard._review import reviewing
from oodguard._review.rules.filters import Filter
from oodguard._review.selection import fill_queues
from oodguard._scoring.store import assessments
from tests import seams
from tests.review.support import ALL, APP, arrive, fill, odd, selections
from tests.traffic import usual

DAY = timedelta(days=1)


def test_an_old_log_gets_the_whole_budget_at_once_and_no_more(any_workspace):
    arrive(any_workspace, usual(150) + odd(50))
    assert fill_queues(any_workspace) == 50
    assert fill_queues(any_workspace) == 0
    chosen = selections(any_workspace)
    sample = [each for each in chosen.values() if each.sampled]
    assert len(sample) == 20
    assert round(sum(1 / each.chance for each in sample)) in range(185, 216)
    assert {each.chance for each in chosen.values() if not each.sampled} == {1}
    assert len({each.sampled for each in list(chosen.values())[:20]}) == 2, "they are mixed"


def test_suspects_that_found_no_room_join_the_next_day(queued):
    assert fill(queued, datetime.now(UTC) + DAY) > 0
    assert sum(name.startswith("odd") for name in selections(queued)) == 12


def test_a_second_log_is_picked_from_today_and_sampled_tomorrow(workspace):
    seams.configure(workspace, review={"daily_budget": 20})
    arrive(workspace, usual(40))
    fill(workspace)
    arrive(workspace, odd(3) + usual(2, seed=5))
    fill(workspace)
    assert [selections(workspace)[f"odd0-{n}"].sampled for n in range(3)] == [False] * 3
    fill(workspace, datetime.now(UTC) + DAY)
    assert all(selections(workspace)[name].sampled for name in ("odd0-0", "5-0", "5-1"))


def test_the_morning_leaves_the_evening_its_share(workspace):
    seams.configure(workspace, review={"daily_budget": 20})
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    added = []
    for step in range(-8, 4):
        now = midnight + timedelta(hours=6 * step + 3)
        arrive(workspace, odd(10, seed=step + 8, time=now))
        added.append(fill(workspace, now))
    assert sum(added[:4]) <= sum(added[-4:]) == 20
    assert all(3 <= count <= 8 for count in added[-4:])


def test_failed_checks_come_first_and_a_new_risk_moves_an_item(workspace):
    seams.configure(workspace, review={"sample_share": 0.05, "daily_budget": 20})
    arrive(workspace, [*usual(200), *odd(4), *odd(1, seed=1, finish_reason="length")])
    fill(workspace)

    def picks():
        return [name for name, each in selections(workspace).items() if not each.sampled]

    assert picks()[0] == "odd1-0"
    last = next(i for i in reviewing.list_items(workspace, ALL) if i.trace_id == picks()[-1])
    with workspace.database.write() as connection:
        (stored,) = assessments.by_keys(connection, [last.key])
        risky = replace(stored.scored.assessment, risk=0.999)
        assessments.set_risk(connection, {last.key: risky})
    assert picks()[0] == last.trace_id


def test_a_flood_of_one_prompt_is_one_pick(workspace):
    seams.configure(workspace, review={"sample_share": 0.05, "daily_budget": 20})
    (flood,) = odd(1, finish_reason="length")
    arrive(workspace, usual(100) + [replace(flood, id=f"copy{n}") for n in range(40)] + odd(2, 1))
    fill(workspace)
    arrive(workspace, [replace(flood, id="late")])
    fill(workspace)
    copies = [s for name, s in selections(workspace).items() if name[:4] in ("copy", "late")]
    assert max(each.duplicates for each in copies) == 40
    assert sum(not each.sampled for each in copies) <= 1
    assert {"odd1-0", "odd1-1"} <= selections(workspace).keys()


def test_traces_with_a_verdict_are_not_queued_and_no_budget_means_no_queue(workspace):
    arrive(workspace, usual(20, correct=True) + odd(5, expected="7"))
    assert fill(workspace) == 0
    seams.configure(workspace, review={"daily_budget": 0})
    arrive(workspace, odd(5, seed=1))
    assert fill(workspace) == 0


def test_rules_assign_new_items_and_old_items_expire(workspace):
    seams.configure(
        workspace,
        review={"assign": [{"to": "bo", "app": "other"}, {"to": "ana", "tag": "team=tax"}]},
    )
    arrive(workspace, odd(2, tags={"team": "tax"}) + odd(2, seed=1))
    fill(workspace, datetime.now(UTC) - 2 * DAY)
    assert len(reviewing.list_items(workspace, Filter(app=APP, assignee="ana"))) == 2
    seams.configure(workspace, review={"expire_days": 1})
    assert reviewing.list_items(workspace, ALL) == []
