"""How long a call took, by each way in."""

import json
import time

import pytest

import oodguard
from oodguard._ingest.spool import drain_spool
from tests import seams
from tests.connectors.formats import samples
from tests.connectors.logs import write


@pytest.fixture
def exported(run, tmp_path):
    """Ingests the records, and gives all that is stored."""

    def exported(*records, options=()):
        if records:
            path = write(tmp_path / "log.jsonl", "\n".join(map(json.dumps, records)))
            assert run("ingest", path, *options, "--json").json["rejected"] == 0
        return [json.loads(line) for line in run("export").out.splitlines()]

    return exported


def test_a_column_is_read_in_the_unit_that_it_names(any_workspace, exported):
    columns = [
        {"latency": 1.25},
        {"Latency (s)": "1,25"},
        {"latency_ms": 1250},
        {"durationMs": "1,250"},
        {"latencyms": 1250},
        {"RESPONSETIMEMS": 1250},
        {"latency": "1 250 ms"},
        {"latency": "1.250"},
        {"latency_ms": "1.250,0"},
        {"latency_ms": "1,250.0"},
        {"latency_ms": "1.25s"},
        {"metadata": {"elapsed_seconds": "1.25"}},
    ]
    found = exported(*({"id": n, "prompt": "Why?"} | each for n, each in enumerate(columns)))
    assert [each["latency"] for each in found] == [1.25] * len(columns)


def test_a_mapped_column_names_its_unit_too(exported):
    [found] = exported({"prompt": "Why?", "took_us": 1500}, options=["--map", "latency=took_us"])
    assert found["latency"] == 0.0015


def test_what_is_no_certain_latency_stays_a_tag(exported):
    cells = ["high", "-1", "1,250", "3 days", "1e999", "true"]
    found = exported(*({"prompt": "Why?", "latency": cell} for cell in cells))
    assert [each["latency"] for each in found] == [None] * len(cells)
    assert [each["tags"] for each in found] == [{"latency": cell} for cell in cells]


def test_a_point_that_may_mark_thousands_is_not_guessed_at(exported, run, tmp_path):
    table = write(tmp_path / "a.csv", "prompt;latency_ms\nWhy?;1.250\nHow?;80,5\n")
    assert "'1.250' is not a certain length of time" in run("ingest", table).err
    assert [each["latency"] for each in exported()] == [None, 0.0805]


def test_a_log_that_was_stored_without_latencies_adds_nothing(exported):
    rows = [{"id": 1, "prompt": "How?", "latency": 2.5}, {"prompt": "Why?", "latency_ms": 20}]
    before = exported(*rows, options=["--map", "latency="])
    assert exported(*rows) == before
    assert [each["latency"] for each in before] == [None, None]


@pytest.mark.parametrize(("end", "latency"), [(1.5, 1.5), (-1, None)])
def test_tracers_give_it_by_their_start_and_end(exported, end, latency):
    end += samples.SECONDS
    found = exported(
        samples.LANGFUSE | {"endTime": end},
        samples.LANGSMITH | {"end_time": end},
        samples.LITELLM | {"endTime": end},
        samples.export(samples.span(samples.GENAI, endTimeUnixNano=str(int(end * 1e3) * 10**6))),
    )
    assert [each["latency"] for each in found] == [latency] * 4


def test_what_the_sdk_ships_gains_no_tag(workspace, exported):
    seams.api_client(workspace).post("/v1/ingest", json=[{"id": "1", "prompt": "Q", "latency": 2}])
    assert [(each["latency"], each["tags"]) for each in exported()] == [(2, None)]


def test_the_decorator_times_a_call_to_the_end_of_its_reply(workspace, exported, monkeypatch):
    clock = [1]
    monkeypatch.setattr(time, "perf_counter_ns", lambda: clock[0])

    def wait(seconds):
        clock[0] += seconds * 10**9

    @oodguard.watch
    def stream(prompt):
        for word in ("It ", "is ", "so."):
            wait(1)
            yield word

    oodguard.watch(lambda prompt: wait(2) or "So.")("whole")
    list(stream("streamed"))
    left = stream("left")
    next(left)
    wait(60)
    left.close()
    drain_spool(workspace)
    found = {each["prompt"]: each["latency"] for each in exported()}
    assert found == {"whole": 2, "streamed": 3, "left": 1}
