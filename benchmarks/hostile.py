"""Oversized, deeply nested and highly compressed input, and the doors that it is brought to."""

import gzip
import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow.parquet
from fastapi.testclient import TestClient

from oodguard._core.workspace import Workspace
from oodguard._ingest.ingest import ingest_files
from oodguard._ingest.rejected import every_rejected
from oodguard._ingest.spool import drain_spool
from oodguard._ingest.store import drops
from oodguard._scoring.conformal import archive
from oodguard._sdk import segments
from oodguard._server.api import create_api
from oodguard._server.refusals import JSON, PROTOBUF
from oodguard._trace.errors import InputError
from oodguard._trace.records import Period

MIB = 2**20
STORED = "stored"

Door = Callable[[Workspace, Path], str]
"""Takes in a file's bytes, and returns the refusal in the product's words, or `STORED`."""


@dataclass(frozen=True)
class Case:
    name: str
    door: Door
    content: Callable[[], bytes]
    expected: str
    """Words of the answer."""


def file(workspace: Workspace, path: Path) -> str:
    errors = ingest_files(workspace, "default", [str(path)]).errors
    reasons = (row.reason for row in every_rejected(workspace, "default"))
    return errors[0] if errors else next(reasons, STORED)


def _post(route: str, media_type: str, workspace: Workspace, path: Path) -> str:
    body, client = path.read_bytes(), TestClient(create_api(workspace), "http://127.0.0.1:8318")
    encoding = "gzip" if body.startswith(b"\x1f\x8b") else "identity"
    reply = client.post(
        route, content=body, headers={"content-type": media_type, "content-encoding": encoding}
    )
    if not reply.is_success:
        return reply.text
    return next((row.reason for row in every_rejected(workspace, "default")), STORED)


ingest = partial(_post, "/v1/ingest", JSON)
otlp_json = partial(_post, "/v1/traces", JSON)
otlp_protobuf = partial(_post, "/v1/traces", PROTOBUF)


def spool(workspace: Workspace, path: Path) -> str:
    folder = segments.folder_for(workspace.settings.home)
    folder.mkdir(parents=True)
    path.rename(folder / f"1{segments.SUFFIX}")
    drain_spool(workspace)
    with workspace.database.read() as connection:
        return next((reason for _, reason in drops.summed(connection, Period())), STORED)


def baseline(_: Workspace, path: Path) -> str:
    try:
        archive.from_bytes(path.read_bytes())
    except InputError as error:
        return str(error)
    return STORED


def _row(mebibytes: int) -> bytes:
    return b'{"prompt": "' + b"word " * (mebibytes * MIB // 5) + b'"}\n'


def _nested(levels: int) -> bytes:
    return b"[" * levels + b"]" * levels


def _empty_lists(mebibytes: int) -> bytes:
    return b"[" + b"[]," * (mebibytes * MIB // 3) + b"[]]"


def _beside_a_prompt(name: str, value: bytes) -> bytes:
    return b'{"prompt": "hello", "%s": %s}\n' % (name.encode(), value)


def _gzip_bomb(start: bytes = b"") -> bytes:
    """It inflates to 4 GiB."""
    return gzip.compress(start + b"a" * (64 * MIB)) + gzip.compress(b"a" * (64 * MIB)) * 63


def _parquet(rows: int, mebibytes: int) -> bytes:
    prompts = pyarrow.DictionaryArray.from_arrays([0] * rows, ["a" * (mebibytes * MIB)])
    buffer = io.BytesIO()
    table = pyarrow.table({"prompt": prompts})
    pyarrow.parquet.write_table(table, buffer, compression="zstd", store_schema=False)
    return buffer.getvalue()


def _field(number: int, content: bytes) -> bytes:
    """A protobuf field that has a length."""
    length, size = bytearray(), len(content)
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + content


def _protobuf_export(spans: bytes) -> bytes:
    return _field(1, _field(2, spans))


def _nested_attribute(levels: int) -> bytes:
    value = b""
    for _ in range(levels):
        value = _field(5, _field(1, value))
    return _protobuf_export(_field(2, _field(9, _field(2, value))))


def json_export(spans: list[object]) -> bytes:
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def span(messages: str = '[{"role": "user", "content": "hello"}]', app: str = "") -> object:
    named = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": messages}
    pairs = (named | {"oodguard.app": app}).items()
    return {"attributes": [{"key": key, "value": {"stringValue": text}} for key, text in pairs]}


def _spooled(name: str, value: bytes) -> bytes:
    known = b'"id": "1", "time": "2026-01-01T00:00:00Z", "prompt": "hello"'
    return b'["trace", "default", {%s, "%s": %s}]\n' % (known, name.encode(), value)


def _zip_bomb() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("version", str(archive.FORMAT_VERSION))
        packed.writestr("model.json", b" " * (200 * MIB))
    return buffer.getvalue()


CASES = [
    Case("File: a row of 200 MiB", file, lambda: _row(200), "16 MiB"),
    Case("File: an array that holds one", file, lambda: b"[\n" + _row(200) + b"]", "16 MiB"),
    Case(
        "File: a CSV cell of 200 MiB", file, lambda: b"id,prompt\n1," + b"a" * 200 * MIB, "16 MiB"
    ),
    Case(
        "File: a quote left open", file, lambda: b'id,prompt\n1,"' + b"a\n" * 9 * MIB, "Cannot read"
    ),
    Case("File: 100,000 levels", file, lambda: _beside_a_prompt("x", _nested(10**5)), "100 levels"),
    Case(
        "File: 500 levels", file, lambda: _beside_a_prompt("tool_calls", _nested(500)), "100 levels"
    ),
    Case(
        "File: 5 million values", file, lambda: _beside_a_prompt("x", _empty_lists(15)), "brackets"
    ),
    Case("File: gzip of 4 GiB", file, lambda: _gzip_bomb(b'{"prompt": "'), "500 times"),
    Case("File: a Parquet cell of 200 MiB", file, lambda: _parquet(1, 200), "16 MiB"),
    Case("File: Parquet that repeats 50 MiB", file, lambda: _parquet(1_000, 50), "16 MiB"),
    Case("HTTP: a body of 100 MiB", ingest, lambda: _row(100), "max_body_bytes"),
    Case("HTTP: gzip of 4 GiB", ingest, _gzip_bomb, "max_body_bytes"),
    Case("HTTP: a million levels", ingest, lambda: _nested(10**6), "200 levels"),
    Case("HTTP: 10 million values", ingest, lambda: _empty_lists(30), "2,000,000 values"),
    Case("HTTP: 300,000 rows", ingest, lambda: _empty_lists(1), "20,000 rows"),
    Case(
        "HTTP: 10 million values in a string",
        ingest,
        lambda: b'[{"messages": "%s"}]' % _empty_lists(30),
        STORED,
    ),
    Case("OTLP: gzip of 4 GiB", otlp_protobuf, _gzip_bomb, "max_body_bytes"),
    Case(
        "OTLP: 900,000 spans, JSON", otlp_json, lambda: json_export([{}] * 900_000), "20,000 spans"
    ),
    Case(
        "OTLP: 900,000 spans, protobuf",
        otlp_protobuf,
        lambda: _protobuf_export(_field(2, b"") * 900_000),
        "20,000 spans",
    ),
    Case(
        "OTLP: 15 million attributes",
        otlp_protobuf,
        lambda: _protobuf_export(_field(2, _field(9, b"") * 15 * 10**6)),
        "2,000,000 values",
    ),
    Case("OTLP: 5,000 levels", otlp_protobuf, lambda: _nested_attribute(5_000), "not an OTLP"),
    Case(
        "OTLP: 10 million values in a string",
        otlp_json,
        lambda: json_export([span(_empty_lists(30).decode())]),
        STORED,
    ),
    Case(
        "OTLP: 10,000 new apps",
        otlp_json,
        lambda: json_export([span(app=f"app-{n}") for n in range(10_000)]),
        "max_apps",
    ),
    Case(
        "Spool: a record of 200 MiB", spool, lambda: _spooled("tags", _row(200)[:-1]), "unreadable"
    ),
    Case("Spool: a million levels", spool, lambda: _spooled("tags", _nested(10**6)), "unreadable"),
    Case(
        "Spool: 900 levels",
        spool,
        lambda: _spooled("tool_calls", b'[{"name": "f", "arguments": %s}]' % _nested(900)),
        "unreadable",
    ),
    Case("Baseline: a zip of 200 MiB of spaces", baseline, _zip_bomb, "inflates"),
]
