"""The shop's other two apps: an agent that looks after orders, and a help center with retrieval."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from random import Random

from oodguard._cli.simulation.customers import Customer, ask, draw_facts
from oodguard._cli.simulation.phrases import say, wording
from oodguard._cli.simulation.story import StagedChange
from oodguard._trace.history import Message, as_sent
from oodguard._trace.records import Trace

Service = Callable[[Customer, bool, Random], Iterator[Trace]]
"""The calls of one visit, given whether the fault is on."""

_BROKEN_TOOL = "track_parcel"
# Orders are mistyped, so even a quiet week has failing tools.
_NOT_FOUND_SHARE = 0.06


def visit(
    service: Service, customer: Customer, time: datetime, fault: StagedChange, rng: Random
) -> Iterator[Trace]:
    session = f"{rng.getrandbits(40):010x}"
    for number, call in enumerate(service(customer, fault.covers(time), rng)):
        yield replace(
            call,
            id=f"{session}-{number}",
            time=time + timedelta(seconds=2 * number),
            model="support-8b",
            session=session,
            user=customer.id,
        )


def run_errand(customer: Customer, broken: bool, rng: Random) -> Iterator[Trace]:
    texts = wording("agent")
    (errand,) = rng.choices(texts["errands"], [each["weight"] for each in texts["errands"]])
    facts = draw_facts(customer, rng) | {"code": f"{rng.getrandbits(32):08X}"}
    call = Trace(prompt=ask(customer, errand["prompts"], facts, rng), system=texts["system"])
    answer = errand["answer"]
    for tool, arguments, result in errand["uses"]:
        given = _filled(arguments, facts, rng)
        thought = say(rng.choice(texts["thoughts"]), facts | {"tool": tool}, rng)
        yield replace(call, reasoning=thought, tool_calls=({"name": tool, "arguments": given},))
        failure = _failure(tool, broken, rng)
        exchange: list[Message] = [
            {
                "role": "assistant",
                "content": "",
                "tool_calls": [{"name": tool, "arguments": given}],
            },
            {"role": "tool", "name": tool, "content": failure or _filled(result, facts, rng)},
        ]
        call = replace(call, history=(*as_sent(call.history, call.prompt), *exchange))
        if failure:
            answer = texts["apology"]
            break
    yield replace(call, answer=say(answer, facts, rng))


def _failure(tool: str, broken: bool, rng: Random) -> str | None:
    texts: dict[str, str] = wording("agent")
    if tool == "get_order" and rng.random() < _NOT_FOUND_SHARE:
        return texts["not_found"]
    return texts["outage"] if broken and tool == _BROKEN_TOOL else None


def _filled(patterns: Mapping[str, str], facts: Mapping[str, object], rng: Random) -> str:
    return json.dumps({name: say(pattern, facts, rng) for name, pattern in patterns.items()})


def answer_from_articles(customer: Customer, stale: bool, rng: Random) -> Iterator[Trace]:
    """With a stale index the model answers as fluently as ever, from memory."""
    texts, facts = wording("help"), draw_facts(customer, rng)
    best, *related = rng.sample(rng.choice([*texts["articles"].values()]), 3)
    found = [each["text"] for each in (best, *related)]
    yield Trace(
        prompt=ask(customer, best["prompts"], facts, rng),
        system=texts["system"],
        passages=tuple(rng.sample(texts["archive"], 3) if stale else found),
        answer=say(best["answer"], facts, rng),
    )
