"""The command that says what to change."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from oodguard._cli.options import AnyApp, Json, Since, Until, open_workspace
from oodguard._cli.output import one_line, out, print_json, printable, progress, table
from oodguard._trace.errors import InputError
from oodguard._trace.records import Period

if TYPE_CHECKING:
    from oodguard._tuning.advice.analysis.display import Part
    from oodguard._tuning.advice.analysis.result import Advice

commands = typer.Typer()

_WIDEST_CELL = 48

TopicTag = Annotated[
    str | None,
    typer.Option(
        metavar="TAG",
        help="The tag that names each trace's topic. By default one such as topic or task, "
        "else the baseline's topics, else clusters of the prompts.",
    ),
]


@commands.command()
def advise(
    app: AnyApp = None,
    since: Since = None,
    until: Until = None,
    topic_tag: TopicTag = None,
    as_json: Json = False,
) -> None:
    """Say which mode, length of reasoning and persona work best, from all stored verdicts."""
    from oodguard._tuning.advice import advising
    from oodguard._tuning.advice.analysis import display

    if since and until and since >= until:
        raise InputError("--since must come before --until.")
    with open_workspace() as workspace, progress("Reading verdicts"):
        advice = advising.advise(workspace, app, Period(since, until), topic_tag)
    if as_json:
        print_json(display.as_json(advice))
    else:
        _print_advice(advice)


def _print_advice(advice: Advice) -> None:
    from oodguard._core.formatting import counted
    from oodguard._core.periods import describe
    from oodguard._tuning.advice.analysis import display
    from oodguard._tuning.advice.analysis.actions import actions, next_steps
    from oodguard._tuning.advice.analysis.caveats import caveats

    verdicts = counted(advice.basis.used, "verdict")
    period = "" if advice.period == Period() else f", {describe(advice.period)}"
    out.print(f"Advice for app '{advice.app}': {verdicts}{period}", soft_wrap=True)
    _print_list("What to do", actions(advice))
    parts = (
        display.modes_part(advice),
        display.topics_part(advice),
        display.length_part(advice.length),
        display.personas_part(advice.personas),
        display.context_part(advice),
    )
    for part in filter(None, parts):
        _print_part(part)
    _print_list("Bear in mind", caveats(advice))
    _print_list("Next", next_steps(advice))


def _print_list(title: str, sentences: list[str]) -> None:
    if sentences:
        out.print(f"\n{title}", style="bold")
    for sentence in sentences:
        out.print(f"- {one_line(sentence, 1_000)}", soft_wrap=True)


def _print_part(part: Part) -> None:
    title = ": ".join(filter(None, (part.title, part.finding)))
    out.print(f"\n{one_line(title)}", style="bold")
    for each in part.tables:
        listing = table(*map(one_line, each.columns))
        listing.show_edge = listing.pad_edge = False
        listing.collapse_padding = listing.columns[0].no_wrap = True
        for row in each.rows:
            listing.add_row(*(one_line(cell, _WIDEST_CELL) for cell in row))
        out.print(listing)
        out.print()
    out.print(printable(part.small_print), style="dim", soft_wrap=True)
