"""Whatever a function returns, any use of it goes the same way watched as unwatched."""

import asyncio
import collections
import contextlib
import copy
import dataclasses
import inspect
import io
import json
import pickle
import re
import types
from collections import abc
from concurrent.futures import Future

import flask
import httpx
import pydantic
import pytest
import requests
import urllib3
from botocore.response import StreamingBody
from django import http
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from starlette.responses import StreamingResponse

import oodguard


def generator(items, log):
    try:
        for each in items:
            log.append((yield each))
    except KeyError:
        yield "caught"
    finally:
        log.append("closed")
    return "done"


async def async_generator(items, log):
    try:
        for each in items:
            log.append((yield each))
    except KeyError:
        yield "caught"
    finally:
        log.append("closed")


def failing(items, log):
    yield from generator(items, log)
    raise ConnectionError("cut")


class Tokens:
    """An application's own iterator, with other things to offer."""

    label = "tokens"

    def __init__(self, items, log):
        self.source, self.log = generator(items, log), log

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.source)

    def __enter__(self):
        self.log.append("entered")
        return self

    def __exit__(self, *error):
        self.log.append("left")

    def __bool__(self):
        return False


class Lazy:
    def __init__(self, items, log):
        self.log = log

    def __getattr__(self, name):
        vars(self).get("log", []).append(name)
        raise AttributeError(name)

    @property
    def answer(self):
        self.log.append("loaded")


class Parsed(pydantic.BaseModel):
    reasoning: object = None


Pair = collections.namedtuple("Pair", "stream answer")
Result = dataclasses.make_dataclass("Result", ["output"])


def body(items):
    return "\n".join(each for each in items if isinstance(each, str)).encode()


def chunks(items, log):
    return generator([body(items)] * 2, log)


def requests_response(items, log):
    response = requests.Response()
    response.status_code = 200
    response.raw = urllib3.HTTPResponse(io.BytesIO(body(items)), preload_content=False)
    return response


def aws_reply(items, log):
    raw = urllib3.HTTPResponse(io.BytesIO(body(items)), preload_content=False)
    return {"body": StreamingBody(raw, len(body(items))), "ResponseMetadata": {}}


def future(items, log):
    done = Future()
    done.set_result(generator(items, log))
    return done


async def coroutine(items, log):
    return generator(items, log)


KINDS = [
    *(generator, async_generator, failing, Tokens, Lazy, future, coroutine),
    *(requests_response, aws_reply, contextlib.contextmanager(generator)),
    lambda items, log: items,
    lambda items, log: iter(items),
    lambda items, log: map(str, items),
    lambda items, log: collections.defaultdict(list, answer=items),
    lambda items, log: io.BytesIO(body(items)),
    lambda items, log: httpx.Response(200, content=chunks(items, log)),
    lambda items, log: flask.Response(chunks(items, log)),
    lambda items, log: http.StreamingHttpResponse(chunks(items, log)),
    lambda items, log: StreamingResponse(async_generator(items, log)),
]
WRAPPINGS = [
    lambda value: (value, 200),
    lambda value: ("c-1", value),
    lambda value: [value],
    lambda value: {"stream": value},
    lambda value: {"answer": value},
    lambda value: {"data": value},
    lambda value: Pair(value, None),
    lambda value: Parsed(reasoning=value),
    lambda value: types.SimpleNamespace(response=value),
    Result,
]


def unwrapped(value):
    """What is inside any of those, and inside boto3's reply."""
    if type(value) in (tuple, Pair):
        return unwrapped(value[1] if value[0] == "c-1" else value[0])
    if type(value) in (Parsed, Result, types.SimpleNamespace):
        return unwrapped(next(iter(vars(value).values())))
    if type(value) in (list, dict) and value:
        return unwrapped(value[0] if type(value) is list else next(iter(value.values())))
    return value


def within(value):
    with value as inner:
        return next(inner)


async def drained(stream):
    return [chunk async for chunk in stream]


CLASSES = (abc.Iterator, abc.Generator, abc.AsyncGenerator, abc.Awaitable, abc.Sized, io.IOBase)
USES = {
    **{use.__name__: use for use in (next, list, len, bool, repr, callable, within, json.dumps)},
    "class": lambda x: (x.__class__, [isinstance(x, each) for each in CLASSES]),
    "inspect": lambda x: (inspect.isgenerator(x), inspect.isasyncgen(x), inspect.iscoroutine(x)),
    "offers": lambda x: [hasattr(x, name) for name in ("close", "send", "__enter__", "read")],
    "is its own iterator": lambda x: iter(x) is x,
    "as a key": lambda x: {x: 1}[x],
    "contains": lambda x: "a" in x,
    "set": lambda x: (setattr(x, "label", "new"), x.label),
    "copy": lambda x: copy.copy(x).__class__,
    "pickle": lambda x: pickle.loads(pickle.dumps(x)).__class__,
    "send": lambda x: x.send("sent"),
    "throw": lambda x: x.throw(KeyError()),
    "close": lambda x: x.close(),
    "read": lambda x: x.read(),
    "read some": lambda x: getattr(x, "raw", x).read(3),
    "lines": lambda x: list(x.iter_lines()),
    "content": lambda x: x.get_data() if hasattr(x, "get_data") else x.content,
    "result": lambda x: list(x.result(0)),
    "anext": lambda x: anext(getattr(x, "body_iterator", x)),
    "asend": lambda x: x.asend("sent"),
    "athrow": lambda x: x.athrow(KeyError()),
    "aclose": lambda x: x.aclose(),
    "async for": lambda x: drained(getattr(x, "body_iterator", x)),
    "await": lambda x: x,
}


async def story(value, uses, log):
    """What each use gave or raised, and what the value's own code had done by then."""
    told = [repr(value), list(log)]
    for name in uses:
        try:
            outcome = USES[name](unwrapped(value))
            outcome = await outcome if inspect.isawaitable(outcome) else outcome
            outcome = list(outcome) if name == "await" and inspect.isgenerator(outcome) else outcome
        except Exception as error:
            outcome = type(error), getattr(error, "value", None)
        told += [outcome, list(log)]
    if inspect.iscoroutine(unwrapped(value)):
        unwrapped(value).close()
    return re.sub(r"0x[0-9a-f]+", "", repr(told))


NAMES = st.sampled_from(["answer", "choices", "content", "data", "delta", "error", "role", "type"])
TEXTS = st.text(max_size=5) | st.sampled_from(["a", "data: {", "assistant", "token", "<think>"])
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 600) | TEXTS | st.binary(max_size=4),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(NAMES, inner),
    max_leaves=5,
)


@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")
@pytest.mark.usefixtures("django_settings")
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    items=st.lists(TEXTS | DATA, max_size=3).map(lambda drawn: [*drawn, "It lands at ten."]),
    wrappings=st.just([]) | st.lists(st.sampled_from(WRAPPINGS), min_size=1, max_size=2),
    uses=st.permutations(list(USES)),
)
def test_a_returned_value_behaves_as_the_original(kind, items, wrappings, uses):
    async def lived(decorate):
        log = []

        def function(question):
            value = kind(copy.deepcopy(items), log)
            for wrap in wrappings:
                value = wrap(value)
            return value

        return await story(decorate(function)("Why?"), uses, log)

    assert asyncio.run(lived(oodguard.watch)) == asyncio.run(lived(lambda function: function))
