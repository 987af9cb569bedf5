"""Loopback servers that stand where the alert services would."""

import base64
import email
import email.policy
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.processes import Port

HANG_UP = "hang up"


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.received.append(Received(self.path, dict(self.headers), body))
        reply = self.server.replies.pop(0) if self.server.replies else (200, {})
        if reply != HANG_UP:
            self.send_response(reply[0])
            for name, value in reply[1].items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply[2] if reply[2:] else f"no route for {self.path}".encode())

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


@contextmanager
def http_receiver():
    """Keeps requests in `.received`, and answers from `.replies`, then with 200."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.replies = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Mailbox:
    def __init__(self):
        self.port, self.received, self.replies = Port().number, [], []
        self.deferred, self.login = set(), None

    @property
    def channel(self):
        return {
            "type": "email",
            "host": "127.0.0.1",
            "port": self.port,
            "security": "none",
            "sender": "oodguard@example.com",
            "to": ["oncall@example.com"],
        }

    async def auth_XOAUTH2(self, server, words):  # noqa: N802
        if base64.b64decode(words[1]) == self.login:
            return AuthResult(success=True)
        await server.challenge_auth('{"status": "401"}')
        return AuthResult(success=False, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address in self.deferred:
            self.deferred.remove(address)
            return "450 Try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.replies:
            if self.replies[0] == HANG_UP:
                server.transport.abort()
            return self.replies.pop(0)
        self.received.append(
            email.message_from_bytes(envelope.content, policy=email.policy.default)
        )
        return "250 OK"


@contextmanager
def smtp_server(**options):
    mailbox = Mailbox()
    server = Controller(
        mailbox, hostname="127.0.0.1", port=mailbox.port, ready_timeout=60, **options
    )
    server.start()
    try:
        yield mailbox
    finally:
        server.stop()
