"""Finding the reply in what a function gave, and owning up where there is none to be found."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache, partial, reduce
from typing import Any, Literal

from oodguard._sdk import outbox
from oodguard._sdk.canned import Canned
from oodguard._sdk.responses import body_of, is_response, status_of
from oodguard._sdk.safety import place_of, warn
from oodguard._trace.errors import InputError
from oodguard._trace.payloads.data import members_of
from oodguard._trace.payloads.fields import fields_of, first, from_json, is_a, text
from oodguard._trace.payloads.providers.openai_chat import litellm_cost, read_usual
from oodguard._trace.payloads.reply import Reply
from oodguard._trace.payloads.returned import read_returned
from oodguard._trace.payloads.stream import ReplyStream
from oodguard._trace.payloads.tuples import MOST_MEMBERS
from oodguard._trace.records import FUNCTION_TAG, UNREAD_TAG
from oodguard._trace.textless import LONGEST_LABEL

# The reply on the error that openai's `parse()`, or Instructor, raises when it cannot parse that.
_ON_ERRORS = ("completion", "last_completion")
# Each names a request's text as often as a reply's.
_ECHOED = ("text", "content", "message")


class ReplyFinder:
    def __init__(
        self,
        function: Callable[..., Any],
        how: str | Callable[..., Any] | Literal[False] | None = None,
    ) -> None:
        if not (how is None or how is False or callable(how) or (how and isinstance(how, str))):
            raise InputError("watch(reply=...) takes a field's name, a function, or False.")
        self._function, self._wanted = _name_of(function), how is not False
        self.canned = Canned(function)
        self.pick: Callable[[Any], object] | None = (
            partial(_field, how) if isinstance(how, str) else _nothing if how is False else how
        )

    def picked(self, value: object) -> object:
        """A chunk that holds no text, such as the last with the counts, may well make it raise."""
        try:
            return self.pick(value) if self.pick else value
        except Exception:
            return None

    def usual(self, result: object, model: str | None) -> Reply | None:
        """A short cut for the commonest reply, which is no framework's run, batch or response."""
        kind: type = type(result)
        if self.pick or not (kind is dict or _is_openais(kind)):
            return None
        try:
            return read_usual(fields_of(result), model)
        except Exception:  # `read` will say so.
            return None

    def read(self, result: Any, model: str | None) -> Reply:
        """Of a returned value, an error or a stream. It never raises: a prompt is of use alone."""
        try:
            if type(result) is Reply:
                return result
            if type(result) is ReplyStream:
                return result.reply(model)
            usual = None if self.pick else read_usual(fields_of(result), model)
            reply = usual or self._read_any(result, model)
            if type(result) is not dict and (cost := litellm_cost(result)) is not None:
                return reply._replace(cost=cost)
            return reply
        except Exception as error:
            warn("Reading a reply of %s failed: %s", self._function, place_of(error))
            return Reply(model=model)

    def _read_any(self, result: Any, model: str | None) -> Reply:
        if is_a(result, Exception):
            held = first(vars(result), *_ON_ERRORS) if self._wanted else None
            return read_returned(held, model)._replace(status="failed")
        response = _response_in(result)
        if _has_failed(result, response):
            return Reply(model=model, status="failed")
        if self.pick:
            response = _response_in(result := self.pick(result))
        return read_returned(result, model) if response is None else _read_response(response, model)

    def unread_tags(self, result: object, source: type | None) -> dict[str, str]:
        """They say what could not be read. There are none where no reply was wanted."""
        if not self._wanted:
            return {}
        given = _type_name(source or type(result))
        if type(result) is ReplyStream and result.chunk_type:
            given = f"{given} of {_type_name(result.chunk_type)}"
        return {FUNCTION_TAG: self._function, UNREAD_TAG: given[-LONGEST_LABEL:]}


@lru_cache(maxsize=256)
def _is_openais(kind: type) -> bool:
    return str(kind.__module__).startswith("openai.types.")


def beside_the_echo(result: object, echo: Reply, prompt: str) -> Reply:
    """In `{"text": ..., "summary": ...}`, the text may only repeat the prompt."""
    if not (echo.answer and (echo.answer == prompt or echo.answer.startswith("{"))):
        return echo
    response = _response_in(result)
    members = members_of(result if response is None else from_json(body_of(response))) or {}
    if members.keys().isdisjoint(_ECHOED) or "role" in members:
        return echo
    rest = {name: each for name, each in members.items() if text(each).strip() != prompt}
    if len(rest) == len(members) or not prompt:
        return echo
    reply = read_returned(rest, echo.model)
    return reply if reply.answer else echo


def is_unread(reply: Reply) -> bool:
    """A provider's reply that is a picture or a sound has no answer either, but was read."""
    return reply.answer is None and reply.status == "ok" and not (reply.id or reply.finish_reason)


def count_unread(app: str, tags: Mapping[str, str]) -> None:
    outbox.count(app, "unread_reply")
    warn(
        "Found no reply in the %s that %s gave. Name it: watch(reply=...).",
        tags[UNREAD_TAG],
        tags[FUNCTION_TAG],
    )


def _response_in(result: Any) -> Any:
    for member in result[:1] if type(result) is tuple else (result,):
        if is_response(type(member)):
            return member
    return None


def _has_failed(result: Any, response: object) -> bool:
    """An error's body is not read: it is no reply, and may quote a key."""
    if type(result) is tuple and 1 < len(result) <= MOST_MEMBERS and is_a(result[1], int):
        # Elsewhere, the number beside an answer is likelier to count its tokens.
        flask = sys.modules.get("flask")
        in_a_view = response is not None or (flask and flask.has_request_context())
        if (in_a_view or type(result[1]).__name__ == "HTTPStatus") and 400 <= result[1] < 600:
            return True
    return response is not None and status_of(response) >= 400


def _read_response(response: object, model: str | None) -> Reply:
    body = body_of(response) if status_of(response) in (200, 201) else None
    if not is_a(body, bytes):
        return read_returned(body, model)
    stream = ReplyStream()
    stream.add(body)
    return stream.reply(model)


def _field(path: str, value: object) -> object:
    """The application named it, so a property is run."""
    if is_response(type(value)):
        value = body_of(value)
    return reduce(_step, path.split("."), from_json(value))


def _step(value: Any, name: str) -> Any:
    if isinstance(value, Mapping):
        return value.get(name)
    return value[int(name)] if name.isdigit() else getattr(value, name, None)


def _nothing(value: object) -> None:
    return None


def _name_of(function: Any) -> str:
    while isinstance(function, partial):
        function = function.func
    named = function if inspect.isroutine(function) else type(function)
    name = getattr(named, "__qualname__", "").rpartition("<locals>.")[2]
    if name == "<lambda>":
        name += f":{function.__code__.co_firstlineno}"
    # A longer tag would not be stored where no text is.
    return f"{getattr(named, '__module__', '')}.{name}"[-LONGEST_LABEL:]


def _type_name(kind: type) -> str:
    package = str(kind.__module__).partition(".")[0]
    return kind.__name__ if package in ("builtins", "__main__") else f"{package}.{kind.__name__}"
