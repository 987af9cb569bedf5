"""Changes to what is known of the user, to see whether the answer is personal at all."""

from dataclasses import replace
from random import Random

from oodguard._evals.probes.perturbations.base import Original, Variant
from oodguard._evals.targets.calls import TargetCall
from oodguard._trace.history import Message


def remove(original: Original, rng: Random) -> list[Variant]:
    call = _with_context(original, "")
    return [Variant(call)] if call != original.call and call.prompt else []


def swap(original: Original, rng: Random) -> list[Variant]:
    others = [other for other in original.other_contexts if other and other != original.context]
    call = _with_context(original, rng.choice(others)) if others else original.call
    # It holds two people's text, so it is not cached: `forget` could find it for only one.
    return [Variant(replace(call, owner=None))] if call != original.call else []


def _with_context(original: Original, new: str) -> TargetCall:
    call, old = original.call, original.context
    if not old:
        return call
    if call.system and old in call.system:
        return replace(call, system=new.join(call.system.rsplit(old, 1)).strip() or None)
    before, after = ([_edited(m, old, new) for m in part] for part in (call.before, call.after))
    return replace(
        call, prompt=call.prompt.replace(old, new).strip(), before=tuple(before), after=tuple(after)
    )


def _edited(message: Message, old: str, new: str) -> Message:
    return {**message, "content": message["content"].replace(old, new)}
