"""The public data sets, read in place, and an embedder that remembers its vectors on disk."""

import gzip
import hashlib
import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from oodguard._core.settings.settings import load_settings
from oodguard._core.vectors import Embedder, Vectors
from oodguard._scoring.embedding.loading import load_embedder
from oodguard._trace.records import Advance

DATA = Path(__file__).parents[2] / "shared" / "data"
CACHE = Path(__file__).parents[1] / ".cache"

# Texts embedded between commits: what an interrupted run loses, and what two runs may repeat.
_STEP = 1000


def rows(dataset: str) -> list[dict[str, Any]]:
    path = DATA / f"{dataset}.jsonl.gz"
    if not path.exists():
        raise SystemExit(f"This benchmark needs the public data set {path}.")
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


class CachedEmbedder:
    """Keeps each vector under a hash of the fingerprint and the text. Processes may share it."""

    def __init__(self, embedder: Embedder, path: Path) -> None:
        self.name = embedder.name
        self.fingerprint = embedder.fingerprint
        self.dimensions = embedder.dimensions
        self.vocabulary = getattr(embedder, "vocabulary", None)
        self._embedder = embedder
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(self._connect()) as database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, data BLOB)")

    def embed(self, texts: Sequence[str], advance: Advance | None = None) -> Vectors:
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        with closing(self._connect()) as database:
            for start in range(0, len(texts), _STEP):
                step = texts[start : start + _STEP]
                vectors[start : start + _STEP] = self._look_up_or_embed(database, step)
                if advance:
                    advance(len(step))
        return vectors

    def _look_up_or_embed(self, database: sqlite3.Connection, texts: Sequence[str]) -> Vectors:
        keys = [self._key(text) for text in texts]
        query = f"SELECT key, data FROM vectors WHERE key IN ({','.join('?' * len(keys))})"
        known = dict(database.execute(query, keys))
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
        if missing:
            embedded = self._embedder.embed(list(missing.values()))
            new = {key: vector.tobytes() for key, vector in zip(missing, embedded, strict=True)}
            with database:
                database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", new.items())
            known |= new
        return np.stack([np.frombuffer(known[key], np.float32) for key in keys])

    def _key(self, text: str) -> bytes:
        content = f"{self.fingerprint}\0{text}".encode(errors="surrogatepass")
        return hashlib.blake2b(content, digest_size=16).digest()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, timeout=120)


@cache
def cached_embedder(precision: str | None = None) -> Embedder:
    """The configured embedder, which is the default one unless the settings name another."""
    chosen = load_settings().embedding.model_dump()
    chosen["precision"] = precision or chosen["precision"]
    embedder = load_embedder(**chosen)
    return CachedEmbedder(embedder, CACHE / "vectors.sqlite")
