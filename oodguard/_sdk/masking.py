"""Applies the application's masks to every text of a call, before it leaves the process."""

from collections.abc import Callable
from functools import partial
from typing import Any

from oodguard._sdk.choice import PROMPT_TAG
from oodguard._sdk.safety import place_of, warn
from oodguard._trace.declaration import rewritten
from oodguard._trace.history import NAMES
from oodguard._trace.memo import Memo
from oodguard._trace.payloads.media import LONG_SYSTEM
from oodguard._trace.records import TEXT_FIELDS

Mask = Callable[[str], str]


def masks_of(mask: Mask | None) -> tuple[Mask, ...]:
    """What has been masked is remembered by its masks, so each must be hashable."""
    if mask is None:
        return ()
    try:
        hash(mask)
    except TypeError:
        return (partial(mask),)
    return (mask,)


def masked(fields: dict[str, Any], masks: tuple[Mask, ...]) -> dict[str, Any] | None:
    """None where a mask fails."""
    if not masks:
        return fields
    mask = partial(_apply, masks)
    try:
        texts = {
            name: _masked_field(name, value, masks)
            for name in TEXT_FIELDS
            if (value := fields.get(name))
        }
        tags = fields.get("tags", {})
        routed = {tag: mask(tags[tag]) for tag in PROMPT_TAG.values() if tag in tags}
    except Exception as error:
        warn("The mask failed, so the call is dropped: %s", place_of(error))
        return None
    return fields | texts | ({"tags": tags | routed} if routed else {})


def _masked_field(name: str, value: Any, masks: tuple[Mask, ...]) -> Any:
    """What calls send again is masked once."""
    if name in ("history", "tools"):
        return _masked_items(value, masks)
    if name == "system" and len(value) >= LONG_SYSTEM:
        return _masked_items((value,), masks)[0]
    return rewritten(value, partial(_apply, masks), TEXT_FIELDS[name].names)


@Memo
def _masked_items(item: object, masks: tuple[Mask, ...]) -> Any:
    return rewritten(item, partial(_apply, masks), NAMES)


def _apply(masks: tuple[Mask, ...], text: str) -> str:
    for mask in masks:
        if not isinstance(text := mask(text), str):
            raise TypeError("a mask must return text")
    return text
