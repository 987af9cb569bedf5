import asyncio
import gc
import inspect
from contextlib import contextmanager

import pytest

import oodguard
from tests.sdk.support import ASK, drops, only_trace, run_script, traces

PIECES = ["<thi", "nk>2 + 2</th", "ink>", "4"]


def pieces(question):
    yield from PIECES


async def async_pieces(question):
    for piece in PIECES:
        yield piece


# A generator function, and a function that returns a generator.
either_way = pytest.mark.parametrize(
    "watch", [oodguard.watch, lambda function: oodguard.watch(lambda question: function(question))]
)


@either_way
def test_a_stream_read_after_its_handler_returned_is_one_trace(watch):
    with oodguard.context(session="s1"):
        stream = watch(pieces)("Sum?")
    trace_id = oodguard.last_trace_id()
    assert inspect.isgenerator(stream)
    assert traces() == []
    assert list(stream) == PIECES
    del stream
    trace = only_trace()
    assert (trace.id, trace.session, trace.status) == (trace_id, "s1", "ok")
    assert (trace.reasoning, trace.answer) == ("2 + 2", "4")


@either_way
def test_concurrent_streams_never_mix(watch):
    spell = watch(lambda question: (yield from question))
    list(zip(spell("abc"), spell("xyz"), strict=True))
    assert [(trace.prompt, trace.answer) for trace in traces()] == [("abc",) * 2, ("xyz",) * 2]


@either_way
def test_send_throw_and_the_return_value(watch):
    def talks(question):
        try:
            yield (yield "a")
        except KeyError:
            yield "c"
        return "done"

    stream = watch(talks)("Why?")
    assert [next(stream), stream.send("b"), stream.throw(KeyError())] == ["a", "b", "c"]
    with pytest.raises(StopIteration, match="done"):
        next(stream)
    assert (only_trace().answer, only_trace().status) == ("abc", "ok")


@either_way
def test_asend_athrow_and_aclose(watch):
    cleaned = []

    async def talks(question):
        try:
            yield (yield "a")
        except KeyError:
            yield "c"
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def main():
        stream = watch(talks)("Why?")
        said = [await anext(stream), await stream.asend("b"), await stream.athrow(KeyError())]
        await stream.aclose()
        return said, list(cleaned)

    assert asyncio.run(main()) == (["a", "b", "c"], [True])
    assert (only_trace().answer, only_trace().status) == ("abc", "aborted")


@either_way
def test_an_async_stream_read_to_its_end(watch):
    async def main():
        return [piece async for piece in watch(async_pieces)("Sum?")]

    assert asyncio.run(main()) == PIECES
    assert (only_trace().answer, only_trace().status) == ("4", "ok")


def test_an_async_generator_left_open_is_closed_once_with_its_loop(caplog):
    cleaned, kept = [], []

    @oodguard.watch
    async def talks(question):
        try:
            yield "a"
        finally:
            await asyncio.sleep(0.001)
            cleaned.append(True)

    async def main():
        kept.append(talks("Why?"))
        await anext(kept[0])

    asyncio.run(main())
    assert (cleaned, only_trace().status, caplog.text) == ([True], "aborted", "")


@either_way
@pytest.mark.parametrize("read", [0, 1])
def test_an_abandoned_stream_is_kept_as_aborted(watch, read):
    stream = watch(lambda question: (yield from "abc"))("Why?")
    for _ in range(read):
        next(stream)
    del stream
    assert (only_trace().status, only_trace().answer) == ("aborted", "a" if read else None)


@either_way
def test_a_stream_that_fails_keeps_what_came(watch):
    def breaks(question):
        yield "half"
        raise ConnectionError

    with pytest.raises(ConnectionError):
        list(watch(breaks)("Why?"))
    trace = only_trace()
    assert (trace.status, trace.answer) == ("failed", "half")
    assert trace.tags == {"oodguard.error": "ConnectionError"}


def test_wrong_arguments_to_a_generator_raise_at_the_call():
    with pytest.raises(TypeError):
        oodguard.watch(pieces)()


def test_a_stream_open_at_exit_is_aborted_once_even_after_a_fork():
    run_script(
        ASK,
        """
        stream = oodguard.watch(lambda question: iter("abc"))("Why?")
        next(stream)
        if os.fork():
            os.wait()
        """,
    )
    assert (only_trace().status, only_trace().answer) == ("aborted", "a")


def test_a_stream_collected_during_another_write_does_not_deadlock(monkeypatch):
    from oodguard._sdk import segments

    streams = [oodguard.watch(pieces)("collected")]
    start = segments.start_segment
    monkeypatch.setattr(
        segments, "start_segment", lambda *a, **k: streams.clear() or start(*a, **k)
    )
    oodguard.watch(lambda question: "a")("written")
    assert [trace.prompt for trace in traces()] == ["written", "collected"]


def test_a_stand_in_has_the_attributes_of_its_stream_and_no_others():
    class EventStream:
        label = "old"

        def __iter__(self):
            yield {"contentBlockDelta": {"delta": {"text": "4"}, "contentBlockIndex": 0}}

    real = EventStream()
    stream = oodguard.watch(lambda question: {"stream": real})("Sum?")["stream"]
    stream.label = "new"
    assert isinstance(stream, EventStream)
    assert real.label == stream.label == "new"
    assert not any(hasattr(stream, name) for name in ("close", "__aiter__", "__enter__"))
    chunks = iter(stream)
    del stream
    gc.collect()
    assert len(list(chunks)) == 1
    assert (only_trace().answer, only_trace().status) == ("4", "ok")


def test_any_context_manager_that_gives_a_stream():
    @oodguard.watch
    @contextmanager
    def opened(question):
        yield pieces(question)

    with opened("Sum?") as stream:
        assert list(stream) == PIECES
    assert (only_trace().answer, only_trace().status) == ("4", "ok")


def test_a_stream_of_sound_is_recorded_without_its_bytes():
    sound = [b"ID3\x04", b"looks like text"]
    assert list(oodguard.watch(lambda question: iter(sound))("Say it.")) == sound
    assert (only_trace().answer, only_trace().status) == (None, "ok")


@pytest.mark.parametrize("limit", ["_MOST_CHUNKS", "_MOST_STREAMED"])
def test_an_endless_stream_is_let_go(monkeypatch, limit):
    monkeypatch.setattr(f"oodguard._sdk.call.{limit}", 3)
    assert list(oodguard.watch(pieces)("Sum?")) == PIECES
    assert (traces(), drops()) == ([], {"too_large": 1})
