"""What every source must do. A new one needs only an entry in `FEEDS`."""

import json
import threading
import time
from contextlib import contextmanager

import pytest

from oodguard._core.store import heartbeats
from oodguard._ingest import ingest
from oodguard._ingest.discovery import build_source, source_classes
from oodguard._ingest.store import rejected
from oodguard._trace.errors import UnavailableError
from tests import seams
from tests.connectors.logs import append, batch_input, batch_output, lines, stored


def file_feed(request):
    path = request.getfixturevalue("tmp_path") / "calls.jsonl"
    return {"path": str(path)}, lambda content: append(path, content)


def kafka_feed(request):
    topic = request.getfixturevalue("topic")
    return topic.options, topic.send


# By type: the source's options, and a function that sends it JSON Lines.
FEEDS = {"file": file_feed, "follow": file_feed, "kafka": kafka_feed}


def wait_until(condition):
    give_up = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.05)


@contextmanager
def running(workspace):
    stop = threading.Event()
    thread = threading.Thread(target=ingest.run_connector, args=(workspace, "calls", stop))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(60)
    assert not thread.is_alive()


def configured(kind, options):
    return seams.open_workspace(connectors={"calls": {"type": kind, **options}})


def last_error(workspace):
    with workspace.database.read() as connection:
        beat = heartbeats.every(connection).get("connector.calls")
    return beat and beat.error


def test_every_built_in_source_is_covered():
    assert set(FEEDS) == set(source_classes())


@pytest.mark.parametrize("kind", FEEDS)
def test_nothing_is_lost_or_doubled_across_an_outage_and_a_restart(kind, request, monkeypatch):
    options, send = FEEDS[kind](request)
    real, outages = ingest.store_rows, [UnavailableError("The database is away.")]

    def store_rows(workspace, connection, app, rows, **options):
        tally = real(workspace, connection, app, rows, **options)
        if rows and outages:
            raise outages.pop()
        return tally

    monkeypatch.setattr(ingest, "store_rows", store_rows)
    send(lines({"q": "again"}, b"{oops", {"q": "again"}))
    with configured(kind, options | {"map": {"prompt": "q"}}) as workspace:
        with running(workspace):
            wait_until(lambda: stored(workspace))
        assert not outages
        send(lines({"q": "again"}, {"q": "last"}))
        with running(workspace):
            wait_until(lambda: "last" in [trace.prompt for trace in stored(workspace)])
        assert sorted(trace.prompt for trace in stored(workspace)) == ["again"] * 3 + ["last"]
        with workspace.database.read() as connection:
            assert [row.text for row in rejected.newest(connection, "default", 9)] == ["{oops"]


@pytest.mark.parametrize("kind", FEEDS)
def test_it_reads_every_format_and_comes_to_rest(kind, request):
    options, send = FEEDS[kind](request)
    send(lines(*batch_input("x"), *batch_output("x"), json.dumps([{"query": "plain"}]).encode()))
    with configured(kind, options | {"app": "support"}) as workspace:
        assert ingest.read_connectors_once(workspace) == 2
        calls = {(trace.prompt, trace.answer) for trace in stored(workspace, "support")}
        assert calls == {("Ask x", "Say x"), ("plain", None)}


@pytest.mark.parametrize("kind", FEEDS)
def test_a_wrong_option_is_named_and_its_value_is_not(kind):
    with seams.refused(f"pasword: unexpected.* A {kind} source takes") as refusal:
        build_source(kind, {"pasword": "hunter2"})
    assert "hunter2" not in str(refusal.value)


def test_a_failing_source_says_why_and_is_tried_again(tmp_path):
    path = tmp_path / "late.jsonl"
    with configured("follow", {"path": str(path)}) as workspace, running(workspace):
        wait_until(lambda: last_error(workspace))
        assert "does not exist yet" in last_error(workspace)
        append(path, lines("here"))
        wait_until(lambda: stored(workspace))


def test_two_workers_on_one_log_store_each_line_once(any_workspace, tmp_path):
    path = tmp_path / "calls.jsonl"
    path.touch()
    with configured("follow", {"path": str(path)}) as both, running(both), running(both):
        for number in range(1, 6):
            append(path, lines("again"))
            wait_until(lambda: len(stored(both)) >= number)  # noqa: B023
    assert len(stored(any_workspace)) == 5


def test_a_packages_own_source_and_format_are_found(tmp_path, monkeypatch, request):
    from oodguard._ingest import discovery

    page = (request.config.rootpath / "docs" / "connectors.md").read_text(encoding="utf-8")
    code = "\n".join(block.partition("```")[0] for block in page.split("```python")[1:])
    (tmp_path / "acme.py").write_text(code)
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info" / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (tmp_path / "acme-1.dist-info" / "entry_points.txt").write_text(
        "[oodguard.connectors]\nacme = acme:AcmeFormat\ntickets = acme:TicketSource\nbroken = no:No"
        "\ngateway = acme:GatewayFormat\ninbox = acme:InboxSource"
    )
    monkeypatch.syspath_prepend(tmp_path)
    discovery._classes.cache_clear()
    request.addfinalizer(discovery._classes.cache_clear)

    (tmp_path / "tickets").mkdir()
    (tmp_path / "tickets" / "001.txt").write_text("From a source")
    append(tmp_path / "log", lines({"acme_version": 2, "ask": "From a format", "say": "Yes"}))
    with configured("tickets", {"folder": str(tmp_path / "tickets")}) as workspace:
        assert [ingest.read_connectors_once(workspace) for _ in range(2)] == [1, 0]
        ingest.ingest_files(workspace, "default", [str(tmp_path / "log")])
        assert [trace.prompt for trace in stored(workspace)] == ["From a source", "From a format"]

    (tmp_path / "inbox").mkdir()
    call = json.dumps({"id": 7, "in": [{"role": "user", "content": "Why?"}], "out": "So."})
    append(tmp_path / "inbox" / "1", lines({"gateway_call": call}))
    with configured("inbox", {"folder": str(tmp_path / "inbox"), "app": "inbox"}) as workspace:
        assert [ingest.read_connectors_once(workspace) for _ in range(2)] == [1, 0]
        [trace] = stored(workspace, "inbox")
        assert (trace.id, trace.prompt, trace.answer) == ("7", "Why?", "So.")
