"""Adds to what is promised: `make surface`, and `make fixtures` at a release."""

import json
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from itertools import groupby
from pathlib import Path

import pytest

from oodguard import Baseline, __version__
from oodguard._scoring.embedding.loading import load_matching
from tests.promises.surface import (
    PINNED,
    TYPES,
    given_types,
    pinned,
    pinned_types,
    surface,
    typed_keys,
)
from tests.promises.tour import Tour, enter, run_json

RELEASES = Path(__file__).with_name("releases")

READINGS = (
    "export",
    "baseline list",
    "baseline show",
    "incident list",
    "incident show 1",
    "alert list",
    "deploy list",
    "report list",
    "report show 1",
    "review list --reviewed",
    "risk list",
    "route show",
    "advise --app trial",
    "rejected list --app other",
    "token list",
    "account list",
    "activity",
    "score today.jsonl",
)
"""Commands that only read. A later release must give what this one had stored."""


def read_everything():
    # In reverse, so that the audit log is read before `export` adds to it.
    return {line: run_json(*line.split()) for line in reversed(READINGS)}


def own_embedder(baseline):
    return load_matching(baseline.fingerprint, baseline.embedder_name)


def notebook_scores(fitted=None):
    rows = [json.loads(line) for line in Path("today.jsonl").read_text().splitlines()]
    baseline = (
        Baseline(fitted, own_embedder(fitted)) if fitted else Baseline.load("notebook.baseline")
    )
    return [each.to_dict() for each in baseline.score(rows[::10])]


def row_counts(database):
    with closing(sqlite3.connect(database)) as connection:
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        return {
            name: connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0]
            for (name,) in names.fetchall()
            if not name.startswith("sqlite_")
        }


def keep_surface(tour):
    """Only adds. A line that has to go is a broken promise, and is removed by hand."""
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | surface(tour))))
    keep_types(given_types(tour))


def keep_types(given):
    """Only for keys that have none yet. Another type for an old key is a broken promise too."""
    kept = pinned_types()
    settled = typed_keys(kept)
    kept |= {each for each in given if each[:2] not in settled}
    lines = (
        f"{source}: {path} is {' or '.join(kind for *_, kind in same)}\n"
        for (source, path), same in groupby(sorted(kept), lambda each: each[:2])
    )
    TYPES.write_text("".join(lines))


def keep_fixtures(tour):
    logs = ("today.jsonl", "leaver.jsonl", "followed.jsonl")
    kept = ("home", "backup.db", "notebook.baseline", "expected.json", *logs)
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        enter(shutil.copytree(tour.folder, Path(scratch, "copy")), patch)
        expected = {
            "token": tour.token,
            "rows": row_counts("home/oodguard.db"),
            "readings": read_everything(),
            "notebook": notebook_scores(),
        }
    (tour.folder / "expected.json").write_text(json.dumps(expected))
    with tarfile.open(RELEASES / f"{__version__}.tar.xz", "x:xz") as archive:
        for name in kept:
            archive.add(tour.folder / name, name, filter=_ownerless)


def _ownerless(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"surface": keep_surface, "fixtures": keep_fixtures}[sys.argv[1]](Tour(Path(folder)).take())
