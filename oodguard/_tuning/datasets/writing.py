"""Writes a dataset's files whole or not at all, and notes whose traces they hold."""

import json
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from oodguard._core.storable import storable_text
from oodguard._core.workspace import Workspace
from oodguard._ingest.tombstones import living_traces
from oodguard._trace.errors import ConflictError, InputError
from oodguard._tuning.datasets import store
from oodguard._tuning.datasets.cases.cases import Case

# JSON allows these in a string, and some readers of JSON Lines end a line at them.
_LINE_ENDS = {ord(mark): f"\\u{ord(mark):04x}" for mark in "\x85\u2028\u2029"}


class DatasetFile(NamedTuple):
    cases: Sequence[Case]
    line: Callable[[Case], dict[str, Any]]


def require_new(output: Path) -> None:
    if os.path.lexists(output):
        raise InputError(f"{output} exists already. Delete it, or name a new path.")
    if not output.absolute().parent.is_dir():
        raise InputError(f"There is no folder {output.parent} to write in. Make it first.")


def write_files(workspace: Workspace, output: Path, parts: Mapping[Path, DatasetFile]) -> None:
    """Each path is `output` itself, or a file in that folder. Only their owner can read them."""
    try:
        with tempfile.TemporaryDirectory(prefix=".oodguard-", dir=output.parent) as scratch:
            for path, part in parts.items():
                _write(Path(scratch, path.relative_to(output.parent)), part)
            _record(workspace, parts)
            require_new(output)
            Path(scratch, output.name).rename(output)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}. Nothing was kept.") from None


def _write(path: Path, part: DatasetFile) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.touch(mode=0o600)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for case in part.cases:
            file.write(json.dumps(part.line(case), ensure_ascii=False).translate(_LINE_ENDS) + "\n")
        file.flush()
        os.fsync(file.fileno())


def _record(workspace: Workspace, parts: Mapping[Path, DatasetFile]) -> None:
    """Before the files appear, so that `forget` either stops them or knows of them."""
    now = datetime.now(UTC)
    with workspace.database.write() as connection:
        for path, part in parts.items():
            held = [case.trace for case in part.cases]
            if len(living_traces(connection, held)) < len(held):
                raise ConflictError("Some of these traces have just been forgotten. Export again.")
            store.record(connection, storable_text(str(path.resolve())), held, now)
