"""Takes a call apart into its template, its passages and its question, which is what is scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from oodguard._scoring.prompts import follow_ups
from oodguard._scoring.prompts.passages import Layout, Sample, without
from oodguard._scoring.prompts.templates import Parts, Templates
from oodguard._scoring.text.words import both_ends
from oodguard._trace.records import Trace

# In characters: enough of an earlier turn to give its subject, and not to drown out the follow-up.
_OF_A_TURN = 400
# What a search is for has mostly been named within so many earlier turns.
_TURNS_SEARCHED = 2
# With nothing left of the usual system message, the format axis would compare no other with it.
_ONLY_PASSAGES = "[passages]"

Passages = tuple[str, ...] | None


@dataclass(frozen=True, eq=False)
class Reader:
    templates: Templates
    """Of prompts without their passages."""
    in_prompt: list[Layout]
    in_system: list[Layout]

    @classmethod
    def learn(cls, traces: Sequence[Trace], units: Sequence[int]) -> Self:
        """From calls with distinct prompts."""
        ones = dict(zip(units, traces, strict=True)).values()
        prompts = [Sample(t.prompt, t.answer or "") for t in ones]
        systems = [Sample(t.system, f"{t.prompt} {t.answer or ''}") for t in ones if t.system]
        in_prompt = Layout.learn(prompts, with_question=True)
        asked = [_apart(trace.prompt, in_prompt, trace.passages)[0] for trace in traces]
        in_system = Layout.learn(systems, with_question=False)
        return cls(Templates.learn(asked, units), in_prompt, in_system)

    def core(self, prompt: str) -> str:
        """The prompt with its template and its passages set aside."""
        return self._split(prompt).core

    def parts(self, trace: Trace) -> Parts:
        parts = self._split(trace.prompt, trace.passages)
        if trace.system and (self.in_system or trace.passages):
            system, passages = _apart(trace.system, self.in_system, trace.passages)
            parts = replace(
                parts, system=system or _ONLY_PASSAGES, passages=parts.passages or passages
            )
        elif self.in_system and not parts.passages:  # Many logs leave the system message out.
            parts = replace(parts, passages=None)
        if trace.history and (parts.passages or follow_ups.may_follow(parts.core)):
            return _after(parts, [*map(self._split, follow_ups.earlier_turns(trace.history))])
        return parts

    def _split(self, prompt: str, given: Sequence[str] = ()) -> Parts:
        if not (self.in_prompt or given):
            return self.templates.split(prompt)
        rest, passages = _apart(prompt, self.in_prompt, given)
        parts = self.templates.split(rest or prompt)
        if not self.in_prompt and not passages:
            return parts
        core = parts.core
        for layout in self.in_prompt:
            core = layout.unwrapped(core)
        return replace(parts, core=core, passages=passages)


def _apart(text: str, layouts: Sequence[Layout], given: Sequence[str]) -> tuple[str, Passages]:
    """The text without its passages, and those: the ones that were given, if any were."""
    own = tuple(each for each in given if each.strip())
    for layout in layouts:
        if found := layout.apart(text):
            rest, pasted = found
            # With no marker to go by, a long text that shows no passages has another template.
            if pasted or not layout.gap or len(text) <= layout.bare:
                return rest, own or pasted
    if own:
        return without(text, own), own
    # A template that has changed may well hold passages still.
    unknown = layouts and len(text) > max(layout.bare for layout in layouts)
    return text, None if unknown else ()


def _after(parts: Parts, earlier: Sequence[Parts]) -> Parts:
    """A follow-up is embedded with the last turn that stood alone."""
    said = [both_ends(each.core, _OF_A_TURN) for each in earlier]
    if parts.passages and said:
        parts = replace(parts, conversation=" ".join([parts.core, *said[:_TURNS_SEARCHED]]))
    if not follow_ups.leans_on(parts.core, said):
        return parts
    last = next(n for n, turn in enumerate(said) if not follow_ups.leans_on(turn, said[n + 1 :]))
    if follow_ups.is_bare(parts.core):
        # Its few words have no length or form to speak of, so that turn's are judged.
        return replace(parts, core=earlier[last].core, whole=earlier[last].whole)
    return replace(parts, context=said[last])
