"""Recording the calls of an openai or anthropic client where they are made.

Every way to ask a model, be it `create`, `parse`, a stream's helper or a tool runner, ends in the
client's `request`. That is replaced on a copy, which is still a real client for any framework.
"""

import re
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial
from inspect import isawaitable
from typing import Any, TypeVar

from oodguard._sdk import environment, outbox, results, scope
from oodguard._sdk.call import Call, Recording
from oodguard._sdk.masking import Mask, masks_of
from oodguard._sdk.prompts import PromptFinder
from oodguard._sdk.replies import ReplyFinder
from oodguard._sdk.safety import shielded
from oodguard._trace.errors import InputError
from oodguard._trace.payloads.fields import is_a
from oodguard._trace.records import DEFAULT_APP

Client = TypeVar("Client")

# Before Azure's, Bedrock's or Vertex's client has rewritten it.
_MODEL_PATH = re.compile(r"(?:/v1|/chat)?/(?:completions|responses|messages)(?:\?.*)?")


def wrap(
    client: Client,
    /,
    *,
    app: str | None = None,
    sample: float | None = None,
    mask: Mask | None = None,
) -> Client:
    """A copy of an openai or anthropic client that records each call of a model.

    It shares the original's connections. Inside a watched function, its calls are that one's.

    Args:
        app: By default that of the watched function around the call, or else `default`.
        sample: The share of calls to record. By default that function's, or else all.
        mask: Rewrites each text before it leaves the process, beside that function's own mask.
    """
    kind = type(client)
    if not all(callable(getattr(kind, name, None)) for name in ("request", "copy", "post")):
        raise InputError(
            f"wrap takes a client such as openai.OpenAI() or anthropic.Anthropic(), not a "
            f"{kind.__name__}. For any other, put @oodguard.watch on the function that calls it."
        )
    if sample is not None and not 0 <= sample <= 1:
        raise InputError(f"wrap(sample={sample!r}) must be a share from 0 to 1.")
    if mask is not None and not callable(mask):
        raise InputError("wrap(mask=...) takes a function.")
    outbox.prepare_for_sigterm()
    results.follows_all = True
    masks = masks_of(mask)
    if earlier := getattr(client, "_oodguard_wrapping", None):  # Its mask must not be lost.
        app, sample = app or earlier.app, earlier.sample if sample is None else sample
        masks += earlier.masks
    wrapped: Client = _Wrapping(app, sample, masks).copy(client)
    return wrapped


_PROMPTS, _REPLIES = PromptFinder(lambda body: None, "body"), ReplyFinder(wrap)


@dataclass(frozen=True, slots=True)
class _Wrapping:
    app: str | None
    sample: float | None
    masks: tuple[Mask, ...]

    def copy(self, client: Any, /, **options: Any) -> Any:
        return self._bind(type(client).copy(client, **options))

    def _bind(self, client: Any) -> Any:
        vars(client).update(self._attributes(client))
        return client

    def _attributes(self, client: Any) -> dict[str, object]:
        return {
            "_oodguard_wrapping": self,
            "request": partial(self._request, client),
            "copy": partial(self.copy, client),
            "with_options": partial(self.copy, client),
            "__reduce_ex__": partial(self._reduce, client),
        }

    def _reduce(self, client: Any, protocol: int) -> tuple[object, ...]:
        """Else what `copy.copy` makes would send through this client, with this one's key."""
        ours = self._attributes(client)
        state = {name: each for name, each in vars(client).items() if name not in ours}
        return self._blank, (type(client),), state

    def _blank(self, kind: type[object]) -> Any:
        return self._bind(object.__new__(kind))

    def _request(self, client: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Looked up now, as a tracer may since have instrumented the class.
        send = type(client).request
        if not (call := self._begin(args[1] if len(args) > 1 else kwargs.get("options"))):
            return send(client, *args, **kwargs)
        try:
            result = send(client, *args, **kwargs)
        except BaseException as error:
            call.raised(error)
            raise
        if isawaitable(result):
            return results.follow(call, _noticing_close_later(call, result))
        _notice_close(call, result)
        return results.follow(call, result)

    @shielded
    def _begin(self, options: Any) -> Call | None:
        if options.method.lower() != "post" or not _MODEL_PATH.fullmatch(options.url):
            return None
        if environment.disabled():
            scope.remember(None, None)
            return None
        outers = [each for each in scope.running_calls() if self.app in (None, each.app)]
        app, sample = (outers[0].app, outers[0].sample) if outers else (self.app or DEFAULT_APP, 1)
        sample = sample if self.sample is None else self.sample
        body = options.json_data
        if outers and outers[0].given.get("user") and is_a(body, dict):
            body = body | {"user": None}  # The provider is often told only a hash of their id.
        call = Call(Recording(app, _PROMPTS, sample, self.masks, False, _REPLIES), (body,), {})
        call.by_client = True
        if call.host and call.host.hosted:
            call.host.hosted.by_client = True
        return call


async def _noticing_close_later(call: Call, pending: Awaitable[object]) -> object:
    _notice_close(call, result := await pending)
    return result


@shielded
def _notice_close(call: Call, stream: object) -> None:
    """A stream's helper that is left early closes the HTTP response, and not the stream."""
    if not hasattr(type(stream), "_iter_events"):
        return
    response = vars(stream)["response"]

    def close(name: str) -> object:
        if scope.running.get() is not call:  # Else it is being read, and has ended by itself.
            call.abandoned()
        return getattr(type(response), name)(response)

    response.close, response.aclose = partial(close, "close"), partial(close, "aclose")
