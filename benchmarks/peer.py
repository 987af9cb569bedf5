"""What runs in a `releases.Peer`: the same steps, by the code of 0.1.0 or of this checkout."""

import json
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import cached_property, partial
from io import StringIO
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import oodguard
from benchmarks.data import CachedEmbedder
from oodguard._cli.main import main as oodguard_command

# Under `oodguard`: today, and in 0.1.0.
_NAMES = {
    "create_api": ("_server.api:create_api", "_server.api:create_api"),
    "drain_spool": ("_ingest.spool:drain_spool", "_usecases.spool:drain_spool"),
    "Encoder": ("_scoring.embedding.encoder:Encoder", "_embedding.encoder:Encoder"),
    "ingest_files": ("_ingest.ingest:ingest_files", "_usecases.ingest:ingest_files"),
    "load_settings": ("_core.settings.settings:load_settings", "_settings.settings:load_settings"),
    "run_monitors": ("_drift.watching:run_monitors", "_usecases.monitoring:run_monitors"),
    "score_pending": ("_scoring.assessing:score_pending", "_usecases.scoring:score_pending"),
    "workspace_for": ("_wiring:workspace_for", "_usecases.workspace:Workspace"),
}
_IS_FIRST = Path(oodguard.__file__).with_name("_usecases").is_dir()


def _named(name: str) -> Any:
    return resolve_name(f"oodguard.{_NAMES[name][_IS_FIRST]}")


class Release:
    """Each way in takes a file to stored scores, and gives the rows and the seconds."""

    def __init__(self, cache: Path) -> None:
        self._workspace = _named("workspace_for")(_named("load_settings")())
        self._vectors = cache / "vectors.sqlite"
        self._embed = _named("Encoder").embed

    def fit(self, app: str, path: str, screen: bool = False) -> None:
        """By the command, with vectors from the benchmarks' cache."""

        def remembered(encoder: Any, texts: Sequence[str], advance: Any = None) -> Any:
            facts = {name: getattr(encoder, name) for name in ("name", "fingerprint", "dimensions")}
            model: Any = SimpleNamespace(**facts, embed=partial(self._embed, encoder))
            return CachedEmbedder(model, self._vectors).embed(texts, advance)

        _named("Encoder").embed = remembered
        os.environ["OODGUARD_BASELINE__SCREEN"] = str(screen)
        try:
            with redirect_stderr(said := StringIO()):
                oodguard_command(["baseline", "fit", path, "--app", app])
        except SystemExit as ended:
            if ended.code:
                raise RuntimeError(said.getvalue()) from None

    def file(self, app: str, path: str) -> dict[str, Any]:
        return self._timed(app, partial(_named("ingest_files"), self._workspace, app, [path]))

    def watch(self, app: str, path: str) -> int:
        """Straight after `fit`, whose cached vectors it uses. The monitors read the rows too."""
        _named("ingest_files")(self._workspace, app, [path])
        rows: int = _named("score_pending")(self._workspace, app)
        while _named("run_monitors")(self._workspace):
            pass
        return rows

    def post(self, app: str, path: str, route: str, media_type: str) -> dict[str, Any]:
        """The file is the request's body. The client's little time is counted too."""
        request = Request(self._url + route, Path(path).read_bytes(), {"Content-Type": media_type})
        return self._timed(app, lambda: build_opener(ProxyHandler({})).open(request).close())

    def spool(self, app: str, path: str) -> dict[str, Any]:
        """The release's own SDK writes the spool first, which is not timed."""
        for row in map(json.loads, Path(path).read_text().splitlines()):
            reply = {name: row[name] for name in ("reasoning", "answer")}
            oodguard.watch(app=app)(lambda prompt, reply=reply: reply)(row["prompt"])
        oodguard.flush()
        return self._timed(app, partial(_named("drain_spool"), self._workspace))

    def _timed(self, app: str, store: Callable[[], object]) -> dict[str, Any]:
        embedding = {"wall": 0.0, "cpu": 0.0}

        def counted(*arguments: Any) -> Any:
            wall, cpu = time.perf_counter(), time.process_time()
            vectors = self._embed(*arguments)
            embedding["wall"] += time.perf_counter() - wall
            embedding["cpu"] += time.process_time() - cpu
            return vectors

        _named("Encoder").embed, score = counted, _named("score_pending")
        wall, cpu = time.perf_counter(), time.process_time()
        store()
        rows = score(self._workspace, app)
        whole = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
        return {"rows": rows, "whole": whole, "embedding": embedding}

    @cached_property
    def _url(self) -> str:
        import uvicorn

        listener = socket.create_server(("127.0.0.1", 0))
        config = uvicorn.Config(_named("create_api")(self._workspace), log_level="warning")
        threading.Thread(target=uvicorn.Server(config).run, args=[[listener]], daemon=True).start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


def main(tree: str, cache: str) -> None:
    assert Path(oodguard.__file__).is_relative_to(tree), "another oodguard was imported"
    release = Release(Path(cache))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        with redirect_stdout(StringIO()):
            result = getattr(release, method)(*arguments)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
