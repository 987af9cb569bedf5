"""The options of `audit`, in the groups that its help shows."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from oodguard._cli.target_options import target_option

_rows = partial(typer.Option, rich_help_panel="Rows")
_prompts = partial(typer.Option, rich_help_panel="Prompts")
_changes = partial(typer.Option, rich_help_panel="Changes of format")
_reference = partial(typer.Option, rich_help_panel="Reference: a second target, to compare with")
_limit = partial(typer.Option, rich_help_panel="Limits", min=0, max=1, metavar="SHARE")
_output = partial(typer.Option, rich_help_panel="Output")

Files = Annotated[
    list[str] | None,
    typer.Argument(help="A dataset, or - for standard input. By default, the app's traces."),
]
Release = Annotated[
    str | None,
    target_option(
        metavar="LABEL", help="Names the build, so that later runs may reuse its replies."
    ),
]

Lab = Annotated[bool, _rows("--lab", help="Ask the lab's generated problems instead.")]
FieldMap = Annotated[
    list[str] | None,
    _rows("--map", metavar="FIELD=COLUMN", help="Read a field, task or length from this column."),
]
Rows = Annotated[int, _rows(min=1, max=100_000, help="The most rows to ask, drawn at random.")]
Seed = Annotated[int, _rows(min=0, help="Chooses the rows and their changed copies.")]
Repeats = Annotated[int, _rows(min=1, max=32, help="How often to ask each unchanged row.")]
Exact = Annotated[bool, _rows("--exact", help="Count only an exact match as a right answer.")]

TemplateFile = Annotated[
    Path | None, _prompts(metavar="FILE", help="A file with a template that contains {prompt}.")
]
SystemFile = Annotated[
    Path | None, _prompts(metavar="FILE", help="A file with the system prompt for every row.")
]
Modes = Annotated[
    list[str] | None,
    _prompts("--mode", metavar="MODE", help="How to reason: direct, explain, tagged or all."),
]
Personas = Annotated[
    list[str] | None,
    _prompts("--persona", metavar="NAME=TEXT", help="Ask under this persona. Can be repeated."),
]
PersonaFile = Annotated[
    Path | None, _prompts(metavar="FILE", help="A file with one NAME=TEXT persona on each line.")
]

Kinds = Annotated[
    str, _changes(metavar="LIST", help="noise, form, single kinds such as case, or none.")
]
FormatRows = Annotated[int, _changes(min=0, help="How many rows also get changed copies.")]
NoiseRates = Annotated[str, _changes(metavar="LIST", help="Shares of words that noise changes.")]

Against = Annotated[
    str | None, _reference(metavar="TARGET", help="The reference, named as for --target.")
]
AgainstModel = Annotated[str | None, _reference(metavar="MODEL", help="Its model, if it differs.")]
AgainstTemplateFile = Annotated[
    Path | None, _reference(metavar="FILE", help="Its template, if it differs.")
]
AgainstSystemFile = Annotated[
    Path | None, _reference(metavar="FILE", help="Its system prompt, if it differs.")
]

MinAccuracy = Annotated[
    float | None, _limit(help="Accuracy over all rows. With no reference, 0.8 by default.")
]
MinSliceAccuracy = Annotated[
    float | None, _limit(help="Accuracy in each task and length. With no reference, 0.5.")
]
MaxRegression = Annotated[
    float | None, _limit(help="How far accuracy may be below the reference's. By default, 0.05.")
]
MaxFormatDrop = Annotated[
    float | None, _limit(help="Accuracy lost to changes of form. With no reference, 0.1.")
]
MaxNoiseDrop = Annotated[float | None, _limit(help="Accuracy lost to noise. Off by default.")]
MaxWrongReasoning = Annotated[
    float | None, _limit(help="Right answers with wrong reasoning. Off by default.")
]

Certificate = Annotated[Path | None, _output(metavar="FILE", help="Write the HTML certificate.")]
Junit = Annotated[Path | None, _output(metavar="FILE", help="Write JUnit XML.")]
Store = Annotated[
    str | None, _output(metavar="APP", help="Store the replies as traces of this app, for advise.")
]
Examples = Annotated[int, _output(min=0, max=100, help="How many faulty replies to quote.")]
