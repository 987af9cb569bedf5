import asyncio
import threading

import pytest

import oodguard
from oodguard import Assessment
from oodguard._sdk import outbox
from tests import traffic
from tests.processes import Port
from tests.sdk.support import PATIENCE, drops, only_trace, run_script, summed, traces


def judge(path, body):
    if path != "/v1/check":
        return None
    flagged = "odd" in body["prompt"]
    return 200, Assessment(id=None, baseline=1, score=1, p_value=0.1, flagged=flagged).to_dict()


def shipped(server):
    assert oodguard.flush(PATIENCE)
    return [(each["answer"], each["tags"]["oodguard.guard"]) for each in server.received("traces")]


@pytest.fixture
def hanging(server):
    """Answers no check until it is set."""
    released = threading.Event()
    server.respond = lambda path, body: (
        released.wait(PATIENCE) and judge(path, body) if path == "/v1/check" else None
    )
    yield released
    released.set()


def test_local_checks_and_fallbacks_use_the_stored_baseline(workspace):
    traffic.fit(workspace)
    usual = traffic.usual(1)[0].prompt
    ask = oodguard.watch(fallback=lambda question: "Sorry.", timeout=PATIENCE)(lambda question: "4")
    assert [ask(usual), ask(traffic.ODD)] == ["4", "Sorry."]
    assert [trace.tags["oodguard.guard"] for trace in traces()] == ["passed", "fallback"]
    # A new process has a model to load, which the default deadline allows for.
    cold = run_script(
        f"import oodguard; a = oodguard.check({traffic.ODD!r}); print(a.baseline, a.flagged)"
    )
    assert (cold.stdout, cold.stderr) == ("1 True\n", "")


@pytest.mark.parametrize("fail_open", [True, False])
def test_with_no_baseline_a_check_fails_as_told_and_says_so(fail_open, caplog):
    assessment = oodguard.check("Why?", fail_open=fail_open)
    assert (assessment.baseline, assessment.flagged) == (None, not fail_open)
    [reason] = assessment.reasons
    assert reason.code == "unchecked"
    assert "baseline fit" in reason.message
    assert "baseline fit" in caplog.text
    assert drops() == {"unchecked_no_baseline": 1}


def test_a_remote_check_sends_the_prompt_and_stores_nothing(server):
    server.respond = judge
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "odd"}]
    assert oodguard.check(chat, app="support", timeout=PATIENCE).flagged
    assert oodguard.flush(PATIENCE)
    [(_, _, body)] = server.requests
    assert body == {"app": "support", "prompt": "odd", "system": "Be brief."}


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        ((409, {"detail": "App 'default' has no baseline yet."}), "unchecked_no_baseline"),
        ((200, b"<html>"), "unchecked_unavailable"),
        ((None,), "unchecked_unavailable"),
        (401, "unchecked_unavailable"),
    ],
)
def test_a_bad_reply_fails_open_and_is_counted(server, response, reason):
    server.respond = lambda path, body: response if path == "/v1/check" else None
    assert not oodguard.check("odd", timeout=PATIENCE).flagged
    assert oodguard.flush(PATIENCE)
    assert summed(server.received("drops")) == {reason: 1}


def test_with_the_server_away_the_function_runs(monkeypatch):
    with Port() as away:
        monkeypatch.setenv("OODGUARD_URL", away.url)
        assert oodguard.watch(fallback=pytest.fail)(lambda question: "4")("odd") == "4"
        outbox.close_all()
    assert only_trace().tags == {"oodguard.guard": "failed_open"}


@pytest.mark.parametrize(
    ("fail_open", "expected"), [(True, ("4", "failed_open")), (False, ("Sorry.", "failed_closed"))]
)
def test_the_deadline_holds_against_a_server_that_hangs(server, hanging, fail_open, expected):
    watch = oodguard.watch(fallback=lambda question: "Sorry.", timeout=0.05, fail_open=fail_open)
    assert watch(lambda question: "4")("Why?") == expected[0]
    assert shipped(server) == [expected]
    assert summed(server.received("drops")) == {"unchecked_timeout": 1}


def test_the_long_first_wait_is_granted_once(server, hanging, monkeypatch):
    monkeypatch.setattr("oodguard._sdk.question.COLD_REMOTE_SECONDS", 0.05)
    monkeypatch.setattr("oodguard._sdk.question.WARM_SECONDS", 0.01)
    first, second = (oodguard.check("Why?").reasons[0].message for _ in range(2))
    assert ("0.05 s" in first, "0.01 s" in second) == (True, True)


def test_a_coroutine_waits_without_blocking_its_loop(server, hanging):
    @oodguard.watch(fallback=lambda question: "Sorry.", timeout=PATIENCE / 2)
    async def ask(question):
        return "4"

    async def main():
        asyncio.get_running_loop().call_later(0.01, hanging.set)
        return await ask("odd")

    assert asyncio.run(main()) == "Sorry."


def test_a_coroutine_has_the_deadline_too(server, hanging):
    @oodguard.watch(fallback=pytest.fail, timeout=0.05)
    async def ask(question):
        return "4"

    assert asyncio.run(ask("odd")) == "4"
    assert shipped(server) == [("4", "failed_open")]


async def apologise(question):
    return "Sorry."


async def apologise_slowly(question):
    yield "Sorry."


@pytest.mark.parametrize("fallback", [lambda q: "Sorry.", lambda q: (yield "Sorry.")])
def test_a_generator_falls_back_to_a_reply_or_a_stream(server, fallback):
    server.respond = judge
    ask = oodguard.watch(fallback=fallback, timeout=PATIENCE)(lambda question: (yield "4"))
    assert [*ask("usual"), *ask("odd")] == ["4", "Sorry."]
    assert shipped(server) == [("4", "passed"), ("Sorry.", "fallback")]


@pytest.mark.parametrize("fallback", [lambda q: "Sorry.", apologise, apologise_slowly])
def test_so_does_an_async_generator(server, fallback):
    server.respond = judge

    @oodguard.watch(fallback=fallback, timeout=PATIENCE)
    async def ask(question):
        yield "4"

    async def main():
        return [piece for question in ("usual", "odd") async for piece in ask(question)]

    assert asyncio.run(main()) == ["4", "Sorry."]


def test_a_call_that_is_sampled_out_is_still_guarded_and_masked(server):
    server.respond = judge
    options = {"sample": 0, "timeout": PATIENCE, "mask": lambda text: text.replace("secret", "*")}
    ask = oodguard.watch(fallback=lambda question: "Sorry.", **options)(lambda question: "4")
    assert ask("odd secret") == "Sorry."
    assert shipped(server) == []
    assert [body["prompt"] for _, _, body in server.requests] == ["odd *"]


def test_checks_work_in_a_forked_child_and_after_the_main_thread_has_ended(server):
    server.respond = judge
    done = run_script(
        f"""
        import os, threading, oodguard

        def check():
            print(oodguard.check("odd", timeout={PATIENCE}).flagged, flush=True)

        check()
        if os.fork() == 0:
            check()
            os._exit(0)
        os.wait()
        threading.Thread(target=lambda: threading.main_thread().join() or check()).start()
        """
    )
    assert done.stdout.split() == ["True"] * 3
