"""What the worker and a scrape ask again and again must not slow down as the database ages."""

import re
from datetime import UTC, datetime

import sqlalchemy as sa

from oodguard._admin.metrics import measure
from oodguard._admin.status import status
from oodguard._admin.store.copying import all_tables
from oodguard._drift.watching import run_monitors
from oodguard._server.worker.jobs import jobs
from tests import traffic

# A row or a few for each app, job or route; or what only waits to be worked off.
SMALL = {"apps", "heartbeats", "responses", "routers", "monitor_states", "positions", "pauses"}
SMALL |= {"revised", "unpacked", "uncounted_uses", "tombstone_key"}
# Of faults only, and summed for all time. Retention reaches them.
SUMMED = {"drops", "rejected"}


def scanned(connection, statement, parameters):
    """The tables that it reads from end to end, or for all of an app's time."""
    if re.search(r"FROM \w+( ORDER BY \S+\s+LIMIT|\))", statement):  # Only its first row.
        return set()
    if connection.dialect.name == "sqlite":
        plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters)
        steps, whole = [row.detail for row in plan], r"^SCAN (\w+)"
    else:
        connection.exec_driver_sql("SET LOCAL enable_seqscan = off")
        steps = connection.exec_driver_sql(f"EXPLAIN {statement}", parameters).scalars()
        whole = r"Seq Scan on (\w+)"
    found = {name for step in steps for name in re.findall(whole, step)}
    found |= {*re.findall(r"FROM (\w*totals)\s+WHERE \w+\.app = \S+\s+GROUP", statement)}
    return found & all_tables().tables.keys()


def test_no_repeated_query_reads_a_growing_table_whole(any_workspace):
    workspace, every, asked = any_workspace, jobs(monitor=run_monitors), {}
    traffic.fit(workspace)

    def note(_connection, _cursor, statement, parameters, _context, many):
        if not many and statement.lstrip().startswith(("SELECT", "UPDATE", "DELETE")):
            asked[statement] = parameters

    for seed in (1, 2):
        calls = traffic.usual(5, seed, time=datetime.now(UTC), session="s", correct=True)
        traffic.store(workspace, calls)
        for job in every:
            job.step(workspace)
        status(workspace), measure(workspace)
        if seed == 1:  # What is done once, at the start, does not count.
            sa.event.listen(workspace.database.engine, "before_cursor_execute", note)
    assert len(asked) > 50
    with workspace.database.read() as connection:
        found = {each: scanned(connection, each, given) for each, given in dict(asked).items()}
    assert not {each: tables for each, tables in found.items() if tables - SMALL - SUMMED}
