"""How long each page takes with a million stored traces, beside ten thousand.

    python -m benchmarks.dashboard [FOLDER]

The demo's scored traces are copied within their own two weeks, so every period that a page shows
holds a hundred times as much. The databases take 3 GB, and are kept for the next run in FOLDER.
"""

import logging
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from benchmarks.table import Row, print_table
from oodguard._core.settings.settings import Settings
from oodguard._core.workspace import DATABASE_FILE, Workspace
from oodguard._wiring import workspace_for
from tests.dashboard.site import PAGES, open_page

FEW, MANY = 10_000, 1_000_000
BAR = 3
ROUNDS = 3

_COPIES = """
WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < :copies)
INSERT INTO {table} ({columns}) SELECT {values} FROM {table} CROSS JOIN copies
WHERE {key} <= :stored AND {key} + n * :stored <= :size
"""
_TIME = "substr(time, 1, 20) || printf('%06d', n)"
_KEY = ":stored + ({} - 1) * :copies + n"


def grown(demo: Path, size: int) -> Workspace:
    home, unfinished = demo.with_name(str(size)), demo.with_name("unfinished")
    if not home.exists():
        shutil.rmtree(unfinished, ignore_errors=True)
        shutil.copytree(demo, unfinished)
        with closing(sqlite3.connect(unfinished / DATABASE_FILE)) as database:
            _grow(database, size)
        unfinished.rename(home)
    return workspace_for(Settings.model_validate({"home": home}))


def _grow(database: sqlite3.Connection, size: int) -> None:
    database.executescript(
        "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-300000"
    )
    (stored,) = database.execute("SELECT max(key) FROM traces").fetchone()
    sizes = {"stored": stored, "size": size, "copies": size // stored}
    fresh = {"key": _KEY.format("key"), "identity": "randomblob(16)", "id": "id || '-' || n"}
    _copy(database, "traces", "key", fresh | {"session": "session || '-' || n"}, sizes)
    fresh = dict.fromkeys(("trace", "position"), _KEY.format("trace"))
    _copy(
        database,
        "assessments",
        "trace",
        fresh | {"draw": "random() / 18446744073709551616.0 + 0.5"},
        sizes,
    )
    database.execute("UPDATE totals SET value = value * :size / :stored", sizes)
    database.execute("UPDATE apps SET position = (SELECT max(position) FROM assessments)")
    database.commit()
    assert database.execute("SELECT count(*) FROM assessments").fetchone() == (size,)


def _copy(
    database: sqlite3.Connection,
    table: str,
    key: str,
    fresh: Mapping[str, str],
    sizes: Mapping[str, int],
) -> None:
    columns = [column[1] for column in database.execute(f"PRAGMA table_info({table})")]
    values = ", ".join({"time": _TIME, **fresh}.get(name, name) for name in columns)
    database.execute(
        _COPIES.format(table=table, key=key, columns=", ".join(columns), values=values), sizes
    )


def seconds(workspace: Workspace, address: str) -> float:
    """A new visitor's whole page, up to what the browser is sent."""
    page = open_page(workspace, address)
    assert not any("notice alarm" in str(each.proto) for each in page.get("html")), address
    return float(page.session_state["seconds"])


def rows(few: Workspace, many: Workspace) -> Iterator[Row]:
    for address in PAGES:
        pairs = [(seconds(few, address), seconds(many, address)) for _ in range(ROUNDS)]
        small, large = map(min, zip(*pairs, strict=True))
        figure = f"{large / small:.1f}× ({small * 1e3:,.0f} ms, {large * 1e3:,.0f} ms)"
        yield Row(f"`/{address}`", figure, f"≤ {BAR}×", large <= BAR * small)


def main(folder: Path) -> bool:
    logging.disable(logging.WARNING)  # Streamlit warns of running with no server.
    demo = folder / "demo"
    if not demo.exists():
        command = [sys.executable, "-m", "oodguard", "demo", "--json"]
        environment = os.environ | {"OODGUARD_HOME": str(folder)}
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    with grown(demo, FEW) as few, grown(demo, MANY) as many:
        return print_table(f"Pages with {MANY:,} traces against {FEW:,}", rows(few, many))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(sys.argv[1] if sys.argv[1:] else scratch)))
