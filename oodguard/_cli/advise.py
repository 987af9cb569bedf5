"""The command that says what to change."""

from typing import Annotated

import typer

from oodguard._cli.options import AnyApp, Json, Since, Until, open_workspace
from oodguard._cli.output import out, print_json, progress
from oodguard._trace.errors import InputError
from oodguard._trace.records import Period

commands = typer.Typer()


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
    from oodguard._core.documents.terminal import print_conclusion, print_sections
    from oodguard._tuning.advice import advising, document

    if since and until and since >= until:
        raise InputError("--since must come before --until.")
    with open_workspace() as workspace, progress("Reading verdicts"):
        advice = advising.advise(workspace, app, Period(since, until), topic_tag)
    if as_json:
        print_json(document.as_json(advice))
    else:
        written = document.document_of(advice)
        print_conclusion(out, written)
        print_sections(out, written)
