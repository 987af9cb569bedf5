"""Applies the application's masks to every text of a call, before it leaves the process."""

from collections.abc import Callable
from functools import partial
from typing import Any

from oodguard._sdk.choice import PROMPT_TAG
from oodguard._sdk.resent import masked_history
from oodguard._sdk.safety import place_of, warn
from oodguard._trace.declaration import rewritten
from oodguard._trace.records import TEXT_FIELDS

Mask = Callable[[str], str]


def masked(fields: dict[str, Any], masks: tuple[Mask, ...]) -> dict[str, Any] | None:
    """None where a mask fails."""
    if not masks:
        return fields
    mask = partial(_apply, masks)
    texts = {}
    try:
        for name, holds in TEXT_FIELDS.items():
            if value := fields.get(name):
                mask_all = partial(rewritten, rewrite=mask, sparing=holds.names)
                is_history = name == "history"
                texts[name] = (
                    masked_history(value, masks, mask_all) if is_history else mask_all(value)
                )
        tags = fields.get("tags", {})
        routed = {tag: mask(tags[tag]) for tag in PROMPT_TAG.values() if tag in tags}
    except Exception as error:
        warn("The mask failed, so the call is dropped: %s", place_of(error))
        return None
    return fields | texts | ({"tags": tags | routed} if routed else {})


def _apply(masks: tuple[Mask, ...], text: str) -> str:
    for mask in masks:
        if not isinstance(text := mask(text), str):
            raise TypeError("a mask must return text")
    return text
