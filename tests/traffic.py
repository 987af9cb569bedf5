"""A little believable traffic, for tests that need a baseline and no public data."""

import json
import random
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from benchmarks.profiles import profiled
from oodguard import Trace
from oodguard._core.workspace import Workspace
from oodguard._ingest.intake import RowCounts, admit
from oodguard._scoring import baselines
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.embedding.loading import load_embedder

ODD = "SELECT * FROM ÜBER_TABLE WHERE {ключ} IN (9999999999, 8888888888); -- ☃☃☃"

NAMES = ["Ana", "Bo", "Chen", "Dara", "Eli", "Femi", "Gus", "Hana", "Ivo", "Jo", "Kai", "Lena"]
THINGS = ["apples", "stamps", "books", "coins", "shells", "pens", "eggs", "cards", "plants"]
GAINS = ["buys", "finds", "is given", "wins", "picks up", "collects"]
QUESTIONS = ["How many now?", "What is the total?", "How many are there in all?"]


def usual(count: int, seed: int = 0, **fields: Any) -> list[Trace]:
    """Small sums with their reasoning. `fields` are set on every trace."""
    rng = random.Random(seed)
    return [Trace(**_sum(rng) | {"id": f"{seed}-{n}"} | fields) for n in range(count)]


def _sum(rng: random.Random) -> dict[str, Any]:
    name, things, gains = rng.choice(NAMES), rng.choice(THINGS), rng.choice(GAINS)
    had, more = rng.randint(2, 60), rng.randint(2, 60)
    return {
        "prompt": f"{name} has {had} {things} and {gains} {more} more. {rng.choice(QUESTIONS)}",
        "reasoning": f"{name} starts with {had} {things}, then {gains} another {more}. Adding "
        f"the two gives {had} + {more} = {had + more}, so there are {had + more} {things}.",
        "answer": str(had + more),
    }


def store(workspace: Workspace, traces: Iterable[Trace], app: str = "default") -> RowCounts:
    with workspace.database.write() as connection:
        return admit(workspace, connection, app, traces)


def fit(
    workspace: Workspace, app: str = "default", count: int = 400, **options: bool
) -> baselines.StoredBaseline:
    return baselines.save(workspace, app, fitted(count), "test traffic", **options)


@cache
def fitted(count=400):
    return fit_baseline(usual(count, seed=99), load_embedder())


def write_log(path, traces):
    rows = ({k: v for k, v in trace.to_dict().items() if v is not None} for trace in traces)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def personal(count: int, seed: int) -> list[Trace]:
    """Sums whose reasoning uses what the context says of the user."""
    rng = random.Random(seed)
    users = [profiled("English", "json", rng, uses=2) for _ in range(count)]
    pairs = zip(usual(count, seed), users, strict=True)
    return [replace(user, id=t.id, prompt=f"{t.prompt} {user.prompt}") for t, user in pairs]
