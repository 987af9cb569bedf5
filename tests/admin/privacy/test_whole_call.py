"""Histories, tools and passages are stored once, and every control of privacy reaches them."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from oodguard import Trace
from oodguard._admin.retention import Retention
from oodguard._ingest.sessions.linking import linked
from oodguard._ingest.store import parts
from oodguard._scoring.store.search import Search
from oodguard._server.dashboard.browsing import search_traces
from oodguard._trace.records import MOST_ITEMS
from tests import seams, traffic
from tests.admin.privacy.support import APP, MARKER, assert_gone, fit, forget
from tests.conversations import agent, chat, said

TOOLS = ({"name": "look_up", "description": f"Finds {MARKER}.", "parameters": "{}"},)


def marked_run(name, **fields):
    uses = [(json.dumps({"q": f"{MARKER} {n}"}), f"{MARKER} has {n}.") for n in range(3)]
    return agent(name, "Find it.", uses, tools=TOOLS, passages=(f"On {MARKER}.",), **fields)


def whole(traces):
    return {trace.id: (trace.history, trace.tools, trace.passages) for trace in traces}


def stored_bytes(workspace):
    rows = seams.every_row(workspace)
    return sum(len(str(value)) for row in (*rows["parts"], *rows["traces"]) for value in row)


def settle(workspace):
    seams.score(workspace)
    seams.monitor(workspace)


@pytest.mark.parametrize("window", [None, 60])
def test_a_long_conversation_takes_no_more_room_for_each_turn(workspace, window):
    traffic.store(workspace, chat("short", 20, window=window))
    short = stored_bytes(workspace)
    traffic.store(workspace, chat("long", 200, window=window))
    assert (stored_bytes(workspace) - short) / 200 < 2 * short / 20
    items = [row.item for row in seams.every_row(workspace)["parts"] if row.item]
    assert len(items) == len(set(items)) == 2 * (19 + 199)


def test_a_baseline_holds_each_message_once(workspace):
    calls = [*chat("long", 80), *marked_run("run")]
    saved = fit(workspace, calls)
    [row] = seams.every_row(workspace)["baselines"]
    archive = b"".join(seams.unpacked(value) for value in row)
    assert archive.count(b"Reply 3 to long.") <= 2  # As an answer, and as a message.
    assert forget(workspace, "trace", "long-79").counts["baseline_members"] == 1
    kept = whole(each for each in saved.fitted.members if each.id != "long-79")
    assert whole(seams.members(workspace)) == kept


def test_any_lists_come_back_whole_while_others_are_written_and_erased(any_workspace):
    rng, pool = random.Random(0), [said("user", f"Message {n}.") for n in range(60)] * 2

    def call(number):
        start = rng.randrange(len(pool))
        history = [*pool[start : start + rng.randrange(90)], *[pool[0]] * rng.choice([0, 70])]
        passages = tuple(rng.choices("abc", k=rng.randrange(4)))
        user = f"u{number % 4}"
        return Trace(id=str(number), prompt="Q", user=user, history=(*history,), passages=passages)

    calls = [*map(call, range(48))]
    traffic.store(any_workspace, [each for each in calls if each.user in ("u0", "u1")])
    staying = [each for each in calls if each.user in ("u2", "u3")]
    with ThreadPoolExecutor(4) as threads:
        jobs = [threads.submit(lambda: [forget(any_workspace, "user", u) for u in ("u0", "u1")])]
        jobs += [threads.submit(traffic.store, any_workspace, [each]) for each in staying]
        [job.result() for job in jobs]
    assert whole(seams.stored(any_workspace)) == whole(staying)
    for user in ("u2", "u3"):
        forget(any_workspace, "user", user)
    assert seams.every_row(any_workspace)["parts"] == []


def test_a_secret_in_one_text_goes_from_every_other(workspace, home):
    uses = [(f'{{"q": "{MARKER}7"}}', "No."), ("{}", f'{{"password": "{MARKER}7"}}'), ("{}", "Ok.")]
    calls = agent("a", "Log in.", uses, passages=(f"Try {MARKER}7.",))
    told = replace(calls[1], id="told", system=f"DB_PASS={MARKER}7")
    named_as_a_role = Trace(prompt="Pwd=assistant;", history=(said("assistant", "Hi."),))
    traffic.store(workspace, [*calls[2:], told, named_as_a_role])
    assert_gone(workspace, home)
    assert seams.stored(workspace)[-1].history == named_as_a_role.history
    # The same messages are left as they are in a call that knows of no secret.
    traffic.store(workspace, [calls[1]])
    assert whole(seams.stored(workspace))["a-1"] == whole(calls)["a-1"]


def test_without_text_the_shape_of_a_run_stays(workspace, home, run):
    fit(workspace, traffic.usual(30))
    seams.configure(workspace, privacy={"keep_text": False})
    traffic.store(workspace, marked_run("a"))
    settle(workspace)
    seams.drop_text(workspace)
    assert_gone(workspace, home)
    last = run("export").json_lines[-1]
    assert [tool["name"] for tool in last["tools"]] == ["look_up"]
    assert [each["role"] for each in last["history"]] == ["user", *["assistant", "tool"] * 3]
    results = [(each["name"], each["error"]) for each in last["history"][2::2]]
    assert results == [("look_up", False), ("look_up", True), ("look_up", False)]


def test_a_shared_message_lasts_as_long_as_its_last_trace(any_workspace, home):
    seams.configure(any_workspace, privacy={"retention_days": 30})
    now = datetime.now(UTC)
    ahead = [replace(call, time=now) for call in marked_run("b", user="bo")]
    traffic.store(any_workspace, [*marked_run("a", user="ana"), *marked_run("old"), *ahead])
    seams.received_on_time(any_workspace)
    forget(any_workspace, "user", "ana")
    assert Retention()(any_workspace, now + timedelta(days=29)) == 4
    assert whole(seams.stored(any_workspace)) == whole(ahead)
    Retention()(any_workspace, now + timedelta(days=31))
    assert seams.rows_holding(any_workspace, MARKER) == set()


@pytest.mark.parametrize("gone", ["chat-1", "run-0", "run-2"])
def test_one_forgotten_call_goes_from_later_histories(workspace, home, gone):
    def words(owner, text):
        return f"{text} {MARKER}" if owner == gone else text

    turns = [(words(f"chat-{n}", f"Q{n}"), words(f"chat-{n}", f"A{n}")) for n in range(4)]
    uses = [(words(f"run-{n}", f"Find {n}"), words(f"run-{n + 1}", f"Got {n}")) for n in range(4)]
    calls = [*chat("chat", turns), *agent("run", words("run-0", "Do it."), uses)]
    traffic.store(workspace, calls)
    fit(workspace, [*traffic.usual(30), *seams.stored(workspace)])
    settle(workspace)
    later = {"chat-1": 2, "run-0": 4, "run-2": 2}[gone]
    for dry in (True, False):
        assert forget(workspace, "trace", gone, dry=dry).counts["histories"] == later
    assert_gone(workspace, home)
    kept = {call.id: call for call in seams.stored(workspace)}
    assert kept.keys() == {call.id for call in calls} - {gone}
    assert [each["content"] for each in kept["chat-3"].history[::4]] == ["Q0", "Q2"]
    assert kept["run-4"].history[-1]["content"] == "Got 3"


def test_a_session_that_was_found_stays_forgotten_when_its_log_comes_again(workspace, home):
    calls, others = marked_run("a"), chat("b", 2)
    traffic.store(workspace, calls)
    fit(workspace, [*traffic.usual(30), *linked(calls)])
    assert forget(workspace, "session", seams.stored(workspace)[0].session).counts["traces"] == 4
    assert traffic.store(workspace, [*calls, *others]).added == 2
    fit(workspace, [*traffic.usual(30), *linked(calls)])
    assert_gone(workspace, home)


def test_search_reaches_history_tools_and_passages(any_workspace):
    calls = [
        Trace(id="history", prompt="Q", history=(said("user", 'Ein "GRÜNES" Haus'),)),
        Trace(id="tools", prompt="Q", tools=({"name": "f", "description": 'ein "grünes"'},)),
        Trace(id="passages", prompt="Q", passages=("No.", 'Ein "Grünes"')),
        Trace(id="own", prompt='"grünes"', passages=("No.",)),
        Trace(id="none", prompt="Q", history=(said("user", "grünes"),)),
    ]
    traffic.store(any_workspace, calls)

    def found(text):
        return [t.trace.id for t in search_traces(any_workspace, Search(app=APP, text=text)).found]

    assert found('"grünes') == ["own", "passages", "tools", "history"]
    assert found("user") == found("content") == []


def test_a_backup_restores_every_part_with_its_uses(any_workspace, run, tmp_path, monkeypatch):
    calls = [*marked_run("a", user="ana"), *marked_run("b", user="bo")]
    traffic.store(any_workspace, calls)
    assert run("database", "backup", tmp_path / "copy.db").code == 0
    monkeypatch.delenv("OODGUARD_DATABASE_URL", raising=False)
    monkeypatch.setenv("OODGUARD_HOME", str(tmp_path / "new"))
    assert run("database", "restore", tmp_path / "copy.db").code == 0
    with seams.open_workspace() as restored:
        forget(restored, "user", "ana")
        assert whole(seams.stored(restored)) == whole(calls[4:])
        forget(restored, "user", "bo")
        assert_gone(restored, tmp_path / "new")


def test_doctor_tells_of_a_lost_message(workspace, run):
    traffic.store(workspace, chat("lost", 3))
    with workspace.database.write() as connection:
        rows = connection.execute(parts.table.select()).all()
        (lost,) = (row.digest for row in rows if "Reply 1" in (row.item or ""))
        connection.execute(parts.table.delete().where(parts.table.c.digest == lost))
    assert "Of the newest traces, 1 have lost part of their history" in run("doctor").out


def test_a_call_past_the_limit_is_rejected_and_the_rest_are_stored(workspace, run):
    calls = [Trace(prompt="Q", passages=("p",) * count) for count in (MOST_ITEMS + 1, 2_000)]
    counts = traffic.store(workspace, calls)
    assert (counts.added, counts.repeated, counts.rejected) == (1, 0, 1)
    assert "over the limit of 50,000" in seams.every_row(workspace)["rejected"][0].reason
