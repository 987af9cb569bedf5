"""The session, the user and the passages, from arguments with the usual names."""

from dataclasses import dataclass
from uuid import UUID

import pydantic
import pytest
from langchain_core.documents import Document

import oodguard
from tests.sdk.support import only_trace, spool_text, traces

watch = oodguard.watch
PASSAGE = "Returns are free for 30 days."


class Body(pydantic.BaseModel):
    message: str
    conversation_id: str = "default"
    user_id: int | None = None


@dataclass
class Ask:
    question: str
    thread_id: str
    user: int


@pytest.mark.parametrize(
    "call",
    [
        lambda: watch(lambda session_id, user_id, said: "a")("s1", 7, "Why?"),
        lambda: watch(lambda question, *, chat_id, user: "a")("Why?", chat_id="s1", user="7"),
        lambda: watch(lambda **kwargs: "a")(prompt="Why?", sessionId="s1", userId=7),
        lambda: watch(lambda body: "a")(Body(message="Why?", conversation_id="s1", user_id=7)),
        lambda: watch(lambda request, db: "a")(request=Ask("Why?", "s1", 7), db=object()),
        lambda: watch(lambda event: "a")({"query": "Why?", "session_id": "s1", "user_id": 7}),
        lambda: watch(lambda query, config: "a")(
            "Why?", {"configurable": {"thread_id": "s1", "user_id": 7}}
        ),
        lambda: list(watch(lambda q, session, user_id: (yield "a"))("Why?", "s1", 7)),
    ],
)
def test_the_session_and_the_user_are_found(call):
    call()
    assert (only_trace().prompt, only_trace().session, only_trace().user) == ("Why?", "s1", "7")


@pytest.mark.parametrize(
    "call",
    [
        lambda: watch(lambda question, session, user: "a")("Why?", object(), {"name": "Ann"}),
        lambda: watch(lambda question, user: "a")("Why?", "Ann, who is 34"),
        lambda: watch(prompt="user")(lambda system, user: "a")("Be brief.", "Why?"),
        lambda: watch(lambda question, user_id="guest": "a")("Why?", user_id="guest"),
        lambda: watch(lambda question, session_id: "a")("Why?", ""),
        lambda: watch(lambda body: "a")(Body(message="Why?")),
    ],
)
def test_what_is_no_id_or_is_only_a_default_is_left_out(call):
    call()
    assert (only_trace().session, only_trace().user) == (None, None)
    assert "Ann" not in spool_text()


def test_a_context_wins_and_calls_inside_have_them_too():
    inner = watch(lambda question: "a")
    outer = watch(lambda question, session_id, user_id: inner(question))
    with oodguard.context(user="stated"):
        outer("Why?", UUID(int=1), "u1")
    assert (only_trace().session, only_trace().user) == (str(UUID(int=1)), "stated")


def test_a_session_from_an_argument_is_sampled_whole():
    ask = watch(sample=0.5)(lambda question, session_id: "a")
    for turn in range(90):
        ask("Why?", turn % 30)
    sessions = [trace.session for trace in traces()]
    assert {sessions.count(each) for each in sessions} == {3}


@pytest.mark.parametrize(
    ("name", "value", "passages"),
    [
        ("docs", [Document(PASSAGE)], (PASSAGE,)),
        ("retrieved_chunks", [{"text": PASSAGE, "score": 0.8}], (PASSAGE,)),
        ("context", PASSAGE, (PASSAGE,)),
        ("context", ["返品は三十日間無料です。"], ("返品は三十日間無料です。",)),
        ("context", [{"role": "user", "content": "Good morning"}], ()),
        ("context", [101, 2023], ()),
        ("context", {"text": "A request's own"}, ()),
        ("sources", ["returns.pdf"], ()),
        ("chunks", iter([PASSAGE]), ()),
    ],
)
def test_passages_under_a_name_that_may_mean_something_else(name, value, passages):
    watch(lambda question, **kwargs: "a")("Why?", **{name: value})
    assert only_trace().passages == passages


def test_they_are_the_prompt_only_where_nothing_else_is():
    watch(lambda docs, ask: "a")([PASSAGE], "Why?")
    watch(lambda docs, limit: "a")([PASSAGE], 3)
    assert [(each.prompt, each.passages) for each in traces()] == [
        ("Why?", (PASSAGE,)),
        (PASSAGE, ()),
    ]


def test_the_user_beside_a_system_prompt_is_what_was_said_and_no_id():
    chat = watch(mask=lambda said: said.replace("1234", "#"))(lambda system, user, heat: "a")
    chat("Be brief.", "我的密码是1234", 0.2)
    assert (only_trace().prompt, only_trace().system) == ("我的密码是#", "Be brief.")
    assert only_trace().user is None
