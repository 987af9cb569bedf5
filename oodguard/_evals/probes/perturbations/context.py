"""Changes to what is known of the user, to see whether the answer is personal at all."""

from dataclasses import replace
from random import Random

from oodguard._evals.probes.perturbations.base import Subject, Variant
from oodguard._evals.targets.calls import Call


def remove(subject: Subject, rng: Random) -> list[Variant]:
    call = _with_context(subject, "")
    return [Variant(call)] if call != subject.call and call.prompt else []


def swap(subject: Subject, rng: Random) -> list[Variant]:
    others = [other for other in subject.other_contexts if other and other != subject.context]
    call = _with_context(subject, rng.choice(others)) if others else subject.call
    # It holds two people's text, so it is not cached: `forget` could find it for only one.
    return [Variant(replace(call, owner=None))] if call != subject.call else []


def _with_context(subject: Subject, new: str) -> Call:
    call, old = subject.call, subject.context
    if not old:
        return call
    if call.system and old in call.system:
        return replace(call, system=new.join(call.system.rsplit(old, 1)).strip() or None)
    return replace(call, prompt=call.prompt.replace(old, new).strip())
