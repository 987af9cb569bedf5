import threading

import pytest

import oodguard
from oodguard._sdk import outbox, shipper, wire
from tests.processes import Port, wait_for
from tests.sdk.support import ASK, PATIENCE, Server, run_script, spool_files, summed, traces

ask = oodguard.watch(app="support")(lambda question: "<think>Hmm.</think>Yes.")


def ask_many(count):
    prompts = sorted(map(str, range(count)))
    for prompt in prompts:
        ask(prompt)
    return prompts


def wait_for_requests(server, count):
    wait_for(lambda: len(server.requests) >= count, "requests", pause=0.01)


def test_calls_arrive_by_themselves_with_the_token(server, monkeypatch):
    monkeypatch.setenv("OODGUARD_TOKEN", "og_1\n")
    ask("Why?")
    oodguard.feedback(oodguard.last_trace_id(), correct=True)
    [verdict] = wait_for(lambda: server.received("verdicts"), "the verdict")
    [trace] = server.received("traces")
    assert (trace["reasoning"], trace["answer"]) == ("Hmm.", "Yes.")
    assert trace["id"] == verdict["trace_id"]
    assert [(path, head["Authorization"], body["app"]) for path, head, body in server.requests] == [
        ("/v1/ingest", "Bearer og_1", "support"),
        ("/v1/feedback", "Bearer og_1", "support"),
    ]


def test_a_burst_arrives_once_and_in_batches(server):
    prompts = ask_many(20_000)
    assert oodguard.flush(PATIENCE)
    assert server.prompts() == prompts
    assert len(server.requests) < 200
    assert spool_files() == []


@pytest.mark.parametrize("refusal", [None, 400, 401, 403, 404, 422, 429, 500, 503])
def test_nothing_is_lost_while_the_server_refuses_everything(server, refusal):
    server.respond = lambda path, body: (refusal,)
    prompts = ask_many(40)
    assert not oodguard.flush(0.05)
    wait_for_requests(server, 2)
    server.respond = lambda path, body: None
    assert oodguard.flush(PATIENCE)
    assert (server.prompts(), server.received("drops")) == (prompts, [])


def test_a_redirect_is_not_followed(server, monkeypatch, caplog):
    monkeypatch.setenv("OODGUARD_TOKEN", "og_secret")
    with Server() as elsewhere:
        server.respond = lambda path, body: (307, b"", {"Location": elsewhere.url + path})
        ask("Why?")
        wait_for_requests(server, 2)
    assert (elsewhere.requests, len(traces())) == ([], 1)
    assert "redirects" in caplog.text
    assert "og_secret" not in caplog.text


def test_a_batch_that_is_too_large_is_split(server):
    server.respond = lambda path, body: 413 if len(body["traces"]) > 7 else None
    prompts = ask_many(100)
    assert oodguard.flush(PATIENCE)
    assert server.prompts() == prompts


def refuse(prompts, status):
    return lambda path, body: (
        status if any(trace["prompt"] in prompts for trace in body.get("traces", ())) else None
    )


@pytest.mark.parametrize("status", [400, 413, 422])
def test_a_refused_record_is_counted_and_holds_up_no_other(server, status):
    server.respond = refuse({"13"}, status)
    prompts = ask_many(50)
    assert oodguard.flush(PATIENCE)
    assert oodguard.flush(PATIENCE)
    assert server.prompts() == [prompt for prompt in prompts if prompt != "13"]
    assert summed(server.received("drops")) == {"refused": 1}


def test_records_that_crash_the_server_are_kept_and_hold_up_no_other(server):
    poison = {"0", "1", "10", "11", "12", "13", "14", "15"}
    server.respond = refuse(poison, 500)
    prompts = ask_many(60)
    wait_for(lambda: len(server.prompts()) == 52, "the good records")
    server.respond = lambda path, body: None
    assert oodguard.flush(PATIENCE)
    assert server.prompts() == prompts


def test_verdicts_that_the_token_may_not_send_hold_up_no_trace(server):
    server.respond = lambda path, body: 403 if "verdicts" in body else None
    oodguard.feedback("t1", correct=True)
    wait_for_requests(server, 1)
    ask("Why?")
    wait_for(server.prompts, "the trace")


def test_retry_after_is_read_and_bounded(server):
    server.respond = lambda path, body: (429, b"", {"Retry-After": "86400"})
    attempt = shipper.Delivery(server.url, pytest.fail)
    records = [wire.drops_record("a", "refused", 1)]
    assert (attempt.send(records), attempt.retry_after) == (records, 60)


def test_a_flush_has_a_deadline_and_calls_do_not_wait_for_a_server_that_hangs(server):
    released = threading.Event()
    server.respond = lambda path, body: released.wait(PATIENCE) and None
    ask("0")
    wait_for_requests(server, 1)
    ask("1")
    assert not oodguard.flush(0.05)
    released.set()
    assert oodguard.flush(PATIENCE)
    assert server.prompts() == ["0", "1"]


def test_an_outage_and_a_kill_are_made_good_after_a_restart(server):
    server.respond = lambda path, body: 503
    run_script(ASK, "ask('before'); os.kill(os.getpid(), signal.SIGKILL)", code=-9)
    server.respond = lambda path, body: None
    run_script(ASK, f"ask('after'); assert oodguard.flush({PATIENCE})")
    assert server.prompts() == ["after", "before"]


def test_a_child_forked_in_mid_request_takes_over_from_its_dead_parent(server, tmp_path):
    released = threading.Event()

    def hold_the_first(path, body):
        if len(server.requests) > 1:
            return None
        (tmp_path / "asked").touch()
        return released.wait(PATIENCE) and 503

    server.respond = hold_the_first
    done = run_script(
        ASK,
        f"""
        import time
        ask("parent")
        while not os.path.exists({str(tmp_path / "asked")!r}):
            time.sleep(0.01)
        if os.fork():
            os._exit(0)
        ask("child")
        print(oodguard.flush({PATIENCE / 2}))
        """,
    )
    released.set()
    assert (done.stdout, server.prompts()) == ("True\n", ["child", "parent"])


def test_a_parent_ships_at_exit_what_its_pool_left(server):
    run_script(
        ASK,
        f"""
        import multiprocessing
        from oodguard._sdk import outbox
        outbox._EXIT_SECONDS = {PATIENCE}
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(ask, map(str, range(50)))
        """,
    )
    # A worker that is ended in mid-request leaves a batch to be sent again, under the same ids.
    assert len({trace["id"] for trace in server.received("traces")}) == 50


def test_calls_go_only_to_the_server_they_were_meant_for(server, monkeypatch):
    with Port() as away:
        for url in ("", away.url, server.url):
            monkeypatch.setenv("OODGUARD_URL", url)
            ask(f"for {url}")
        assert oodguard.flush(PATIENCE)
        outbox.close_all()
    assert server.prompts() == [f"for {server.url}"]
    assert len(traces()) == 2


def test_with_no_usable_disk_calls_are_shipped_from_memory(server, home):
    home.write_text("a file")
    server.respond = lambda path, body: 503
    prompts = ask_many(20)
    wait_for_requests(server, 1)
    server.respond = lambda path, body: None
    assert oodguard.flush(PATIENCE)
    assert server.prompts() == prompts


def test_that_memory_is_bounded_and_the_rest_is_counted(server, home, monkeypatch):
    monkeypatch.setattr("oodguard._sdk.shipper._MEMORY_BYTES", 2_000)
    home.write_text("a file")
    server.respond = lambda path, body: 503
    ask_many(100)
    server.respond = lambda path, body: None
    assert oodguard.flush(PATIENCE)
    assert summed(server.received("drops")) == {"disk_error": 100 - len(server.prompts())}


@pytest.mark.parametrize("url", ["127.0.0.1:1", "http://127.0.0.1:port", "http://[", "file:///"])
def test_a_malformed_url_is_logged_and_the_call_kept(url, monkeypatch, caplog):
    monkeypatch.setenv("OODGUARD_URL", url)
    ask("Why?")
    wait_for(lambda: "OODGUARD_URL" in caplog.text, "a warning")
    assert len(traces()) == 1
