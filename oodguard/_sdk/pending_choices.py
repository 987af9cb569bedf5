"""Ties a router's choice to the watched call that acts on it."""

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from oodguard._sdk import scope
from oodguard._sdk.choice import FIELDS, PROMPT_TAG, Choice, Field, as_tags

# Room for a batch that is routed before it is asked. Choices that are never used must not pile up.
_MOST_WAITING = 1_000


@dataclass(slots=True, eq=False)
class PendingChoice:
    """A choice that waits for its call. Tasks inherit the one object, so only one can take it."""

    app: str
    field: Field
    choice: Choice
    prompt: str | None
    stated: str | None
    """What `context` said of the field when the choice was made."""
    holder: "CallChoices | None" = None
    taken: bool = False
    """If not, the holder is only the call inside which the choice was made."""


class TrackedChoice(Choice):
    """Carries its pending choice wherever the application passes it."""

    pending: PendingChoice

    def __reduce__(self) -> tuple[type[Choice], tuple[str, float, str]]:
        return Choice, (str(self), self.probability, self.reason)


class CallChoices(list[PendingChoice]):
    """Those of one call."""

    def record(self, fields: dict[str, Any], prompt: str) -> None:
        for pending in self:
            if pending.holder is self:
                tags = as_tags(pending.field, pending.choice)
                if pending.prompt and pending.prompt != prompt:
                    tags[PROMPT_TAG[pending.field]] = pending.prompt
                fields[pending.field] = str(pending.choice)
                fields["tags"] = fields.get("tags", {}) | tags


_waiting: ContextVar[tuple[PendingChoice, ...]] = ContextVar("oodguard_choices", default=())

in_use = False
"""Until a process routes, its watched calls spend no time on any of this."""


def hold(app: str, field: Field, choice: Choice, prompt: str | None) -> Choice:
    global in_use
    in_use = True
    made = PendingChoice(app, field, choice, prompt, scope.stated().get(field))
    if call := next((call for call in scope.running_calls() if call.app == app), None):
        made.holder = call.choices = CallChoices() if call.choices is None else call.choices
        made.holder.append(made)
    untaken = [each for each in _waiting.get() if not each.taken]
    _waiting.set((*untaken[1 - _MOST_WAITING :], made))
    tracked = TrackedChoice(choice, choice.probability, choice.reason)
    tracked.pending = made
    return tracked


def take(
    app: str, arguments: Iterable[object], prompt: str, hosts: Iterable[PendingChoice]
) -> CallChoices:
    """For a call that is starting: a choice among its arguments, one that waits, or its host's."""
    # `isinstance` would read `__class__`, which makes a lazy proxy load its object.
    passed = [each.pending for each in arguments if type(each) is TrackedChoice]
    mine, given = CallChoices(), scope.stated()
    for field in FIELDS:
        found = next((each for each in passed if (each.app, each.field) == (app, field)), None)
        acted_on = (each for each in hosts if each.field == field and each.holder is hosts)
        found = found or _best_waiting(app, field, prompt)
        if found := found or next((each for each in acted_on if each.taken), None):
            if found.taken:  # Passed again, as in a retry. The earlier call keeps its own.
                found = PendingChoice(app, field, found.choice, found.prompt, found.stated)
            found.holder, found.taken = mine, True
            if given.get(field) in (None, found.stated, found.choice):  # Else it was overruled.
                mine.append(found)
    return mine


def _best_waiting(app: str, field: Field, prompt: str) -> PendingChoice | None:
    """The newest made for this very prompt, or else the newest of all."""
    newest_first = [o for o in reversed(_waiting.get()) if o.field == field and o.app == app]
    candidates = [*(each for each in newest_first if each.prompt == prompt), *newest_first[:1]]
    return next((each for each in candidates if _is_free(each)), None)


def _is_free(pending: PendingChoice) -> bool:
    """One made inside a watched call passes only to a call that is inside it too."""
    if pending.taken:
        return False
    return pending.holder is None or any(
        call.choices is pending.holder for call in scope.running_calls()
    )
