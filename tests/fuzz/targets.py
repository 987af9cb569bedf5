"""The parsers to fuzz. Each takes any bytes, and raises only where it has found a fault."""

import gzip
import io
import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple, get_args
from unittest.mock import patch

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from oodguard._core.settings.ingest import Sensitive
from oodguard._ingest import spool
from oodguard._ingest.discovery import formats
from oodguard._ingest.files.source import read_files
from oodguard._ingest.otlp import wire as otlp_wire
from oodguard._ingest.otlp.export import Export, read_export
from oodguard._ingest.otlp.files import HeldSpans
from oodguard._ingest.privacy.redaction import Redactor
from oodguard._ingest.protocols import BadRow
from oodguard._ingest.rows.names import FieldMap
from oodguard._ingest.rows.times import parse_time
from oodguard._scoring.checks.registry import failed_checks
from oodguard._scoring.conformal.archive import from_bytes, to_bytes
from oodguard._scoring.text.answers import same_answer
from oodguard._sdk import wire
from oodguard._trace.errors import InputError
from oodguard._trace.payloads.build import make_trace
from oodguard._trace.payloads.reply import read_reply
from oodguard._trace.payloads.request import Request, read_request
from oodguard._trace.payloads.stream import ReplyStream
from oodguard._trace.payloads.wire import retry_after
from oodguard._trace.records import Trace
from tests.connectors.formats import samples
from tests.fuzz import seeds
from tests.scoring import hashed
from tests.scoring.test_archive import with_entry
from tests.traffic import usual


class Target(NamedTuple):
    run: Callable[[bytes], None]
    seeds: list[bytes]


TARGETS: dict[str, Target] = {}


def target(*examples):
    def register(run):
        TARGETS[run.__name__] = Target(run, [_as_bytes(example) for example in examples])
        return run

    return register


def _as_bytes(example):
    if isinstance(example, bytes):
        return example
    return (example if isinstance(example, str) else json.dumps(example)).encode()


def _text(data):
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return data.decode("latin-1")


def _json(data):
    with suppress(ValueError, RecursionError):
        return json.loads(data)


def _check_storable(trace):
    """What the spool's reader would refuse, the database would too."""
    stated = {name: value for name, value in trace.to_dict().items() if value is not None}
    spool._parse(wire.Record("trace", "app", stated))


@target(*seeds.FILES, gzip.compress(seeds.FILES[0].encode()), seeds.FILES[1].encode("utf-16"))
def files(data):
    stdin = io.TextIOWrapper(io.BytesIO(data))
    with patch("sys.stdin", stdin), suppress(InputError):
        for batch in read_files(["-"], FieldMap()):
            for row in batch.rows:
                if isinstance(row, Trace):
                    _check_storable(row)


@target(*seeds.TIMES)
def times(data):
    assert retry_after(_text(data)) >= 0
    for order in (None, "mdy", "ymd"):
        with suppress(ValueError):
            assert 1970 <= parse_time(_text(data), order).year <= 2200


@target(*seeds.REPLIES)
def tags(data):
    """However a reply is cut into chunks, it is split as it would be whole."""
    text, size = _text(data), len(data) % 7 + 1
    chunks = [text[at : at + size] for at in range(0, len(text), size)]
    message = {"role": "assistant", "content": text}
    deltas = [{"choices": [{"delta": {"content": chunk}}]} for chunk in chunks]
    for whole, pieces in ((text, chunks), ({"choices": [{"message": message}]}, deltas)):
        stream = ReplyStream()
        for piece in pieces:
            stream.add(piece)
        assert not text or stream.reply() == read_reply(whole)


@target(*seeds.PAYLOADS, samples.REQUEST, samples.RESPONSE)
def payloads(data):
    value, stream = _json(data), ReplyStream()
    for chunk in value if isinstance(value, list) else [data]:
        stream.add(chunk)
    request, replies = Request(""), [stream.reply(), read_reply(data)]
    with suppress(ValueError):
        replies.append(read_reply(value))
    with suppress(ValueError):
        request = read_request(value)
    for reply in replies:
        _check_storable(make_trace(request, reply))


@target(*(record for records in samples.RECORDS.values() for record in records))
def logs(data):
    """The row reader would hide any error of a format, so they are called directly."""
    if isinstance(record := _json(data), dict):
        for each in formats().values():
            with suppress(ValueError):
                for read in each.traces(record) if each.recognises(record) else ():
                    check = _check_export if isinstance(read, Export) else _check_storable
                    check(getattr(read, "trace", read))


def _check_export(export):
    held = HeldSpans()
    origin = BadRow(source="fuzz", line=1, reason="", text="")
    for row in (*held.add(export, origin), *held.leftovers()):
        if isinstance(row, Trace):
            _check_storable(row)


_EXPORTS = [samples.export(samples.span(each)) for each in (samples.GENAI, *seeds.SPANS)]


@target(*_EXPORTS, ParseDict(_EXPORTS[0], ExportTraceServiceRequest()).SerializeToString())
def otlp(data):
    for signal in (otlp_wire.SPANS, otlp_wire.LOGS):
        with suppress(InputError):
            export = otlp_wire.decode(data, signal, protobuf=not data.startswith(b"{"))
            _check_export(read_export(export))


@target(*seeds.SPOOLED)
def spooled(data):
    if record := wire.decode(data):
        with suppress(TypeError, ValueError, OverflowError):  # As its one caller does.
            spool._parse(record)


@target(*seeds.WORKING)
def steps(data):
    reasoning, _, answer = _text(data).partition("\t")
    failed_checks(Trace(prompt="What is 17 * 23?", reasoning=reasoning, answer=answer))


@target(*seeds.ANSWERS)
def answers(data):
    one, _, other = _text(data).partition("\t")
    assert same_answer(one, other) == same_answer(other, one)


_REDACTOR = Redactor(get_args(Sensitive), {"ticket": r"T-\d+"})


@target(*seeds.SECRETS)
def redaction(data):
    once = _REDACTOR.text(_text(data))
    assert _REDACTOR.text(once) == once


@cache
def _baseline():
    return to_bytes(hashed.fit(usual(60)))


@target(_baseline(), *map(zipfile.ZipFile(io.BytesIO(_baseline())).read, ("derived.json", "0.npy")))
def archive(data):
    """A change to a zip only breaks its checksum, so its entries are also tried one by one."""
    if not data.startswith(b"PK"):
        data = with_entry(_baseline(), "derived.json" if data.startswith(b"{") else "0.npy", data)
    with suppress(InputError):
        from_bytes(data)
