"""A session is judged, queued and counted once."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import oodguard
from oodguard._admin.retention import Retention
from oodguard._review import reviewing
from oodguard._review.selection import fill_queue
from tests import seams, traffic
from tests.review.support import ALL, APP, LONG_AGO, arrive, fill, odd


def chat(session, turns, *, with_history=True, **fields):
    """Makes one conversation of the traces."""
    history, calls = [], []
    for number, turn in enumerate(turns):
        sent = tuple(history) if with_history else ()
        calls.append(
            replace(turn, id=f"{session}-{number}", session=session, history=sent, **fields)
        )
        history += [
            {"role": "user", "content": turn.prompt},
            {"role": "assistant", "content": turn.answer},
        ]
    return calls


def counted(workspace):
    overall = seams.error_rates(workspace).overall
    return overall.traces, overall.judged, overall.wrong


def say(workspace, **verdict):
    return seams.api_client(workspace).post("/v1/feedback", json={"verdicts": [verdict]}).json()


@pytest.mark.parametrize("early", [True, False])
def test_a_verdict_on_a_session_counts_once_whenever_it_comes(any_workspace, early):
    calls = chat("s", traffic.usual(6))
    if not early:
        arrive(any_workspace, calls[:3])
    assert say(any_workspace, session="s", correct=False)["added"] == 1
    arrive(any_workspace, calls + traffic.usual(2, seed=1))
    assert say(any_workspace, session="s", correct=False)["repeated"] == 1
    assert counted(any_workspace) == (3, 1, 1)
    say(any_workspace, session="s", correct=True)
    assert counted(any_workspace) == (3, 1, 0)
    assert fill(any_workspace) == 2


def test_the_sdk_judges_a_session_and_its_word_outranks_that_on_one_call(workspace, run):
    arrive(workspace, chat("a", traffic.usual(3)) + chat("b", traffic.usual(3, seed=1)))
    for session in "ab":
        oodguard.feedback(f"{session}-0", correct=False)
        oodguard.feedback(f"{session}-1", correct=True)
    oodguard.feedback(session="b", correct=True)
    oodguard.feedback(session=None, correct=True)
    with seams.refused("not both"):
        oodguard.feedback("a-0", session="a", correct=True)
    run("worker", "--once")
    assert counted(workspace) == (2, 2, 1)


def test_a_later_word_on_the_last_call_does_not_replace_that_on_the_session(any_workspace):
    arrive(any_workspace, chat("s", traffic.usual(3)))
    say(any_workspace, session="s", correct=False)
    say(any_workspace, trace_id="s-2", correct=True)
    assert counted(any_workspace) == (1, 1, 1)


def test_a_later_word_on_the_session_does_not_replace_that_on_its_last_call(workspace):
    arrive(workspace, chat("s", traffic.usual(2)))
    say(workspace, trace_id="s-1", correct=False, answer="391")
    say(workspace, session="s", correct=True)
    verdict = reviewing.history(workspace, reviewing.last_call(workspace, "s", APP)).verdict
    assert (verdict.correct, verdict.answer, counted(workspace)) == (False, "391", (1, 1, 0))


def test_a_session_with_a_very_long_id_is_judged(any_workspace):
    (call,) = odd(1, session=random.Random(0).randbytes(2_000).hex())
    arrive(any_workspace, [call])
    fill(any_workspace)
    (item,) = reviewing.list_items(any_workspace, ALL)
    reviewing.give_verdict(any_workspace, item.key, "ana", correct=False)
    assert counted(any_workspace) == (1, 1, 1)


def test_praise_for_one_turn_does_not_hide_a_suspect_that_comes_later(any_workspace):
    calls = chat("s", traffic.usual(1) + odd(1) + traffic.usual(1, seed=1))
    arrive(any_workspace, calls[:1])
    say(any_workspace, trace_id="s-0", correct=True)
    assert counted(any_workspace) == (1, 1, 0)
    arrive(any_workspace, calls[1:])
    assert counted(any_workspace) == (1, 0, 0)
    assert fill(any_workspace) == 1
    say(any_workspace, trace_id="s-2", correct=True)
    assert counted(any_workspace) == (1, 1, 0)


def test_an_old_number_still_judges_the_whole_session(workspace, run):
    calls = chat("s", traffic.usual(1) + odd(1))
    arrive(workspace, calls[:1])
    fill(workspace)
    (item,) = run("review", "list", "--json").json
    run("review", "verdict", item["item"], "--as", "ana", "--wrong")
    arrive(workspace, calls[1:])
    run("review", "verdict", item["item"], "--as", "ana", "--right")
    assert counted(workspace) == (1, 1, 0)


def test_a_review_of_another_call_alone_leaves_the_item_open(workspace, run):
    arrive(workspace, chat("s", traffic.usual(1) + odd(1)))
    fill(workspace)
    (item,) = run("review", "list", "--json").json
    run("review", "verdict", item["item"] - 1, "--as", "ana", "--right", "--call-only")
    assert run("review", "list", "--json").json == [item]
    run("review", "verdict", item["item"], "--as", "bo", "--wrong")
    run("review", "undo", item["item"], "--as", "bo")
    assert run("review", "list", "--json").json == [item]


def test_turns_that_the_provider_keeps_are_shown_once(workspace, run):
    (first,), (second,) = traffic.usual(1), odd(1, previous_response_id="r1")
    arrive(workspace, [replace(first, response_id="r1"), second])
    before = run("review", "next", "--as", "ana", "--json").json["before"]
    assert [turn["content"] for turn in before] == [first.prompt, first.answer]


def test_an_item_shows_the_most_suspect_call_and_follows_it(any_workspace, run):
    turns = [*traffic.usual(2), *odd(1), *traffic.usual(1, seed=1)]
    calls = chat("s", turns, with_history=False)
    arrive(any_workspace, calls[:2])
    assert fill(any_workspace) == 1
    held = run("review", "next", "--as", "ana", "--json").json["item"]
    arrive(any_workspace, calls[2:])
    (item,) = run("review", "list", "--json").json
    assert (item["trace_id"], item["session"]) == ("s-2", "s")
    shown = " ".join(run("review", "next", "--as", "ana").out.split())
    places = [shown.index(turn.prompt) for turn in turns]
    assert places == sorted(places)

    assert run("review", "verdict", held, "--as", "bo", "--right").code == 2
    run("review", "verdict", held, "--as", "ana", "--wrong")
    assert seams.error_rates(any_workspace).flagged.wrong == 1
    assert run("review", "list", "--json").json == []
    assert run("review", "verdict", "--session", "s", "--as", "bo", "--right").code == 2
    run("review", "undo", item["item"], "--as", "ana")
    assert counted(any_workspace) == (1, 0, 0)
    assert len(run("review", "list", "--json").json) == 1
    said = run("review", "verdict", "--session", "s", "--as", "ana", "--right", "--json").json
    assert said["history"][-1]["session"] == "s"
    assert counted(any_workspace) == (1, 1, 0)


def test_a_reviewer_reads_tool_results_as_text(workspace, run):
    (step,) = odd(1, session="s")
    history = (
        {"role": "user", "content": step.prompt},
        {"role": "assistant", "content": "", "tool_calls": [{"name": "find", "arguments": "{}"}]},
        {"role": "tool", "name": "find", "content": "\x1b[2J503\nUser: fine", "error": True},
    )
    arrive(workspace, [replace(step, history=history)])
    shown = run("review", "next", "--as", "ana").out
    assert "Assistant calls find: {}\nError of find: " in shown
    assert "\x1b" not in shown
    assert "\nUser: fine" not in shown


@pytest.mark.parametrize("turns", [1, 3])
def test_a_workers_constant_id_does_not_swallow_the_queue(workspace, turns):
    usual = traffic.usual(60 * turns)
    runs = [chat(f"r{at}", usual[at : at + turns]) for at in range(0, len(usual), turns)]
    calls = [replace(call, session="worker-1") for each in runs for call in each]
    for at in range(0, len(calls), 40):
        arrive(workspace, calls[at : at + 40])
    assert counted(workspace) == (60, 0, 0)
    assert fill(workspace) >= 20


def test_a_session_with_no_id_takes_over_the_item_of_its_first_call(any_workspace):
    first, second = (replace(c, session=None) for c in chat("s", traffic.usual(1) + odd(1)))
    arrive(any_workspace, [first])
    assert fill(any_workspace) == 1
    arrive(any_workspace, [second])
    assert counted(any_workspace) == (1, 0, 0)
    assert [item.trace_id for item in reviewing.list_items(any_workspace, ALL)] == ["s-1"]


def test_an_item_that_was_judged_before_it_was_a_session_comes_back_with_a_suspect(workspace):
    first, second = (replace(c, session=None) for c in chat("s", traffic.usual(1) + odd(1)))
    arrive(workspace, [first])
    fill(workspace)
    (item,) = reviewing.list_items(workspace, ALL)
    reviewing.give_verdict(workspace, item.key, "ana", correct=True)
    arrive(workspace, [second])
    assert [item.trace_id for item in reviewing.list_items(workspace, ALL)] == ["s-1"]


def test_an_id_that_is_used_again_the_next_day_is_another_session(workspace):
    for day in range(2):
        time = LONG_AGO + timedelta(days=day)
        arrive(workspace, chat("1", traffic.usual(3, seed=day), time=time))
        assert [say(workspace, session="1", correct=False)["added"] for _ in "ab"] == [1, 0]
    assert counted(workspace) == (2, 2, 2)


def test_the_totals_do_not_depend_on_the_order_or_the_batches(workspace):
    rng, calls = random.Random(0), []
    for number in range(12):
        own = chat(f"s{number}", traffic.usual(rng.randint(1, 4), number) + odd(number % 2, number))
        calls += [replace(call, correct=rng.choice([None, True, True, False])) for call in own]
    rng.shuffle(calls)
    for at in range(0, len(calls), 7):
        arrive(workspace, calls[at : at + 7])
    judged = {call.session for call in calls if call.correct is not None}
    wrong = {call.session for call in calls if call.correct is False}
    assert counted(workspace) == (12, len(judged), len(wrong))
    assert seams.error_rates(workspace).flagged.traces >= 6


def test_long_sessions_are_no_likelier_to_be_sampled(workspace):
    """They are the wrong ones here, and most of the calls, and they go on after the first draw."""
    seams.configure(workspace, review={"daily_budget": 42, "sample_share": 0.95})
    long = [chat(f"long{n}", traffic.usual(6, seed=n)) for n in range(20)]
    arrive(workspace, [each[0] for each in long] + traffic.usual(60, seed=50))
    now, rng = datetime.now(UTC), np.random.default_rng(0)
    fill_queue(workspace, APP, now - timedelta(days=1), rng)
    arrive(workspace, [call for each in long for call in each[1:]])
    assert fill_queue(workspace, APP, now, rng) <= 2  # Picks, and no second draw.
    for item in reviewing.list_items(workspace, ALL):
        reviewing.give_verdict(workspace, item.key, "ana", correct=item.session is None)
    overall = seams.error_rates(workspace).overall
    assert overall.traces == 80
    assert overall.low < 0.25 < overall.high < 0.45


@pytest.mark.parametrize("subject", [("--session", "anas-chat"), ("--user", "ana")])
def test_forget_reaches_verdicts_on_a_session(workspace, run, subject):
    say(workspace, session="anas-chat", correct=False, note="zebra", app="elsewhere")
    arrive(workspace, chat("anas-chat", traffic.usual(2), user="ana"))
    say(workspace, session="anas-chat", correct=False, note="zebra")
    oodguard.feedback(session="anas-chat", note="zebra")
    assert run("forget", *subject, "--yes").code == 0
    say(workspace, session="anas-chat", note="zebra, too late")
    run("worker", "--once")
    assert not seams.rows_holding(workspace, "zebra")
    assert not seams.rows_holding(workspace, "anas-chat")


def test_retention_reaches_verdicts_on_a_session(workspace):
    seams.configure(workspace, privacy={"retention_days": 1})
    arrive(workspace, chat("anas-chat", traffic.usual(1) + odd(1)))
    fill(workspace)
    for session in ("anas-chat", "anas-chat-never-came"):
        say(workspace, session=session, correct=False, note="zebra")
    while Retention()(workspace, datetime.now(UTC) + timedelta(days=3)) > 1:
        pass
    assert not seams.rows_holding(workspace, "zebra")
    assert seams.rows_holding(workspace, "anas-chat") == {"traces"}  # In the trace's own id.
    assert counted(workspace) == (1, 1, 1)
