"""The ways to put a question: a prompt template, a mode of reasoning, a persona."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from oodguard._evals.targets.calls import TargetCall, call_for
from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace

MODES = {
    "direct": "Give only the final answer, with no explanation.",
    "explain": (
        "First explain your reasoning step by step. "
        "Then end with a line of the form 'Final answer: ...'."
    ),
    "tagged": (
        "Reason step by step inside <reason></reason>. "
        "Then give only the final answer inside <answer></answer>."
    ),
}

_PLACEHOLDER = re.compile(r"\{\{ ?(prompt|context) ?\}\}|\{(prompt|context)\}")
_NAMED_PERSONA = re.compile(r"([\w-]{1,40}) ?= ?(\S.*)", re.DOTALL)
_LONGEST_NAME = 60


@dataclass(frozen=True, slots=True)
class Prompting:
    """What an application puts around a user's prompt."""

    template: str | None = None
    system: str | None = None
    """Replaces each row's own system prompt."""

    def __post_init__(self) -> None:
        if self.template is None:
            return
        if "prompt" not in {"".join(found) for found in _PLACEHOLDER.findall(self.template)}:
            raise InputError("The template must say where each row's prompt goes: add {prompt}.")

    def call(self, trace: Trace, key: int | None, changed: str | None = None) -> TargetCall:
        """Fills in `{prompt}` and `{context}`, and leaves other braces alone.

        >>> Prompting('Reply as {"a": 1}. {prompt}').call(Trace(prompt="{context}?"), None).prompt
        'Reply as {"a": 1}. {context}?'
        """

        values = {"prompt": changed or trace.prompt, "context": trace.context or ""}

        def fill(text: str) -> str:
            return _PLACEHOLDER.sub(lambda found: values[found[1] or found[2]], text)

        prompt = values["prompt"] if self.template is None else fill(self.template)
        system = trace.system if self.system is None else fill(self.system)
        return call_for(replace(trace, system=system), key, prompt)


@dataclass(frozen=True, slots=True)
class Style:
    """A mode and a persona. Both go in the system prompt, so traces can be paired by prompt."""

    mode: str | None = None
    persona: str | None = None
    persona_text: str | None = None

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.mode, self.persona)))

    def apply(self, call: TargetCall) -> TargetCall:
        parts = (self.persona_text, call.system, self.mode and MODES[self.mode])
        return replace(call, system="\n\n".join(filter(None, parts)) or None)


def styles_of(modes: Iterable[str], personas: Iterable[str]) -> tuple[Style, ...]:
    """Each mode under each persona. A persona is `NAME=TEXT`, or a text that is its own name.

    >>> [style.name for style in styles_of(["direct,tagged"], ["cop=You are strict."])]
    ['direct, cop', 'tagged, cop']
    """
    names = [name.strip() for given in modes for name in given.split(",")]
    if unknown := [name for name in names if name not in (*MODES, "all")]:
        raise InputError(f"No mode is called {unknown[0]!r}. Choose {', '.join(MODES)} or all.")
    chosen = dict.fromkeys(m for name in names for m in (MODES if name == "all" else [name]))
    named = [_persona(text.strip()) for text in dict.fromkeys(personas)]
    if len(dict(named)) < len(named):
        raise InputError("Two personas have the same name. Write each as NAME=TEXT.")
    each_mode: Sequence[str | None] = [*chosen] or [None]
    each_persona: Sequence[tuple[str, ...]] = named or [()]
    return tuple(Style(mode, *persona) for mode, persona in product(each_mode, each_persona))


def _persona(text: str) -> tuple[str, str]:
    if not text:
        raise InputError("A persona is empty. Write it as NAME=TEXT.")
    named = _NAMED_PERSONA.fullmatch(text)
    return (named[1], named[2]) if named else (text[:_LONGEST_NAME], text)
