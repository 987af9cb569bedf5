"""Reading the spool, running scripts, and a loopback server that does as a test tells it."""

import json
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from textwrap import dedent

import oodguard
from oodguard import Trace
from oodguard._sdk import segments
from oodguard._sdk.environment import default_home

PATIENCE = 120

ASK = """
import os, signal, sys, oodguard

@oodguard.watch
def ask(question):
    return "an answer"
"""


def returned(value, **options):
    return oodguard.watch(**options)(lambda question: value)("Why?")


def spool_files():
    return [
        path for folder in segments.folders(default_home()) for path in segments.waiting(folder)
    ]


def spool_text():
    return "".join(path.read_text() for path in spool_files())


def spooled(kind):
    records = []
    for path in spool_files():
        with path.open("rb") as file:  # Not claimed: a reader may hold it.
            records += segments.Segment(path, file.fileno()).read()
    return [record for record in records if record.kind == kind]


def take_all():
    """As a reader does."""
    records = []
    for path in spool_files():
        with segments.claim(path) as segment:
            records += segment.read()
            segment.keep_only([])
    return records


def traces():
    return [Trace.from_dict(record.body) for record in spooled("trace")]


def only_trace():
    [trace] = traces()
    return trace


def summed(drops):
    return dict(sum((Counter({each["reason"]: each["count"]}) for each in drops), Counter()))


def drops():
    oodguard.flush(0)
    return summed(record.body for record in spooled("drops"))


def run_script(*parts, code=0, flags=()):
    source = "\n".join(map(dedent, parts))
    done = subprocess.run(
        [sys.executable, *flags, "-c", source], capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == code, done.stderr
    return done


class Server:
    """`respond(path, body)` gives None to accept, or a status, a body and headers."""

    def __init__(self):
        self.respond = lambda path, body: None
        self.requests = []
        self.accepted = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self._http.handle_error = lambda *_: None  # Clients hang up on purpose.
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def received(self, key):
        return [each for body in list(self.accepted) for each in body.get(key, ())]

    def prompts(self):
        return sorted(trace["prompt"] for trace in self.received("traces"))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        owner = self.server.owner
        try:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        except ValueError:
            return self._send(400)
        owner.requests.append((self.path, self.headers, body))
        if (response := owner.respond(self.path, body)) is None:
            owner.accepted.append(body)
            response = 200
        return self._send(*(response if isinstance(response, tuple) else (response,)))

    def _send(self, status, content=b"{}", headers=None):
        if status is None:
            self.close_connection = True
            return
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        stated = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (stated | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
