"""Choosing a mode or a persona before the model is called."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from oodguard._sdk import environment, outbox, pending_choices
from oodguard._sdk.choice import REASONS, Choice, Menu
from oodguard._sdk.guard import check_timeout
from oodguard._sdk.prompts import read_prompt
from oodguard._sdk.safety import shielded, warn
from oodguard._sdk.scope import in_event_loop
from oodguard._trace.records import DEFAULT_APP, Trace, valid_app_name

if TYPE_CHECKING:
    from oodguard._sdk.question import Question, Unanswered


def route(
    prompt: object,
    *,
    modes: Iterable[str] | None = None,
    personas: Iterable[str] | None = None,
    safe: str | None = None,
    token_price: float = 0.0,
    app: str = DEFAULT_APP,
    timeout: float | None = None,
) -> Choice:
    """Picks one of `modes`, or of `personas`, for a prompt given as text or chat messages.

    The result is that name, with a `probability` and a `reason`. The watched call that acts on it
    records it, and any verdict on that call teaches the router. If no choice can be had, nothing
    is raised: the result is the first name, with the reason `fallback`.

    Args:
        safe: The choice for a flagged prompt. By default, the first.
        token_price: The share of a right answer that one output token is worth.
        app: The app of the watched call.
        timeout: Seconds to wait, as in `check`.
    """
    routing = _Routing(prompt, Menu.of(modes, personas, safe, token_price), app, timeout)
    question = routing.question()
    return routing.conclude(question.ask() if question else None)


async def route_async(
    prompt: object,
    *,
    modes: Iterable[str] | None = None,
    personas: Iterable[str] | None = None,
    safe: str | None = None,
    token_price: float = 0.0,
    app: str = DEFAULT_APP,
    timeout: float | None = None,
) -> Choice:
    """`route`, without blocking the event loop."""
    routing = _Routing(prompt, Menu.of(modes, personas, safe, token_price), app, timeout)
    if (question := routing.question()) and in_event_loop():
        return routing.conclude(await question.ask_async())
    return routing.conclude(question.ask() if question else None)


class _Routing:
    def __init__(self, prompt: object, menu: Menu, app: str, timeout: float | None) -> None:
        check_timeout(timeout)
        self._menu, self._app, self._timeout = menu, valid_app_name(app), timeout
        self._disabled = environment.disabled()
        self._request = None if self._disabled else _read_prompt(prompt)

    def question(self) -> Question[Choice] | None:
        from oodguard._sdk.question import Question

        if self._request is None:
            return None
        menu, query = self._menu, Trace(prompt=self._request.prompt, system=self._request.system)
        terms = {f"{menu.field}s": menu.names, "safe": menu.safe, "token_price": menu.token_price}
        return Question(
            app=self._app,
            answer_here=partial(_choose_here, self._app, query, menu),
            path="/v1/route",
            body={"prompt": query.prompt, "system": query.system, **terms},
            read_answer=self._read_answer,
            timeout=self._timeout,
        )

    def conclude(self, answer: Choice | Unanswered | None) -> Choice:
        if self._disabled:
            return self._menu.fallback
        if not isinstance(answer, Choice):
            outbox.count(self._app, "unchecked_route")
            why = answer.why if answer else "there was no prompt to route"
            warn("The router gave no choice, so the default is used: %s", why)
            answer = self._menu.fallback
        prompt = self._request.prompt if self._request else None
        return _hold(self._app, self._menu.field, answer, prompt) or answer

    def _read_answer(self, data: Any) -> Choice:
        """The application looks the name up, so it must be one of its own."""
        name, probability, reason = data["choice"], float(data["probability"]), data["reason"]
        if name not in (*self._menu.names, self._menu.safe) or reason not in REASONS:
            raise ValueError("not one of the choices")
        return Choice(name, probability, reason)


_read_prompt = shielded(read_prompt)
_hold = shielded(pending_choices.hold)


def _choose_here(app: str, query: Trace, menu: Menu) -> Choice:
    from oodguard._sdk.local import choose_here  # Slow, so it counts against the deadline.

    return choose_here(app, query, menu)
