"""Follows what a watched function returned to the end of its reply, leaving it usable."""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from types import CoroutineType
from typing import Any

from oodguard._sdk.call import Call
from oodguard._sdk.safety import report
from oodguard._sdk.streams import is_stream, tap


def follow(call: Call, result: Any) -> Any:
    """Returns what the caller is to get: `result`, or a stand-in that sees a stream go by."""
    try:
        kind: type = type(result)
        return _follower(kind)(call, result)
    except Exception as error:
        report(error)
        return result


async def follow_awaited(call: Call, pending: Awaitable[Any]) -> Any:
    try:
        result = await pending
    except BaseException as error:
        call.raised(error)
        raise
    finally:
        call.remember(in_task=True)
    return follow(call, result)


@lru_cache(maxsize=256)
def _follower(kind: type) -> Callable[[Call, Any], Any]:
    if kind is CoroutineType:
        return follow_awaited
    if kind is dict:
        return _follow_dict
    if hasattr(kind, "add_done_callback"):
        return _follow_future
    return tap if is_stream(kind) else _follow_reply


def _follow_reply(call: Call, reply: Any) -> Any:
    call.returned(reply)
    return reply


def _follow_dict(call: Call, reply: dict[Any, Any]) -> Any:
    if "stream" in reply and is_stream(type(reply["stream"])):  # As Bedrock returns one.
        return reply | {"stream": tap(call, reply["stream"])}
    call.returned(reply)
    return reply


def _follow_future(call: Call, future: Any) -> Any:
    def when_done(_: object) -> None:
        if future.cancelled():
            call.abandoned()
        elif error := future.exception():
            call.raised(error)
        else:
            call.returned(future.result())

    future.add_done_callback(when_done)
    return future
