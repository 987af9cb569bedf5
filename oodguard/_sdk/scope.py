"""What the caller says about its calls, which call it is inside, and which was its last."""

import json
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar, Token
from itertools import count
from types import MappingProxyType
from typing import Any

from oodguard._sdk.blocks import Block
from oodguard._sdk.blocks import stated as stated
from oodguard._sdk.safety import shielded
from oodguard._trace.payloads.passages import read_passages

NOTHING: Mapping[str, Any] = MappingProxyType({})
running: ContextVar[Any] = ContextVar("oodguard_running", default=None)
"""The Call whose function this code runs in. A generator's is set for each step."""
probing: ContextVar[bool] = ContextVar("oodguard_probing", default=False)
"""Set while a probe's target runs. Its calls are oodguard's own, and no traffic."""


@contextmanager
def context(
    *,
    session: object = None,
    user: object = None,
    tags: Mapping[str, object] | None = None,
    mode: str | None = None,
    persona: str | None = None,
    context: str | Mapping[str, object] | None = None,
    passages: object = None,
) -> Iterator[None]:
    """Adds these fields to every watched call that starts inside the block.

    Blocks nest: inner values win, and tags are merged. `context` is what is known of the user.
    `passages` is what was retrieved for the model: a list of texts or documents.
    """
    outer = stated()
    given = {"session": session, "user": user, "mode": mode, "persona": persona}
    block = Block(_merged(outer, given, tags, context, passages) or outer)
    block.enter(sys._getframe())
    try:
        yield
    finally:
        block.leave()


@shielded
def _merged(
    outer: Mapping[str, Any],
    given: Mapping[str, object],
    tags: Mapping[str, object] | None,
    about_user: object,
    passages: object,
) -> dict[str, Any]:
    fields = {**outer, **{name: str(value) for name, value in given.items() if value is not None}}
    if tags:
        fields["tags"] = outer.get("tags", {}) | {str(k): str(v) for k, v in tags.items()}
    if isinstance(about_user, Mapping):
        about_user = json.dumps(dict(about_user), ensure_ascii=False, default=str)
    if about_user is not None:
        fields["context"] = str(about_user)
    if passages is not None:
        fields["passages"] = read_passages(passages)
        if call := next(running_calls(), None):  # Which may be about to ask the model itself.
            call.retrieved = fields["passages"]
    return fields


def running_calls() -> Iterator[Any]:
    """The watched calls that this code is inside, innermost first.

    One that has ended is left out: a worker that a call happened to start is no part of that call.
    """
    call = running.get()
    while call:
        if not call.ended:
            yield call
        call = call.outer


def leave(entered: Token[Any]) -> None:
    """For a coroutine, which may be closed from another Context if it is collected."""
    with suppress(ValueError):
        running.reset(entered)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: running.set(None))


LastCall = tuple[int, str | None, str | None]
"""Its place in the order of calls, its trace's id and its app."""

_NO_CALL: LastCall = (0, None, None)
_order = count(1)
_last: ContextVar[LastCall] = ContextVar("oodguard_last", default=_NO_CALL)
# A task's context variables end with it, yet `asyncio.run(ask(...))` should leave its id behind.
_last_in_a_task = threading.local()


def remember(trace_id: str | None, app: str | None, in_task: bool = False) -> None:
    last = (next(_order), trace_id, app)
    _last.set(last)
    if in_task:
        _last_in_a_task.call = last


def last_call() -> LastCall:
    if in_event_loop():
        return _last.get()
    return max(_last.get(), getattr(_last_in_a_task, "call", _NO_CALL))


def last_trace_id() -> str | None:
    """The id of the last watched call in this thread or task. None if that was not recorded."""
    return last_call()[1]


def in_event_loop() -> bool:
    try:
        sys.modules["asyncio"].get_running_loop()
    except (KeyError, AttributeError, RuntimeError):
        return False
    return True
