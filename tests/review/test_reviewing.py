import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import timedelta

import pytest

from oodguard._review import reviewing
from oodguard._review.json_output import ItemHistory, ItemToReview
from oodguard._review.rules.filters import Filter
from oodguard._scoring import baselines
from oodguard._trace.errors import ConflictError, InputError, NotFoundError
from tests import seams
from tests.review.support import ALL, arrive, fill, odd, selections
from tests.scoring import hashed
from tests.traffic import usual


def test_reviewers_at_once_never_share_an_item(any_workspace):
    seams.configure(any_workspace, review={"daily_budget": 16})
    arrive(any_workspace, usual(30) + odd(15))
    fill(any_workspace)

    def work(name):
        keys = []
        while case := reviewing.next_item(any_workspace, name, ALL):
            reviewing.give_verdict(any_workspace, case.item.key, name, correct=False)
            keys.append(case.item.key)
        return keys

    with ThreadPoolExecutor(3) as pool:
        keys = [key for each in pool.map(work, ["ana", "bo", "cy"]) for key in each]
    assert len(keys) == len(set(keys)) == 16
    assert seams.error_rates(any_workspace).overall.wrong == 16
    assert len(reviewing.list_items(any_workspace, ALL, reviewed=True)) == 16


def test_a_slow_provider_does_not_reveal_the_sampled_items(workspace):
    baselines.save(workspace, "default", hashed.fit(usual(300, 9, latency=1.0)), "test traffic")
    seams.configure(workspace, review={"daily_budget": 10})
    arrive(workspace, usual(60, latency=9.0))
    fill(workspace)
    cases = list(iter(lambda: judged_next(workspace), None))
    assert cases
    for case in cases:
        first, *_, last = (reason.axis for reason in case.reasons)
        assert first != last == "latency"


def judged_next(workspace):
    if case := reviewing.next_item(workspace, "ana", ALL):
        reviewing.give_verdict(workspace, case.item.key, "ana", correct=True)
    return case


def test_nothing_tells_a_sampled_item_from_a_pick_before_the_verdict(queued):
    sampled = {name: each.sampled for name, each in selections(queued).items()}
    while case := reviewing.next_item(queued, "ana", ALL):
        assert case.reasons
        assert case.neighbors
        history = ItemHistory.of(reviewing.history(queued, case.item.key))
        shown = json.dumps([asdict(ItemToReview.of_case(case)), asdict(history)], default=str)
        assert not any(f'"{word}"' in shown for word in ("flagged", "risk", "chance", "score"))
        outcome = reviewing.give_verdict(queued, case.item.key, "ana", correct=True)
        assert outcome.selection.sampled == sampled.pop(case.trace.id)
        assert outcome.assessment.id == case.trace.id
    assert not sampled


def test_a_lease_holds_until_it_ends(queued, monkeypatch):
    key = reviewing.next_item(queued, "ana", ALL).item.key
    assert reviewing.next_item(queued, "ana", ALL).item.key == key
    with pytest.raises(ConflictError, match="ana holds"):
        reviewing.give_verdict(queued, key, "bo", correct=True)
    monkeypatch.setattr(reviewing, "_LEASE", timedelta(0))
    reviewing.next_item(queued, "ana", ALL)
    assert reviewing.next_item(queued, "bo", ALL).item.key == key
    reviewing.give_verdict(queued, key, "bo", correct=True)
    with pytest.raises(ConflictError, match="bo has already judged"):
        reviewing.give_verdict(queued, key, "ana", correct=False)


def test_overruling_and_undoing_keep_the_history(queued):
    key = reviewing.next_item(queued, "ana", ALL).item.key
    for _click in range(2):
        reviewing.give_verdict(queued, key, "ana", correct=False, answer="12", note="a\x00b")
    overruled = reviewing.give_verdict(queued, key, "bo", correct=True, overrule=True)
    assert (overruled.verdict.author, overruled.verdict.answer) == ("bo", None)
    assert reviewing.undo(queued, "bo").verdict.answer == "12"
    reviewing.next_item(queued, "ana", ALL)
    undone = reviewing.undo(queued, "ana")
    assert undone.verdict is None
    assert [(v.author, v.note, bool(v.undone_at)) for v in undone.history] == [
        ("ana", "ab", True),
        ("bo", None, True),
    ]
    assert reviewing.next_item(queued, "ana", ALL).item.key == key
    assert seams.error_rates(queued).overall.judged == 0
    with pytest.raises(NotFoundError, match="no verdict"):
        reviewing.undo(queued, "ana")


def test_a_skipped_item_goes_to_the_others(queued):
    key = reviewing.next_item(queued, "ana", ALL).item.key
    reviewing.skip(queued, key, "ana")
    assert reviewing.next_item(queued, "ana", ALL).item.key != key
    assert reviewing.next_item(queued, "bo", ALL).item.key == key


def test_assigned_items_reach_their_reviewer_only(queued):
    tax = reviewing.list_items(queued, Filter(tag="team=tax"))
    assert tax == reviewing.list_items(queued, Filter(tag="team"))
    assert reviewing.assign(queued, "ana", Filter(tag="team=tax")) == len(tax) >= 6
    assert reviewing.next_item(queued, "ana", ALL).trace.tags == {"team": "tax"}
    assert reviewing.next_item(queued, "bo", ALL).trace.tags == {}
    for topic in (tax[0].topic, tax[0].keywords[0].upper()):
        assert tax[0].key in [
            item.key for item in reviewing.list_items(queued, Filter(topic=topic))
        ]
    assert reviewing.list_items(queued, Filter(app="other")) == []


@pytest.mark.parametrize(
    ("key", "reviewer", "said", "error"),
    [
        (1, "ana", {"note": " "}, InputError),
        (1, " ", {"correct": True}, InputError),
        (1, "ana", {"note": "x" * 100_001}, InputError),
        (10**30, "ana", {"correct": True}, NotFoundError),
    ],
)
def test_an_unusable_verdict_is_refused(workspace, key, reviewer, said, error):
    with pytest.raises(error):
        reviewing.give_verdict(workspace, key, reviewer, **said)
