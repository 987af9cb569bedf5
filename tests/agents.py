"""Runs of a small shop's agent, in which a test can change any tool or choice."""

import json
import random

from oodguard import Trace
from tests.traffic import NAMES, THINGS

PROMPTS = ["Where are my {1}? This is {0}, order {2}.", "{0} here. Has order {2} of {1} shipped?"]


def usual_result(tool, arguments, rng):
    if tool == "track" and rng.random() < 0.15:
        return f"Error: parcel {arguments['order']} has no label yet"
    return "" if tool == "note" else json.dumps({**arguments, "weight": rng.randint(1, 9_999)})


def usual_plan(rng):
    return [
        "find_order",
        "track",
        *["note"] * (rng.random() < 0.3),
        *["stock"] * (rng.random() < 0.2),
    ]


def run(number, *, plan=usual_plan, result=usual_result, arguments=dict):
    """A call for each tool of the plan, and one for the answer."""
    rng, order = random.Random(number), 1_000 + number
    prompt = rng.choice(PROMPTS).format(rng.choice(NAMES), rng.choice(THINGS), order)
    calls, history, given = [], (), arguments(order=order)
    for tool in plan(rng):
        made = ({"name": tool, "arguments": json.dumps(given)},)
        calls.append({"history": history, "tool_calls": made, "answer": ""})
        history = (
            *(history or [{"role": "user", "content": prompt}]),
            {"role": "assistant", "content": "", "tool_calls": made},
            {"role": "tool", "name": tool, "content": result(tool, given, rng)},
        )
    calls.append({"history": history, "answer": f"Order {order} is on its way."})
    return [Trace(prompt=prompt, session=f"run {number}", **each) for each in calls]


def runs(count, first=0, **changes):
    return [call for number in range(first, first + count) for call in run(number, **changes)]


def returning(text, only=None):
    return {
        "result": lambda tool, *rest: text if only in (None, tool) else usual_result(tool, *rest)
    }


def planning(*tools):
    return {"plan": lambda _: tools}


def stuck(*cycle):
    return planning(*cycle * 12) | {"result": lambda tool, given, _: json.dumps({tool: given})}
