"""The words of a forgotten call go from the other calls that send them again."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from oodguard import Trace
from oodguard._ingest.rows.calls import RowWithCalls
from tests import seams, traffic
from tests.admin.privacy.support import MARKER, assert_gone, fit, forget
from tests.conversations import agent, chat

THEIRS = (
    f"Where does {MARKER} live?",
    f"{MARKER} lives by the river, past the mill and the bridge.",
)
TURNS = [("Hi", "Done."), THEIRS, ("Book it.", "Done."), ("Bye.", "Bye.")]
BLANKED = ["Hi", "Done.", "[forgotten]", "[forgotten]", "Book it.", "Done."]


def last_history(workspace):
    return [each["content"] for each in seams.stored(workspace)[-1].history]


def now(calls):
    return [replace(call, time=datetime.now(UTC)) for call in calls]


def test_a_question_goes_where_it_was_sent_again_without_its_passages(workspace, home):
    calls = chat("a", [*TURNS[:1], (THEIRS[0], "Here."), *TURNS[2:]], session="s")
    traffic.store(workspace, [replace(c, prompt=f"Context: Rivers.\n{c.prompt}") for c in calls])
    forget(workspace, "trace", "a-1")
    assert_gone(workspace, home)
    assert last_history(workspace) == BLANKED


def test_a_user_goes_from_the_calls_of_others_in_their_session(workspace, home):
    users = ("bo", "ana", "bo", None)
    calls = [replace(c, user=u) for c, u in zip(chat("a", TURNS, session="s"), users, strict=True)]
    stranger = chat("c", [("Why?", "So."), ("Ah.", "Yes.")], session="s", user="cy")
    traffic.store(workspace, [*chat("b", [("Why?", "As.")], session="s", user="ana"), *stranger])
    traffic.store(workspace, calls)
    fit(workspace, [*traffic.usual(30), *calls[2:]])
    assert forget(workspace, "user", "ana").counts["histories"] == 2
    assert_gone(workspace, home)
    assert last_history(workspace) == BLANKED
    assert {c.id: c.history for c in seams.stored(workspace)}["c-1"] == stranger[1].history


@pytest.mark.parametrize("owner", [{}, {"session": "s"}, {"user": "ana"}])
@pytest.mark.parametrize("as_one_row", [False, True])
def test_a_forgotten_call_stays_out_of_a_chat_that_goes_on(workspace, home, owner, as_one_row):
    calls = chat("a", TURNS, **owner)
    traffic.store(workspace, calls[:2])
    forget(workspace, "trace", "a-1")
    later = [RowWithCalls.of(calls[-1], calls)] if as_one_row else calls[2:]
    assert traffic.store(workspace, now(later)).added == 2
    fit(workspace, [*traffic.usual(30), *calls[2:]])
    assert_gone(workspace, home)
    assert last_history(workspace) == BLANKED


def test_a_forgotten_user_stays_out_of_a_run_that_goes_on(workspace, home):
    uses = [(f'{{"q": "{MARKER}"}}', f"{MARKER} is in."), ("{}", "Sunny."), ("{}", "Warm.")]
    calls = agent("a", f"Find {MARKER}.", uses, user="ana")
    traffic.store(workspace, calls[:2])
    forget(workspace, "user", "ana")
    assert traffic.store(workspace, now(calls[2:])).added == 2
    assert_gone(workspace, home)
    assert last_history(workspace)[-3:] == ["Sunny.", "", "Warm."]


def test_a_forgotten_greeting_stays_in_the_chats_of_strangers(workspace):
    traffic.store(workspace, chat("a", TURNS[:2]))
    forget(workspace, "trace", "a-0")
    calls = now(chat("b", [TURNS[0], ("Why?", "So."), *TURNS[2:]]))
    assert traffic.store(workspace, [RowWithCalls.of(calls[-1], calls)]).added == 4
    assert seams.stored(workspace)[-1].history == calls[-1].history


def test_a_row_is_forgotten_by_its_id_with_all_its_calls(any_workspace):
    answer = "Thought: Look.\nAction: Search[river]\nObservation: A mill.\nFinal Answer: The mill."
    row = Trace(id="r_", prompt=THEIRS[0], answer=answer, session="s")
    others = [Trace(id=name, prompt="Hi", session="s") for name in ("r_#b", "rx#1")]
    assert traffic.store(any_workspace, [row, *others]).added == 4
    assert forget(any_workspace, "trace", "r_").counts["traces"] == 2
    assert traffic.store(any_workspace, [row]).added == 0
    assert seams.rows_holding(any_workspace, MARKER) == set()
