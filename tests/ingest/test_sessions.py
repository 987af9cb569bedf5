"""Calls that name no session, linked in the database and in a file alike."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from operator import attrgetter

import pytest

from oodguard import Trace
from oodguard._ingest.rows.calls import RowWithCalls
from oodguard._ingest.sessions import linking
from oodguard._trace.history import MADE_SESSION, TOOL_RESULTS
from tests import seams, traffic
from tests.admin.privacy.support import fit
from tests.connectors.logs import write
from tests.conversations import START, agent, chat, ids, said, sessions

HI = ("Hi", "Hello! How can I help?")
EXAMPLE = (said("user", "2 + 2?"), said("assistant", "4"))


@pytest.fixture(params=["a file", "one batch", "one by one"])
def linked(request):
    def in_the_database(calls):
        workspace = request.getfixturevalue("workspace")
        for batch in [calls] if request.param == "one batch" else [[each] for each in calls]:
            traffic.store(workspace, batch)
        return seams.stored(workspace)

    return (
        (lambda calls: [*linking.linked(calls)]) if request.param == "a file" else in_the_database
    )


def mixed(seed):
    """Conversations of every kind, and their calls in no order at all."""
    rng = random.Random(seed)
    kinds = [{}, {"window": 2}, {"window": 5}, {"primer": EXAMPLE}, {"user": "ana"}]
    every = [chat(f"c{n}", rng.randint(1, 7), **kinds[n % len(kinds)]) for n in range(10)]
    every.append(agent("run", "Find it.", [('{"q": "again"}', "Not found.")] * 7))
    calls = [call for each in every for call in each]
    return every, rng.sample(calls, len(calls))


def test_calls_find_their_sessions_in_any_order(linked):
    every, calls = mixed(0)
    assert sessions(linked(calls)) == ids(*every)


@pytest.mark.parametrize("seed", range(1, 20))
def test_a_file_keeps_its_order_and_its_bad_rows(seed):
    every, calls = mixed(seed)
    rows = [*linking.linked([None, *calls, "bad"])]
    assert [getattr(row, "id", row) for row in rows] == [None, *(c.id for c in calls), "bad"]
    assert sessions(rows[1:-1]) == ids(*every)


def test_writers_at_once_still_find_each_other(any_workspace):
    every, calls = mixed(0)
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(lambda call: traffic.store(any_workspace, [call]), calls)]
    assert sessions(seams.stored(any_workspace)) == ids(*every)


def test_an_opener_or_a_worked_example_joins_no_strangers(linked):
    greeted = [
        chat(name, [HI, (f"I am {name}.", "Welcome.")], start=n) for n, name in enumerate("ab")
    ]
    unrecorded = chat("c", [HI, ("I am c.", "Welcome.")], start=5)[1:]
    primed = [chat(name, 1, primer=EXAMPLE) for name in "def"]
    other_user = [
        chat("g", [("Why?", "So.")], user="gus"),
        chat("h", [("Why?", "So."), ("Ah.", "Yes.")])[1:],
    ]
    every = [*greeted, unrecorded, *primed, *other_user]
    found = linked([call for each in every for call in each])
    assert sessions(found) == ids(*every)
    assert [call.session for call in found if call.id[0] in "cdefgh"] == [None] * 6


def test_a_retry_and_a_failed_call_stay_in_the_session(linked):
    first, second, third = chat("a", 3)
    failed = replace(second, id="failed", prompt="Lost.", answer=None, status="failed")
    calls = [first, failed, replace(second, id="discarded", answer="Worse."), second, third]
    assert sessions(linked(calls)) == ids(calls)


@pytest.mark.parametrize(
    ("recorded", "sent_again"),
    [
        ({"reasoning": "Hm.", "answer": "Four."}, said("assistant", "<think>Hm.</think> Four.")),
        ({"answer": "<think>Hm.</think>\nFour."}, said("assistant", "Four.\n")),
        (
            {"reasoning": "Hm.", "tool_calls": ({"name": "f", "arguments": '{"a": 1, "b": 2}'},)},
            said("assistant", "", tool_calls=[{"name": "f", "arguments": '{"b":2,"a":1}'}]),
        ),
    ],
)
def test_a_reply_is_known_with_or_without_its_reasoning(recorded, sent_again):
    history = (said("user", "Sum?"), sent_again)
    calls = [Trace(id="1", prompt="Sum?", **recorded), Trace(id="2", prompt="So?", history=history)]
    assert sessions(linking.linked(calls)) == [["1", "2"]]


def test_runs_are_joined_and_stated_sessions_are_not(linked):
    def in_runs(calls, prefix):
        return [replace(call, session=prefix + call.id) for call in calls]

    made, stated = in_runs(chat("a", 3), MADE_SESSION), in_runs(chat("b", 2), "run-")
    beside = Trace(id="beside", time=START, prompt="Rewrite the query.", session=made[1].session)
    assert sessions(linked([beside, *made, *stated])) == ids(
        [*made, beside], stated[:1], stated[1:]
    )


def by_response_id():
    times = [START + timedelta(minutes=n) for n in range(3)]
    asked = ({"name": "weather", "arguments": "{}"},)
    result = (said("tool", "Rain.", tool_call_id="c1"),)
    fields = [
        {"prompt": "Weather?", "answer": "", "tool_calls": asked, "user": "ana"},
        {"prompt": TOOL_RESULTS, "history": result, "answer": "It rains."},
        {"prompt": "Thanks.", "answer": "Welcome."},
    ]
    return [
        Trace(id=str(n), time=times[n], response_id=f"r{n}", previous_response_id=f"r{n - 1}", **f)
        for n, f in enumerate(fields)
    ]


def test_a_response_id_brings_the_history_the_prompt_and_the_tools_name(linked):
    stranger = Trace(id="x", time=START, prompt="Mine.", user="bo", previous_response_id="r0")
    found = {call.id: call for call in linked([*by_response_id(), stranger])}
    assert sessions(found.values()) == [["0", "1", "2"], ["x"]]
    assert (found["1"].prompt, found["2"].user, found["x"].history) == ("Weather?", "ana", ())
    assert found["2"].history == (
        said("user", "Weather?"),
        said("assistant", "", tool_calls=[{"name": "weather", "arguments": "{}"}]),
        said("tool", "Rain.", tool_call_id="c1", name="weather"),
        said("assistant", "It rains."),
    )


def test_sessions_are_found_after_the_text_is_dropped(workspace, hashed_words):
    fit(workspace, traffic.usual(30))
    seams.configure(workspace, privacy={"keep_text": False})
    talk, run = chat("a", 2), by_response_id()[:2]
    for calls in zip(talk, run, strict=True):
        traffic.store(workspace, calls)
        seams.score(workspace)
        seams.monitor(workspace)
        assert seams.drop_text(workspace) == 2
    assert sessions(seams.every_row(workspace)["traces"]) == ids(talk, run)


@pytest.mark.parametrize("options", [[], ["--csv"]])
def test_a_log_and_its_export_are_repeats(workspace, run, tmp_path, options):
    secret = agent("s", "Log in.", [("{}", "DB_PASS=tulip7"), ("{}", "Fine.")])
    calls = [*chat("a", 3), *secret, *by_response_id()]
    assert traffic.store(workspace, calls).added == len(calls)
    before = seams.every_row(workspace)
    assert traffic.store(workspace, calls).added == 0
    copy = write(tmp_path / "copy", run("export", *options).out)
    assert run("ingest", copy, "--json").json["added"] == 0
    after = seams.every_row(workspace)
    assert (after["traces"], after["parts"]) == (before["traces"], before["parts"])
    run("ingest", copy, "--app", "copy")
    kept = attrgetter("id", "session", "prompt", "history")
    assert [*map(kept, seams.stored(workspace, "copy"))] == [*map(kept, seams.stored(workspace))]


def test_steps_that_differ_only_in_their_history_are_two(workspace):
    steps = agent("a", "Wait.", [("{}", "Not yet.")] * 3)[:3]
    alike = [replace(step, id="same", time=START) for step in steps]
    assert [traffic.store(workspace, [step]).added for step in alike] == [1, 1, 1]


def test_a_file_is_linked_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(linking, "_MOST_HELD_ROWS", 5)
    monkeypatch.setattr(linking, "_MOST_KNOWN", 10)
    read = []
    every = [chat(f"c{n}", 4) for n in range(20)]
    rows = linking.linked(read.append(call) or call for each in every for call in each)
    first = next(rows)
    assert len(read) == 6
    assert sessions([first, *rows]) == ids(*every)
    assert first.session.startswith(MADE_SESSION)


def with_passages(calls):
    return [replace(c, prompt=f"Context: On {c.id}.\nQuestion: {c.prompt}\nAnswer:") for c in calls]


@pytest.mark.parametrize("step", [1, -1])
def test_a_history_may_have_the_question_without_its_passages(linked, step):
    canned = "I could not find that in the documents. Please ask in other words, or call our desk."
    every = [chat(name, [(f"{name} asks {n}?", canned) for n in range(3)]) for name in "abc"]
    every[-1].pop(0)
    calls = sorted((call for each in every for call in each), key=attrgetter("time"))
    assert sessions(linked(with_passages(calls)[::step])) == ids(*every)


def test_strangers_who_open_alike_each_keep_their_own_first_call(linked):
    every = [chat(n, [HI, (f"I am {n}.", "Welcome.")], system=f"You talk to {n}.") for n in "ab"]
    assert sessions(linked([each[turn] for turn in (0, 1) for each in every])) == ids(*every)


@pytest.mark.parametrize("keep_text", [True, False])
def test_growing_rows_give_each_call_once_beside_other_calls(workspace, hashed_words, keep_text):
    fit(workspace, traffic.usual(30))
    seams.configure(workspace, privacy={"keep_text": keep_text})
    talk, other = chat("a", 3, session="s"), chat("b", 3, session="s")
    title = Trace(prompt="Name this chat.", answer="A chat.", session="s")
    for row in (RowWithCalls.of(talk[n], talk[: n + 1]) for n in range(3)):
        assert traffic.store(workspace, [row, title]).added == 2
        seams.score(workspace)
        seams.monitor(workspace)
        seams.drop_text(workspace)
    assert traffic.store(workspace, [RowWithCalls.of(other[-1], other)]).added == 3
