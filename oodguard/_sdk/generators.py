"""Watching generator functions."""

import sys
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Generator, Iterator
from functools import partial, update_wrapper
from inspect import isawaitable
from types import GeneratorType, MethodType
from typing import Any

from oodguard._sdk import scope
from oodguard._sdk.call import Call
from oodguard._sdk.streams import is_stream, pull_async, tap


class GeneratorFunction:
    """Passes `inspect` for the generator function that it wraps, but runs `start` when called.

    A real one would run nothing before the first chunk is asked for. By then the handler has
    often returned, and its `context` block has ended.
    """

    def __init__(self, function: Callable[..., Any], start: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.__start = start
        while isinstance(function, partial):
            function = function.func
        for name in ("__name__", "__code__", "__defaults__", "__kwdefaults__", "__globals__"):
            setattr(self, name, getattr(function, name, None))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__start(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        name: str = vars(self)["__qualname__"]
        return name

    def __repr__(self) -> str:
        return repr(vars(self)["__wrapped__"])


def relay(call: Call, choose: Callable[[], Any]) -> Generator[Any, Any, Any]:
    try:
        entered = scope.running.set(call)  # A fallback may be a watched function too.
        try:
            source = choose()
        finally:
            scope.running.reset(entered)
        if type(source) is not GeneratorType:
            return (yield from tap(call, iter(source if _has_chunks(source) else [source])))
        # As `yield from` a stand-in does, at half the cost for each chunk.
        call.source = call.source or GeneratorType
        step, given = source.send, None
        while True:
            entered = scope.running.set(call)
            try:
                chunk = step(given)
            except StopIteration as stop:
                call.stream_ended()
                return stop.value
            finally:
                scope.running.reset(entered)
            call.add_chunk(chunk)
            try:
                given, step = (yield chunk), source.send
            except GeneratorExit:
                call.abandoned()
                source.close()
                raise
            except BaseException as error:
                given, step = error, source.throw
    except BaseException as error:
        call.raised(error)
        raise


async def relay_async(call: Call, choose: Callable[[], Awaitable[Any]]) -> AsyncGenerator[Any, Any]:
    try:
        entered = scope.running.set(call)
        try:
            source = await choose()
            if isawaitable(source):
                source = await source
        finally:
            scope.leave(entered)
        if not isinstance(source, AsyncGenerator):
            source = _as_async_generator(source)
        step = _first_step(source)
        while True:
            try:
                chunk = await pull_async(call, step)
            except StopAsyncIteration:
                return
            try:
                sent = yield chunk
            except GeneratorExit:
                call.abandoned()
                await source.aclose()
                raise
            except BaseException as error:
                step = source.athrow(error)
            else:
                step = source.asend(sent)
    except BaseException as error:
        call.raised(error)
        raise


def _first_step(source: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    # Hidden from the event loop, which would close it at the same time as its relay does.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return source.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


async def _as_async_generator(source: Any) -> AsyncGenerator[Any, Any]:
    if isinstance(source, AsyncIterable):
        async for chunk in source:
            yield chunk
    else:
        for chunk in source if _has_chunks(source) else [source]:
            yield chunk


def _has_chunks(source: object) -> bool:
    """A fallback may give one whole reply, which is then the only chunk."""
    return isinstance(source, list | tuple | Iterator) or is_stream(type(source))
