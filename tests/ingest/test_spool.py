from concurrent.futures import ThreadPoolExecutor

import pytest

import oodguard
from oodguard._ingest import spool
from oodguard._ingest.spool import drain_spool
from oodguard._ingest.store import drops, traces
from oodguard._review.store import verdicts
from oodguard._sdk import outbox
from oodguard._trace.errors import UnavailableError
from oodguard._trace.records import Period
from tests.sdk.support import run_script, spool_files

ask = oodguard.watch(app="support")(lambda question: "<think>Hmm.</think>Yes.")


@pytest.fixture(autouse=True)
def _close_the_spool():
    yield
    outbox.close_all()


def stored(workspace):
    with workspace.database.read() as connection:
        return [each.trace for each in traces.stream(connection, "support", Period())]


def dropped(workspace):
    with workspace.database.read() as connection:
        return drops.summed(connection, Period())


def test_traces_verdicts_and_drops_of_a_running_process_are_stored(any_workspace):
    assert drain_spool(any_workspace) == 0
    ask("Why\x00 \ud800?")
    trace_id = oodguard.last_trace_id()
    oodguard.feedback(trace_id, correct=False)
    ask(None)
    assert drain_spool(any_workspace) == 1
    [trace] = stored(any_workspace)
    assert (trace.id, trace.prompt, trace.reasoning) == (trace_id, "Why \ufffd?", "Hmm.")
    with any_workspace.database.read() as connection:
        [verdict] = verdicts.history(connection, trace_id)
    assert (verdict.app, verdict.correct) == ("support", False)
    assert dropped(any_workspace) == {("support", "no_prompt"): 1}
    assert spool_files() == []
    ask("Again?")
    assert drain_spool(any_workspace) == 1


def test_drained_text_does_not_linger_in_the_file_that_its_writer_holds(workspace):
    ask("Why?")
    with spool_files()[0].open() as held:
        drain_spool(workspace)
        assert held.read() == ""


@pytest.mark.parametrize("step", ["spool.record_drops", "segments.Segment.keep_only"])
def test_a_kill_before_or_after_the_commit_loses_and_repeats_nothing(workspace, step):
    ask("Why?")
    trace_id = oodguard.last_trace_id()
    oodguard.feedback(trace_id, correct=True)
    ask(None)
    run_script(
        f"""
        import os
        from oodguard._sdk import segments
        from oodguard._core.settings.settings import load_settings
        from oodguard._ingest import spool
        from oodguard._wiring import workspace_for
        {step} = lambda *_: os.kill(os.getpid(), 9)
        spool.drain_spool(workspace_for(load_settings()))
        """,
        code=-9,
    )
    ask("And then?")
    drain_spool(workspace)
    assert [trace.prompt for trace in stored(workspace)] == ["Why?", "And then?"]
    assert dropped(workspace) == {("support", "no_prompt"): 1}
    with workspace.database.read() as connection:
        assert len(verdicts.history(connection, trace_id)) == 1


def test_several_drainers_at_once_store_each_call_once(any_workspace):
    drain_spool(any_workspace)
    assert stored(any_workspace) == []
    for number in range(300):
        ask(str(number))
        if number % 20 == 0:
            outbox.close_all()
    with ThreadPoolExecutor(3) as threads:
        assert sum(threads.map(drain_spool, [any_workspace] * 3)) == 300
    assert len(stored(any_workspace)) == 300


def test_damaged_lines_are_counted_and_a_torn_last_line_is_passed_over(workspace):
    ask("Why?")
    [path] = spool_files()
    good = path.read_bytes()
    wrong_type = good.replace(b'"prompt"', b'"session":5,"prompt"')
    path.write_bytes(b"\xff\x00\n" + b"[" * 100_000 + b"\n" + wrong_type + good + good[:40])
    assert drain_spool(workspace) == 1
    assert dropped(workspace) == {("support", "unreadable"): 3}
    assert spool_files() == []


def test_a_later_format_is_left_alone(workspace):
    ask("Why?")
    [path] = spool_files()
    later = path.rename(str(path).replace(".v1.", ".v9."))
    assert (drain_spool(workspace), later.exists()) == (0, True)


@pytest.mark.parametrize(("error", "others"), [(UnavailableError, 0), (RuntimeError, 1)])
def test_a_segment_that_cannot_be_stored_is_kept(workspace, monkeypatch, error, others):
    for prompt in ("bad", "good"):
        ask(prompt)
        outbox.close_all()
    admit = spool.admit

    def picky(workspace, connection, app, given):
        if given[0].prompt == "bad":
            raise error
        return admit(workspace, connection, app, given)

    with monkeypatch.context() as patch:
        patch.setattr(spool, "admit", picky)
        with pytest.raises(error):
            drain_spool(workspace)
    assert len(stored(workspace)) == others
    assert drain_spool(workspace) == 2 - others
