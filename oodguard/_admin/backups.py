"""Backing up, restoring, and moving from SQLite. A backup of either database is a SQLite file."""

import shutil
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from oodguard._admin.store import copying
from oodguard._admin.store.copying import Copied
from oodguard._core.store import heartbeats, migrate
from oodguard._core.store.database import Database
from oodguard._core.workspace import DATABASE_FILE, Workspace
from oodguard._trace.errors import ConflictError, InputError
from oodguard._trace.records import Advance

# A running part leaves a heartbeat at least every ten seconds.
_RUNNING_WITHIN = timedelta(seconds=30)


def back_up(workspace: Workspace, path: Path, advance: Advance | None = None) -> Copied:
    """Safe while oodguard runs. The file appears only once it is whole."""
    if path.exists():
        raise InputError(f"{path} exists already. Name a new file, so that no backup is lost.")
    with _scratch_folder(path.parent) as folder:
        partial = Path(folder, DATABASE_FILE)
        with closing(Database(partial)) as target:
            copied = _copy(workspace.database, target, advance)
        partial.rename(path)
    if copied.lost:
        workspace.database.note_damage()
    return copied


def restore(workspace: Workspace, path: Path, advance: Advance | None = None) -> Copied:
    """Into the configured database, which must be empty."""
    if not migrate.is_oodguard_file(path):
        raise InputError(f"{path} is not a backup. Name a file made by `oodguard database backup`.")
    workspace.settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Opening an older backup migrates it, so that is done to a copy.
    with _scratch_folder(workspace.settings.home) as folder:
        copy = shutil.copyfile(path, Path(folder, DATABASE_FILE))
        with closing(Database(copy)) as source:
            return _copy(source, workspace.database, advance)


def move_from_sqlite(workspace: Workspace, advance: Advance | None = None) -> Copied:
    """From the data folder's own database into the configured one. The old file is kept."""
    path = workspace.settings.home / DATABASE_FILE
    if workspace.settings.database_url is None:
        raise InputError("Set database_url, or OODGUARD_DATABASE_URL, to the new database first.")
    if not path.exists():
        raise InputError(f"There is no {path} to move. Is OODGUARD_HOME the old data folder?")
    with closing(Database(path)) as source:
        with source.read() as connection:
            beats = heartbeats.every(connection).values()
        if any(datetime.now(UTC) - beat.time < _RUNNING_WITHIN for beat in beats):
            raise ConflictError(
                f"oodguard has just been running on {path}, and what it writes next would be left "
                f"behind. Stop it, wait {_RUNNING_WITHIN.seconds} seconds, and run this again."
            )
        return _copy(source, workspace.database, advance)


def _copy(source: Database, target: Database, advance: Advance | None) -> Copied:
    with target.write() as writing, source.read() as reading:
        if not copying.is_empty(writing):
            raise ConflictError(
                f"The database at {target.location} holds data, which this would mix with other "
                "data. Point database_url or OODGUARD_HOME at an empty one. Nothing was changed."
            )
        return copying.copy_all(reading, writing, advance)


def _scratch_folder(parent: Path) -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(prefix=".oodguard-", dir=parent)
    except OSError as error:
        raise InputError(f"Cannot write in {parent}: {error.strerror}.") from None
