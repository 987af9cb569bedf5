"""What a router is asked, what it answers, and how a trace records that. Standard library only."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Self, get_args

from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace
from oodguard._trace.textless import LONGEST_LABEL, ROUTED_PROMPT_TAGS

Field = Literal["mode", "persona"]
Why = Literal["best", "explored", "flagged", "fallback"]

FIELDS: tuple[Field, ...] = get_args(Field)
REASONS: tuple[Why, ...] = get_args(Why)
# Each choice must be explored and has a model of its own, so more would learn too slowly.
MOST_CHOICES = 16

REASON_TAG = {field: f"oodguard.{field}.reason" for field in FIELDS}
PROBABILITY_TAG = {field: f"oodguard.{field}.probability" for field in FIELDS}
PROMPT_TAG = {field: ROUTED_PROMPT_TAGS[field] for field in FIELDS}
"""The prompt as it was routed, where the call's own prompt differs."""


class Choice(str):
    """The name of a mode or a persona, with how it came to be chosen."""

    probability: float
    """The chance that this prompt had of getting this choice."""
    reason: Why

    def __new__(cls, name: str, probability: float = 1.0, reason: Why = "fallback") -> Self:
        choice = super().__new__(cls, name)
        choice.probability, choice.reason = probability, reason
        return choice


@dataclass(frozen=True, slots=True)
class Menu:
    """What the router may choose from, and on what terms."""

    field: Field
    names: tuple[str, ...]
    """The first is the default."""
    safe: str
    token_price: float

    @classmethod
    def of(
        cls,
        modes: Iterable[str] | None = None,
        personas: Iterable[str] | None = None,
        safe: str | None = None,
        token_price: float = 0.0,
    ) -> Self:
        listed = personas if modes is None else modes
        if listed is None or (modes is not None and personas is not None):
            raise InputError("List either modes or personas, as in modes=['cot', 'direct'].")
        field: Field = "persona" if modes is None else "mode"
        if isinstance(listed, str | set | frozenset) or not isinstance(listed, Iterable):
            raise InputError(f"Give the {field}s as a list, with the default first.")
        names = tuple(_valid_name(name, field) for name in listed)
        if not 1 <= len(set(names)) == len(names) <= MOST_CHOICES:
            raise InputError(f"List from 1 to {MOST_CHOICES} {field}s, each of them once.")
        if not (isinstance(token_price, int | float) and 0 <= token_price <= 1):
            raise InputError(
                "The token price is the share of a right answer that one token is worth, from 0 "
                "to 1. At 0.0002, a right answer is worth 5,000 tokens."
            )
        safe = names[0] if safe is None else _valid_name(safe, field)
        return cls(field, names, safe, float(token_price))

    @property
    def fallback(self) -> Choice:
        return Choice(self.names[0], 1.0, "fallback")


def _valid_name(name: object, field: Field) -> str:
    if isinstance(name, str) and name.isprintable() and 0 < len(name) <= LONGEST_LABEL:
        return str.__str__(name)  # The value, also of an enum's member.
    raise InputError(
        f"Name each {field} with 1 to {LONGEST_LABEL} printable characters, and keep its "
        "instructions in your own code."
    )


def as_tags(field: Field, choice: Choice) -> dict[str, str]:
    return {REASON_TAG[field]: choice.reason, PROBABILITY_TAG[field]: f"{choice.probability:.6g}"}


def logged_choices(trace: Trace) -> Iterator[tuple[Field, Choice]]:
    """Tags can come from anyone, so those that make no sense are passed over."""
    for field in FIELDS:
        if (stated := trace.tags.get(REASON_TAG[field])) is None:
            continue
        reason = next((each for each in REASONS if each == stated), None)
        name, probability = getattr(trace, field), _number(trace.tags.get(PROBABILITY_TAG[field]))
        if reason and name and len(name) <= LONGEST_LABEL and 1e-9 <= probability <= 1:
            yield field, Choice(name, probability, reason)


def routed_prompt(trace: Trace, field: Field) -> str:
    return trace.tags.get(PROMPT_TAG[field]) or trace.prompt


def _number(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return math.nan
