"""A Python function as a target."""

import asyncio
import hashlib
import importlib
import inspect
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from oodguard._core.settings.probes import TargetSettings
from oodguard._evals.targets import chat
from oodguard._evals.targets.calls import TargetCall
from oodguard._evals.targets.target import AttemptError, error_for_status
from oodguard._review.rules.sessions import transcript
from oodguard._sdk import scope
from oodguard._trace.errors import InputError
from oodguard._trace.payloads.fields import dig, fields_of
from oodguard._trace.payloads.reply import Reply, read_reply
from oodguard._trace.payloads.stream import ReplyStream

# Of decorators. More than anyone stacks, and an end to one that wraps itself.
_MOST_LAYERS = 50


class FunctionTarget:
    """Calls `function(prompt)`, with each other part of the call that it has a parameter for."""

    def __init__(self, settings: TargetSettings) -> None:
        self._settings = settings
        self._function = _load(str(settings.function))
        self._parameters = _parameters(self._function)
        self.identity = f"{settings.function} {settings.model} {_source_digest(self._function)}"
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def lacks(self, call: TargetCall) -> str | None:
        # A function may well bring its own tools, which matters only if it must call one.
        if call.needs_tools and "tools" not in self._parameters:
            return "its answer is a tool call, and the function has no parameter `tools`"
        return None

    def ask(self, call: TargetCall) -> Reply:
        # A function cannot be interrupted, so one that overruns is left behind in its thread.
        result: Future[Reply] = Future()
        threading.Thread(target=self._run, args=(call, result), daemon=True).start()
        if not wait([result], self._settings.timeout_seconds).done:
            raise AttemptError("unavailable", "the function did not return in time", "unknown")
        return result.result()

    def close(self) -> None:
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _run(self, call: TargetCall, result: Future[Reply]) -> None:
        scope.probing.set(True)  # For this thread, and the task that it may start.
        try:
            value = self._call(call)
            if inspect.isawaitable(value) or inspect.isasyncgen(value):
                value = asyncio.run_coroutine_threadsafe(_resolve(value), self._own_loop()).result()
            result.set_result(self._read(value))
        except AttemptError as error:
            result.set_exception(error)
        except BaseException as error:
            result.set_exception(_error_for(error))

    def _call(self, call: TargetCall) -> Any:
        takes, prompt = self._parameters, call.prompt
        parts = {
            "messages": chat.openai_messages(call),
            "tools": chat.openai_tools(call) or None,
            "passages": [*call.passages] or None,
            "system": call.system if "passages" in takes else chat.system_of(call),
            "reasoning": call.reasoning,
        }
        if (call.before or call.after) and "messages" not in takes:
            prompt = transcript(chat.turns(replace(call, reasoning=None)), most=None)
        if parts["system"] and "system" not in takes:
            prompt = f"{parts['system']}\n\n{prompt}"
        if call.reasoning is not None and "reasoning" not in takes:
            prompt = "\n\n".join(filter(None, (prompt, call.reasoning, chat.ANSWER_NOW)))
        given = {k: v for k, v in parts.items() if k in takes and (v is not None or takes[k])}
        return self._function(prompt, **given)

    def _read(self, value: object) -> Reply:
        if isinstance(value, Iterator):
            stream = ReplyStream()
            for chunk in value:
                stream.add(chunk)
            reply = stream.reply(self._settings.model)
        else:
            try:
                reply = read_reply(value, self._settings.model)
            except ValueError as error:
                raise AttemptError("refused", str(error), "unknown") from None
        if reply.status != "ok" or (
            reply.answer is None and not (reply.finish_reason or reply.tool_calls)
        ):
            raise AttemptError("refused", "the function returned no reply", "unknown")
        return reply

    def _own_loop(self) -> asyncio.AbstractEventLoop:
        """One for all calls, because an async client is tied to the loop that first used it."""
        with self._lock:
            if not self._loop:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_serve, args=(self._loop,), daemon=True).start()
            return self._loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()


async def _resolve(value: Any) -> object:
    value = await value if isinstance(value, Awaitable) else value
    return iter([chunk async for chunk in value]) if hasattr(value, "__aiter__") else value


def _load(name: str) -> Callable[..., Any]:
    module, _, attributes = name.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found: Any = reduce(getattr, attributes.split("."), importlib.import_module(module))
    except Exception as error:
        raise InputError(
            f"Cannot load {name}: {type(error).__name__}: {error}. "
            "Name a function in the current folder or on PYTHONPATH, as module:function."
        ) from None
    if not callable(found):
        raise InputError(f"{name} is not a function.")
    if _is_watched(found):
        raise InputError(
            f"{name} is watched by oodguard, so it serves real users and may have side effects. "
            "Write a function that only calls the model, and name that."
        )
    function: Callable[..., Any] = found
    return function


def _is_watched(function: object) -> bool:
    """Looks beneath other decorators, partials and methods for a wrapper that `watch` made."""
    for _ in range(_MOST_LAYERS):
        # `functools.wraps` copies a function's name and module, but not its globals.
        home = function.__globals__.get("__name__") if inspect.isfunction(function) else None
        if (home or type(function).__module__).startswith("oodguard._sdk."):
            return True
        if isinstance(function, partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif callable(function) and not inspect.isroutine(function):
            function = type(function).__call__
        else:
            break
    return False


def _parameters(function: Callable[..., Any]) -> dict[str, bool]:
    """Whether each is required. The first is left out: whatever its name, it takes the prompt."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}
    return {name: each.default is each.empty for name, each in [*parameters.items()][1:]}


def _source_digest(function: Callable[..., Any]) -> str:
    """Editing the function's file sets its cached replies aside."""
    with suppress(TypeError, OSError):
        source = Path(inspect.getfile(inspect.getmodule(function) or function)).read_bytes()
        return hashlib.blake2b(source, digest_size=8).hexdigest()
    return ""


def _error_for(error: BaseException) -> AttemptError:
    # The exception's own words are left out: they may quote a key.
    place = traceback.extract_tb(error.__traceback__)[-1]
    message = f"{type(error).__name__} at {Path(place.filename).name}, line {place.lineno}"
    response = getattr(error, "response", None)
    statuses = (
        getattr(error, "status_code", None),  # OpenAI, Anthropic, Ollama
        getattr(error, "code", None),  # Google, urllib
        getattr(response, "status_code", None),  # httpx, requests
        dig(fields_of(response), "ResponseMetadata", "HTTPStatusCode"),  # Bedrock
    )
    for status in statuses:
        if isinstance(status, int) and 400 <= status < 600:
            return error_for_status(status, message, fields_of(getattr(response, "headers", None)))
    passing = any(word in type(error).__name__ for word in ("Timeout", "Connect"))
    return AttemptError("unavailable" if passing else "refused", message, "unknown")
