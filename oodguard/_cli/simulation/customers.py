"""Who writes in, and how they type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from oodguard._cli.simulation.phrases import say, wording


@dataclass(frozen=True, slots=True)
class Customer:
    id: str
    plan: str
    since: int
    channel: str
    casual: bool
    """Writes in lower case and leaves off the last stop."""

    @property
    def context(self) -> str:
        return f"{self.plan} plan; customer since {self.since}"


def draw_customer(number: int, this_year: int, rng: Random) -> Customer:
    channel = "mobile" if rng.random() < 0.4 else "web"
    return Customer(
        id=f"u{number:04d}",
        plan=rng.choice(("Free", "Free", "Plus")),
        since=this_year - rng.randint(1, 7),
        channel=channel,
        casual=rng.random() < (0.4 if channel == "mobile" else 0.15),
    )


def draw_facts(customer: Customer, rng: Random) -> dict[str, object]:
    """What one conversation is about: an item, an order, a place and so on."""
    words = {name: rng.choice(choices) for name, choices in wording("voice")["words"].items()}
    order = f"#{rng.randint(10_000, 99_999)}"
    return words | {"order": order, "plan": customer.plan, "since": customer.since}


def ask(
    customer: Customer,
    prompts: Sequence[str],
    facts: Mapping[str, object],
    rng: Random,
    *,
    first: bool = True,
) -> str:
    def sometimes(kind: str, chance: float) -> str:
        patterns = wording("voice")["customer"][kind]
        return say(rng.choice(patterns), facts, rng) if rng.random() < chance else ""

    opening = sometimes("greeting", 0.25) if first else sometimes("follow_up", 0.5)
    question = say(rng.choice(prompts), facts, rng)
    if opening and opening[-1] not in ".!" and not question.startswith(("I ", "I'")):
        question = question[0].lower() + question[1:]
    parts = (opening, question, sometimes("aside", 0.1), sometimes("closing", 0.15))
    text = " ".join(filter(None, parts))
    if rng.random() < 0.12:
        text = _mistype(text, rng)
    return text.lower().rstrip(".?") if customer.casual else text


def _mistype(text: str, rng: Random) -> str:
    """Drops, doubles or swaps a letter inside one word. Numbers stay as they are."""
    places = [at for at in range(2, len(text) - 1) if text[at - 2 : at + 2].isalpha()]
    if not places:
        return text
    at = rng.choice(places)
    this, following = text[at], text[at + 1]
    slip = rng.choice((following, this + this + following, following + this))
    return text[:at] + slip + text[at + 2 :]
