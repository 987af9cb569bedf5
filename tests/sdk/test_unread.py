"""A reply that cannot be read is counted and named, and `watch(reply=...)` is the way out."""

import asyncio

import httpx
import pytest

import oodguard
from tests import seams
from tests.sdk.support import drops, only_trace, returned, spool_text, traces


class Opaque:
    def __init__(self, said="Four"):
        self._said = [said]

    @property
    def summary(self):
        return self._said[-1]


@oodguard.watch(app="shop")
def describe(question):
    return Opaque()


@oodguard.watch(app="shop")
def narrate(question):
    yield Opaque()


@pytest.mark.parametrize("keep_text", ["true", "false"])
def test_doctor_names_the_function_and_the_type(any_workspace, run, monkeypatch, keep_text):
    monkeypatch.setenv("OODGUARD_PRIVACY__KEEP_TEXT", keep_text)
    describe("Sum?")
    describe("Sum?")
    list(narrate("Sum?"))
    oodguard.flush()
    run("worker", "--once")
    result = run("doctor", "--json")
    found = [each["message"] for each in result.json["findings"] if each["check"] == "replies"]
    assert result.code == 1
    assert found == [
        "In the last day no reply could be read in 3 calls of app 'shop'.",
        f"In app 'shop', no reply was found in the tests.Opaque that {__name__}.describe gave.",
        "In app 'shop', no reply was found in the generator of tests.Opaque that "
        f"{__name__}.narrate gave.",
    ]
    assert "replies" in {spot["reason"] for spot in run("status", "--json").json["blind_spots"]}


@pytest.mark.parametrize("value", [None, Opaque(), ("It is 2 + 2.", "Four"), b"\xff\x00"])
def test_it_is_recorded_marked_counted_and_logged(value, caplog):
    returned(value)
    assert (only_trace().answer, drops()) == (None, {"unread_reply": 1})
    assert only_trace().tags["oodguard.unread"].endswith(type(value).__name__)
    assert "watch(reply=" in caplog.text


def test_a_run_a_failure_an_empty_answer_and_a_picture_are_not_counted():
    inner = oodguard.watch(lambda question: "")
    oodguard.watch(lambda question: [inner(question)] and Opaque())("Why?")
    with pytest.raises(ZeroDivisionError):
        oodguard.watch(lambda question: 1 / 0)("Why?")
    returned({"id": "r1", "object": "response", "output": [{"type": "image_generation_call"}]})
    list(returned(iter([])))
    assert ([trace.answer for trace in traces()], drops()) == (["", None, None, ""], {})
    assert "oodguard.unread" not in spool_text()


@pytest.mark.parametrize(
    ("reply", "make"),
    [
        ("summary", Opaque),
        ("rows.1.summary", lambda: {"answer": "Not this", "rows": [None, Opaque()]}),
        ("out.said", lambda: httpx.Response(200, json={"out": {"said": "Four"}})),
        ("summary", lambda: iter([Opaque("Fo"), object(), Opaque("ur")])),
        (str.title, lambda: "four"),
        (lambda pair: pair[1], lambda: ("It is 2 + 2.", "Four")),
        (
            lambda response: response.headers["x"],
            lambda: httpx.Response(200, headers={"x": "Four"}),
        ),
        (lambda chunk: chunk[0], lambda: iter([["Fo"], ["ur"], []])),
    ],
)
def test_the_reply_may_be_named(reply, make):
    @oodguard.watch(reply=reply)
    async def later(question):
        return make()

    for value in (returned(make(), reply=reply), asyncio.run(later("Why?"))):
        if hasattr(value, "__next__"):
            assert len(list(value)) == 3
    assert ([trace.answer for trace in traces()], drops()) == (["Four"] * 2, {})


@pytest.mark.parametrize("reply", ["missing", lambda value: value["secret"]])
def test_a_wrong_one_harms_nobody_and_is_counted(reply, caplog):
    value = {"answer": "Four"}
    assert returned(value, reply=reply) is value
    assert (only_trace().answer, drops()) == (None, {"unread_reply": 1})
    assert "secret" not in caplog.text


def test_with_false_only_prompts_are_recorded():
    returned("secret", reply=False)
    list(returned(iter(["secret"]), reply=False))
    assert ([trace.answer for trace in traces()], drops()) == ([None, None], {})
    assert "secret" not in spool_text()


@pytest.mark.parametrize("reply", [True, "", 0, ["answer"]])
def test_anything_else_is_refused_at_once(reply):
    with seams.refused():
        oodguard.watch(reply=reply)(print)
