"""Targets that are reached over HTTP: OpenAI's chat completions and responses, and Anthropic's."""

import json
import os
import re
import threading
import time
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import httpx

from oodguard._core.settings.probes import TargetSettings
from oodguard._evals.targets import chat
from oodguard._evals.targets.calls import TargetCall
from oodguard._evals.targets.target import AttemptError, RephrasedError, error_for_status
from oodguard._trace.errors import InputError
from oodguard._trace.payloads.reply import Reply, read_reply
from oodguard._trace.payloads.wire import events_in, is_sse
from oodguard._version import __version__

# More than any model writes. A stream that never ends must not fill the memory.
LARGEST_REPLY = 16 * 2**20

_WANTS_NEWER_LIMIT = re.compile(
    r"max_completion_tokens|max_tokens.{0,40}(?:not |un)supported|unsupported.{0,40}max_tokens",
    re.IGNORECASE,
)


class Dialect(NamedTuple):
    """Where servers of one API differ. A gateway hides which it is, so its refusals decide."""

    limit: str = "max_tokens"
    """The older name first: a server that does not know the newer may write without a limit."""
    bearer: bool = True
    """Whether a key is sent as a bearer token too, beside the header that Azure reads."""


# By a target's identity. The worker opens a target at each turn, and should be refused only once.
_accepted: dict[str, Dialect] = {}


class HttpTarget(ABC):
    """Redirects are not followed: they would carry the key and the prompt somewhere else."""

    home: ClassVar[str]
    path: ClassVar[str]
    usual_key: ClassVar[str]

    def __init__(self, settings: TargetSettings) -> None:
        self._settings = settings
        self._url = self._endpoint(settings.url or self.home)
        # A provider's key is never sent to another host unless the user names it.
        self._key_env = settings.key_env or (None if settings.url else self.usual_key)
        sampling = settings.model_dump(include={"model", "temperature", "max_tokens", "extra"})
        self.identity = json.dumps([str(self._url), sampling], sort_keys=True)
        self._dialect = _accepted.get(self.identity, Dialect())
        self._lock = threading.Lock()
        self._client = httpx.Client(
            headers={
                "user-agent": f"oodguard/{__version__}",
                "content-type": "application/json",
                "accept-encoding": "identity",
            },
            timeout=settings.timeout_seconds,
            limits=httpx.Limits(max_connections=None),
        )

    @abstractmethod
    def _headers(self, key: str, dialect: Dialect) -> dict[str, str]: ...

    @abstractmethod
    def _body(self, call: TargetCall, dialect: Dialect) -> dict[str, Any]: ...

    def _asked_for(self, status: int, said: str, sent: Dialect) -> Dialect:
        """The dialect that a refusal asks for."""
        if status == 401 and self.identity not in _accepted:
            return sent._replace(bearer=False)
        wants_newer = status != 429 and _WANTS_NEWER_LIMIT.search(said)
        return sent._replace(limit="max_completion_tokens") if wants_newer else sent

    def lacks(self, call: TargetCall) -> str | None:
        if call.needs_tools and not (call.tools or self._settings.extra.get("tools")):
            return "its answer is a tool call, and its `tools` were not recorded"
        return None

    def ask(self, call: TargetCall) -> Reply:
        key, sent = self._key(), self._dialect
        request = self._headers(key, sent), self._body(call, sent)
        response, body = self._post(*request)
        if response.is_success:
            _accepted[self.identity] = sent
            return self._read(body)
        said = body[:2_000].decode(errors="replace")
        said = " ".join((said.replace(key, "…") if key else said).split())
        message = f"HTTP {response.status_code}: {said[:200] or response.reason_phrase}"
        wanted = self._asked_for(response.status_code, said, sent)
        if (self._headers(key, wanted), self._body(call, wanted)) == request:
            raise error_for_status(response.status_code, message, response.headers)
        with self._lock:
            if self._dialect == sent:  # Else another thread has got further.
                self._dialect = wanted
        raise RephrasedError("refused", message, "call")

    def close(self) -> None:
        self._client.close()

    def _endpoint(self, base: str) -> httpx.URL:
        try:
            url = httpx.URL(base)
        except httpx.InvalidURL as error:
            raise InputError(f"The target's URL is not valid: {error}") from None
        path = url.path.rstrip("/")
        return url.copy_with(path=path if path.endswith(self.path) else self._api(path) + self.path)

    def _api(self, path: str) -> str:
        return path or "/v1"

    def _key(self) -> str:
        key = os.environ.get(self._key_env, "").strip() if self._key_env else ""
        if self._key_env and not (key and key.isascii() and key.isprintable()):
            raise AttemptError("denied", f"set {self._key_env} to the target's key", "nothing")
        return key

    def _post(self, headers: dict[str, str], body: dict[str, Any]) -> tuple[httpx.Response, bytes]:
        chosen = self._settings
        fields = {"model": chosen.model, "temperature": chosen.temperature} | body
        content = json.dumps({k: v for k, v in fields.items() if v is not None} | chosen.extra)
        deadline = time.monotonic() + chosen.timeout_seconds
        try:
            with self._client.stream(
                "POST", self._url, content=content, headers=headers
            ) as response:
                return response, _read_within(response, deadline)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise AttemptError("unavailable", f"could not connect: {error}", "nothing") from None
        except httpx.HTTPError as error:
            message = f"no reply came ({type(error).__name__})"
            raise AttemptError("unavailable", message, "unknown") from None

    def _read(self, body: bytes) -> Reply:
        text = body.decode(errors="replace")
        try:
            parsed = (list(events_in(text)) or None) if is_sse(text) else {**json.loads(text)}
            reply = read_reply(parsed, self._settings.model)
        except (ValueError, TypeError, RecursionError):
            raise AttemptError("unavailable", "it sent no model's reply", "unknown") from None
        if reply.status != "ok" or (reply.answer is None and not reply.finish_reason):
            raise AttemptError("unavailable", "its reply was an error, or empty", "unknown")
        return reply


def _read_within(response: httpx.Response, deadline: float) -> bytes:
    """httpx times each read, so a server that drips bytes would never time out."""
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > LARGEST_REPLY:
            raise AttemptError("refused", f"its reply passed {LARGEST_REPLY >> 20} MiB", "unknown")
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("too slow")
    return bytes(body)


class OpenAITarget(HttpTarget):
    home = "https://api.openai.com/v1"
    path = "/chat/completions"
    usual_key = "OPENAI_API_KEY"

    def _headers(self, key: str, dialect: Dialect) -> dict[str, str]:
        if not key:
            return {}
        bearer = {"authorization": f"Bearer {key}"}
        # Azure takes Entra's tokens only as bearers, and those have dots, which its keys do not.
        if "." in key or not self._settings.url:
            return bearer
        return {"api-key": key} | (bearer if dialect.bearer else {})

    def _body(self, call: TargetCall, dialect: Dialect) -> dict[str, Any]:
        return {
            "messages": chat.openai_messages(call),
            "tools": chat.openai_tools(call) or None,
            self._settings.max_tokens_field or dialect.limit: self._settings.max_tokens,
        }


class ResponsesTarget(OpenAITarget):
    path = "/responses"

    def _body(self, call: TargetCall, dialect: Dialect) -> dict[str, Any]:
        return {
            "instructions": chat.system_of(call),
            "input": chat.responses_items(call),
            "tools": chat.responses_tools(call) or None,
            "max_output_tokens": self._settings.max_tokens,
            "store": False,  # By default the provider would keep a copy of the user's words.
        }


class AnthropicTarget(HttpTarget):
    home = "https://api.anthropic.com/v1"
    path = "/messages"
    usual_key = "ANTHROPIC_API_KEY"

    def _api(self, path: str) -> str:
        # Its clients add the version, so gateways give their base without it, as in /anthropic.
        return path.removesuffix("/v1") + "/v1"

    def _headers(self, key: str, dialect: Dialect) -> dict[str, str]:
        # Anthropic's clients have sent the key in either header, and gateways read one of them.
        credentials = {"x-api-key": key, "authorization": f"Bearer {key}"} if key else {}
        return {"anthropic-version": "2023-06-01"} | credentials

    def _body(self, call: TargetCall, dialect: Dialect) -> dict[str, Any]:
        return {
            "system": chat.system_of(call),
            "messages": chat.anthropic_messages(call),
            "tools": chat.anthropic_tools(call) or None,
            "max_tokens": self._settings.max_tokens,
        }
