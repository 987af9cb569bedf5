"""Work that read a subject's text before `forget`, and stores what it made of it afterwards."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from oodguard import Trace
from oodguard._admin.forget import members
from oodguard._evals.probes import worker
from oodguard._reports import sending
from oodguard._reports import writing as report_writing
from oodguard._review import selection
from oodguard._scoring import baselines
from oodguard._trace.errors import ConflictError
from oodguard._trace.records import Period
from tests import seams, traffic
from tests.admin.privacy.support import APP, MARKER, USER, assert_gone, fit, forget, theirs
from tests.scoring import hashed
from tests.seams import after_first_call

NOW = datetime.now(UTC)


def odd_of_theirs(time):
    prompts = (f"{MARKER} {n} {traffic.ODD}" for n in range(12))
    return [Trace(prompt=prompt, user=USER, time=time) for prompt in prompts]


def arrive(workspace, traces):
    traffic.store(workspace, traces)
    seams.score(workspace)


def test_the_weekly_report_is_written_again(any_workspace, home, monkeypatch):
    workspace = any_workspace
    fit(workspace, traffic.usual(200))
    arrive(workspace, odd_of_theirs(NOW) + traffic.usual(40, 1, time=NOW))
    monkeypatch.setattr(sending.Span, "week_before", lambda _, zone: week(zone))
    written = after_first_call(monkeypatch, sending, "write_report", lambda: forget(workspace))

    with pytest.raises(ConflictError, match="written again"):
        sending.send_due(workspace, NOW, running_since=NOW)
    assert MARKER in repr(written)
    assert sending.send_due(workspace, NOW, running_since=NOW) == 1
    assert_gone(workspace, home)


def week(zone):
    return sending.Span.covering(
        Period(NOW - timedelta(days=6), NOW + timedelta(days=1)), zone, NOW
    )


def test_a_report_asked_for_by_hand_is_not_stored(workspace, run, home, monkeypatch):
    fit(workspace, traffic.usual(200))
    arrive(workspace, odd_of_theirs(NOW - timedelta(hours=1)))
    written = after_first_call(
        monkeypatch, report_writing, "write_report", lambda: forget(workspace)
    )
    assert "neither stored nor sent" in " ".join(run("report", "--send").err.split())
    assert MARKER in repr(written)
    assert_gone(workspace, home)


def test_a_baseline_of_ownerless_copies_is_refused_once_the_others_are_searched(
    any_workspace, home, monkeypatch
):
    (own,) = theirs(1, 1)
    traffic.store(any_workspace, [own])
    copy = Trace(prompt=own.prompt, reasoning=own.reasoning, answer=own.answer)
    fitted = hashed.fit([*traffic.usual(30), copy])

    def finish_fitting():
        with pytest.raises(ConflictError, match="Fit again"):
            baselines.save(any_workspace, APP, fitted, "fitted meanwhile")

    after_first_call(monkeypatch, members, "find_holdings", finish_fitting)
    forget(any_workspace)
    assert_gone(any_workspace, home)


def test_a_queue_being_filled_keeps_no_old_keywords(workspace, home, monkeypatch):
    fit(workspace, traffic.usual(60) + theirs(60, 1))
    alike = [replace(t, id=None, prompt=f"{t.prompt} " + "~ " * 3) for t in traffic.usual(20, 2)]
    arrive(workspace, alike)
    real = selection._item_rows

    def overtaken(*arguments):
        monkeypatch.setattr(selection, "_item_rows", real)
        rows = [row | {"keywords": [MARKER]} for row in real(*arguments)]
        assert rows
        forget(workspace)
        return rows

    monkeypatch.setattr(selection, "_item_rows", overtaken)
    assert selection.fill_queues(workspace) == 0
    assert selection.fill_queues(workspace)
    assert_gone(workspace, home)


class Parrot:
    """Says all that it was asked, and forgets the subject while their text is with it."""

    workspace = None

    def __call__(self, prompt, system=None):
        if MARKER in (said := f"{system} {prompt}") and self.workspace:
            workspace, self.workspace = self.workspace, None
            forget(workspace)
        return said


parrot = Parrot()


@pytest.mark.parametrize("asked", ["swapped context", "baseline rows", "daily set"])
def test_a_probe_keeps_no_reply_to_forgotten_text(any_workspace, home, asked):
    workspace = any_workspace
    chosen = {
        "apps": {APP: "t"},
        "repeats": 2,
        "kinds": ["swap_context"],
        "baseline_rows": 20,
        "daily_set": 20 * (asked == "daily set"),
        "sample_rate": 0,
    }
    target = {"type": "python", "function": f"{__name__}:parrot", "concurrency": 1}
    seams.configure(workspace, targets={"t": target}, probes=chosen)
    swapping = asked == "swapped context"
    fit(workspace, traffic.usual(200) if swapping else traffic.usual(30) + theirs(30, 1))
    if swapping:
        arrive(workspace, [Trace(prompt=traffic.ODD, answer="0", context="Likes tea.")])
        traffic.store(workspace, theirs(1, 2))
    parrot.workspace = workspace
    while parrot.workspace and worker.probe_in_turn(workspace, NOW.replace(hour=23)):
        pass
    assert parrot.workspace is None
    assert_gone(workspace, home)
