"""Trying a new router on the stored verdicts. Nothing is stored."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from oodguard._core.workspace import Workspace
from oodguard._ingest.redaction import require_text
from oodguard._sdk.choice import MOST_CHOICES, Field, Menu, logged_choices, routed_prompt
from oodguard._trace.errors import InputError
from oodguard._trace.records import Advance, Period
from oodguard._trace.textless import has_text
from oodguard._tuning.advice.analysis.caveats import on_verdicts
from oodguard._tuning.advice.analysis.outcomes import spelt_alike
from oodguard._tuning.advice.reading import Reading, read_judged, read_traces
from oodguard._tuning.routing.bandit.cost import output_tokens
from oodguard._tuning.routing.bandit.experience import WINDOW, Floats
from oodguard._tuning.routing.bandit.replay import History, PolicyValue, estimate, replay
from oodguard._tuning.routing.choosing import embed_prompts

# Half are for learning, and an accuracy on fewer than twenty says next to nothing.
LEAST_PROMPTS = 40
# With fewer, an accuracy's 95% interval can be wider than ten points each way.
_THIN = 100
# A prompt may have run under several choices, and the router remembers `WINDOW` of them.
_MOST_CALLS = 5 * WINDOW


@dataclass(frozen=True, slots=True, kw_only=True)
class Alternative:
    name: str
    share: float
    """Of the router's picks."""
    always: PolicyValue | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Replayed:
    """The figures are for the second half: the first is the router's time to learn."""

    app: str
    field: Field
    method: str
    """`exact`, `logged` or `observed`."""
    prompts: int
    token_price: float
    router: PolicyValue | None
    choices: list[Alternative]
    notes: list[str]


class _Call(NamedTuple):
    question: str
    prompt: str
    choice: str
    right: bool
    tokens: int
    probability: float | None


def replay_stored(
    workspace: Workspace,
    app: str,
    field: Field | None,
    names: Sequence[str],
    period: Period,
    *,
    token_price: float = 0.0,
    delay: int = 0,
    seed: int = 0,
    advance: Advance | None = None,
) -> Replayed:
    """With no `field` or `names`, those that the traces carry. Verdicts count as in advice."""
    require_text(workspace, "A replay needs their prompts.")
    with workspace.database.read() as connection:
        reading = read_judged(connection, app, period, (), _MOST_CALLS)
        field = field or _usual_field(reading)
        calls, notes = _calls(connection, reading, field, names)
    menu = _menu(app, field, names, calls, token_price)
    rng = np.random.default_rng(seed)
    method, rows = _rows(calls, menu, rng, notes)
    if len(rows) < LEAST_PROMPTS:
        raise InputError(
            f"A replay needs {LEAST_PROMPTS} judged prompts, and app '{app}' has {len(rows)} with "
            f"those {field}s. Give more verdicts, or widen the period."
        )
    if len(rows) > WINDOW:
        rows = rows[-WINDOW:]
        notes.append(f"Only {WINDOW:,} prompts are replayed.")
    history, logged = _history(workspace, rows, menu, advance)
    run = replay(history, menu, rng, delay=delay, advance=advance)

    half = np.arange(len(rows) // 2, len(rows))
    history, logged, each = history.in_order(half), logged[half], np.eye(len(menu.names))
    policy = each[run.picks[half]] if method == "exact" else run.probabilities[half]
    router = estimate(history, policy, logged)
    if not router or router.effective_prompts < _THIN:
        notes.append(f"The router's figures rest on fewer than {_THIN} prompts' worth of verdicts.")
    choices = [
        Alternative(name=name, share=float(share), always=estimate(history, always, logged))
        for name, share, always in zip(menu.names, policy.mean(axis=0), each, strict=True)
    ]
    return Replayed(
        app=app,
        field=field,
        method=method,
        prompts=len(rows),
        token_price=token_price,
        router=router,
        choices=choices,
        notes=notes,
    )


def _usual_field(reading: Reading) -> Field:
    modes = {outcome.mode for outcome in reading.outcomes} - {None}
    personas = {outcome.persona for outcome in reading.outcomes} - {None}
    return "persona" if len(modes) < 2 <= len(personas) else "mode"


def _calls(
    connection: Connection, reading: Reading, field: Field, names: Sequence[str]
) -> tuple[list[_Call], list[str]]:
    """In order of time."""
    asked_for = {name.casefold(): name for name in names}
    spelt = spelt_alike([getattr(outcome, field) for outcome in reading.outcomes])
    wanted = {
        outcome.key: (outcome, choice)
        for outcome, name in zip(reading.outcomes, spelt, strict=True)
        if name and (choice := asked_for.get(name.casefold()) if names else name)
    }
    calls, unchosen = {}, 0
    for stored in read_traces(connection, sorted(wanted)):
        trace, (outcome, choice) = stored.trace, wanted[stored.key]
        logged = dict(logged_choices(trace)).get(field)
        if logged and logged.reason in ("flagged", "fallback"):
            unchosen += 1
        elif has_text(trace):
            # A live router is asked before the prompt has the instructions of its choice.
            prompt = reading.instructions.question(routed_prompt(trace, field))
            probability = logged.probability if logged else None
            calls[trace.time, stored.key] = _Call(
                outcome.question, prompt, choice, outcome.correct, output_tokens(trace), probability
            )
    notes = [*on_verdicts(reading.basis)]
    if unchosen:
        notes.append(f"Flagged and fallback calls left out: {unchosen:,}.")
    return [calls[when] for when in sorted(calls)], notes


def _menu(
    app: str, field: Field, names: Sequence[str], calls: Sequence[_Call], token_price: float
) -> Menu:
    seen = Counter(call.choice for call in calls)
    if missing := [name for name in names if name not in seen]:
        raise InputError(f"No judged trace of app '{app}' has the {field} {missing[0][:80]!r}.")
    if not 2 <= len(seen) <= MOST_CHOICES:
        raise InputError(
            f"A replay needs from 2 to {MOST_CHOICES} {field}s, and the judged traces of app "
            f"'{app}' have {len(seen)}. Store traces with a `{field}` and a verdict, or name the "
            f"ones to compare with --{field}."
        )
    listed = names or sorted(seen)
    modes, personas = (listed, None) if field == "mode" else (None, listed)
    return Menu.of(modes, personas, token_price=token_price)


def _rows(
    calls: Sequence[_Call], menu: Menu, rng: np.random.Generator, notes: list[str]
) -> tuple[str, list[list[_Call]]]:
    """The best method that the calls allow, and each row's calls with their probabilities."""
    runs: defaultdict[str, dict[str, _Call]] = defaultdict(dict)
    # A live router also meets a prompt twice, but which choices it then tries is not impartial.
    for call in (call for call in calls if call.probability is None):
        runs[call.question][call.choice] = call._replace(probability=1.0)
    complete = [list(run.values()) for run in runs.values() if len(run) == len(menu.names)]
    routed = [[call] for call in calls if call.probability is not None]
    if len(complete) >= max(min(LEAST_PROMPTS, len(runs)), len(runs) / 10, len(routed), 1):
        if left_out := len(runs) - len(complete):
            notes.append(
                f"Prompts left out, since they did not run under every choice: {left_out:,}."
            )
        return "exact", [complete[row] for row in rng.permutation(len(complete))]
    notes.append(
        "This is an estimate: each prompt ran under one choice. The router learns only where its "
        "pick is the one that ran, so a live one would learn sooner."
    )
    if len(routed) >= min(LEAST_PROMPTS, len(calls)):
        if left_out := len(calls) - len(routed):
            notes.append(f"Calls left out, since they have no logged probability: {left_out:,}.")
        return "logged", routed
    notes.append(
        f"No probabilities were logged, so it assumes that each call got its {menu.field} at "
        "random. If the prompt or the date decided, the figures are biased, and the intervals do "
        "not show by how much."
    )
    shares = Counter(call.choice for call in calls)
    rows = [[call._replace(probability=shares[call.choice] / len(calls))] for call in calls]
    return "observed", [rows[row] for row in rng.permutation(len(rows))]


def _history(
    workspace: Workspace, rows: Sequence[Sequence[_Call]], menu: Menu, advance: Advance | None
) -> tuple[History, Floats]:
    right, tokens, logged = np.full((3, len(rows), len(menu.names)), np.nan)
    for row, calls in enumerate(rows):
        for call in calls:
            cell = (row, menu.names.index(call.choice))
            right[cell], tokens[cell], logged[cell] = call.right, call.tokens, call.probability
    contexts = embed_prompts(workspace.embedder, [calls[0].prompt for calls in rows], advance)
    return History(contexts, right, tokens), logged
