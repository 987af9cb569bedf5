"""Calls survive what can happen to a process, and the disk never harms the caller."""

import errno
import os
import shutil
import signal
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import oodguard
from oodguard._sdk import outbox, segments, wire, writer
from tests import seams
from tests.sdk.support import ASK, drops, run_script, spool_files, take_all, traces

ask = oodguard.watch(lambda question: "an answer")


def prompts():
    return sorted(trace.prompt for trace in traces())


def numbers(count):
    return sorted(map(str, range(count)))


def test_the_spool_is_private_whatever_the_umask(home):
    run_script(ASK, "os.umask(0); ask('Why?')")
    modes = {path.is_dir(): stat.S_IMODE(path.stat().st_mode) for path in home.rglob("*")}
    assert modes == {True: 0o700, False: 0o600}
    assert stat.S_IMODE(home.stat().st_mode) == stat.S_IMODE((home / "spool").stat().st_mode)


@pytest.mark.parametrize(
    ("ending", "code"),
    [("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL), ("os._exit(3)", 3)],
)
def test_a_sudden_end_loses_nothing(ending, code):
    run_script(ASK, "for n in range(100): ask(str(n))", ending, code=code)
    assert prompts() == numbers(100)


def test_forked_workers_neither_lose_nor_repeat():
    run_script(
        ASK,
        """
        import multiprocessing
        ask("0")
        with multiprocessing.get_context("fork").Pool(3) as pool:
            pool.map(ask, map(str, range(1, 299)), chunksize=7)
        ask("299")
        """,
    )
    assert prompts() == numbers(300)
    assert len({trace.id for trace in traces()}) == 300


@pytest.mark.parametrize("fork", ["os.fork()", "ctypes.PyDLL(None).fork()"])
def test_a_fork_while_another_thread_is_writing(fork):
    run_script(
        ASK,
        f"""
        import ctypes, threading
        from oodguard._sdk.outbox import outbox
        ask("0")
        holder = threading.Thread(target=outbox()._lock.acquire)
        holder.start(); holder.join()
        if {fork} == 0:
            signal.alarm(60)
            ask("1")
        else:
            os.wait()
        os._exit(0)
        """,
    )
    assert prompts() == ["0", "1"]


def test_a_daemon_that_closed_every_file_keeps_its_own_files_clean(tmp_path):
    run_script(
        ASK,
        f"""
        ask("0")
        os.closerange(3, 100)
        with open({str(tmp_path / "mine")!r}, "w") as mine:
            ask("1")
            mine.write("mine")
        """,
    )
    assert (prompts(), (tmp_path / "mine").read_text()) == (["0", "1"], "mine")


def test_a_burst_from_threads_while_readers_take_live_segments(home):
    taken, done = [], threading.Event()

    def take():
        for path in segments.waiting(segments.folder_for(home)):
            with segments.claim(path) as segment:
                if segment:
                    taken.extend(record.body["prompt"] for record in segment.read())
                    segment.keep_only([])

    def keep_taking():
        while not done.wait(0.002):
            take()

    with ThreadPoolExecutor(6) as threads:
        readers = [threads.submit(keep_taking) for _ in range(2)]
        try:
            list(threads.map(lambda k: [ask(str(n)) for n in range(k, 20_000, 4)], range(4)))
        finally:
            done.set()
        for reader in readers:
            reader.result()
    take()
    assert sorted(taken) == numbers(20_000)


def test_a_writer_does_not_wait_for_a_reader_that_holds_its_segment():
    ask("0")
    with segments.claim(spool_files()[0]) as segment:
        ask("1")
        assert [record.body["prompt"] for record in segment.read()] == ["0"]
    assert prompts() == ["0", "1"]


def test_a_slow_writer_keeps_one_file_which_holds_no_text_between_its_calls(home):
    files = []
    for number in range(5):
        ask(str(number))
        files += spool_files()
        assert [record.body["prompt"] for record in take_all()] == [str(number)]
    assert len(set(files)) == 2
    assert (files[-1].read_bytes(), spool_files(), segments.backlog(home)) == (b"", [], [])
    outbox.close_all()
    assert not files[-1].exists()


def test_a_kept_file_that_stays_empty_is_removed_and_its_writer_starts_another(monkeypatch):
    for number in range(3):
        ask(str(number))
        [path] = spool_files()
        take_all()
    monkeypatch.setattr(segments, "_KEPT_SECONDS", 0)
    assert (take_all(), path.exists()) == ([], False)
    ask("later")
    assert prompts() == ["later"]


def test_an_empty_file_is_no_work_that_waits_for_a_worker(workspace, monkeypatch):
    for number in range(3):
        ask(str(number))
        take_all()
    monkeypatch.setattr(segments, "_KEPT_SECONDS", 0)
    spots = seams.status(workspace).blind_spots
    assert [spot.severity for spot in spots if spot.reason == "worker"] == ["note"]


def test_a_system_prompt_does_not_lift_the_limit_on_a_record(monkeypatch):
    monkeypatch.setattr(wire, "LARGEST_RECORD", 5_000)
    monkeypatch.setattr(writer, "_SEGMENT_BYTES", 3_000)
    told = oodguard.watch(lambda question, system: "an answer")
    told("small", "x" * 1_000)
    told("large", "x" * 6_000)
    assert (prompts(), drops()) == (["small"], {"too_large": 1})


def test_a_folder_removed_under_a_running_process_is_made_again(home, monkeypatch):
    monkeypatch.setattr(segments, "_TRUST_SECONDS", 0)
    ask("0")
    shutil.rmtree(home)
    ask("1")
    assert prompts() == ["1"]


def test_a_full_spool_counts_what_it_drops_and_recovers(home, monkeypatch, caplog):
    monkeypatch.setenv("OODGUARD_SPOOL_MB", "0.02")
    monkeypatch.setattr(writer, "_RETRY_SECONDS", 0)
    for number in range(500):
        ask(str(number))
    assert drops() == {"spool_full": 500 - len(traces())}
    [waiting] = segments.backlog(home)
    assert 15_000 < waiting.bytes < 0.02 * 2**20 + 2_000
    assert caplog.text.count("OODGUARD_SPOOL_MB") == 1
    shutil.rmtree(waiting.folder)
    ask("again")
    assert prompts() == ["again"]


def test_a_call_that_is_too_large_is_counted():
    ask("x" * wire.LARGEST_RECORD)
    ask("small")
    assert (prompts(), drops()) == (["small"], {"too_large": 1})


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_fails_is_counted_once_it_works_again(code, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    ask("before")
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", refuse)
        assert [ask("lost") for _ in range(50)] == ["an answer"] * 50
        assert not oodguard.flush()
    ask("after")
    assert (prompts(), drops()) == (["after", "before"], {"disk_error": 50})
    assert len(spool_files()) < 5
    assert "disk_error" in caplog.text


def test_a_write_that_the_kernel_cuts_short_costs_no_call(home):
    run_script(
        ASK,
        """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        for n in range(30): ask(str(n))
        """,
    )
    found = []
    for path in spool_files():
        with segments.claim(path) as segment:
            found += [record.body["prompt"] for record in segment.read()]
    assert sorted(found) == numbers(30)


def test_a_home_that_cannot_be_made_is_reported_at_exit(home):
    home.write_text("a file")
    done = run_script(ASK, "for n in range(7): ask(str(n))")
    assert "OODGUARD_HOME" in done.stderr
    assert "7 disk_error" in done.stderr
    assert "Traceback" not in done.stderr
