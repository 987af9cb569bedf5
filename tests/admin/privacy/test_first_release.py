"""What 0.1.0 stored is still known as a repeat, and what it dated in the future is brought back."""

import hashlib
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory

from oodguard import Trace
from oodguard._ingest.intake import admit
from oodguard._ingest.store import tombstones, totals, traces
from oodguard._ingest.store.traces import STATED_TIME_TAG
from oodguard._review.store import error_totals
from oodguard._scoring import baselines, sampling
from oodguard._scoring.store import assessments
from oodguard._sdk.environment import bundled
from oodguard._trace.records import Period
from tests import seams, traffic

THEN = datetime(2026, 3, 14, tzinfo=UTC)


def as_first_stored(workspace, trace, given):
    """`trace` is what 0.1.0 kept of the call `given`, and this is the identity that it gave it."""

    def digest(value):
        return hashlib.blake2b(json.dumps(value).encode(), digest_size=16).digest()

    content = digest(["default", trace.id, given.prompt, None, None, None, None, None])
    identity = digest([content.hex(), given.time.isoformat()]) if given.time else content
    with workspace.database.write() as connection:
        admit(workspace, connection, "default", [Trace(id="makes the app", prompt="a")])
        traces.add(connection, "default", {identity: trace}, THEN)


def test_its_steps_are_repeats_and_the_steps_that_it_dropped_are_new(any_workspace):
    def step(arguments, time):
        calls = ({"name": "pay", "arguments": arguments},)
        return Trace(id=str(time), time=time, prompt="Pay.", tool_calls=calls)

    for time in (THEN, None):
        given = step("4242424242424242 to Bo", time)
        kept = replace(step("[redacted:card] to Bo", time), time=THEN)
        as_first_stored(any_workspace, kept, given)
        assert traffic.store(any_workspace, [given, kept]).added == 0
        assert traffic.store(any_workspace, [step("4242424242424242 to Jo", time)]).added == 1


def test_a_row_that_it_named_is_a_repeat(workspace, run, tmp_path):
    given = Trace(time=THEN, prompt="Bill 4242424242424242")
    kept = Trace(id="2ad7a7d82c58723c165a91b3e5c0e5a7", time=THEN, prompt="Bill [redacted:card]")
    as_first_stored(workspace, kept, given)
    log = traffic.write_log(tmp_path / "log.jsonl", [given])
    assert run("ingest", log, "--json").json["added"] == 0

    run("forget", "--trace", kept.id, "--yes")
    assert run("ingest", log, "--json").json["added"] == 0


def test_what_it_dated_in_the_future_is_brought_back(any_workspace, run, monkeypatch):
    workspace, now = any_workspace, datetime.now(UTC)
    ahead = now + timedelta(days=3_650)
    sample = sampling.sample(workspace, traffic.usual(60, 9), "test traffic")
    baselines.fit(workspace, "default", sample)
    calls = [*traffic.usual(40, time=now), *traffic.usual(2, 1, time=ahead, tags={"a": "b"})]
    with monkeypatch.context() as patch:
        patch.setattr("oodguard._ingest.intake.redated", lambda trace, now: trace)
        traffic.store(workspace, calls)
    seams.score(workspace)
    run("forget", "--user", "u", "--yes")
    with workspace.database.write() as connection:
        connection.execute(tombstones.table.update().values(until=ahead))
        scripts = ScriptDirectory(str(bundled("migrations")))
        with Operations.context(MigrationContext.configure(connection)):
            scripts.get_revision("0003").module.upgrade()

    so_far = Period(until=datetime.now(UTC))
    with workspace.database.read() as connection:
        counts = totals.summed(connection, "default", so_far)
        assert counts == totals.summed(connection, "default", Period())
        assert sum(c.traces for c in error_totals.summed(connection, "default", so_far)) == 42
        assert len(assessments.scored(connection, "default", so_far, 100)) == 42
    assert (counts["received"], counts["scored"]) == (42, 42)
    assert run("drift", "--json").json["rows"] == 42
    assert run("export").json_lines[-1]["tags"] == {"a": "b", STATED_TIME_TAG: ahead.isoformat()}
    new = Trace(prompt="new", user="u", time=datetime.now(UTC))
    assert traffic.store(workspace, [*calls, new]).added == 1
