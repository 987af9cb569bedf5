"""The commands on a real cluster of two nodes. The tests share it, and the last kills a node."""

import pickle
import tempfile
from contextlib import closing, nullcontext
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from itertools import count, islice
from pathlib import Path

import pytest
import sqlalchemy as sa

from oodguard._ingest.store import pending, totals, traces
from oodguard._scoring import baselines, bulk
from oodguard._scoring.conformal import archive
from oodguard._scoring.embedding.default_model import FINGERPRINT, INT8_FINGERPRINT
from oodguard._scoring.engines import ray_session
from oodguard._scoring.store import assessments
from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace
from tests import traffic
from tests.scoring.engines.cluster import LOGIN, RayNode

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra"),
    pytest.mark.xdist_group("ray"),
]

CARD = "4111 1111 1111 1111"
START = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def second_node():
    with (
        tempfile.TemporaryDirectory() as folder,  # Short: a socket's path has a limit.
        RayNode(Path(folder), "head") as head,
        RayNode(Path(folder), "second", head.address) as second,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in (LOGIN | {"RAY_ADDRESS": second.address}).items():
            patch.setenv(name, value)
        with ray_session.ray_session():
            # Each new session would start the nodes' processes afresh.
            patch.setattr(ray_session, "ray_session", nullcontext)
            yield second


@pytest.fixture(autouse=True)
def _small_batches(second_node, home, monkeypatch):
    """So that a little traffic makes several waves."""
    monkeypatch.setattr(bulk, "_BATCH", 16)
    monkeypatch.setattr("oodguard._scoring.engines.ray_data._TEXTS_PER_BATCH", 32)
    monkeypatch.setenv("OODGUARD_WORKER__BATCH_SIZE", "16")


@pytest.fixture
def engine(workspace):
    with bulk.open_engine(workspace, "ray") as opened:
        yield opened


@pytest.fixture
def log(tmp_path):
    odd = [Trace(id="odd", prompt=traffic.ODD), Trace(id="card", prompt=f"Charge {CARD} now")]
    calls = [*traffic.usual(100, correct=True), *odd, *traffic.usual(60, seed=1)]
    timed = [replace(call, time=START + timedelta(minutes=n)) for n, call in enumerate(calls)]
    path = traffic.write_log(tmp_path / "calls.jsonl", timed)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:50], "{broken\n", *lines[50:]]))
    return path


def stored(workspace, app):
    """All that scoring left in the database, but for the app's name and the traces' keys."""
    found = {}
    with workspace.database.read() as connection:
        for table in (assessments.table, totals.table, pending.table):
            columns = [each for each in table.c if each.name not in ("app", "trace")]
            query = sa.select(*columns).where(table.c.app == app).order_by(*table.primary_key)
            found[table.name] = connection.execute(query).all()
    return found


def test_score_prints_the_same_and_sends_only_redacted_text(run, workspace, log, monkeypatch):
    from oodguard._scoring.engines import ray_data

    sent, results = [], ray_data._results
    monkeypatch.setattr(
        ray_data, "_results", lambda wave, *rest: results(sent.extend(wave) or wave, *rest)
    )
    traffic.fit(workspace)
    local, on_ray = (run("score", log, "--json", "--engine", name) for name in ("local", "ray"))
    assert on_ray == local
    assert len(on_ray.json_lines) == 162
    assert "line 51" in on_ray.err
    prompts = [trace.prompt for batch in sent for trace in pickle.loads(batch)]
    assert len(prompts) == 162
    assert not any(CARD.encode() in batch for batch in sent)


def test_fit_ingest_and_rescore_store_the_same(run, workspace, log):
    def on_both(*command):
        local, on_ray = (run(*command, "--app", e, "--engine", e, "--json") for e in engines)
        assert (local.code, on_ray.code) == (0, 0), on_ray.err
        assert stored(workspace, "ray") == stored(workspace, "local")
        return on_ray.json

    engines = ("local", "ray")
    for app in engines:
        traffic.fit(workspace, app)
    assert on_both("ingest", log)["scored"] == 162
    on_both("baseline", "fit", log)
    fitted = [baselines.active_baseline(workspace, app).fitted for app in engines]
    assert archive.to_bytes(fitted[0]) == archive.to_bytes(fitted[1])
    assert on_both("rescore")["rescored"] == 162
    assert {row.baseline for row in stored(workspace, "ray")["assessments"]} == {2}


def test_ctrl_c_leaves_the_rest_in_the_queue_unclaimed(workspace, engine):
    def interrupt(_):
        raise KeyboardInterrupt

    traffic.fit(workspace)
    traffic.store(workspace, traffic.usual(80))
    with pytest.raises(KeyboardInterrupt):
        bulk.score_waiting(workspace, engine, "default", interrupt)
    left = stored(workspace, "default")["pending"]
    assert {(row.claimed_at, row.claims) for row in left} == {(None, 0)}
    assert bulk.score_waiting(workspace, engine, "default", lambda _: None) == len(left) == 64


def test_a_trace_that_raises_on_a_node_is_set_aside(workspace, engine, monkeypatch):
    from_row = traces.from_row

    def unscorable(row, **fields):
        read = from_row(row, **fields)
        return replace(read, trace=replace(read.trace, prompt=None)) if row.id == "0-3" else read

    monkeypatch.setattr(traces, "from_row", unscorable)
    traffic.fit(workspace)
    traffic.store(workspace, traffic.usual(8))
    bulk.score_waiting(workspace, engine, "default", lambda _: None)
    left = stored(workspace, "default")
    assert len(left["assessments"]) == 7
    assert [bool(row.set_aside_for) for row in left["pending"]] == [True]


def test_it_reads_a_bounded_way_ahead(engine):
    endless = count()
    with closing(engine.map(lambda _, n: -n, endless, FINGERPRINT)) as results:
        assert [*islice(results, 3)] == [0, -1, -2]
    assert next(endless) <= 16


def test_an_error_in_reading_comes_after_the_rows_before_it(engine):
    def cut_off():
        yield from range(3)
        raise InputError("The file ends early.")

    results = engine.map(lambda _, n: n, cut_off(), FINGERPRINT)
    assert [*islice(results, 3)] == [0, 1, 2]
    with pytest.raises(InputError, match="ends early"):
        next(results)


def test_a_node_with_another_release_is_refused(run, workspace, log, monkeypatch):
    monkeypatch.setattr("oodguard._scoring.engines.ray_data.__version__", "99.0")
    traffic.fit(workspace)
    refused = run("score", log, "--engine", "ray")
    assert (refused.code, refused.out) == (2, "")
    assert "(127.0.0.1) cannot do the work. It has oodguard " in refused.err
    assert "Install 99.0 on every node" in refused.err


def test_a_node_with_another_model_is_refused(workspace, embedder):
    workspace.embedder = replace(embedder, fingerprint="tuned on the driver")
    with bulk.open_engine(workspace, "ray") as engine, pytest.raises(InputError) as refusal:
        engine.embedder.embed(["a text"])
    assert "'all-MiniLM-L6-v2' gives other vectors" in str(refusal.value)


@pytest.mark.parametrize(
    ("fingerprint", "cpu_only", "gpus"),
    [(FINGERPRINT, False, 1), (FINGERPRINT, True, None), (INT8_FINGERPRINT, False, None)],
)
def test_a_gpu_is_asked_for_where_there_is_one(engine, monkeypatch, fingerprint, cpu_only, gpus):
    def not_run(wave, function, options):
        yield from (None, options)

    node = {"Alive": True, "Resources": {"CPU": 8, "GPU": 2}}
    monkeypatch.setattr("ray.nodes", lambda: [node])
    monkeypatch.setattr("oodguard._scoring.engines.ray_data.find_spec", lambda name: True)
    monkeypatch.setattr("oodguard._scoring.engines.ray_data._results", not_run)
    (options,) = engine.map(None, ["a batch"], fingerprint, cpu_only=cpu_only)
    assert options.get("num_gpus") == gpus
    assert engine.embedder.fingerprint == FINGERPRINT  # So a new baseline can use them.


def test_both_nodes_work_and_the_death_of_one_loses_nothing(engine, second_node, capfd):
    def where(embedder, n):
        import time

        import ray

        time.sleep(0.1)
        return n, ray.get_runtime_context().get_node_id(), embedder.embed([str(n)]).shape

    done = []
    with closing(engine.map(where, count(), FINGERPRINT)) as results:
        while len({node for _, node, _ in done}) < 2:
            done.append(next(results))
        second_node.kill()
        done += islice(results, 24)
    assert [n for n, *_ in done] == [*range(len(done))]
    assert len({node for _, node, _ in done[-4:]}) == 1
    assert capfd.readouterr().out == ""
