"""Commands that turn verdicts into data for fine-tuning and for `audit`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from oodguard._cli.options import App, Json, Since, Until, logged, open_workspace
from oodguard._cli.output import out, print_json, printable, progress, table
from oodguard._trace.records import DEFAULT_APP, Period

if TYPE_CHECKING:
    from oodguard._core.workspace import Workspace
    from oodguard._tuning.datasets.exports import Written
    from oodguard._tuning.datasets.gathering import DatasetRequest

group = typer.Typer(help="Export judged traces to train or to audit on.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(group, name="dataset")

File = Annotated[Path, typer.Argument(help="A new JSON Lines file.")]
Size = Annotated[int, typer.Option(min=1, max=10_000, help="The most cases to write.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed and traces give the same files.")]
Style = Annotated[
    str, typer.Option(help="How a reply sets out its reasoning: think, tagged, explain or direct.")
]
Trainer = Annotated[
    Literal["openai", "trl"],
    typer.Option(help="Whose spelling of earlier turns and tool calls to use."),
]

_LOGGED = ("app", "since", "until", "size")


@group.command()
@logged("dataset.patch", "folder", *_LOGGED, first=True)
def patch(
    folder: Annotated[Path, typer.Argument(help="A new folder, for the three files.")],
    app: App = DEFAULT_APP,
    since: Since = None,
    until: Until = None,
    size: Annotated[
        int, typer.Option(min=1, max=1_000, help="The most cases, with those held out.")
    ] = 200,
    held_out: Annotated[float, typer.Option(min=0, max=0.5, help="The share to hold out.")] = 0.2,
    style: Style = "think",
    trainer: Trainer = "openai",
    decline: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Teach this reply to what is out of scope.")
    ] = None,
    any_verdict: Annotated[
        bool, typer.Option("--any-verdict", help="Also trust feedback, `correct` and `expected`.")
    ] = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write a small, diverse set of reviewed out-of-distribution cases, to fine-tune on."""
    from oodguard._tuning.datasets.exports import export_patch

    export = partial(
        export_patch,
        held_out_share=held_out,
        style=style,
        trainer=trainer,
        decline=decline,
        any_verdict=any_verdict,
    )
    _show(_run(export, folder, app, Period(since, until), size, seed), as_json)


@group.command()
@logged("dataset.distill", "file", *_LOGGED, first=True)
def distill(
    file: File,
    app: App = DEFAULT_APP,
    since: Since = None,
    until: Until = None,
    size: Size = 1_000,
    style: Style = "think",
    trainer: Trainer = "openai",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write the model's own right replies that use the user's context, to fine-tune on."""
    from oodguard._tuning.datasets.exports import export_distillation

    export = partial(export_distillation, style=style, trainer=trainer)
    _show(_run(export, file, app, Period(since, until), size, seed), as_json)


@group.command()
@logged("dataset.regression", "file", *_LOGGED, first=True)
def regression(
    file: File,
    app: App = DEFAULT_APP,
    since: Since = None,
    until: Until = None,
    size: Size = 400,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write judged cases with their right answers, for `oodguard audit`."""
    from oodguard._tuning.datasets.exports import export_regression

    _show(_run(export_regression, file, app, Period(since, until), size, seed), as_json)


def _run(
    export: Callable[[Workspace, Path, DatasetRequest], Written],
    output: Path,
    app: str,
    period: Period,
    size: int,
    seed: int,
) -> Written:
    from oodguard._tuning.datasets.gathering import DatasetRequest

    with open_workspace() as workspace, progress("Reading judged traces") as advance:
        request = DatasetRequest(app=app, period=period, size=size, seed=seed, advance=advance)
        return export(workspace, output, request)


def _show(written: Written, as_json: bool) -> None:
    if as_json:
        print_json(asdict(written))
        return
    out.print(f"Took {written.cases:,} of {written.judged:,} judged traces.")
    for path, count in written.files.items():
        out.print(printable(f"{count:>7,}  {path}"), soft_wrap=True)
    if written.left_out:
        rows = table("Left out", "Why")
        for each in written.left_out:
            rows.add_row(f"{each.count:,}", each.message)
        out.print(rows)
    for note in written.notes:
        out.print(note)
