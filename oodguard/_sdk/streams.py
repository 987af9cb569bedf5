"""Stand-ins for streams, which show each chunk to a Call."""

import re
import weakref
from collections.abc import Awaitable, Callable
from functools import cached_property, lru_cache, partial
from inspect import iscoroutinefunction
from types import AsyncGeneratorType, FunctionType, GeneratorType
from typing import Any, ClassVar

from oodguard._sdk import scope
from oodguard._sdk.call import Call
from oodguard._sdk.responses import is_response, pending_body
from oodguard._trace.payloads.fields import first, is_a

# Model clients, and tracers that wrap their streams.
_CLIENTS = (
    *("anthropic.", "azure.ai.inference.", "litellm.", "mistralai.", "openai."),
    *("ddtrace.", "langsmith.", "logfire.", "openinference.", "opentelemetry.instrumentation."),
)
# What the clients' `stream()` and `with_streaming_response` give, to be entered.
_MANAGERS = ("StreamManager", "ResponseContextManager")
_ITERATING = frozenset({"__next__", "__anext__", "__iter__", "__aiter__"})
_ENTERING = frozenset({"__enter__", "__exit__", "__aenter__", "__aexit__"})
# What a stand-in keeps as its own, or what says nothing of how an object is used.
_HOUSEKEEPING = frozenset(
    {"__init__", "__new__", "__del__", "__getattribute__", "__repr__", "__sizeof__"}
    | {"__eq__", "__hash__", "__replace__", "__post_init__", "__setattr__", "__delattr__"}
    | {"__class_getitem__", "__init_subclass__", "__subclasshook__", "__annotate_func__"}
)
_ONLY_A_STREAM = _ITERATING | _ENTERING | {"close", "aclose", "send", "throw", "asend", "athrow"}
# A file, a cursor, a collection or a web response has one of these.
_OTHER_WAY_TO_READ = re.compile(
    r"(?:read|fetch|recv).*|seek|status_code|__(?:getitem|len|contains|call|fspath)__"
)


def is_stream(kind: type) -> bool:
    """Whether it is made to be read once, a chunk at a time. All else is left as it is."""
    # A stand-in comes back here when one watched function returns what another did.
    if issubclass(kind, (GeneratorType, AsyncGeneratorType, _StandIn)):
        return True
    offered = _offered(kind)
    if _is_a_clients(kind):
        return bool(offered & _ITERATING) or kind.__name__.endswith(_MANAGERS)
    if step := getattr(kind, "__next__", None) or getattr(kind, "__anext__", None):
        # Code in C checks an object's real type, and would refuse a stand-in for one of its own.
        in_python = is_a(step, FunctionType) or kind.__module__ in ("builtins", "itertools")
        return in_python and not any(map(_OTHER_WAY_TO_READ.fullmatch, offered))
    # Anything may have `__iter__`, such as a result that can be unpacked.
    iterates = "__aiter__" in offered or (
        "__iter__" in offered and kind.__name__.endswith("Stream")
    )
    return iterates and offered <= _ONLY_A_STREAM


def _is_a_clients(kind: type) -> bool:
    return not hasattr(kind, "model_fields") and any(
        ("Stream" in base.__name__ or base.__name__.endswith(_MANAGERS))
        # Every client that is generated as openai's is, such as groq's, has `_iter_events`.
        and (f"{base.__module__}.".startswith(_CLIENTS) or "_iter_events" in vars(base))
        for base in kind.__mro__
    )


def _offered(kind: type) -> set[str]:
    """The public methods and properties, and the special methods, that a class adds to `object`."""
    return {
        name
        for base in kind.__mro__[:-1]
        for name, member in vars(base).items()
        if (name.endswith("__") or not name.startswith("_")) and _runs_code(member)
    } - _HOUSEKEEPING


def _runs_code(member: object) -> bool:
    return callable(member) or is_a(member, (property, cached_property))


def tap(call: Call, stream: Any) -> Any:
    # The clients' stream helpers can be read in many ways, such as `text_stream` and
    # `get_final_message`. All of them draw on this one stream of the provider's own chunks,
    # to which they give no public access.
    raw = getattr(stream, "__dict__", {}).get("_raw_stream")
    if raw is not None and is_stream(type(raw)):
        stream._raw_stream = tap(call, raw)
        return stream
    return _stand_in(call, stream, _Methods)


def tap_body(call: Call, response: Any) -> bool:
    """The response stays the very object. Only what its body is drawn from gets a stand-in."""
    if not (pending := pending_body(response)):
        return False
    owner, name, is_file = pending
    source = getattr(owner, name)
    if not (is_file or is_stream(type(source))):
        return False
    call.source = type(response)
    setattr(owner, name, _stand_in(call, source, _FileMethods if is_file else _Methods))
    return True


def _stand_in(call: Call, stream: Any, methods: type) -> Any:
    call.source = call.source or stream.__class__
    stand_in = _stand_in_type(stream.__class__, methods)(stream, call)
    abandon_with(stand_in, call)
    return stand_in


def abandon_with(owner: object, call: Call) -> None:
    """Ends the call when the last such owner is collected, or at exit."""
    call.owner_added()
    weakref.finalize(owner, call.owner_gone)


class _StandIn:
    __slots__ = ("__weakref__", "_og_call", "_og_stream")
    _og_call: Call
    _og_stream: Any
    _og_bypasses: ClassVar[set[str]]
    """The stream's own methods and properties, any of which may read it unseen."""

    def __init__(self, stream: Any, call: Call) -> None:
        self._og_stream = stream
        self._og_call = call

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Keeps `isinstance` true."""
        kind: type = self._og_stream.__class__
        return kind

    def __getattr__(self, name: str) -> Any:
        if name in _StandIn.__slots__:
            raise AttributeError(name)
        if name in self._og_bypasses:
            self._og_call.may_be_bypassed = True
        return getattr(self._og_stream, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in _StandIn.__slots__:
            object.__setattr__(self, name, value)
        else:
            setattr(self._og_stream, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._og_stream, name)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self._og_stream == other)

    def __hash__(self) -> int:
        return hash(self._og_stream)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A copy or a pickle is of the stream itself."""
        return self._og_stream.__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self._og_stream)

    def __dir__(self) -> list[str]:
        return dir(self._og_stream)


class _Methods(_StandIn):
    """A stand-in gets only those of these that its stream has, so `hasattr` tells the truth."""

    def __iter__(self) -> Any:
        return _iterator(self, iter(self._og_stream))

    def __next__(self) -> Any:
        return _pull(self._og_call, next, self._og_stream)

    def send(self, value: object) -> Any:
        return _pull(self._og_call, self._og_stream.send, value)

    def throw(self, *error: Any) -> Any:
        return _pull(self._og_call, self._og_stream.throw, *error)

    def __aiter__(self) -> Any:
        return _iterator(self, aiter(self._og_stream))

    async def __anext__(self) -> Any:
        return await pull_async(self._og_call, anext(self._og_stream))

    async def asend(self, value: object) -> Any:
        return await pull_async(self._og_call, self._og_stream.asend(value))

    async def athrow(self, *error: Any) -> Any:
        return await pull_async(self._og_call, self._og_stream.athrow(*error))

    def close(self, *args: Any, **kwargs: Any) -> Any:
        self._og_call.abandoned()
        return self._og_stream.close(*args, **kwargs)

    def aclose(self) -> Any:
        self._og_call.abandoned()
        return self._og_stream.aclose()

    def __enter__(self) -> Any:
        running = scope.running.set(self._og_call)  # A stream's helper makes its request now.
        try:
            entered = self._og_stream.__enter__()
        except BaseException as error:
            self._og_call.raised(error)
            raise
        finally:
            scope.running.reset(running)
        return _derived(self, entered)

    def __exit__(self, *error: Any) -> Any:
        self._og_call.abandoned()
        return self._og_stream.__exit__(*error)

    async def __aenter__(self) -> Any:
        running = scope.running.set(self._og_call)
        try:
            entered = await self._og_stream.__aenter__()
        except BaseException as error:
            self._og_call.raised(error)
            raise
        finally:
            scope.leave(running)
        return _derived(self, entered)

    async def __aexit__(self, *error: Any) -> Any:
        self._og_call.abandoned()
        return await self._og_stream.__aexit__(*error)

    def __await__(self) -> Any:
        return _derived(self, (yield from self._og_stream.__await__()))


def _reading(name: str) -> Callable[..., Any]:
    """A method that gives bytes, at once or when awaited. Without a size, `read` gives them all."""

    def read(self: _StandIn, *args: Any, **kwargs: Any) -> Any:
        call, method = self._og_call, getattr(self._og_stream, name)
        size = args[0] if args else first(kwargs, "amt", "n", "size")

        def seen(data: Any) -> Any:
            if (not data and size != 0) or (name == "read" and size in (None, -1)):
                call.stream_ended()
            return data

        async def awaited() -> Any:
            return seen(await pull_async(call, method(*args, **kwargs)))

        if iscoroutinefunction(method):
            return awaited()
        return seen(_pull(call, partial(method, *args, **kwargs)))

    return read


def _iterating(name: str) -> Callable[..., Any]:
    def chunks(self: _StandIn, *args: Any, **kwargs: Any) -> Any:
        return tap(self._og_call, getattr(self._og_stream, name)(*args, **kwargs))

    return chunks


class _FileMethods(_Methods):
    """Those of urllib3's response and of aiohttp's reader."""

    read, read1, readline, readany = map(_reading, ("read", "read1", "readline", "readany"))
    stream, iter_any, iter_chunked = map(_iterating, ("stream", "iter_any", "iter_chunked"))


@lru_cache(maxsize=256)
def _stand_in_type(kind: type, followed: type) -> type[_StandIn]:
    offered = _offered(kind)
    special = {name for name in offered if name.startswith("__")} - vars(_StandIn).keys()
    methods = {name: _passed_on(name) for name in special} | {
        name: method
        for name, method in (vars(_Methods) | vars(followed)).items()
        if isinstance(method, FunctionType) and hasattr(kind, name)
    }
    return type(kind.__name__, (_StandIn,), {"__slots__": (), "_og_bypasses": offered, **methods})


def _passed_on(name: str) -> Callable[..., Any]:
    """Python looks for special methods on the class, and so never asks `__getattr__` for them."""
    return lambda self, *args, **kwargs: getattr(self._og_stream, name)(*args, **kwargs)


def _iterator(stand_in: _StandIn, iterator: Any) -> Any:
    return stand_in if iterator is stand_in._og_stream else tap(stand_in._og_call, iterator)


def _derived(stand_in: _StandIn, value: Any) -> Any:
    """Follows what a stream gave on being entered or awaited."""
    if value is stand_in._og_stream:
        return stand_in
    if is_stream(type(value)):
        return tap(stand_in._og_call, value)
    stand_in._og_call.source = type(value)
    if not (is_response(type(value)) and tap_body(stand_in._og_call, value)):
        stand_in._og_call.returned(value)
    return value


def _pull(call: Call, step: Callable[..., Any], *args: Any) -> Any:
    entered = scope.running.set(call)
    try:
        chunk = step(*args)
    except StopIteration:
        call.stream_ended()
        raise
    except BaseException as error:
        call.raised(error)
        raise
    finally:
        scope.running.reset(entered)
    call.add_chunk(chunk)
    return chunk


async def pull_async(call: Call, step: Awaitable[Any]) -> Any:
    entered = scope.running.set(call)
    try:
        chunk = await step
    except StopAsyncIteration:
        call.stream_ended()
        raise
    except BaseException as error:
        call.raised(error)
        raise
    finally:
        scope.leave(entered)
    call.add_chunk(chunk)
    return chunk
