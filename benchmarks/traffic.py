"""The public logs of chats, agents and retrieval, as sessions of traces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from benchmarks.data import rows
from oodguard._drift.drill.faults import Session
from oodguard._trace.history import Message
from oodguard._trace.payloads.reply import read_reply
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
    chosen = (row for row in rows(dataset) if where.items() <= row.items())
    return [_read(row, f"{dataset}-{number}") for number, row in enumerate(chosen)]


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


def _read(row: Mapping[str, Any], session: str) -> Session:
    facts = {name: row.get(name) for name in ("model", "latency", "cost")}
    if "response" in row:
        reply = read_reply(row["response"], row["model"])
        return [
            Trace(prompt=row["prompt"], reasoning=reply.reasoning, answer=reply.answer, **facts)
        ]
    system = next((m["content"] for m in row.get("messages", ()) if m["role"] == "system"), None)
    messages = [*_messages(row)]
    if "passages" in row:
        asked = {"history": tuple(messages[:-1]), "prompt": messages[-1]["content"]}
        return [Trace(**asked, passages=tuple(row["passages"]), answer=row["answer"], **facts)]
    calls, prompt = [], ""
    for place, message in enumerate(messages):
        if message["role"] == "user":
            prompt = message["content"]
        elif message["role"] == "assistant":
            end = place - (messages[place - 1]["role"] == "user")
            tools = message.get("tool_calls", ())
            calls.append(
                Trace(
                    prompt=prompt,
                    system=system,
                    history=tuple(messages[:end]),
                    reasoning=message["content"] or None if tools else None,
                    answer="" if tools else message["content"],
                    tool_calls=tuple(
                        {"name": t["name"], "arguments": t["arguments"]} for t in tools
                    ),
                    session=session,
                    **facts,
                )
            )
    return calls


def _messages(row: Mapping[str, Any]) -> Iterator[Message]:
    if "steps" in row:
        yield {"role": "user", "content": row["task"]}
    for step in row.get("steps", ()):
        action = step["action"] or ""
        name, arguments = "execute", action.removeprefix("execute[").removesuffix("]")
        call = {"name": "submit", "arguments": ""} if action == "submit" else None
        calls = [call or {"name": name, "arguments": arguments}]
        yield {"role": "assistant", "content": step["thought"] or "", "tool_calls": calls}
        yield {"role": "tool", "content": str(step["observation"]), "name": calls[0]["name"]}
    for given in row.get("messages", ()):
        if given["role"] != "system":
            calls = [{**c["function"], "id": c["id"]} for c in given.get("tool_calls") or ()]
            kept = {k: v for k, v in given.items() if k in ("role", "name", "tool_call_id")}
            yield (
                kept
                | {"content": given["content"] or ""}
                | ({"tool_calls": calls} if calls else {})
            )
