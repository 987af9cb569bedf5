"""Calls of chats and agents that name no session, as their applications would send them."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

from oodguard import Trace

START = datetime(2026, 3, 2, tzinfo=UTC)


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def chat(name, exchanges, *, primer=(), window=None, start=0, **fields):
    """A call a minute. `exchanges` is pairs of a prompt and its answer, or a number of them."""
    if isinstance(exchanges, int):
        exchanges = [(f"{name} asks {n}.", f"Reply {n} to {name}.") for n in range(exchanges)]
    calls, history = [], [*primer]
    for turn, (prompt, answer) in enumerate(exchanges):
        sent = tuple(map(dict, history[-window:] if window else history))
        time = START + timedelta(minutes=start + turn)
        calls.append(
            Trace(
                id=f"{name}-{turn}", time=time, prompt=prompt, answer=answer, history=sent, **fields
            )
        )
        history += [said("user", prompt), said("assistant", answer)]
    return calls


def agent(name, task, uses, **fields):
    """`uses` is pairs of a tool's arguments and its result. The last call answers."""
    calls, history = [], []
    for step, (arguments, result) in enumerate([*uses, (None, None)]):
        asked = ({"name": "look_up", "arguments": arguments},) if arguments else ()
        reply = {"answer": "" if arguments else "Done.", "tool_calls": asked}
        time = START + timedelta(minutes=step)
        calls.append(
            Trace(
                id=f"{name}-{step}", time=time, prompt=task, history=(*history,), **reply, **fields
            )
        )
        history = history or [said("user", task)]
        history += [
            said("assistant", "", tool_calls=[each | {"id": f"c{step}"} for each in asked]),
            said("tool", result, name="look_up", tool_call_id=f"c{step}", error=step == 1),
        ]
    return calls


def sessions(traces):
    """The ids in each session. A call with none stands alone."""
    found = defaultdict(set)
    for trace in traces:
        found[trace.session or object()].add(trace.id)
    return sorted(map(sorted, found.values()))


def ids(*conversations):
    return sorted(sorted(call.id for call in each) for each in conversations)
