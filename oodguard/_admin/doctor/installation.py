"""Checks that the parts are in place and running."""

import difflib
import os
import shutil
import tempfile
from collections.abc import Iterator
from datetime import datetime

from oodguard._admin.blind_spots.storage import LOW_BYTES
from oodguard._admin.blind_spots.survey import worker_seen
from oodguard._admin.doctor.checks import CheckResult
from oodguard._admin.tokens import check_exposure, tokens_in_use
from oodguard._core.periods import ago
from oodguard._core.settings.settings import FILE_NAME, Settings
from oodguard._core.store import damage, heartbeats
from oodguard._core.store.heartbeats import Heartbeat
from oodguard._core.workspace import Workspace
from oodguard._ingest.ingest import open_connector
from oodguard._ingest.store import traces
from oodguard._scoring.embedding.default_model import precision_of
from oodguard._trace.errors import InputError

# Someone is waiting for the answer, so a large database is checked only in part.
_CHECK_SECONDS = 20
_NEWEST = 2_000
_PREFIX = "OODGUARD_"
_SDK_VARIABLES = ("APP", "DISABLED", "SPOOL_MB", "TOKEN", "URL")


def settings(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    path = workspace.settings.home / FILE_NAME
    yield CheckResult(
        "ok", f"Read {path}." if path.exists() else f"Defaults, as there is no {path}."
    )
    known = [*_SDK_VARIABLES, *map(str.upper, Settings.model_fields)]
    for variable in sorted(name for name in os.environ if name.startswith(_PREFIX)):
        name = variable.removeprefix(_PREFIX)
        if name.partition("__")[0] not in known:
            guesses = [*known, *_nested_variables()]
            guess = next(iter(difflib.get_close_matches(name, guesses, n=1)), None)
            mend = f"Did you mean {_PREFIX}{guess}?" if guess else "Unset it."
            yield CheckResult("note", f"{variable} is not a setting, and has no effect.", mend)


def _nested_variables() -> Iterator[str]:
    for section, field in Settings.model_fields.items():
        for key in getattr(field.annotation, "model_fields", ()):
            yield f"{section}__{key}".upper()


def data_folder(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    home = workspace.settings.home
    nearest = next(folder for folder in (home, *home.parents) if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        message = f"{home} cannot be written: {error.strerror}."
        yield CheckResult("problem", message, "Set OODGUARD_HOME to a folder that can.")
        return
    free = shutil.disk_usage(nearest).free
    message = f"{home} has {free / 2**30:,.1f} GiB free."
    if free < LOW_BYTES:
        yield CheckResult("problem", message, "Free some space, or move OODGUARD_HOME.")
    else:
        yield CheckResult("ok", message)


def database(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    opened = workspace.database
    with opened.write():
        pass
    with opened.read() as connection:
        sound = damage.is_sound(connection, _CHECK_SECONDS)
        incomplete = sound is not False and traces.incomplete_among_newest(connection, _NEWEST)
    if sound is False:
        raise opened.note_damage()
    checked = " Every page can be read." if sound else ""
    yield CheckResult("ok", f"{opened.location} is open, with a current schema.{checked}")
    if incomplete:
        yield CheckResult(
            "problem",
            f"Of the newest traces, {incomplete:,} have lost part of their history, tools, "
            "passages or other shared text, and are read without it.",
            "Restore a backup from before the damage, or let them expire.",
        )


def model(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    workspace.embedder.embed(["Is this on?"])
    name, precision = workspace.embedder.name, precision_of(workspace.embedder.fingerprint)
    yield CheckResult("ok", f"{name} loads and embeds. New baselines get {precision} precision.")


def api(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    check_exposure(workspace)
    beats = _heartbeats(workspace)
    if (beat := beats.get("api")) and heartbeats.is_running("api", beat, beats, now):
        yield CheckResult("ok", f"The API was running {ago(beat.time, now)}.")
    else:
        state = f"last ran {ago(beat.time, now)}" if beat else "has never run"
        mend = "Tracers and services with OODGUARD_URL need it: start `oodguard serve`."
        yield CheckResult("note", f"The API {state}.", mend)
    if workspace.settings.public_url and not (
        workspace.settings.server.allow_anonymous or tokens_in_use(workspace)
    ):
        yield CheckResult(
            "note",
            "public_url is set, but there is no token, which requests through a proxy need.",
            "If the proxy leads to the API, run `oodguard token create NAME`.",
        )


def worker(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    beats = _heartbeats(workspace)
    if (last := worker_seen(beats)) and heartbeats.is_running("worker", last, beats, now):
        yield CheckResult("ok", f"The worker was running {ago(last.time, now)}.")


def connectors(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    for name, connector in workspace.settings.connectors.items():
        try:
            open_connector(workspace.settings, name)
        except InputError as error:
            yield CheckResult("problem", f"'{name}' cannot start.", str(error))
        else:
            yield CheckResult("ok", f"'{name}' is reading into app '{connector.app}'.")


def _heartbeats(workspace: Workspace) -> dict[str, Heartbeat]:
    with workspace.database.read() as connection:
        return heartbeats.every(connection)
