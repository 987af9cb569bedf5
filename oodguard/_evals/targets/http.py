"""Targets that are reached over HTTP: OpenAI's chat completions, and Anthropic's messages."""

import json
import os
import time
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import httpx

from oodguard._core.settings.probes import TargetSettings
from oodguard._evals.targets import chat
from oodguard._evals.targets.calls import TargetCall
from oodguard._evals.targets.target import AttemptError, error_for_status
from oodguard._trace.errors import InputError
from oodguard._trace.payloads.reply import Reply, read_reply
from oodguard._trace.payloads.wire import events_in, is_sse
from oodguard._version import __version__

# More than any model writes. A stream that never ends must not fill the memory.
LARGEST_REPLY = 16 * 2**20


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
    def _headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def _body(self, call: TargetCall) -> dict[str, Any]: ...

    def lacks(self, call: TargetCall) -> str | None:
        if call.needs_tools and not (call.tools or self._settings.extra.get("tools")):
            return "its answer is a tool call, and its `tools` were not recorded"
        return None

    def ask(self, call: TargetCall) -> Reply:
        key = self._key()
        response, body = self._post(call, key)
        if not response.is_success:
            said = body[:2_000].decode(errors="replace")
            said = " ".join((said.replace(key, "…") if key else said).split())[:200]
            raise error_for_status(
                response.status_code,
                f"HTTP {response.status_code}: {said or response.reason_phrase}",
                response.headers,
            )
        return self._read(body)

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

    def _post(self, call: TargetCall, key: str) -> tuple[httpx.Response, bytes]:
        chosen = self._settings
        fields = {"model": chosen.model, "temperature": chosen.temperature} | self._body(call)
        content = json.dumps({k: v for k, v in fields.items() if v is not None} | chosen.extra)
        deadline = time.monotonic() + chosen.timeout_seconds
        try:
            with self._client.stream(
                "POST", self._url, content=content, headers=self._headers(key)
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

    def _headers(self, key: str) -> dict[str, str]:
        # Azure takes only Entra's tokens as bearers, and those have dots, which its keys do not.
        if key and self._url.host.endswith(".azure.com") and "." not in key:
            return {"api-key": key}
        return {"authorization": f"Bearer {key}"} if key else {}

    def _body(self, call: TargetCall) -> dict[str, Any]:
        # OpenAI's reasoning models refuse the older name, and many other servers know no other.
        official = self._url.host.endswith((".openai.com", ".azure.com"))
        limit = "max_completion_tokens" if official else "max_tokens"
        return {
            "messages": chat.openai_messages(call),
            "tools": chat.openai_tools(call) or None,
            limit: self._settings.max_tokens,
        }


class AnthropicTarget(HttpTarget):
    home = "https://api.anthropic.com/v1"
    path = "/messages"
    usual_key = "ANTHROPIC_API_KEY"

    def _api(self, path: str) -> str:
        # Its clients add the version, so gateways give their base without it, as in /anthropic.
        return path.removesuffix("/v1") + "/v1"

    def _headers(self, key: str) -> dict[str, str]:
        # Anthropic's clients have sent the key in either header, and gateways read one of them.
        credentials = {"x-api-key": key, "authorization": f"Bearer {key}"} if key else {}
        return {"anthropic-version": "2023-06-01"} | credentials

    def _body(self, call: TargetCall) -> dict[str, Any]:
        return {
            "system": chat.system_of(call),
            "messages": chat.anthropic_messages(call),
            "tools": chat.anthropic_tools(call) or None,
            "max_tokens": self._settings.max_tokens,
        }
