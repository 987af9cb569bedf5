"""Follows what a watched function returned to the end of its reply, leaving it usable."""

import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, contextmanager
from functools import lru_cache
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from oodguard._sdk import scope
from oodguard._sdk.agents import agent_follower
from oodguard._sdk.call import Call
from oodguard._sdk.responses import is_response
from oodguard._sdk.safety import report
from oodguard._sdk.streams import abandon_with, is_stream, tap, tap_body
from oodguard._trace.payloads.tuples import MOST_MEMBERS, has_text

_DECORATORS: tuple[Any, ...] = (contextmanager, asynccontextmanager)
_MANAGERS = tuple(type(decorate(lambda: None)()) for decorate in _DECORATORS)
"""The classes of what those return, which have no public names."""
_OWN_CODE = frozenset({GeneratorType, AsyncGeneratorType, CoroutineType})

follows_all = False
"""Once a client is wrapped, a library's code can make calls inside a watched one too."""


def follow(call: Call, result: Any) -> Any:
    """Returns what the caller is to get: `result`, or a stand-in that sees a stream go by."""
    try:
        kind: type = type(result)
        # Only the application's own code can make calls inside one that is not recorded.
        if not (call.began or kind in _OWN_CODE or follows_all):
            return _follow_reply(call, result)
        return _follower(kind)(call, result)
    except Exception as error:
        report(error)
        return result


async def follow_awaited(call: Call, pending: Awaitable[Any]) -> Any:
    entered = scope.running.set(call)
    try:
        return follow(call, await pending)
    except BaseException as error:
        call.raised(error)
        raise
    finally:
        if not call.encloses_caller:
            scope.leave(entered)
        scope.remember(call.id, call.app, in_task=True)


@lru_cache(maxsize=256)
def _follower(kind: type) -> Callable[[Call, Any], Any]:
    if kind is CoroutineType:
        return _follow_coroutine
    if kind is dict:
        return _follow_dict
    if kind is tuple:
        return _follow_tuple
    if is_response(kind):
        return _follow_response
    if follower := agent_follower(kind):
        return follower
    if issubclass(kind, _MANAGERS):
        return _follow_manager
    # Neither module is imported for this: until it has been, there is no such future.
    futures = (sys.modules.get(name) for name in ("asyncio", "concurrent.futures"))
    if any(module and issubclass(kind, module.Future) for module in futures):
        return _follow_future
    return tap if is_stream(kind) else _follow_reply


def _follow_reply(call: Call, reply: Any) -> Any:
    call.returned(reply)
    return reply


def _follow_response(call: Call, response: Any) -> Any:
    if not tap_body(call, response):
        call.returned(response)
    return response


def _follow_dict(call: Call, reply: dict[Any, Any]) -> Any:
    from_aws = "ResponseMetadata" in reply  # Each of boto3's operations has its own name for it.
    for name in reply if from_aws else ("stream",) if "stream" in reply else ():
        kind: type = type(reply[name])
        if is_stream(kind) or kind.__name__ in ("EventStream", "AioEventStream"):
            reply[name] = tap(call, reply[name])
            return reply
        if is_response(kind) and tap_body(call, reply[name]):
            return reply
    call.returned(reply)
    return reply


def _follow_tuple(call: Call, members: tuple[Any, ...]) -> Any:
    """Such as a view's `response, 200`, or `tokens, sources`."""
    for at, member in enumerate(members[:MOST_MEMBERS]):
        kind: type = type(member)
        if is_response(kind) and tap_body(call, member):
            return members
        if _follower(kind) is tap and not (at and has_text(members[:at])):
            return (*members[:at], tap(call, member), *members[at + 1 :])
    call.returned(members)
    return members


def _follow_future(call: Call, future: Any) -> Any:
    def when_done(_: object) -> None:
        if future.cancelled():
            call.abandoned()
        # The public `exception()` would stop asyncio from logging one that nobody else asks for.
        elif (error := future._exception) is not None:
            call.raised(error)
        else:
            call.returned(future.result())

    future.add_done_callback(when_done)
    return future


def _follow_coroutine(call: Call, coroutine: Any) -> Any:
    followed: Any = follow_awaited(call, _Owned(coroutine))
    followed.__name__, followed.__qualname__ = coroutine.__name__, coroutine.__qualname__
    return followed


class _Owned:
    """A coroutine that is closed with its follower, so that it is not said to be never awaited."""

    __slots__ = ("_coroutine",)

    def __init__(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._coroutine = coroutine

    def __await__(self) -> Any:
        return self._coroutine.__await__()

    def __del__(self) -> None:
        self._coroutine.close()


def _follow_manager(call: Call, manager: Any) -> Any:
    # A wrapper would not be the very object, so its generator is swapped, for which there is no
    # public way. It lets go of its arguments on being entered.
    manager.gen = _ManagersGenerator(call, manager.gen, entered=not hasattr(manager, "args"))
    abandon_with(manager.gen, call)
    return manager


class _ManagersGenerator:
    """What `@contextmanager` drives: one step to enter the block, and another to leave it."""

    def __init__(self, call: Call, generator: Any, *, entered: bool) -> None:
        self._call, self._generator, self._entered = call, generator, entered

    def __next__(self) -> Any:
        if self._entered:
            self._call.abandoned()
            return next(self._generator)
        self._entered = True
        entered = scope.running.set(self._call)
        try:
            return follow(self._call, next(self._generator))
        except BaseException as error:
            self._call.raised(error)
            raise
        finally:
            scope.running.reset(entered)

    def __anext__(self) -> Any:
        if self._entered:
            self._call.abandoned()
            return anext(self._generator)
        self._entered = True
        return follow_awaited(self._call, anext(self._generator))

    def __reduce__(self) -> Any:
        raise TypeError(f"cannot pickle {type(self._generator).__name__!r} object")

    def __getattr__(self, name: str) -> Any:
        if name in ("throw", "athrow"):
            self._call.abandoned()
        return getattr(self._generator, name)
