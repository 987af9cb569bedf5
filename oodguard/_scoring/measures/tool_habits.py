"""What one call of an agent did with its tools, and in how many usual runs each such thing occurs.

Everything is counted in units, so one stuck run in the baseline makes nothing usual, and a row of
the fit part can leave its own out.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Self

import numpy as np

from oodguard._core.intervals import upper_bound
from oodguard._scoring.measures.tool_results import failure_of, gist, is_a_remark, is_empty
from oodguard._scoring.prompts.query import Query
from oodguard._trace.history import ToolUse, is_step, latest_uses, tool_uses
from oodguard._trace.records import Trace

Trait = tuple[str, ...]

TAIL = 80
"""How many of a history's last messages are read, so that a call costs the same in any run."""
SLOTS = 16
"""Tools are also watched one by one. Past so many, some share a test."""
NO_TOOL = "(none)"

# Of a tool that fewer runs use, the baseline cannot say what is unlike it.
_LEAST_RUNS = 5
# A result that is no error fails only where under this share of the tool's runs have its like.
# A search often finds nothing, which is still worth counting; only a tool that returns nothing
# is excused.
_USUAL_SHARES = {"empty": 0.9, "remark": 0.1, "constant": 0.1}
# In decades of rarity: a common error still counts, and an outage outranks any other that is new.
_OF_AN_ERROR, _OF_AN_OUTAGE = 0.3, 1.0
# A tool may be called again as often as it is in all but a tenth of its runs, as when it is polled.
_USUAL_REPEATS = 0.9
# They bound the time, and the size of a baseline whose tools take any keys.
_LONGEST_ARGUMENTS, _MOST_ARGUMENTS = 100_000, 50


class Step:
    """One call, with the end of its history."""

    def __init__(self, trace: Trace) -> None:
        self._length, self._tail = len(trace.history), trace.history[-TAIL:]
        self.calls = [(c.get("name", ""), c.get("arguments", "")) for c in trace.tool_calls[:TAIL]]
        self.uses = [*tool_uses(self._tail)]
        self.latest = latest_uses(self._tail)

    @property
    def chosen(self) -> str:
        return self.calls[0][0] if self.calls else NO_TOOL

    @property
    def previous(self) -> str:
        return self.latest[-1].name if self.latest else NO_TOOL

    @cached_property
    def news(self) -> list[ToolUse]:
        """The latest results, but for those that the same call has had before: that is a loop."""
        earlier = self.uses[: len(self.uses) - len(self.latest)]
        return [use for use in dict.fromkeys(self.latest) if use not in earlier]

    @cached_property
    def repeats(self) -> dict[str, int]:
        """By tool, how often a call that is now made was made before, with the same result."""
        found: dict[str, int] = {}
        for call, times in Counter(self.calls).items():
            results = [gist(use.result) for use in self.uses if use[:2] == call]
            before = results.count(results[-1]) if results else 0
            found[call[0]] = max(found.get(call[0], 0), before + times - 1)
        return found

    @cached_property
    def steps(self) -> float:
        """The model calls since the user last spoke. Estimated, if that was before the tail."""
        run = [*takewhile(lambda message: message["role"] != "user", reversed(self._tail))]
        made = sum(message["role"] == "assistant" for message in run) if is_step(self._tail) else 0
        return 1 + made * (self._length / TAIL if len(run) == TAIL else 1)

    @cached_property
    def number(self) -> int:
        """Its place among the session's calls, as far as the tail tells."""
        return 1 + sum(message["role"] == "assistant" for message in self._tail)

    @property
    def without_tools(self) -> bool:
        """Whether the session has used none so far."""
        return not (self.calls or self.uses)

    def sign_of(self, use: ToolUse) -> str | None:
        """What may be amiss with a result that is no error, as a key of `_USUAL_SHARES`."""
        if is_empty(use.result):
            return "empty"
        if len({each[:2] for each in self.uses[-3:] if each.result == use.result}) == 3:
            return "constant"
        return "remark" if is_a_remark(use.result) else None

    def traits(self) -> Iterator[Trait]:
        yield from (("after", self.previous), ("move", self.previous, self.chosen))
        for name, arguments in self.calls:
            yield from (("tool", name), ("call", name))
            yield from (("argument", name, each) for each in _arguments(arguments))
        for use in self.latest:
            yield from (("tool", use.name), ("result", use.name), ("results",))
            if failure := failure_of(use):
                yield "error", failure.kind
            elif sign := self.sign_of(use):
                yield sign, use.name
                yield from [("remark", use.name)] * is_a_remark(use.result)


def _arguments(text: str) -> list[str]:
    """
    >>> _arguments('{"city": "Oslo", "days": [1], "unit": null}'), _arguments("SELECT 1")
    (['city (text)', 'days (list)'], ['not JSON'])
    """
    if not text.strip() or len(text) > _LONGEST_ARGUMENTS:
        return []
    try:
        given = json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict):
        return ["not JSON"]
    kinds = {str: "text", float: "number", bool: "boolean", list: "list", dict: "object"}
    named = [f"{key} ({kinds[type(value)]})" for key, value in given.items() if value is not None]
    return named[:_MOST_ARGUMENTS]


@dataclass(frozen=True, eq=False)
class Habits:
    runs: dict[Trait, int]
    slots: dict[str, int]
    """Dealt in order of use, so that no two of the commonest tools share one."""
    repeats: dict[str, int]
    """By tool, how many are usual."""
    steps: float
    """Nineteen calls in twenty come no later in their run."""
    tool_due: int
    """The call of a session at which it says most that no tool has been used yet."""

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self | None:
        if not any(query.trace.tool_calls or is_step(query.trace.history) for query in queries):
            return None
        traits, steps = defaultdict[int, set[Trait]](set), []
        repeats = defaultdict[str, dict[int, int]](dict)
        without_tools = defaultdict[int, list[bool]](list)
        for query in queries:
            step = Step(query.trace)
            traits[query.unit].update(step.traits())
            steps.append(step.steps)
            without_tools[step.number].append(step.without_tools)
            for name, count in step.repeats.items():
                repeats[name][query.unit] = max(repeats[name].get(query.unit, 0), count)
        runs = Counter(trait for own in traits.values() for trait in sorted(own))
        tools = [trait[1] for trait, _ in runs.most_common() if trait[0] == "tool"]
        return cls(
            runs=dict(runs),
            slots={name: n % SLOTS for n, name in enumerate(tools)},
            repeats={
                name: int(np.quantile([*counts.values()], _USUAL_REPEATS, method="lower"))
                for name, counts in repeats.items()
                if len(counts) >= _LEAST_RUNS
            },
            steps=float(np.quantile(steps, 0.95, method="higher")),
            tool_due=max(without_tools, key=lambda number: _evidence(without_tools[number])),
        )


def _evidence(without_tools: Sequence[bool]) -> float:
    """What these calls would say, in nats, if none of their sessions had used a tool."""
    count = len(without_tools)
    return -count * math.log(upper_bound(sum(without_tools) / count, count))


class Comparison:
    """A step beside the habits. `own` is whether its run is among those that they count."""

    def __init__(self, habits: Habits, trace: Trace, *, own: bool = False) -> None:
        self.habits, self.step, self._own = habits, Step(trace), own

    def runs(self, *trait: str) -> int:
        return max(self.habits.runs.get(trait, 0) - self._own, 0)

    def slot(self, tool: str) -> float:
        """NaN for a tool that no other run has, as where names are made anew for each."""
        return self.habits.slots[tool] if self.runs("tool", tool) else math.nan

    def _rarity(self, trait: Trait, among: Trait) -> float:
        return math.log10((self.runs(*among) + 1) / (self.runs(*trait) + 1))

    def gravity(self, use: ToolUse) -> float:
        """0 for a sound result. For any other, about -log10 of the share of runs with its like."""
        if failure := failure_of(use):
            rarity = self._rarity(("error", failure.kind), ("results",))
            return rarity + _OF_AN_ERROR + _OF_AN_OUTAGE * failure.outage
        sign, runs = self.step.sign_of(use), self.runs("result", use.name)
        if sign and runs >= _LEAST_RUNS and self.runs(sign, use.name) < _USUAL_SHARES[sign] * runs:
            return self._rarity((sign, use.name), ("result", use.name))
        return 0.0

    @cached_property
    def worst(self) -> ToolUse:
        return max(self.step.latest, key=self.gravity)

    @cached_property
    def repeats(self) -> dict[str, int]:
        """Those beyond what is usual for the tool."""
        usual, counts = self.habits.repeats, self.step.repeats
        return {name: more for name, n in counts.items() if (more := n - usual.get(name, 0)) > 0}

    @cached_property
    def new_tools(self) -> list[str]:
        return [name for name, _ in self.step.calls if not self.runs("tool", name)]

    @cached_property
    def new_arguments(self) -> list[tuple[str, str]]:
        return [
            (name, argument)
            for name, arguments in self.step.calls
            if self.runs("call", name) >= _LEAST_RUNS
            for argument in _arguments(arguments)
            if not self.runs("argument", name, argument)
        ]

    @property
    def order(self) -> float:
        """How seldom this choice follows the last one. NaN where either is of a new tool."""
        previous, chosen = self.step.previous, self.step.chosen
        if self.new_tools or not self.runs("after", previous):
            return math.nan
        return self._rarity(("move", previous, chosen), ("after", previous))
