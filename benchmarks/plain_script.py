"""What a team would write for itself: the mean distance to five neighbours, into SQLite.

python -m benchmarks.plain_script FOLDER FILE, where the folder holds usual.npy
"""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer
from sklearn.neighbors import NearestNeighbors


class PlainScript:
    def __init__(self, folder: Path) -> None:
        self._model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
        usual = np.load(folder / "usual.npy")
        self._neighbors = NearestNeighbors(n_neighbors=5, metric="cosine").fit(usual)
        self._database = folder / "plain.db"

    def __call__(self, path: Path) -> None:
        prompts = [json.loads(line)["prompt"] for line in path.read_text().splitlines()]
        distances, _ = self._neighbors.kneighbors(self._model.encode(prompts))
        with closing(sqlite3.connect(self._database)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS scores (prompt TEXT, score REAL)")
            scores = zip(prompts, distances.mean(axis=1).tolist(), strict=True)
            database.executemany("INSERT INTO scores VALUES (?, ?)", scores)


if __name__ == "__main__":
    PlainScript(Path(sys.argv[1]))(Path(sys.argv[2]))
