"""Where the disk goes with the process, its last calls arrive, and it ends as if unwatched."""

import signal

import pytest

from tests.sdk.support import ASK, PATIENCE, run_script

KILLED = -signal.SIGTERM
PATIENT = f"from oodguard._sdk import outbox; outbox._EXIT_SECONDS = {PATIENCE / 2}"
CALLS = "for n in range(50): ask(str(n))"
SIGTERM = "os.kill(os.getpid(), signal.SIGTERM)"
NUMBERS = sorted(map(str, range(50)))


@pytest.mark.parametrize("writable", [True, False])
def test_sigterm_delivers_every_call_and_still_kills(server, home, writable):
    if not writable:
        home.write_text("a file")
    goes_on = "print('went on', flush=True)"
    done = run_script(ASK, PATIENT, CALLS, SIGTERM, goes_on, code=KILLED)
    assert (server.prompts(), done.stdout) == (NUMBERS, "")


def test_calls_made_only_in_threads_and_a_stream_left_open(server):
    script = """
        import threading
        stream = oodguard.watch(lambda question: iter("abc"))
        def work():
            global kept
            next(kept := stream("open"))
            for n in range(50): ask(str(n))
        (thread := threading.Thread(target=work)).start(); thread.join()
        """
    run_script(ASK, PATIENT, script, SIGTERM, code=KILLED)
    assert server.prompts() == [*NUMBERS, "open"]


def test_a_signal_in_the_middle_of_a_write(server):
    script = f"""
        write = os.write
        os.write = lambda *arguments: {SIGTERM} or write(*arguments)
        ask("last")
        """
    run_script(ASK, PATIENT, CALLS, script, code=KILLED)
    assert server.prompts() == [*NUMBERS, "last"]


@pytest.mark.parametrize("first", [True, False])
def test_the_applications_own_handler_is_left_alone(server, first):
    handler = """
        def mine(*_):
            sys.exit(7)
        import signal, sys
        assert signal.signal(signal.SIGTERM, mine) is signal.SIG_DFL
        """
    setup = (handler, ASK) if first else (ASK, "ask('0')", handler)
    same = "assert signal.getsignal(signal.SIGTERM) is mine"
    run_script(*setup, PATIENT, CALLS, same, SIGTERM, code=7)
    assert sorted(set(server.prompts())) == NUMBERS


@pytest.mark.parametrize(
    "own",
    ["signal.signal(signal.SIGTERM, signal.SIG_IGN)", "faulthandler.register(signal.SIGTERM)"],
)
def test_a_signal_that_is_ignored_or_caught_in_c_still_is(server, own):
    run_script("import faulthandler, signal", own, ASK, CALLS, SIGTERM)


def test_under_uvicorn_which_raises_the_signal_again(server):
    script = f"""
        import asyncio, uvicorn
        def create():
            ask = oodguard.watch(lambda question: "an answer")
            async def app(scope, receive, send):
                await receive()
                asyncio.get_running_loop().call_later(0.05, lambda: {SIGTERM})
                await send({{"type": "lifespan.startup.complete"}})
                await receive()
                {CALLS}
                await send({{"type": "lifespan.shutdown.complete"}})
            return app
        uvicorn.run(create, factory=True, host="127.0.0.1", port=0, ws="none")
        """
    run_script("import os, signal, oodguard", PATIENT, script, code=KILLED)
    assert server.prompts() == NUMBERS


def test_forked_children_deliver_and_can_be_terminated_at_once(server, home):
    home.write_text("a file")
    script = f"""
        import multiprocessing, time
        fork = multiprocessing.get_context("fork")
        def work():
            {CALLS}
        (child := fork.Process(target=work)).start(); child.join()
        for _ in range(20):
            (child := fork.Process(target=time.sleep, args=(60,))).start()
            child.terminate(); child.join()
            assert child.exitcode == -signal.SIGTERM
        assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
        """
    run_script(ASK, PATIENT, script)
    assert server.prompts() == NUMBERS


def test_what_nothing_would_take_is_logged(server, home):
    home.write_text("a file")
    server.respond = lambda path, body: 503
    hurried = "from oodguard._sdk import outbox; outbox._EXIT_SECONDS = 0.05"
    done = run_script(ASK, hurried, CALLS, SIGTERM, code=KILLED)
    assert "50 that no disk or server would take" in done.stderr
