"""Reads the wording tables, and turns their patterns into sentences."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from random import Random
from typing import Any

_CHOICE = re.compile(r"\[([^\[\]]*)\]")


@dataclass(frozen=True, slots=True, kw_only=True)
class Intent:
    """One kind of question. wording/usual.toml explains the fields."""

    topic: str
    weight: int = 1
    prompts: Sequence[str]
    reasoning: Sequence[str]
    answer: str
    numbers: Mapping[str, Sequence[float]] = field(default_factory=dict)
    steps: Sequence[str] = ()
    right: str = ""
    wrong: str = ""


@cache
def wording(table: str) -> dict[str, Any]:
    path = files(__package__) / "texts" / f"{table}.toml"
    return tomllib.loads(path.read_text("utf-8"))


@cache
def intents(table: str) -> tuple[Intent, ...]:
    return tuple(Intent(**each) for each in wording(table)["intents"])


def say(pattern: str, facts: Mapping[str, object], rng: Random) -> str:
    """Picks among the choices in brackets, then fills in the facts.

    >>> say("[Where is|Where's] my {item}?", {"item": "tent"}, Random(0))
    "Where's my tent?"
    """
    chosen = _CHOICE.sub(lambda choice: rng.choice(choice[1].split("|")), pattern)
    return chosen.format_map(facts).strip()
