"""Two weeks of seeded traffic to the support assistant of an imaginary shop."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from random import Random

from oodguard._cli.simulation.assistant import Effort, draw_numbers, reply
from oodguard._cli.simulation.customers import Customer, ask, draw_customer, draw_facts
from oodguard._cli.simulation.phrases import intents, wording
from oodguard._cli.simulation.services import Service, answer_from_articles, run_errand, visit
from oodguard._cli.simulation.story import StagedChange, Story, story_until
from oodguard._trace.records import Trace, as_utc

# The imaginary shop. It has traffic enough to show each change, and little enough for a demo.
_SESSIONS, _VISITS = 4400, 400
_CUSTOMERS = 2500
_TURNS = (1,) * 15 + (2,) * 3 + (3,) * 2
_DIRECT_SHARE = 0.12
_STRAY_SHARE = 0.001
_NEW_TOPIC_SHARE = 0.25

# How much more often the answer is wrong, by wording table and for a wrapped message.
_CONFUSION = {"usual": 0.0, "stray": 0.4, "recall": 0.55}
_CONFUSION_IF_WRAPPED = 0.2


@dataclass(frozen=True, slots=True)
class Simulation:
    traces: tuple[Trace, ...]
    """In order of time. Each holds the truth about its answer, in `expected` and `correct`."""
    services: Mapping[str, Sequence[Trace]]
    """The traffic of the shop's other apps, by name."""
    story: Story


@dataclass(frozen=True, slots=True)
class _Session:
    id: str
    customer: Customer
    facts: dict[str, object]
    table: str
    direct: bool
    persona: str


def simulate(end: datetime, seed: int = 0) -> Simulation:
    """About 6,000 traces up to `end`. The same arguments give the same traffic."""
    end, rng = as_utc(end), Random(seed)
    story = story_until(end)
    customers = [draw_customer(number, end.year, rng) for number in range(_CUSTOMERS)]
    calls: list[tuple[datetime, Trace]] = []
    arrivals = sorted(_arrivals(_SESSIONS, story.start, end, rng))
    for number, time in enumerate(arrivals, 1):
        # Seeded apart from the clock, so that the same things are said whenever the demo is run.
        rng = Random(f"{seed}/{number}")
        session = _open_session(f"s{number:04d}", rng.choice(customers), time, story, rng)
        for turn in range(rng.choice(_TURNS)):
            if time < end:
                calls.append((time, _call(session, time, story, rng, first=turn == 0)))
            time += timedelta(seconds=rng.randint(25, 240))
    calls.sort(key=lambda call: call[0])
    traces = (replace(trace, id=f"t{number:04d}") for number, (_, trace) in enumerate(calls, 1))
    faults = {run_errand: story.broken_tool, answer_from_articles: story.stale_index}
    services = {
        fault.app: [*_visits(service, fault, customers, story.start, end, seed)]
        for service, fault in faults.items()
    }
    return Simulation(tuple(traces), services, story)


def _visits(
    service: Service,
    fault: StagedChange,
    customers: Sequence[Customer],
    start: datetime,
    end: datetime,
    seed: int,
) -> Iterator[Trace]:
    for number, time in enumerate(sorted(_arrivals(_VISITS, start, end, Random(seed)))):
        rng = Random(f"{seed}/{fault.app}/{number}")
        yield from visit(service, rng.choice(customers), time, fault, rng)


def _arrivals(count: int, start: datetime, end: datetime, rng: Random) -> Iterator[datetime]:
    seconds = int((end - start).total_seconds())
    for _ in range(count):
        time = start + timedelta(seconds=rng.randrange(seconds))
        while rng.random() > _busyness(time):
            time = start + timedelta(seconds=rng.randrange(seconds))
        yield time


def _busyness(time: datetime) -> float:
    """1 on a weekday afternoon, a quarter of that at night, and less at the weekend."""
    hours_from_peak = time.hour + time.minute / 60 - 15
    daily = 0.625 + 0.375 * math.cos(2 * math.pi * hours_from_peak / 24)
    return daily * (0.7 if time.weekday() >= 5 else 1)


def _open_session(
    name: str, customer: Customer, time: datetime, story: Story, rng: Random
) -> _Session:
    in_the_news = rng.random() < _NEW_TOPIC_SHARE and story.new_topic.covers(time)
    return _Session(
        id=name,
        customer=customer,
        facts=draw_facts(customer, rng),
        table="recall" if in_the_news else "usual",
        direct=rng.random() < _DIRECT_SHARE,
        persona=rng.choice(list(wording("voice")["personas"])),
    )


def _call(session: _Session, time: datetime, story: Story, rng: Random, *, first: bool) -> Trace:
    customer = session.customer
    table = session.table if story.new_topic.covers(time) else "usual"
    if rng.random() < _STRAY_SHARE:
        table = "stray"
    (intent,) = rng.choices(intents(table), [each.weight for each in intents(table)])
    numbers = draw_numbers(intent, rng)
    prompt = ask(customer, intent.prompts, {**session.facts, **numbers}, rng, first=first)

    confusion = _CONFUSION[table]
    if customer.channel == "mobile" and story.template_change.covers(time):
        prompt = json.dumps({"text": prompt})
        confusion += _CONFUSION_IF_WRAPPED

    fine_tuned = story.collapse.covers(time)
    effort: Effort = "none" if session.direct else "collapsed" if fine_tuned else "full"
    said = reply(
        intent,
        session.facts,
        numbers,
        rng,
        effort=effort,
        persona=session.persona,
        confusion=confusion,
    )
    system = wording("voice")["system"]
    return Trace(
        time=time,
        prompt=prompt,
        system=system,
        reasoning=said.reasoning,
        reasoning_tokens=_tokens(said.reasoning) or None,
        answer=said.answer,
        model="support-8b-ft" if fine_tuned else "support-8b",
        mode="direct" if session.direct else "cot",
        persona=session.persona,
        context=customer.context,
        session=session.id,
        user=customer.id,
        finish_reason="stop",
        input_tokens=_tokens(system, customer.context, prompt),
        output_tokens=_tokens(said.reasoning, said.answer),
        tags={
            "channel": customer.channel,
            "release": story.release_at(time),
            "task": "sums" if intent.steps else "look-ups",
        },
        expected=said.expected,
        correct=said.correct,
    )


def _tokens(*texts: str | None) -> int:
    return sum(math.ceil(len(text) / 4) for text in texts if text)
