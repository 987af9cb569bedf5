"""Commands for the router."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from oodguard._cli.options import App, Json, Since, Until, open_workspace
from oodguard._cli.output import one_line, out, print_json, progress, table, when
from oodguard._trace.errors import InputError
from oodguard._trace.records import DEFAULT_APP, Period

if TYPE_CHECKING:
    from oodguard._tuning.routing.bandit.replay import PolicyValue
    from oodguard._tuning.routing.replaying import Replayed
    from oodguard._tuning.routing.showing import RouterView

group = typer.Typer(help="Try and inspect the router of modes and personas.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(group, name="route")

_METHODS = {
    "exact": "Exact: each prompt ran under every choice.",
    "logged": "Weighted by the logged probabilities.",
    "observed": "Weighted by each choice's share of the traffic.",
}


@group.command()
def replay(
    app: App = DEFAULT_APP,
    mode: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A mode to choose from. By default, all that are stored."
        ),
    ] = None,
    persona: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A persona to choose from, instead of modes. With no modes stored, all.",
        ),
    ] = None,
    token_price: Annotated[
        float, typer.Option(help="The share of a right answer that one output token is worth.")
    ] = 0.0,
    delay: Annotated[int, typer.Option(min=0, help="Each verdict comes so many calls late.")] = 0,
    seed: Annotated[int, typer.Option(min=0, help="For the order and the router's draws.")] = 0,
    since: Since = None,
    until: Until = None,
    as_json: Json = False,
) -> None:
    """Run a new router over the stored verdicts, beside each fixed choice. Stores nothing."""
    from oodguard._tuning.routing.replaying import replay_stored

    if mode and persona:
        raise InputError("Give --mode or --persona, not both.")
    with open_workspace() as workspace, progress("Embedding and replaying") as advance:
        replayed = replay_stored(
            workspace,
            app,
            "persona" if persona else "mode" if mode else None,
            persona or mode or (),
            Period(since, until),
            token_price=token_price,
            delay=delay,
            seed=seed,
            advance=advance,
        )
    if as_json:
        print_json(asdict(replayed))
    else:
        _print_replay(replayed)


@group.command()
def show(
    app: App = DEFAULT_APP, since: Since = None, until: Until = None, as_json: Json = False
) -> None:
    """Show what the app's routers have chosen, and what they have learned."""
    from oodguard._tuning.routing.showing import show_routers

    with open_workspace() as workspace:
        views = show_routers(workspace, app, Period(since, until))
    if as_json:
        print_json([asdict(view) for view in views])
    elif not views:
        out.print(
            f"App '{app}' has no routed calls. Call `oodguard.route` before a watched call, and "
            "give both the same app."
        )
    else:
        for view in views:
            _print_view(view)


def _print_replay(replayed: Replayed) -> None:
    title = f"App '{replayed.app}': the second half of {replayed.prompts:,} prompts"
    rows = table("", "Accuracy", "95% interval", "Tokens", "Router's picks", title=title)
    rows.add_row("The router", *_figures(replayed.router))
    for each in replayed.choices:
        rows.add_row(f"Always {one_line(each.name)}", *_figures(each.always), f"{each.share:.0%}")
    out.print(rows)
    for line in (_METHODS[replayed.method], *replayed.notes):
        out.print(line)


def _figures(found: PolicyValue | None) -> tuple[str, str, str]:
    if found is None:
        return "-", "-", "-"
    low, high = found.accuracy_interval
    return f"{found.accuracy:.1%}", f"{low:.1%} to {high:.1%}", f"{found.output_tokens:,.0f}"


def _print_view(view: RouterView) -> None:
    columns = ("Calls", "Judged", "Right", "Tokens", "Expected on all prompts")
    title = f"The router of {view.field}s of app '{view.app}'"
    rows = table(view.field.capitalize(), *columns, title=title)
    for each in view.choices:
        expected = "-"
        if each.expected_accuracy is not None:
            tokens = each.expected_output_tokens
            expected = f"{each.expected_accuracy:.0%} right, {tokens:,.0f} tokens"
        right = f"{each.right / each.judged:.1%}" if each.judged else "-"
        counts = (f"{each.calls:,}", f"{each.judged:,}", right, f"{each.output_tokens:,.0f}")
        rows.add_row(one_line(each.name), *counts, expected)
    out.print(rows)
    out.print("Reasons: " + ", ".join(f"{count:,} {why}" for why, count in view.reasons.items()))
    hint = "" if view.learned_at else ". It learns while a worker runs"
    out.print(f"Last learned: {when(view.learned_at)}{hint}.")
