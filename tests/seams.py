"""Where tests reach under the public names, so that a move in the code mends one file.

Prefer a command (the `run` fixture), a route or `oodguard.*`. These are for what those cannot do,
or not quickly: to run one of the worker's jobs alone, to set its clock, to look into the tables.
"""

import io
import re
import sqlite3
import zipfile
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest
from fastapi.testclient import TestClient

from oodguard._admin import status as admin_status
from oodguard._admin import textless, tokens
from oodguard._admin.store.copying import all_tables
from oodguard._core.settings.access import Scope
from oodguard._core.settings.settings import load_settings
from oodguard._core.store.damage import GarbledError
from oodguard._drift.watching import run_monitors
from oodguard._evals.judges.worker import judge_in_turn
from oodguard._evals.probes.worker import probe_in_turn
from oodguard._incidents.incidents import list_incidents
from oodguard._ingest.drops import Drops, record_drops
from oodguard._ingest.store import drops as stored_drops
from oodguard._ingest.store import traces
from oodguard._review import estimates
from oodguard._review.verdicts import record_feedback
from oodguard._scoring.assessing import score_pending
from oodguard._scoring.baselines import active_baseline, recipe_of
from oodguard._scoring.store.packing import FIGURES
from oodguard._server.api import create_api
from oodguard._trace.errors import InputError
from oodguard._trace.records import Period
from oodguard._trace.verdicts import Verdict
from oodguard._wiring import workspace_for

OWN_URL = "http://127.0.0.1:8318"
SCOPES = [scope.value for scope in Scope]


def settings(home=None, **flags):
    """As a command would load them, from the variables and oodguard.toml."""
    return load_settings(home, **flags)


def open_workspace(home=None, **flags):
    return workspace_for(settings(home, **flags))


def configure(workspace, **sections):
    """Replaces whole sections of an open workspace's settings: `review={"daily_budget": 10}`."""
    loaded = settings(**sections)
    changed = {name: getattr(loaded, name) for name in sections}
    workspace.settings = workspace.settings.model_copy(update=changed)


def api(workspace):
    return create_api(workspace)


def api_client(workspace, token=None, **options):
    """The API runs in this process, and opens no socket."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return TestClient(api(workspace), OWN_URL, headers=headers, **options)


def new_token(workspace, name, *scopes):
    """Gives its secret."""
    return tokens.create_token(workspace, name, [*map(Scope, scopes)])[1]


def send_feedback(workspace, ids, **said):
    given = [Verdict(trace_id=i, time=datetime.now(UTC), author="app", **said) for i in ids]
    with workspace.database.write() as connection:
        record_feedback(workspace, connection, given)


def report_drops(workspace, reason, count, app="default"):
    with workspace.database.write() as connection:
        record_drops(connection, [Drops(reason, app, reason, count, datetime.now(UTC))])


def drops(workspace):
    """Counts, by app and reason."""
    with workspace.database.read() as connection:
        return stored_drops.summed(connection, Period())


def received_on_time(workspace):
    """As if each stored trace had arrived live, at its own time."""
    with workspace.database.write() as connection:
        connection.execute(traces.table.update().values(received_at=traces.table.c.time))


def score(workspace):
    """Scores all that waits, and says how much that was."""
    return score_pending(workspace)


def monitor(workspace, now=None):
    """One batch for each app. Gives 0 when there was nothing to do."""
    return run_monitors(workspace, now)


def probe(workspace, now):
    while probe_in_turn(workspace, now):
        pass


def judge(workspace, now=None):
    """Late in the day by default, when the whole of the cap is free."""
    while judge_in_turn(workspace, now or datetime.now(UTC).replace(hour=23, minute=59)):
        pass


def drop_text(workspace, now=None):
    return textless.drop_text(workspace, now)


def status(workspace):
    return admin_status.status(workspace)


def refused(match=None):
    """The error for bad input, which users know as an `OodguardError` that is a `ValueError`."""
    return pytest.raises(InputError, match=match)


def stored(workspace, app="default"):
    with workspace.database.read() as connection:
        return [each.trace for each in traces.stream(connection, app, Period())]


def members(workspace, app="default"):
    """Of the active baseline, as it is stored."""
    return recipe_of(workspace, app, active_baseline(workspace, app).version).members


def incidents(workspace, app="default", **options):
    return list_incidents(workspace, app, Period(), **options)


def error_rates(workspace, app="default", since=None):
    return estimates.error_rates(workspace, app, Period(since))


def every_row(workspace):
    """By the name of its table."""
    with workspace.database.read() as connection:
        tables = all_tables().sorted_tables
        return {table.name: connection.execute(table.select()).all() for table in tables}


def rows_holding(workspace, text):
    """The tables in which the text stands, even inside a baseline's archive."""
    return {
        name
        for name, rows in every_row(workspace).items()
        if any(text.encode() in unpacked(value) for row in rows for value in row)
    }


# A packed value's first byte, and its frame's.
_PACKED = re.compile(rb"\x01[\x24\x64]")


def unpacked(value):
    if isinstance(value, bytes) and zipfile.is_zipfile(io.BytesIO(value)):
        with zipfile.ZipFile(io.BytesIO(value)) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return value if isinstance(value, bytes) else str(value).encode()


def files_holding(home, text):
    """Even compressed: in a row of a database, or in what a deleted row has left in any file."""
    files = (path for path in home.rglob("*") if path.is_file())
    return [path.name for path in files if any(text.encode() in each for each in _readings(path))]


def _readings(path):
    yield (data := path.read_bytes())
    values = [memoryview(data)[start.start() :] for start in _PACKED.finditer(data)]
    if data.startswith(b"SQLite format 3"):  # A long value is spread over several pages.
        opened = sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)
        with closing(opened), suppress(sqlite3.DatabaseError):
            for table, column in ("traces", "texts"), ("parts", "item"), ("assessments", "detail"):
                values += [x for (x,) in opened.execute(f"SELECT {column} FROM {table}") if x]
    for value in values:
        with suppress(GarbledError):  # This codec reads the others' values too.
            yield FIGURES.unpack(bytes(value[: 2**18]))


def after_first_call(monkeypatch, owner, name, then):
    """Has `then` overtake a step of work. Gives the list that the call's result goes into."""
    real, results = getattr(owner, name), []

    def overtaken(*arguments, **options):
        monkeypatch.setattr(owner, name, real)
        results.append(real(*arguments, **options))
        then()
        return results[0]

    monkeypatch.setattr(owner, name, overtaken)
    return results
