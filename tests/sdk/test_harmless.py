"""Whatever a watched function returns, the application behaves as if unwatched."""

import asyncio
import contextlib
import copy
import csv
import gc
import io
import itertools
import logging
import pickle
import sqlite3
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import flask
import pytest
import requests
import urllib3
from django import http
from django.middleware.common import CommonMiddleware
from django.test import RequestFactory
from django.utils.functional import SimpleLazyObject
from werkzeug.local import LocalProxy

import oodguard
from tests.sdk.support import Server, drops, only_trace, returned, traces

pytestmark = pytest.mark.usefixtures("django_settings")

PIECES = ["There are ", "42 pens."]


class EventStreamConfig:
    def __iter__(self):
        return iter(PIECES)


class Pages:
    """It can be read past any stand-in, which then sees no chunk."""

    def __init__(self):
        self._left = iter(PIECES)

    def __iter__(self):
        return self

    def __next__(self):
        return next(self._left)

    def rest(self):
        return list(self._left)


class Touchy:
    def touched(self, *_):
        pytest.fail("the application's own code was run")

    text = content = answer = data = body = property(touched)
    __getattr__ = __getitem__ = __len__ = __iter__ = __bool__ = add_done_callback = touched


OTHER_THINGS = {
    "path": lambda: Path(__file__),
    "StringIO": lambda: io.StringIO("42 pens"),
    "csv reader": lambda: csv.reader(PIECES),
    "cursor": lambda: sqlite3.connect(":memory:").execute("select 42"),
    "lock": threading.Lock,
    "async lock": asyncio.Lock,
    "exit stack": contextlib.ExitStack,
    "named like a stream": EventStreamConfig,
    "range": lambda: range(10**15),
    "urllib3": lambda: urllib3.HTTPResponse(io.BytesIO(b"42"), preload_content=False),
    "django file": lambda: http.FileResponse(io.BytesIO(b"42")),
    "answer still to come": lambda: {"answer": iter(PIECES)},
    "content still to come": lambda: {"role": "assistant", "content": iter(PIECES)},
    "sound": lambda: b"RIFF\x24\x08\x00\x00WAVEfmt \x10\x00",
}


@pytest.mark.parametrize("name", OTHER_THINGS)
def test_what_is_no_reply_is_handed_back_and_is_no_empty_answer(name):
    value = OTHER_THINGS[name]()
    assert returned(value) is value
    trace = only_trace()
    assert (trace.prompt, trace.status) == ("Why?", "ok")
    assert (trace.answer, trace.reasoning) == (None, None)


LAZY = {
    "properties": Touchy,
    "mapping": type("LazyMapping", (Touchy, Mapping), {}),
    "sequence": type("LazySequence", (Touchy, Sequence), {}),
    "django": lambda: SimpleLazyObject(lambda: pytest.fail("it was loaded")),
    "werkzeug": lambda: LocalProxy(lambda: pytest.fail("it was loaded")),
}


@pytest.mark.parametrize("name", LAZY)
def test_nothing_lazy_is_loaded_wherever_it_stands(name):
    lazy = LAZY[name]()
    for value in (lazy, [lazy], {"answer": lazy}, {"response": lazy}, {"stream": lazy}):
        assert returned(value) is value
    assert next(returned(iter([lazy]))) is lazy
    assert {trace.answer for trace in traces()} == {None}
    oodguard.watch(lambda request: "a")(lazy)
    assert drops() == {"no_prompt": 1, "unread_reply": 5}


def test_what_an_object_has_stored_is_read():
    @dataclass(slots=True)
    class Slotted:
        answer: str

    class Named(NamedTuple):
        answer: str

    class Plain:
        def __init__(self, answer):
            self.answer = answer

    for kind in (Slotted, Named, Plain):
        returned(kind("42"))
    assert [trace.answer for trace in traces()] == ["42"] * 3


def test_a_property_that_only_hands_over_what_is_stored_is_read():
    class Question:
        def __init__(self, text):
            self._text = text

        @property
        def prompt(self):
            """What was asked."""
            return self._text

    class Result:
        def __init__(self, inner):
            self._inner = inner

        @property
        def answer(self):
            return self._inner.text

    for inner in (SimpleNamespace(text="42"), Touchy()):
        oodguard.watch(lambda request, inner=inner: Result(inner))(Question("Why?"))
    assert [(trace.prompt, trace.answer) for trace in traces()] == [("Why?", "42"), ("Why?", None)]


@dataclass
class TokenStream:
    pieces: Sequence[str]
    model: str = "m"

    def __iter__(self):
        yield from self.pieces


@pytest.mark.parametrize(
    "make", [Pages, lambda: TokenStream(PIECES), lambda: itertools.chain(PIECES[:1], PIECES[1:])]
)
def test_a_stream_of_the_applications_own_class_is_followed(make):
    assert list(returned(make())) == PIECES
    assert (only_trace().answer, only_trace().status) == ("".join(PIECES), "ok")


def test_one_that_is_only_iterated_asynchronously_too():
    class Tokens:
        async def __aiter__(self):
            for piece in PIECES:
                yield piece

    async def main():
        return [piece async for piece in returned(Tokens())]

    assert asyncio.run(main()) == PIECES
    assert only_trace().answer == "".join(PIECES)


def test_a_stream_that_is_read_past_its_stand_in_is_neither_empty_nor_aborted():
    assert returned(Pages()).rest() == PIECES
    pages = returned(Pages())
    assert (pages.rest(), list(pages)) == (PIECES, [])
    assert [(trace.answer, trace.status) for trace in traces()] == [(None, "ok")] * 2


def test_a_body_that_has_not_been_read_is_left_for_its_owner():
    with Server() as site, requests.Session() as session:
        session.trust_env = False
        site.respond = lambda path, body: (200, b"42 pens")
        for pick in (lambda response: response, lambda response: response.raw):
            response = session.post(site.url, json={}, stream=True)
            returned(pick(response))
            assert response.raw.read() == b"42 pens"


def test_a_watched_flask_view():
    app = flask.Flask("shop")
    watch = oodguard.watch(prompt=lambda: flask.request.args["q"])
    app.get("/whole", endpoint="whole")(watch(lambda: flask.jsonify(answer="42 pens")))
    app.get("/stream", endpoint="stream")(watch(lambda: flask.Response(iter(PIECES))))
    app.get("/pieces", endpoint="pieces")(watch(lambda: iter(PIECES)))
    for path in ("/whole", "/stream", "/pieces"):
        reply = app.test_client().get(path, query_string={"q": path})
        assert (reply.status_code, "42 pens" in reply.text) == (200, True)
    assert [trace.answer for trace in traces()] == ["42 pens", *["".join(PIECES)] * 2]


def test_a_watched_django_view_behind_middleware():
    @oodguard.watch
    def view(request, question):
        return http.StreamingHttpResponse(iter(PIECES))

    response = CommonMiddleware(lambda request: view(request, "Why?"))(RequestFactory().get("/"))
    assert "Cache-Control" not in response
    response["Cache-Control"] = "no-cache"
    assert b"".join(response).decode() == "".join(PIECES)


def test_a_stream_of_unknown_chunks_is_no_empty_answer():
    list(returned(iter([{"model": "m", "content": ""}, {"node": {"said": "42"}}])))
    assert only_trace().answer is None


def test_a_stand_in_is_equal_to_its_stream_and_can_be_copied():
    real = iter(PIECES)
    stream = returned(real)
    assert {real: "found"}[stream] == "found"
    assert list(copy.copy(stream)) == list(pickle.loads(pickle.dumps(stream))) == PIECES
    assert list(returned(stream)) == PIECES
    assert [trace.answer for trace in traces()] == ["".join(PIECES)] * 2


def test_a_context_manager_is_handed_back_and_still_handles_errors():
    @contextlib.contextmanager
    def opened():
        with contextlib.suppress(KeyError):
            yield iter(PIECES)

    manager = opened()
    assert returned(manager) is manager
    with manager as stream:
        next(stream)
        raise KeyError
    assert (only_trace().status, only_trace().answer) == ("aborted", "There are")


def test_an_async_context_manager_likewise():
    @contextlib.asynccontextmanager
    async def opened():
        yield iter(PIECES)

    async def main():
        async with returned(opened()) as stream:
            return list(stream)

    assert asyncio.run(main()) == PIECES
    assert (only_trace().status, only_trace().answer) == ("ok", "".join(PIECES))


def test_a_coroutine_that_is_closed_unstarted_draws_no_warning():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        returned(asyncio.sleep(0)).close()
    assert caught == []


def test_asyncio_still_logs_a_failure_that_nobody_asked_for(caplog):
    async def main():
        returned(asyncio.get_running_loop().create_future()).set_exception(KeyError())
        await asyncio.sleep(0)
        gc.collect()

    with caplog.at_level(logging.ERROR, "asyncio"):
        asyncio.run(main())
    assert "never retrieved" in caplog.text
    assert only_trace().status == "failed"
