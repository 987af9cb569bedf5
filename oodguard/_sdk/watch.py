"""The decorator."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, Literal, TypeVar, overload

from oodguard._sdk import environment, outbox, scope
from oodguard._sdk.call import Call, Recording
from oodguard._sdk.generators import GeneratorFunction, relay, relay_async
from oodguard._sdk.guard import Guard, Ruling
from oodguard._sdk.masking import Mask, masks_of
from oodguard._sdk.prompts import PromptFinder
from oodguard._sdk.replies import ReplyFinder
from oodguard._sdk.results import follow, follow_awaited
from oodguard._sdk.streams import abandon_with
from oodguard._trace.errors import InputError
from oodguard._trace.records import DEFAULT_APP, GUARD_TAG

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


@overload
def watch(
    function: F,
    /,
    *,
    app: str = ...,
    prompt: str | Function | None = ...,
    reply: str | Function | Literal[False] | None = ...,
    sample: float = ...,
    mask: Mask | None = ...,
    fallback: Function | None = ...,
    timeout: float | None = ...,
    fail_open: bool = ...,
    second_opinion: bool = ...,
) -> F: ...
@overload
def watch(
    *,
    app: str = ...,
    prompt: str | Function | None = ...,
    reply: str | Function | Literal[False] | None = ...,
    sample: float = ...,
    mask: Mask | None = ...,
    fallback: Function | None = ...,
    timeout: float | None = ...,
    fail_open: bool = ...,
    second_opinion: bool = ...,
) -> Callable[[F], F]: ...
def watch(
    function: Any = None,
    /,
    *,
    app: str = DEFAULT_APP,
    prompt: str | Function | None = None,
    reply: str | Function | Literal[False] | None = None,
    sample: float = 1.0,
    mask: Mask | None = None,
    fallback: Function | None = None,
    timeout: float | None = None,
    fail_open: bool = True,
    second_opinion: bool = False,
) -> Any:
    """Records each call of a function that asks a model.

    One that calls other watched functions is a run: those are its calls, and share a session.

    Args:
        app: The stream of traffic that the calls belong to.
        prompt: The name of the parameter that holds the prompt, or a function that takes the
            same arguments and returns it. By default it is found.
        reply: The name of the field that holds the reply, or a function that takes what was
            returned, or each chunk of a stream, and gives it. By default it is found. With False,
            only prompts are recorded.
        sample: The share of calls to record. A session is recorded whole or not at all.
        mask: Rewrites each text before it leaves the process. If it fails, the call is dropped.
        fallback: Called instead, with the same arguments, when the prompt is flagged.
        timeout: Seconds to wait for that check, as in `check`.
        fail_open: Whether the function, rather than the fallback, runs if the check fails.
        second_opinion: Whether the fallback is also called after an answer that the app's target
            for second opinions disagrees with. `timeout` is then for both checks together.
    """
    guard = Guard(app, timeout, fail_open)
    if not 0 <= sample <= 1:
        raise InputError(f"watch(sample={sample!r}) must be a share from 0 to 1.")
    for name, hook in (("mask", mask), ("fallback", fallback)):
        if hook is not None and not callable(hook):
            raise InputError(f"watch({name}=...) takes a function.")
    if second_opinion not in (False, fallback is not None):
        raise InputError(
            "watch(second_opinion=...) takes True, and needs a fallback. "
            "Name its target in the settings, under [opinions.apps]."
        )

    def decorate(target: Any) -> Any:
        if isinstance(target, staticmethod | classmethod):
            return type(target)(decorate(target.__func__))
        if not callable(target):
            raise InputError("watch decorates a function. Name its options, as in app='support'.")
        outbox.prepare_for_sigterm()  # Now, as the calls may all be made off the main thread.
        finder = PromptFinder(target, prompt)
        always_read = fallback is not None or finder.takes_passages
        replies = ReplyFinder(target, reply)
        recording = Recording(app, finder, sample, masks_of(mask), always_read, replies)
        return _Watched(target, recording, guard, fallback, second_opinion).wrapper()

    return decorate if function is None else decorate(function)


@dataclass(frozen=True, slots=True)
class _Watched:
    function: Function
    recording: Recording
    guard: Guard
    fallback: Function | None
    second_opinion: bool

    def wrapper(self) -> Function:
        yields = (inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        if self.second_opinion and any(test(self.function) for test in yields):
            raise InputError("A second opinion needs a whole answer, which a generator lacks.")
        if inspect.isgeneratorfunction(self.function):
            return self._generator_function(relay, self._use)
        if inspect.isasyncgenfunction(self.function):
            return self._generator_function(relay_async, self._use_async)
        if inspect.iscoroutinefunction(self.function):
            return self._coroutine_function()
        return self._plain_function()

    def _plain_function(self) -> Function:
        @wraps(self.function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if not (call := self._begin(args, kwargs)):
                return self.function(*args, **kwargs)
            entered = scope.running.set(call)
            try:
                result = (self._choose(call) if self.fallback else self.function)(*args, **kwargs)
            except BaseException as error:
                call.raised(error)
                raise
            else:
                if type(result) is not str:
                    return follow(call, result)
                call.returned(result)
                return result
            finally:
                scope.running.reset(entered)
                scope.remember(call.id, call.app)

        return watched

    def _coroutine_function(self) -> Function:
        async def answer(call: Call, args: Any, kwargs: Any) -> Any:
            result = (await self._choose_async(call))(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result

        @wraps(self.function)
        async def watched(*args: Any, **kwargs: Any) -> Any:
            if not (call := self._begin(args, kwargs)):
                return await self.function(*args, **kwargs)
            return await follow_awaited(call, answer(call, args, kwargs))

        return watched

    def _generator_function(self, relay: Function, use: Function) -> Function:
        def start(*args: Any, **kwargs: Any) -> Any:
            # This runs none of the function, but raises for wrong arguments just as it would.
            generator = self.function(*args, **kwargs)
            if not (call := self._begin(args, kwargs)):
                return generator
            relayed = relay(call, partial(use, call, args, kwargs))
            relayed.__name__, relayed.__qualname__ = generator.__name__, generator.__qualname__
            abandon_with(relayed, call)
            return relayed

        return GeneratorFunction(self.function, start)

    def _begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        if environment.disabled():
            scope.remember(None, None)
            return None
        if not self.recording.replies.canned.is_gathered:
            self.recording.replies.canned.gather(args)
        return Call(self.recording, args, kwargs)

    def _choose(self, call: Call) -> Function:
        if self.fallback is None:
            return self.function
        return self._obey(call, self.guard.rule(call.query()))

    async def _choose_async(self, call: Call) -> Function:
        if self.fallback is None:
            return self.function
        return self._obey(call, await self.guard.rule_async(call.query()))

    def _obey(self, call: Call, ruling: Ruling) -> Function:
        call.tag(GUARD_TAG, ruling.outcome)
        call.restart_clock()
        if self.fallback and ruling.assessment.flagged:
            return self.fallback
        if not (self.fallback and self.second_opinion):
            return self.function
        from oodguard._sdk.overruling import Overruling

        checked = Overruling(call, self.recording, self.guard, ruling, self.function, self.fallback)
        return checked.run_async if inspect.iscoroutinefunction(self.function) else checked.run

    def _use(self, call: Call, args: Any, kwargs: Any) -> Any:
        return self._choose(call)(*args, **kwargs)

    async def _use_async(self, call: Call, args: Any, kwargs: Any) -> Any:
        return (await self._choose_async(call))(*args, **kwargs)
