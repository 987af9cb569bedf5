"""Release 0.1.0 and this checkout as peers, each in a process and a data folder of its own."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from benchmarks.data import CACHE

FIRST_COMMIT = "3b9524a"
TODAY = Path(__file__).parents[1]


def first_release() -> Path:
    return tree_of(FIRST_COMMIT)


def tree_of(commit: str) -> Path:
    """Unpacked once from git's history."""
    tree = CACHE / commit
    if not tree.exists():
        packed = subprocess.run(["git", "archive", commit], cwd=TODAY, capture_output=True)
        if packed.returncode:
            raise SystemExit(f"This benchmark needs a clone that has commit {commit}.")
        CACHE.mkdir(exist_ok=True)
        unpacked = Path(tempfile.mkdtemp(dir=CACHE))
        with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(unpacked)
        unpacked.rename(tree)
    return tree


def environment(tree: Path, home: Path) -> dict[str, str]:
    """For `python -P`, which then imports oodguard from that tree and not from the folder."""
    path = os.pathsep.join([str(tree), str(tree / "connectors")])
    return os.environ | {"PYTHONPATH": path, "OODGUARD_HOME": str(home), "HF_HUB_OFFLINE": "1"}


def command(tree: Path, home: Path, *arguments: str | Path) -> str:
    """Runs that tree's `oodguard` command, and gives what it printed."""
    line = [sys.executable, "-P", "-m", "oodguard", *arguments]
    done = subprocess.run(line, env=environment(tree, home), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


class Peer(AbstractContextManager["Peer"]):
    """A process that stays loaded, and runs the methods of `peer.Release` on request."""

    def __init__(self, tree: Path, home: Path, variables: Mapping[str, str] = {}) -> None:
        self.tree, self.home = tree, home
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("peer.py"), tree, CACHE],
            env=environment(tree, home) | {**variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def call(self, method: str, *arguments: object) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps([method, *arguments], default=str), file=self._process.stdin, flush=True)
        if not (reply := self._process.stdout.readline()):
            raise RuntimeError(f"{method} failed in {self.tree}: see the error above.")
        return json.loads(reply)

    def __exit__(self, *_: object) -> None:
        self._process.communicate()
