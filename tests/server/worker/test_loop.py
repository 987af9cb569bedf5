import threading

from oodguard._server.worker import loop
from oodguard._server.worker.jobs import Job
from oodguard._trace.errors import UnavailableError
from tests import seams
from tests.processes import wait_for


def test_a_failing_job_is_shown_and_retried_while_the_others_go_on(workspace, monkeypatch):
    monkeypatch.setattr(loop, "_POLL_SECONDS", 0.001)
    mended, other_ran, stop = threading.Event(), threading.Event(), threading.Event()

    def flaky(_):
        if not mended.is_set():
            raise UnavailableError("the model is away")

    def buggy(_):
        raise KeyError("a private prompt")

    jobs = [Job("flaky", flaky), Job("buggy", buggy), Job("other", lambda _: other_ran.set())]
    monkeypatch.setattr(loop, "jobs", lambda: jobs)
    worker = threading.Thread(target=loop.run_until, args=(workspace, stop), daemon=True)
    worker.start()

    bug = "buggy: KeyError: see the worker's log"
    wait_for(
        lambda: set(seams.status(workspace).problems) == {bug, "flaky: the model is away"}, "both"
    )
    assert other_ran.wait(60)
    mended.set()
    wait_for(lambda: seams.status(workspace).problems == [bug], "the job to recover")
    assert seams.status(workspace).worker_running
    stop.set()
    worker.join(60)
    assert not worker.is_alive()
    assert not seams.status(workspace).worker_running
    loop.JobHealth(workspace, "another worker's").beat()
    assert seams.status(workspace).worker_running
