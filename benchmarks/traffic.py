"""The public logs of chats, agents and retrieval, as sessions of traces."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.data import rows
from oodguard._drift.drill.faults import Session
from oodguard._ingest.rows.calls import numbered_calls
from oodguard._ingest.sources import read_records
from oodguard._trace.records import Trace

# One application each: a data set, and the columns that tell its rows from the rest.
APPS: dict[str, tuple[str, dict[str, object]]] = {
    "taubench": ("taubench", {}),
    "intercode_sql, ReAct": ("intercode_sql", {"strategy": "react"}),
    "intercode_sql, GPT-4": ("intercode_sql", {"model": "gpt-4"}),
    "mtrag": ("mtrag", {}),
    "mtrag, in the prompt": ("mtrag", {}),
    "mtbench101": ("mtbench101", {}),
    "mtbench_multilingual": ("mtbench_multilingual", {"model": "gpt-3.5-turbo"}),
    "arena_hard": ("arena_hard", {}),
    "long_reasoning": ("long_reasoning", {"model": "deepseekR1", "premise_missing": False}),
}
LARGEST_BASELINE = 600


@cache
def sessions(dataset: str, **where: object) -> list[Session]:
    """One for each row that has those values, in the file's order."""
    chosen = [row for row in rows(dataset) if where.items() <= row.items()]
    found: list[list[Trace]] = [[] for _ in chosen]
    for number, call in numbered_calls(read_records(chosen, dataset)):
        assert isinstance(call, Trace), call
        found[number - 1].append(call)
    return [*found]


def app_sessions(app: str) -> list[Session]:
    dataset, where = APPS[app]
    found = sessions(dataset, **where)
    return [[*map(in_the_prompt, each)] for each in found] if "in the prompt" in app else found


def split(every: Sequence[Session], seed: int) -> tuple[list[Trace], list[Session]]:
    """The calls of a random half of the sessions, for a baseline, and the other sessions."""
    shuffled = [every[n] for n in np.random.default_rng(seed).permutation(len(every))]
    size = min(len(every) // 2, LARGEST_BASELINE)
    return [call for session in shuffled[:size] for call in session], shuffled[size:]


def in_the_prompt(call: Trace) -> Trace:
    context = "\n\n".join(call.passages)
    prompt = f"Answer from the context.\n\nContext:\n{context}\n\nQuestion: {call.prompt}\nAnswer:"
    return replace(call, prompt=prompt, passages=())
