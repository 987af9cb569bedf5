"""Watched calls inside a watched call share a session, and stand for it."""

import asyncio
import contextvars
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

import oodguard
from oodguard import Assessment
from tests.sdk.support import ASK, PATIENCE, drops, only_trace, run_script, spool_text, traces

ask = oodguard.watch(lambda question: "an answer")


@oodguard.watch
async def ask_async(question):
    await asyncio.sleep(0)
    return "an answer"


@oodguard.watch
def ask_streaming(question):
    yield from ("an ", "answer")


def completion(reply_id, answer):
    return {"id": reply_id, "choices": [{"finish_reason": "stop", "message": {"content": answer}}]}


def runs():
    """The prompts of each session."""
    found = {}
    for trace in traces():
        found.setdefault(trace.session, []).append(trace.prompt)
    return sorted(map(sorted, found.values()))


def plain(task):
    return ask(f"{task} 1") + ask(f"{task} 2")


async def tasks(task):
    return await asyncio.gather(ask_async(f"{task} 1"), asyncio.to_thread(ask, f"{task} 2"))


def generator(task):
    yield ask(f"{task} 1")
    yield from ask_streaming(f"{task} 2")


async def async_generator(task):
    yield await ask_async(f"{task} 1")
    yield await ask_async(f"{task} 2")


def threads(task):
    with ThreadPoolExecutor(2) as pool:
        sent = [pool.submit(contextvars.copy_context().run, ask, f"{task} {n}") for n in (1, 2)]
    return sent[0].result()


def returns_a_stream(task):
    ask(f"{task} 1")
    return ask_streaming(f"{task} 2")


def deeper(task):
    return oodguard.watch(plain)(task)


@contextmanager
def manager(task):
    yield plain(task)


async def finish(result):
    if hasattr(result, "__aiter__"):
        return [chunk async for chunk in result]
    if hasattr(result, "__enter__"):
        with result as reply:
            return reply
    return await result if hasattr(result, "__await__") else list(result)


KINDS = [plain, tasks, generator, async_generator, threads, returns_a_stream, deeper, manager]
KINDS += [lambda task: generator(task), lambda task: tasks(task)]


@pytest.mark.parametrize("function", KINDS)
def test_each_run_is_a_session_of_its_inner_calls(function):
    async def main():
        agent = oodguard.watch(function)
        await asyncio.gather(finish(agent("a")), finish(agent("b")))
        ask("alone")

    asyncio.run(main())
    assert runs() == [["a 1", "a 2"], ["alone"], ["b 1", "b 2"]]
    assert [trace.prompt for trace in traces() if not trace.session] == ["alone"]
    assert len({trace.id for trace in traces()}) == 5
    assert drops() == {}


def test_a_call_between_two_chunks_is_no_part_of_the_run():
    with oodguard.context(session="s1", tags={"plan": "pro"}):
        stream = oodguard.watch(generator)("a")
    next(stream)
    ask("between")
    list(stream)
    found = [(trace.prompt, trace.session, trace.tags.get("plan")) for trace in traces()]
    assert found == [("a 1", "s1", "pro"), ("between", None, None), ("a 2", "s1", "pro")]


def test_a_worker_that_outlives_the_call_that_started_it_is_on_its_own():
    go = threading.Event()

    @oodguard.watch
    def first(question):
        work = contextvars.copy_context().run, lambda: go.wait(PATIENCE) and ask("later")
        return pool.submit(*work) and "an answer"

    with ThreadPoolExecutor(1) as pool:
        first("first")
        go.set()
    assert [(trace.prompt, trace.session) for trace in traces()] == [
        ("first", None),
        ("later", None),
    ]


def test_a_forked_child_takes_no_id_of_its_parents():
    run_script(
        ASK,
        """
        @oodguard.watch
        def agent(task):
            if os.fork() == 0:
                ask("child")
                os._exit(0)
            os.wait()
            return ask("parent")
        agent("task")
        """,
    )
    assert len({trace.id for trace in traces()}) == 2


def test_the_last_id_is_that_of_the_last_call_and_an_early_one_is_not_lost():
    oodguard.watch(deeper)("a")
    assert oodguard.last_trace_id() == traces()[-1].id
    stream = oodguard.watch(generator)("b")
    early = oodguard.last_trace_id()
    list(stream)
    assert {trace.id: trace.prompt for trace in traces()}[early] == "b 1"


@pytest.mark.parametrize("fails", ["outer", "inner"])
def test_a_failure_shows_once(fails):
    @oodguard.watch
    def step(question):
        return 1 / (fails == "outer") and "not JSON"

    with pytest.raises((ValueError, ZeroDivisionError)):
        oodguard.watch(lambda task: int(step("inner")))("outer")
    [failed] = [trace for trace in traces() if trace.status == "failed"]
    assert (failed.prompt, failed.id) == (fails, oodguard.last_trace_id())
    assert len({trace.id for trace in traces()}) == len(traces())
    assert len(runs()) == 1


def test_an_outer_function_that_asks_a_model_itself_is_a_call_too():
    rewrite = oodguard.watch(lambda question: completion("r1", "rewritten"))
    oodguard.watch(lambda question: rewrite("inner") and completion("r2", "final"))("outer")
    assert runs() == [["inner", "outer"]]
    assert oodguard.last_trace_id() == traces()[-1].id != traces()[0].id
    oodguard.watch(lambda question: rewrite("passed on"))("no call")
    oodguard.watch(lambda question: completion("made up", ask("wrapped")))("no call")
    assert "no call" not in spool_text()


INNER = "Open the app, choose Cards, then tap Reset PIN."


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        ("reset PIN", "To reset your PIN, open the app and choose Cards."),
        ("billing", "The billing team will refund you by Friday."),
        ("Yes", "Yes, we ship to Norway."),
        (INNER, "In the app, tap Cards and you can choose a new PIN there."),
        ("重置密码", "请打开应用，然后选择卡片。"),
        (object(), "Text, after a helper whose result is no reply."),
    ],
)
@pytest.mark.parametrize("streams", [False, True])
def test_an_outer_functions_own_text_is_a_call_too(inner, outer, streams):
    def answer(question):
        oodguard.watch(lambda question: inner)("inner")
        return iter([outer[:3], outer[3:]]) if streams else outer

    list(oodguard.watch(answer)("outer"))
    assert runs() == [["inner", "outer"]]
    assert traces()[-1].answer == outer


@pytest.mark.parametrize(
    ("inner", "finish"),
    [
        (INNER, str.upper),
        (INNER, lambda text: text[:23] + "..."),
        (INNER, lambda text: f"<p>{text}</p><p>{'This is not advice of any kind. ' * 9}</p>"),
        ("42", lambda text: f"The number that you asked for is {text}"),
        ("42", lambda text: f"{text}\n\nThis is not advice of any kind."),
        ("billing", lambda text: [text, text.title()]),
        ("billing", lambda text: {"queue": text, "is_urgent": False, "desk": "second floor"}),
        ('{"answer": "Tap Reset PIN.\\nThen wait."}', lambda text: json.loads(text)["answer"]),
        ("Step 1: add them. The sum is 42.", lambda text: "42"),
        ("请打开应用，然后选择卡片。", lambda text: text[:3]),
        ("<think>Easy.</think>Four", str),
        ({"role": "assistant", "tool_calls": [{"name": "add", "args": {}}]}, lambda _: "It is 4."),
    ],
)
def test_text_that_is_made_from_an_inner_answer_is_no_call(inner, finish):
    oodguard.watch(lambda question: finish(oodguard.watch(lambda q: inner)("inner")))("outer")
    assert only_trace().prompt == "inner"


SORRY = "Sorry, that is outside what this desk can help with."
REPLIES = {"en": {"billing": "A colleague will write to you about {what} within a day."}}
label = oodguard.watch(lambda question: "billing")


class Desk:
    closed = "The desk is closed until Monday."

    def answer(self, question):
        return label(question) and self.closed


def streams_an_apology(question):
    label(question)
    yield from SORRY.partition(",")


@pytest.mark.parametrize(
    "outer",
    [
        lambda question: label(question) and "No.",
        lambda question: label(question) and SORRY,
        lambda question: label(question) and {"answer": SORRY},
        lambda question: REPLIES["en"][label(question)].format(what="your refund"),
        lambda question: f"Your question has gone to our {label(question)} team, who are on it.",
        Desk().answer,
        streams_an_apology,
    ],
)
def test_text_that_the_outer_function_has_ready_is_no_call(outer):
    list(oodguard.watch(outer)("Why?"))
    assert (only_trace().answer, drops()) == ("billing", {})


def test_a_models_text_is_a_call_though_the_function_keeps_it_or_names_it():
    kept = {}

    @oodguard.watch
    def answer(question):
        kept[question] = said = " ".join(question.split()[1:])
        return SORRY if label("inner") == "spam" or said == "yes!" else said

    for question in (
        "Say: The refund is on its way.",
        "Again: The refund is on its way.",
        "Say: spam",
    ):
        answer(question)
    assert len(traces()) == 6


def test_an_outer_function_of_another_app_is_that_apps_call():
    with oodguard.context(user="u1"):
        oodguard.watch(app="agent")(plain)("a")
    assert runs() == [["a", "a 1", "a 2"]]
    assert len({trace.id for trace in traces()}) == 3


def test_a_run_needs_no_prompt_and_a_helper_with_none_is_no_call(caplog):
    oodguard.watch(lambda task_id: plain("a"))(7)
    assert (runs(), drops(), caplog.text) == ([["a 1", "a 2"]], {}, "")
    oodguard.watch(lambda question: str(oodguard.watch(lambda number: 2)(1)))("b")
    assert (runs()[-1], drops()) == (["b"], {"no_prompt": 1})


def test_passages_and_the_mask_of_a_run_reach_its_calls():
    @oodguard.watch(mask=lambda text: text.replace("secret", "*"))
    def answer(question, documents):
        ask(question)
        with oodguard.context(passages=["reranked"]):
            ask("again")
        return oodguard.watch(app="judge")(lambda question: "fine")("judged")

    with oodguard.context(passages=["from further out"]):
        answer("secret?", ["a secret"])
    found = [trace.passages for trace in traces()]
    assert found == [("a *",), ("reranked",), ("from further out",)]
    assert "secret" not in spool_text()


def test_a_run_is_sampled_whole():
    step = oodguard.watch(sample=0.5)(lambda question: "an answer")
    agent = oodguard.watch(sample=0.5)(lambda task: (step(task) for _ in range(3)))
    for number in range(200):
        list(agent(str(number)))
    assert {len(run) for run in runs()} == {3}
    assert 60 < len(runs()) < 140


@pytest.mark.parametrize("function", [plain, generator])
def test_a_watched_fallback_is_known_for_one(server, function):
    flagged = Assessment(id=None, baseline=1, score=9, p_value=0, flagged=True).to_dict()
    server.respond = lambda path, body: (200, flagged) if path == "/v1/check" else None
    list(oodguard.watch(fallback=lambda task: ask(task), timeout=PATIENCE)(function)("odd"))
    assert oodguard.flush(PATIENCE)
    [trace] = server.received("traces")
    assert (trace["prompt"], trace["tags"]) == ("odd", {"oodguard.guard": "fallback"})


def test_a_run_that_is_cancelled_adds_no_call():
    @oodguard.watch
    async def agent(task):
        ask("step")
        await asyncio.sleep(PATIENCE)

    with suppress(TimeoutError):
        asyncio.run(asyncio.wait_for(agent("task"), 0.01))
    assert only_trace().prompt == "step"


@pytest.mark.parametrize("step", [ask, oodguard.watch(plain)])
def test_a_watched_loop_that_serves_many_users_does_not_join_them(step):
    @oodguard.watch
    def handle(question, user):
        with oodguard.context(user=user):
            return step(question)

    oodguard.watch(lambda: [handle("Why?", user) for user in ("u1", "u2", "u3", "u2")])()
    users = {}
    for trace in traces():
        users.setdefault(trace.session, set()).add(trace.user)
    assert sorted(map(sorted, users.values())) == [["u1"], ["u2"], ["u2"], ["u3"]]


def test_a_watched_main_stops_being_a_run_and_a_long_task_does_not():
    oodguard.watch(lambda: [oodguard.watch(plain)(f"user {n}") for n in range(100)])()
    assert ["user 99 1", "user 99 2"] in runs()
    oodguard.watch(lambda task: [ask(task) for _ in range(300)])("long")
    assert ["long"] * 300 in runs()
    oodguard.watch(lambda name: [ask(name) for _ in range(1001)])("worker")
    assert [trace.prompt for trace in traces() if not trace.session] == ["worker"]


def test_a_block_that_a_generator_leaves_late_brings_back_no_user():
    @oodguard.watch
    def answer(question):
        with oodguard.context(passages=["Found."]):
            yield from ask_streaming(question)

    with oodguard.context(user="u1"):
        next(stream := answer("first"))
    with oodguard.context(user="u2"):
        list(stream)
        ask("second")
    ask("third")
    found = [(trace.user, trace.passages) for trace in traces()]
    assert found == [("u1", ("Found.",)), ("u2", ()), (None, ())]


@pytest.mark.parametrize("worked_out", [True, 4, 0.75])
def test_a_number_that_a_run_returns_is_no_call(worked_out):
    oodguard.watch(lambda task: ask("step") and worked_out)("task")
    assert only_trace().prompt == "step"
