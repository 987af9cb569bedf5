"""A loopback model server that can be told to misbehave. It speaks each target's API."""

import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx

HANG = "hang"
"""A fault: no reply until the server closes."""


@dataclass(frozen=True)
class Fault:
    status: int
    body: bytes = b'{"error": {"message": "injected"}}'
    headers: dict = field(default_factory=dict)


RATE_LIMIT = Fault(429, headers={"retry-after": "0.01"})


@dataclass(frozen=True)
class Seen:
    path: str
    headers: dict
    body: dict

    @property
    def prompt(self):
        turns = self.body.get("messages") or self.body["input"]
        return next(turn["content"] for turn in turns if turn.get("role") == "user")


def add_up(request):
    numbers = [int(number) for number in re.findall(r"\d+", request.prompt)]
    return f"<think>{' + '.join(map(str, numbers))} = {sum(numbers)}</think>{sum(numbers)}"


class FakeModel:
    """`reply(seen)` gives the text, unless `upstream` names a real server to pass requests to.
    A dict with `name` and `input` is a tool call.

    `fault(number, seen)` gives a `Fault`, `HANG` or None for each request, numbered from 1.
    """

    def __init__(self, reply=add_up, fault=lambda number, seen: None, upstream=None):
        self.reply, self.fault, self.upstream = reply, fault, upstream
        self.model = "fake-1"
        self.requests, self.answered = [], []
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.respond = self._respond
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _respond(self, seen):
        with self._lock:
            self.requests.append(seen)
            fault = self.fault(len(self.requests), seen)
        if fault == HANG:
            self._closing.wait()
            return 504, {}, b""
        if fault:
            return fault.status, fault.headers, fault.body
        body = self._forwarded(seen) if self.upstream else self._written(seen)
        self.answered.append(seen)
        return 200, {}, body

    def _forwarded(self, seen):
        url = f"{self.upstream}/chat/completions"
        reply = httpx.post(url, json=seen.body, timeout=200, trust_env=False)
        return reply.raise_for_status().content

    def _written(self, seen):
        text = self.reply(seen)
        call = text if isinstance(text, dict) else None
        if seen.path.endswith("/messages"):
            body = {
                "type": "message",
                "role": "assistant",
                "content": [
                    {"type": "tool_use", "id": "t1", **call}
                    if call
                    else {"type": "text", "text": text}
                ],
                "stop_reason": "end_turn",
                "usage": {"input_tokens": 10, "output_tokens": 5},
            }
        elif urlsplit(seen.path).path.endswith("/responses"):
            said = {"type": "message", "content": [{"type": "output_text", "text": text}]}
            if call:
                said = {"type": "function_call", "call_id": "t1", "name": call["name"]}
                said["arguments"] = json.dumps(call["input"])
            body = {
                "object": "response",
                "status": "completed",
                "output": [said],
                "usage": {"input_tokens": 10, "output_tokens": 5},
            }
        else:
            message = {"role": "assistant", "content": None if call else text}
            if call:
                function = {"name": call["name"], "arguments": json.dumps(call["input"])}
                message["tool_calls"] = [{"id": "t1", "type": "function", "function": function}]
            body = {
                "object": "chat.completion",
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 10, "completion_tokens": 5},
            }
        return json.dumps(body | {"model": self.model}).encode()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, extra, body = self.server.respond(Seen(self.path, headers, json.loads(sent)))
        with suppress(OSError):  # The client may have timed out, or been killed.
            self.send_response(status)
            for name, value in {"content-length": len(body), **extra}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
