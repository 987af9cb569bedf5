import asyncio
import functools
import inspect
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import oodguard
from oodguard._sdk import outbox, safety
from tests import seams
from tests.sdk.support import drops, only_trace, spool_text, spooled, traces

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]


def plain(question: str, *, retries: int = 2) -> str:
    """Asks."""
    return "<think>2 + 2</think>4"


async def coroutine(question: str, *, retries: int = 2) -> str:
    return plain(question)


def generator(question: str, *, retries: int = 2):
    yield plain(question)


async def async_generator(question: str, *, retries: int = 2):
    yield plain(question)


ask = oodguard.watch(plain)


@oodguard.watch
def importable(question):
    yield "4"


def test_a_call_is_on_disk_when_it_returns():
    before = datetime.now(UTC)
    assert ask("Sum?") == "<think>2 + 2</think>4"
    trace = only_trace()
    assert (trace.prompt, trace.reasoning, trace.answer) == ("Sum?", "2 + 2", "4")
    assert (trace.id, trace.status) == (oodguard.last_trace_id(), "ok")
    assert before <= trace.time <= datetime.now(UTC)


@pytest.mark.parametrize("function", [plain, coroutine, generator, async_generator])
def test_kind_signature_and_name_are_untouched(function):
    watched = oodguard.watch(app="support")(function)
    for ask_about in (
        inspect.iscoroutinefunction,
        inspect.isgeneratorfunction,
        inspect.isasyncgenfunction,
        inspect.signature,
        inspect.getdoc,
        inspect.getsource,
        inspect.unwrap,
    ):
        assert ask_about(watched) == ask_about(function)
    assert watched.__qualname__ == function.__qualname__


def test_a_watched_generator_function_can_be_pickled():
    assert pickle.loads(pickle.dumps(importable)) is importable


def test_methods_of_every_kind_in_either_order():
    class Bot:
        prompt = "not this"

        @oodguard.watch
        def method(self, said):
            return "a"

        @oodguard.watch
        def streams(self, said):
            yield self.prompt

        @oodguard.watch
        @staticmethod
        def static(said):
            return "a"

        @oodguard.watch
        @classmethod
        def of_class(cls, said):
            return cls.__name__

        @classmethod
        @oodguard.watch
        def inside(cls, said):
            yield cls.__name__

    bot = Bot()
    assert inspect.isgeneratorfunction(bot.streams)
    assert [bot.method("1"), *bot.streams("2"), bot.static("3")] == ["a", "not this", "a"]
    assert [bot.of_class("4"), *bot.inside("5")] == ["Bot", "Bot"]
    assert [trace.prompt for trace in traces()] == list("12345")


def test_partials_and_callable_objects():
    class Model:
        async def __call__(self, question):
            return "4"

    assert list(oodguard.watch(functools.partial(generator, retries=1))("a"))
    assert asyncio.run(oodguard.watch(Model())("b")) == "4"
    assert [(trace.prompt, trace.answer) for trace in traces()] == [("a", "4"), ("b", "4")]


def test_a_returned_future_is_recorded_when_done():
    with ThreadPoolExecutor() as threads:
        future = oodguard.watch(lambda question: threads.submit(plain, question))("Sum?")
    assert future.done()
    assert only_trace().answer == "4"


@pytest.mark.parametrize(
    ("error", "status"), [(ValueError("sk-secret"), "failed"), (KeyboardInterrupt(), "aborted")]
)
def test_an_exception_passes_untouched_and_is_recorded(error, status):
    @oodguard.watch
    def fails(question):
        raise error

    with pytest.raises(type(error)) as raised:
        fails("Why?")
    assert raised.value is error
    assert error.__context__ is None
    assert (only_trace().status, only_trace().answer) == (status, None)
    assert "sk-secret" not in spool_text()


def test_a_cancelled_coroutine_is_aborted():
    @oodguard.watch
    async def hangs(question):
        await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(hangs("Why?"), 0.01))
    assert only_trace().status == "aborted"


@pytest.mark.parametrize(
    "call",
    [
        lambda watch: watch(lambda name, question: "a")("secret", "Why?"),
        lambda watch: watch(lambda api_key, account_id, said: "a")("secret", "secret", "Why?"),
        lambda watch: watch(lambda n, history: "a")(3, CHAT),
        lambda watch: watch(lambda **kwargs: "a")(other="secret", messages=CHAT),
        lambda watch: watch(lambda *args: "a")(7, "Why?"),
        lambda watch: watch(lambda body: "a")(SimpleNamespace(question="Why?", pin="secret")),
        lambda watch: watch(lambda prompt=None, messages=None: "a")(messages=CHAT),
        lambda watch: watch(prompt="b")(lambda prompt, b: "a")("secret", "Why?"),
        lambda watch: watch(prompt="b")(lambda b="Why?": "a")(),
        lambda watch: watch(prompt=lambda row: row["x"])(lambda row: "a")({"x": "Why?"}),
    ],
)
def test_the_prompt_is_found_and_no_other_argument_is_kept(call):
    call(oodguard.watch)
    assert only_trace().prompt == "Why?"
    assert "secret" not in spool_text()


@pytest.mark.parametrize("routing", [False, True])
def test_other_arguments_are_not_even_looked_at(routing, monkeypatch):
    monkeypatch.setattr("oodguard._sdk.pending_choices.in_use", routing)

    class Untouchable:
        def __getattribute__(self, name):
            pytest.fail(f"{name} was read")

    oodguard.watch(lambda database, question: "a")(Untouchable(), "Why?")
    assert only_trace().prompt == "Why?"


def test_an_unreadable_prompt_is_counted_and_not_replaced_by_another_argument(caplog):
    assert oodguard.watch(lambda prompt, name: "a")(b"an image", "secret") == "a"
    assert (traces(), oodguard.last_trace_id()) == ([], None)
    assert drops() == {"no_prompt": 1}
    assert "watch(prompt=" in caplog.text


def test_system_and_model_are_read_beside_the_prompt():
    oodguard.watch(lambda prompt, system, model="m1": "a")("Why?", "Be brief.")
    assert (only_trace().system, only_trace().model) == ("Be brief.", "m1")


def test_messages_are_read_before_the_function_changes_them():
    oodguard.watch(lambda messages: messages.clear())(list(CHAT))
    assert (only_trace().prompt, only_trace().system) == ("Why?", "Be brief.")


def test_a_reply_of_unknown_shape_leaves_the_prompt():
    reply = object()
    assert oodguard.watch(lambda question: reply)("Why?") is reply
    assert (only_trace().prompt, only_trace().answer) == ("Why?", None)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters(exclude_categories=())), st.text(st.sampled_from("a <>/think\n")))
def test_any_text_is_recorded_alike_whether_split_early_or_late(prompt, reply):
    oodguard.watch(lambda question: reply)(prompt)
    oodguard.watch(mask=str)(lambda question: reply)(prompt)
    late, early = (
        record.body | {"id": 0, "time": 0, "latency": 0} for record in spooled("trace")[-2:]
    )
    assert late == early


def test_context_nests_and_ends():
    with oodguard.context(session="s1", user=7, tags={"a": 1}, context={"plan": "pro"}):
        with oodguard.context(session="s2", mode="direct", persona="tutor", tags={"b": "2"}):
            ask("inner")
        ask("outer")
    ask("outside")
    inner, outer, outside = traces()
    assert (inner.session, inner.user, inner.mode, inner.persona) == ("s2", "7", "direct", "tutor")
    assert (inner.tags, inner.context) == ({"a": "1", "b": "2"}, '{"plan": "pro"}')
    assert (outer.session, outer.mode, outer.tags) == ("s1", None, {"a": "1"})
    assert (outside.session, outside.tags) == (None, {})


def test_each_task_has_its_own_context_and_last_id():
    watched = oodguard.watch(coroutine)

    async def handle(name):
        with oodguard.context(session=name):
            await asyncio.sleep(0)
            await watched(name)
            await asyncio.sleep(0)
            return oodguard.last_trace_id(), name

    async def main():
        return await asyncio.gather(*map(handle, "abc"))

    assert asyncio.run(main()) == [(trace.id, trace.session) for trace in traces()]


def test_the_last_id_outlives_asyncio_run():
    asyncio.run(oodguard.watch(coroutine)("a"))
    assert oodguard.last_trace_id() == traces()[-1].id


def test_feedback_follows_the_last_call_to_its_app():
    oodguard.watch(app="support")(plain)("Sum?")
    oodguard.feedback(oodguard.last_trace_id(), correct=False, answer=5)
    oodguard.feedback("elsewhere", in_scope=True)
    oodguard.feedback(None, correct=True)
    ours, other = spooled("verdict")
    assert (ours.app, ours.body["correct"], ours.body["answer"]) == ("support", False, "5")
    assert (other.app, other.body["trace_id"]) == (None, "elsewhere")


def test_sampling_keeps_sessions_whole_and_leaves_random_alone():
    sampled, state = oodguard.watch(sample=0.25)(plain), random.getstate()
    for turn in range(1200):
        with oodguard.context(session=turn % 400):
            sampled("in a session")
        sampled("alone")
    sessions = [trace.session for trace in traces() if trace.session]
    assert {sessions.count(session) for session in sessions} == {3}
    assert 70 < len(set(sessions)) < 130
    assert 200 < len(traces()) - len(sessions) < 400
    assert random.getstate() == state
    assert drops() == {}


def test_a_call_that_is_sampled_out_has_no_id():
    ask("kept")
    oodguard.watch(sample=0)(plain)("not kept")
    assert oodguard.last_trace_id() is None


def test_the_mask_reaches_every_text():
    tool = {"function": {"name": "f", "arguments": '{"a": "secret"}'}}
    reply = {"role": "assistant", "content": "secret", "reasoning": "secret", "tool_calls": [tool]}
    masked = oodguard.watch(mask=lambda text: text.replace("secret", "*"))
    with oodguard.context(context="secret"):
        assert masked(lambda prompt, system: reply)("secret", "secret") is reply
    assert "secret" not in spool_text()
    assert spool_text().count("*") == 6


@pytest.mark.parametrize("mask", [int, lambda text: None])
def test_a_failing_mask_drops_the_call_and_leaks_nothing(mask, caplog):
    prompt = "secret"
    assert oodguard.watch(mask=mask)(plain)(prompt)
    assert drops() == {"mask_failed": 1}
    assert prompt not in spool_text() + caplog.text


def test_the_off_switch_touches_nothing(home, monkeypatch):
    monkeypatch.setenv("OODGUARD_DISABLED", "1")
    assert oodguard.watch(fallback=pytest.fail, fail_open=False)(plain)("Sum?")
    assert asyncio.run(oodguard.watch(coroutine)("Sum?"))
    assert list(importable("Sum?"))
    oodguard.feedback("t1", correct=True)
    assert not oodguard.check("Sum?", fail_open=False).flagged
    assert oodguard.flush()
    assert not home.exists()


def test_an_internal_error_is_logged_once_and_not_raised(monkeypatch, caplog):
    monkeypatch.setattr(outbox.Outbox, "put", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ask("strict")
    monkeypatch.setattr(safety, "strict", False)
    assert ask("a") == ask("b") == plain("a")
    assert caplog.text.count("ZeroDivisionError") == 1
    assert drops() == {"sdk_error": 3}


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: oodguard.watch("support"),
        lambda: oodguard.watch(app=""),
        lambda: oodguard.watch(sample=10),
        lambda: oodguard.watch(fallback="Sorry"),
        lambda: oodguard.watch(timeout=-1),
        lambda: oodguard.watch(prompt="missing")(plain),
        lambda: oodguard.feedback("t1", correct="no"),
    ],
)
def test_misuse_is_refused_at_once(misuse):
    with seams.refused():
        misuse()
