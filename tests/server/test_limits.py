import asyncio
import gzip
import json
import tracemalloc
import zlib

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.exceptions import HTTPException

from oodguard._core.store import database
from oodguard._server import bodies, bulkhead, guarded
from tests import seams
from tests.seams import stored

JSON = {"content-type": "application/json"}
ROW = b'[{"prompt": "hello"}]'


def post(client, content, path="/v1/ingest", **headers):
    return client.post(path, content=content, headers=JSON | headers)


@pytest.mark.parametrize("path", ["/v1/ingest", "/v1/check", "/v1/feedback", "/v1/traces"])
def test_oversized_deep_and_broken_bodies_are_refused(connect, path):
    client = connect(server={"max_body_bytes": 100_000})
    padded = b"{}" + b" " * 100_000
    assert post(client, padded, path).status_code == 413
    assert post(client, iter([padded]), path).status_code == 413
    zipped = {"content-encoding": "gzip"}
    assert post(client, gzip.compress(padded), path, **zipped).status_code == 413
    assert post(client, gzip.compress(ROW)[:-9], path, **zipped).status_code == 400
    assert post(client, ROW, path, **zipped).status_code == 400
    assert post(client, ROW, path, **{"content-encoding": "br"}).status_code == 415
    assert post(client, ROW, path, **{"content-type": "text/plain"}).status_code == 415
    assert post(client, b'{"a": ', path).status_code == 400
    deep = post(client, b"[" * 40_000 + b"]" * 40_000, path)
    assert deep.status_code == 400
    assert "200 levels" in deep.text


def inflate(body, encoding, limit):
    return b"".join(bodies.at_most(bodies.inflating([body], encoding), limit))


def test_a_bomb_is_never_inflated_past_the_limit():
    bomb = gzip.compress(bytes(64 * 2**20), compresslevel=1)
    tracemalloc.start()
    try:
        with pytest.raises(HTTPException, match="413"):
            inflate(bomb, "gzip", limit=2**20)
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
    finally:
        tracemalloc.stop()


def test_a_body_of_exactly_the_limit_and_joined_gzip_members_are_read():
    assert inflate(zlib.compress(b"abcd"), "deflate", limit=4) == b"abcd"
    assert inflate(gzip.compress(b"ab") + gzip.compress(b"cd"), "gzip", limit=4) == b"abcd"


def test_millions_of_tiny_values_are_refused_before_they_are_built(client):
    assert post(client, b"[" + b"[]," * 1_100_000 + b"[]]").status_code == 413
    protobuf = {"content-type": "application/x-protobuf"}
    assert post(client, b"\n\0" * 1_100_000, "/v1/traces", **protobuf).status_code == 413


def depth(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


awkward = st.text('[]{}",\\é ')
documents = st.recursive(awkward, lambda inner: st.lists(inner) | st.dictionaries(awkward, inner))


@given(documents)
def test_depth_is_measured_exactly_whatever_the_strings_hold(document):
    def wrapped(levels):
        return b"[" * levels + json.dumps(document, ensure_ascii=False).encode() + b"]" * levels

    room = bodies.MAX_DEPTH - depth(document)
    bodies.check_json(wrapped(room))
    with pytest.raises(HTTPException, match="nested"):
        bodies.check_json(wrapped(room + 1))


def concurrently(client, scenario):
    async def main():
        transport = httpx.ASGITransport(client.app)
        async with httpx.AsyncClient(
            transport=transport, base_url=seams.OWN_URL, headers=JSON
        ) as pool:
            await scenario(pool)

    asyncio.run(main())


def test_a_locked_database_gives_a_retryable_refusal(connect, workspace, monkeypatch):
    with workspace.database.write():
        monkeypatch.setattr(database, "WAIT_SECONDS", 0.05)
        client = connect()
        refused = post(client, ROW)
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert stored(workspace) == []
    assert post(client, ROW).json()["added"] == 1


def test_stuck_writes_are_bounded_and_stall_nothing_else(connect, workspace, monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 120)
    monkeypatch.setattr(bulkhead, "PATIENCE_SECONDS", 120)
    client = connect(server={"max_requests": 6})

    async def scenario(pool):
        with workspace.database.write():
            sent = [
                asyncio.create_task(pool.post("/v1/ingest", json=[{"prompt": f"question {n}"}]))
                for n in range(30)
            ]
            while sum(task.done() for task in sent) < 24:
                await asyncio.sleep(0.01)
            for path in ("/healthz", "/readyz", "/metrics"):
                assert (await pool.get(path)).status_code == 200
        statuses = [reply.status_code for reply in await asyncio.gather(*sent)]
        assert sorted(statuses) == [200] * 6 + [503] * 24

    concurrently(client, scenario)
    assert len(stored(workspace)) == 6


def test_bodies_in_hand_share_one_budget_that_is_given_back(connect):
    client = connect(server={"max_body_bytes": 10_000})
    padding = b" " * 9_000

    async def scenario(pool):
        arrived, finish = asyncio.Semaphore(0), asyncio.Event()

        async def slowly():
            yield padding
            arrived.release()
            await finish.wait()
            yield ROW

        held = [asyncio.create_task(pool.post("/v1/ingest", content=slowly())) for _ in range(2)]
        for _ in held:
            await arrived.acquire()
        assert (await pool.post("/v1/ingest", content=padding + ROW)).status_code == 503
        finish.set()
        assert [reply.status_code for reply in await asyncio.gather(*held)] == [200, 200]
        assert (await pool.post("/v1/ingest", content=padding + ROW)).status_code == 200

    concurrently(client, scenario)


def test_a_body_that_never_ends_loses_its_place(client, monkeypatch):
    monkeypatch.setattr(guarded, "BODY_SECONDS", 0.05)

    async def endless():
        yield b"["
        await asyncio.Event().wait()

    async def scenario(pool):
        assert (await pool.post("/v1/ingest", content=endless())).status_code == 503

    concurrently(client, scenario)
