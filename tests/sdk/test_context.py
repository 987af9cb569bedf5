"""A `context` block around a `yield` holds for its generator, and for nobody else."""

import asyncio
import contextlib
import gc
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

import oodguard
from oodguard._sdk import blocks
from tests.sdk.support import traces

ask = oodguard.watch(lambda question: "a")


@oodguard.watch
async def ask_later(question):
    return "a"


@pytest.fixture(autouse=True)
def _nothing_is_left_open():
    yield
    assert not blocks._in_generators


def users():
    return {trace.prompt: trace.user for trace in traces()}


def turn(user):
    with oodguard.context(user=user):
        yield
        ask(user)
        with oodguard.context(session="inner"):
            yield
            ask(f"{user}, nested")
    yield
    ask(f"after {user}")


def test_two_generators_in_turns_and_their_reader_each_have_their_own():
    with oodguard.context(user="reader", tags={"plan": "pro"}):
        for step, _ in enumerate(zip(turn("ann"), turn("bo"), strict=True)):
            ask(f"step {step}")
    ask("outside")
    assert users() == {
        **dict.fromkeys(["ann", "ann, nested"], "ann"),
        **dict.fromkeys(["bo", "bo, nested"], "bo"),
        **dict.fromkeys(["step 0", "step 1", "step 2", "after ann", "after bo"], "reader"),
        "outside": None,
    }
    assert {trace.prompt for trace in traces() if trace.session} == {"ann, nested", "bo, nested"}
    assert [trace.prompt for trace in traces() if not trace.tags] == ["outside"]


def test_each_step_may_run_in_another_threads_copy_of_the_context():
    steps = turn("ann")
    for _ in range(4):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(copy_context().run, next, steps, None).result()
    assert users() == {"ann": "ann", "ann, nested": "ann", "after ann": None}


def test_one_that_is_left_open_gives_nothing_to_later_requests_and_takes_nothing():
    steps = turn("ann")
    next(steps)
    ask("next")
    asyncio.run(ask_later("in a loop"))
    with oodguard.context(user="bo"):
        steps.close()
        ask("during its close")
    ask("last")
    assert users() == {"next": None, "in a loop": None, "during its close": "bo", "last": None}


async def async_turn(user):
    with oodguard.context(user=user):
        yield
        await asyncio.gather(
            ask_later(f"{user}'s task"), asyncio.to_thread(ask, f"{user}'s thread")
        )
        yield ask(user)


def test_an_async_generator_hands_it_to_its_own_tasks_only():
    async def main():
        async for _ in async_turn("ann"):
            await ask_later("reader")
        async for _ in async_turn("bo"):
            break
        await asyncio.sleep(0.01)
        await asyncio.create_task(ask_later("later"))

    asyncio.run(main())
    ours = dict.fromkeys(["ann", "ann's task", "ann's thread"], "ann")
    assert users() == ours | {"reader": None, "later": None}


def test_a_task_that_either_of_two_may_have_started_has_no_user():
    async def main():
        both = async_turn("ann"), async_turn("bo")
        for steps in both * 3:
            await anext(steps, None)

    asyncio.run(main())
    assert {prompt: user for prompt, user in users().items() if user} == {"ann": "ann", "bo": "bo"}


def test_a_task_keeps_a_block_that_it_outlives():
    async def steps():
        with oodguard.context(user="ann"):
            task = asyncio.create_task(ask_later("task"))
        yield await task

    async def main():
        return [each async for each in steps()]

    asyncio.run(main())
    assert users() == {"task": "ann"}


def test_a_loop_that_a_generator_runs_keeps_its_other_tasks_apart():
    loop = asyncio.new_event_loop()
    with oodguard.context(user="bo"):
        loop.create_task(ask_later("waiting"))  # noqa: RUF006

    def steps():
        with oodguard.context(user="ann"):
            yield loop.run_until_complete(ask_later("ours"))

    list(steps())
    loop.close()
    assert users() == {"waiting": "bo", "ours": "ann"}


def test_a_worker_does_not_collect_the_blocks_that_it_leaves():
    async def main():
        for _ in range(50):
            async for _ in async_turn("ann"):
                break
            await asyncio.sleep(0.001)
        gc.collect()
        return sum(type(each) is blocks.Block for each in gc.get_objects())

    assert asyncio.run(main()) < 25


@contextlib.contextmanager
def signed_in(user):
    with oodguard.context(user=user):
        yield


@contextlib.asynccontextmanager
async def signed_in_later(user):
    with signed_in(user):
        yield


def test_a_context_manager_of_ones_own_gives_it_to_its_user():
    def steps():
        with contextlib.ExitStack() as stack:
            stack.enter_context(signed_in("cy"))
            yield
            ask("generator")

    async def main():
        async with signed_in_later("bo"):
            await asyncio.create_task(ask_later("async"))

    with signed_in("ann"):
        ask("plain")
    asyncio.run(main())
    for _ in steps():
        ask("reader")
    assert users() == {"plain": "ann", "async": "bo", "generator": "cy", "reader": None}
