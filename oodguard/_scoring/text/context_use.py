"""How much of what is known of the user a trace's reasoning mentions.

A context's terms are weighted by how few other contexts hold them, so that keys and boilerplate
count for nothing. The reasoning is then paired with its own context, and with the others.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from oodguard._scoring.text.stems import script, stems
from oodguard._scoring.text.words import both_ends
from oodguard._trace.records import Trace

_MOST_CONTEXTS = 5_000
_LONGEST_READ = 20_000
# A term in this share of the contexts says nothing of any one user.
_EVERYONE = 0.8
# Steps and lists are numbered, so a digit is often there by chance.
_DIGIT_WEIGHT = 0.25

# Weights are in rare terms: one that no other context holds weighs 1.
_LEAST_TO_USE = 0.5
# Reasoning is personal if it has two rare terms' worth, or twice what other users' contexts get.
_TOO_MUCH_FOR_CHANCE = 2.0
_TIMES_CHANCE = 2.0
# In stems. Shorter reasoning has no room for the user, and is for the length to find.
_LEAST_REASONING = 5

_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
# What no reasoning would repeat: a field that is off or is an id, an address, a time stamp, a hash.
_BOOKKEEPING = re.compile(
    r"""(?<![\w-])(?:
        [\w-]{1,60}+["']?\ ?[:=]\ ?["']?(?i:false|no|none|null|unknown)(?=["']?\ ?(?:[,;|}\r\n]|$))
        |(?:[\w-]{0,60}(?:[_-]id|[_-]ID|Id)|id|ID)["']?\ ?[:=]\ ?["']?[\w-]{1,80}
        |\[redacted:\w{1,30}\]
        |https?://[^\s"']{1,500}
        |[\w.+-]{1,64}+@[\w.-]{1,100}
        |\d{4}-\d\d-\d\d[T\ ]\d\d:[\d:.+Z-]{2,30}
        |(?=[a-f-]{0,20}\d)(?=[\d-]{0,20}[a-f])[0-9a-f-]{8,80}+(?!\w)
    )""",
    re.VERBOSE | re.ASCII,
)
# A key says nothing where its value does. Before a number or a yes, it may be the fact itself.
_KEY = re.compile(r"""(?<![\w-])[\w-]{1,30}+["']?[:：=](?! ?["']?(?:\d|(?i:true|yes)\b))""")


@dataclass(frozen=True, slots=True)
class ContextUse:
    own: float
    """The weighted share of its own context's terms that the reasoning mentions, from 0 to 1."""
    others: float
    """The same for what other users' contexts hold and its own does not: the level of chance."""
    mentioned: int
    terms: int
    """How many terms tell this user from others, and are not in the prompt."""
    generic: bool
    """Whether the reasoning mentions no more of its own context than chance explains."""

    @property
    def lift(self) -> float:
        """About 0 for reasoning that would suit any user as well. Ranks traces."""
        return self.own - self.others


@dataclass(frozen=True, slots=True, eq=False)
class Contexts:
    """What the contexts of an app's users hold. With none, every term counts in full."""

    weights: Mapping[str, float] = field(default_factory=dict)
    masses: Mapping[str, float] = field(default_factory=dict)
    """A term's weight, times the number of contexts that hold it."""
    total_mass: float = 0.0

    @classmethod
    def of(cls, contexts: Iterable[str | None]) -> Self:
        """From one context for each trace. It may hold those that it will be asked about."""
        traces = Counter(filter(None, contexts))
        sample = [*traces][:: len(traces) // _MOST_CONTEXTS + 1]
        holders: Counter[str] = Counter()
        uses: Counter[str] = Counter()
        for context in sample:
            terms = _terms(context)
            holders.update(terms)
            uses.update(dict.fromkeys(terms, traces[context]))
        all_uses = sum(traces[context] for context in sample)

        def weight(term: str) -> float:
            share = holders[term] / len(sample)
            if max(share, uses[term] / all_uses) >= _EVERYONE:
                return 0.0
            return _full_weight(term) * math.log(share) / -math.log(len(sample))

        weights = {term: weight(term) for term in holders}
        masses = {term: weights[term] * count for term, count in holders.items()}
        return cls(weights, masses, math.fsum(masses.values()))

    def use(self, trace: Trace) -> ContextUse | None:
        """None where it cannot be known.

        That is so where the reasoning is hidden, summarised, a few words or in another script,
        and where the context adds nothing to the prompt and to what holds for every user.

        >>> contexts = Contexts.of(["diet: vegan, city: Oslo", "diet: halal, city: Lyon"])
        >>> reasoning = "Their diet matters. Vegans skip cheese, so a bean stew would suit."
        >>> trace = Trace(prompt="Dinner?", context="diet: vegan, city: Oslo", reasoning=reasoning)
        >>> contexts.use(trace)
        ContextUse(own=0.5, others=0.0, mentioned=1, terms=2, generic=False)
        """
        if not trace.context or not trace.reasoning or trace.reasoning_kind != "raw":
            return None
        # Many applications paste the context into the prompt. That copy is not the question.
        asked = stems(trace.prompt.replace(trace.context.strip() or " ", " "))
        held = _terms(trace.context)
        own = {term: weight for term in held - asked if (weight := self._weight(term))}
        whole = math.fsum(own.values())
        if whole < _LEAST_TO_USE or len(said := stems(trace.reasoning)) < _LEAST_REASONING:
            return None
        mentioned = own.keys() & said
        used = math.fsum(own[term] for term in mentioned)
        others = self._chance(said, besides=held | asked)
        generic = used <= _TIMES_CHANCE * others * whole and used < _TOO_MUCH_FOR_CHANCE
        if generic and _in_another_script(own, said):
            return None
        return ContextUse(used / whole, others, len(mentioned), len(own), generic)

    def _weight(self, term: str) -> float:
        return self.weights[term] if term in self.weights else _full_weight(term)

    def _chance(self, said: set[str], besides: set[str]) -> float:
        rest = self.total_mass - self._mass(besides)
        return min(self._mass(said - besides) / rest, 1.0) if rest > 0 else 0.0

    def _mass(self, terms: set[str]) -> float:
        return math.fsum(self.masses.get(term, 0.0) for term in terms)


def _terms(context: str) -> set[str]:
    text = _ESCAPE.sub(_unescaped, both_ends(context, _LONGEST_READ))
    return stems(_KEY.sub(" ", _BOOKKEEPING.sub(" ", text)))


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else " "


def _full_weight(term: str) -> float:
    return _DIGIT_WEIGHT if len(term) == 1 and term.isdecimal() else 1.0


def _in_another_script(own: Iterable[str], said: Iterable[str]) -> bool:
    """Whether the reasoning would have had to translate the context to use it."""
    wanted, written = (Counter(script(t) for t in each if t[0].isalpha()) for each in (own, said))
    foreign = sum(count for name, count in wanted.items() if 5 * written[name] < written.total())
    return 2 * foreign > wanted.total()
