import asyncio
import copy
import enum
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import oodguard
from oodguard._sdk import router
from oodguard._sdk.choice import logged_choices, routed_prompt
from tests import seams
from tests.processes import Port
from tests.sdk.support import drops, only_trace, run_script, spool_text, traces
from tests.tuning.routing.support import MODES


@pytest.fixture(autouse=True)
def _by_last_letter(monkeypatch):
    """A prompt that ends in "d" gets the last choice, and any other the first."""

    def choose(app, query, menu):
        return oodguard.Choice(menu.names[-query.prompt.endswith("d")], 0.75, "best")

    monkeypatch.setattr(router, "_choose_here", choose)


@oodguard.watch
def ask(question, mode=None):
    return "an answer"


@oodguard.watch
async def ask_async(question, mode=None):
    await asyncio.sleep(0)
    return "an answer"


def route(prompt, **options):
    return oodguard.route(prompt, modes=MODES, **options)


def modes():
    return {trace.prompt: trace.mode for trace in traces()}


def test_a_choice_is_its_name_and_goes_to_the_next_call_only():
    choice = route("one d")
    assert (choice, choice.probability, choice.reason) == ("direct", 0.75, "best")
    assert {"direct": 1}[choice] == 1
    assert json.dumps(choice) == '"direct"'
    assert copy.deepcopy(choice).probability == 0.75
    ask("one d")
    ask("two")
    first, second = traces()
    [(field, logged)] = logged_choices(first)
    assert (field, logged, logged.probability, logged.reason) == ("mode", "direct", 0.75, "best")
    assert (second.mode, second.tags) == (None, {})


def test_a_mode_and_a_persona_go_to_one_call_of_their_own_app():
    route("q d")
    oodguard.route("q d", personas=["warm", "terse"])
    oodguard.watch(app="moderation")(lambda question: "fine")("first")
    ask("q d")
    assert [(t.mode, t.persona) for t in traces()] == [(None, None), ("direct", "terse")]


def test_a_batch_routed_first_is_matched_by_prompt():
    for prompt in ("1 c", "2 d", "3 c"):
        route(prompt)
    for prompt in ("2 d", "1 c", "3 c", "4"):
        ask(prompt)
    assert modes() == {"1 c": "cot", "2 d": "direct", "3 c": "cot", "4": None}


def test_a_choice_passed_as_an_argument_crosses_threads_and_serves_a_retry():
    choice = route("q d")
    with ThreadPoolExecutor() as pool:
        pool.submit(ask, "elsewhere").result()
        pool.submit(ask, "first try", choice).result()
        pool.submit(ask, "second try", mode=choice).result()
    ask("later")
    assert modes() == {
        "elsewhere": None,
        "first try": "direct",
        "second try": "direct",
        "later": None,
    }


def test_threads_keep_their_own_choices():
    together = threading.Barrier(2)

    def serve(prompt):
        route(prompt)
        together.wait()
        ask(prompt.upper())

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(serve, ["c", "d"]))
    assert modes() == {"C": "cot", "D": "direct"}


def test_tasks_keep_their_own_choices():
    async def serve(prompt):
        await oodguard.route_async(prompt, modes=MODES)
        await asyncio.sleep(0.01)
        await ask_async(prompt.upper())

    async def main():
        await asyncio.gather(serve("c"), serve("d"))
        await ask_async("threaded", await asyncio.to_thread(route, "d"))

    asyncio.run(main())
    assert modes() == {"C": "cot", "D": "direct", "threaded": "direct"}


def test_a_choice_made_inside_a_call_is_that_calls():
    @oodguard.watch
    def plain(question):
        return str(route(question))

    @oodguard.watch
    def streamed(question):
        yield str(route(question))

    @oodguard.watch
    async def awaited(question):
        return str(await oodguard.route_async(question, modes=MODES))

    plain("1 d")
    stream = streamed("2 c")
    next(stream)
    ask("between")
    route("3 d")
    list(stream)
    ask("3 d")
    asyncio.run(awaited("4 d"))
    ask("after")
    expected = {"1 d": "direct", "2 c": "cot", "3 d": "direct", "4 d": "direct"}
    assert modes() == expected | {"between": None, "after": None}


def test_an_inner_call_takes_the_choice_from_the_outer():
    @oodguard.watch
    def agent(question):
        route("step d")
        return ask("step d")

    agent("task")
    assert modes() == {"step d": "direct"}


def test_the_calls_of_a_run_act_on_the_choice_that_it_was_given():
    agent = oodguard.watch(lambda question: [ask("first"), ask("second")])
    route("task d")
    agent("task d")
    ask("after")
    assert modes() == {"first": "direct", "second": "direct", "after": None}


def test_a_context_entered_after_the_choice_overrules_it():
    with oodguard.context(mode="usual"):
        route("1 d")
        ask("1 d")
    route("2 d")
    with oodguard.context(mode="cot"):
        ask("2 d")
    assert [(t.mode, bool(t.tags)) for t in traces()] == [("direct", True), ("cot", False)]


def test_a_call_that_is_sampled_out_uses_up_its_choice():
    route("q d")
    oodguard.watch(sample=0)(lambda question: "a")("q d")
    ask("next")
    assert only_trace().mode is None


def test_the_routed_prompt_is_kept_masked_where_the_call_rewrites_it():
    route("secret d")
    masked = oodguard.watch(mask=lambda text: text.replace("secret", "***"))(lambda question: "a")
    masked("Answer at once: secret d")
    assert routed_prompt(only_trace(), "mode") == "*** d"
    assert "secret" not in spool_text()


def test_an_absent_server_gives_the_default_and_says_so(monkeypatch, caplog):
    with Port() as port:
        monkeypatch.setenv("OODGUARD_URL", port.url)
        choice = route("q d", safe="direct")
        ask("q d")
        assert (choice, choice.probability, choice.reason) == ("cot", 1, "fallback")
        assert only_trace().tags["oodguard.mode.reason"] == "fallback"
        assert drops() == {"unchecked_route": 1}
    assert "the default is used" in caplog.text


@pytest.mark.parametrize(
    "reply",
    [404, 503, (200, b"<html>"), (200, {"choice": "other", "probability": 1, "reason": "best"})],
)
def test_a_bad_answer_gives_the_default(server, reply):
    server.respond = lambda path, body: reply
    assert route("q d").reason == "fallback"


def test_a_hung_server_is_not_waited_for(server):
    release = threading.Event()
    server.respond = lambda path, body: release.wait(120) and 200
    assert route("q d", timeout=0.05).reason == "fallback"
    release.set()


def test_no_prompt_or_a_disabled_sdk_gives_the_default(monkeypatch, home):
    with monkeypatch.context() as patched:
        patched.setenv("OODGUARD_DISABLED", "1")
        assert route("q d") == "cot"
        assert not home.exists()
    assert route(None).reason == "fallback"


def test_members_of_an_enum_are_names():
    listed = enum.Enum("Mode", {"COT": "cot", "DIRECT": "direct"}, type=str)
    assert listed(oodguard.route("q d", modes=listed)) is listed.DIRECT


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"modes": MODES, "personas": MODES},
        {"modes": "cot"},
        {"modes": set(MODES)},
        {"modes": []},
        {"modes": ["a", "a"]},
        {"modes": ["a", 1]},
        {"modes": list(map(str, range(17)))},
        {"personas": ["x" * 65]},
        {"modes": MODES, "safe": "a\nb"},
        {"modes": MODES, "token_price": float("nan")},
        {"modes": MODES, "timeout": -1},
    ],
)
def test_wrong_options_are_refused(options):
    with seams.refused():
        oodguard.route("q", **options)


def test_routing_over_http_needs_only_the_standard_library(server):
    answer = {"choice": "b", "probability": 0.5, "reason": "explored"}
    server.respond = lambda path, body: (200, answer)
    run_script("""
        import sys, oodguard
        assert oodguard.route("q", modes=["a", "b"], timeout=100) == "b"
        assert not {"numpy", "river", "pydantic", "sqlalchemy"} & set(sys.modules)
    """)
