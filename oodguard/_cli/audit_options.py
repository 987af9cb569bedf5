"""The options of `audit`, in the groups that its help shows."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

_rows = partial(typer.Option, rich_help_panel="Rows")
_prompts = partial(typer.Option, rich_help_panel="Prompts")
_reference = partial(typer.Option, rich_help_panel="Reference")
_output = partial(typer.Option, rich_help_panel="Output")
_limit = partial(typer.Option, rich_help_panel="Limits", min=0, max=1, metavar="SHARE")

Files = Annotated[
    list[str] | None,
    typer.Argument(help="A dataset, or - for standard input. Without one: stored traces."),
]
Lab = Annotated[bool, _rows("--lab", help="Use the lab's generated suite.")]
Rows = Annotated[int, _rows(min=1, max=100_000, help="The most rows to ask, drawn at random.")]
Seed = Annotated[int, _rows(min=0, help="For the sample and the changed copies.")]
Repeats = Annotated[int, _rows(min=1, max=32, help="How often to ask each unchanged row.")]
Exact = Annotated[bool, _rows("--exact", help="Count only an exact match as a right answer.")]
Task = Annotated[str | None, _rows(metavar="COLUMN", help="The column that names a row's task.")]
Length = Annotated[
    str | None, _rows(metavar="COLUMN", help="The column with a row's length. By default, words.")
]

Template = Annotated[
    Path | None, _prompts(metavar="FILE", help="Text to put around each prompt, with {prompt}.")
]
System = Annotated[Path | None, _prompts(metavar="FILE", help="A system prompt for every row.")]
Modes = Annotated[
    list[str] | None, _prompts("--mode", metavar="MODE", help="direct, explain, tagged or all.")
]
Personas = Annotated[
    list[str] | None, _prompts("--persona", metavar="NAME=TEXT", help="A persona; give several.")
]
PersonaFile = Annotated[
    Path | None, _prompts("--personas", metavar="FILE", help="Personas, one to a line.")
]
Formats = Annotated[
    str, _prompts(metavar="KINDS", help="Changes to try: noise, form, their kinds, or none.")
]
FormatRows = Annotated[int, _prompts(min=0, help="How many rows also get changed copies.")]
NoiseRates = Annotated[str, _prompts(metavar="SHARES", help="Shares of words that noise changes.")]
NoiseAim = Annotated[
    Literal["instruction", "data", "all"], _prompts(help="The part of a prompt that noise changes.")
]

Against = Annotated[
    str | None, _reference(metavar="TARGET", help="The target to compare with, as for --target.")
]
AgainstModel = Annotated[str | None, _reference(metavar="MODEL", help="The reference's model.")]
AgainstKeyEnv = Annotated[
    str | None, _reference(metavar="NAME", help="The variable that holds the reference's key.")
]
AgainstTemplate = Annotated[
    Path | None, _reference(metavar="FILE", help="The reference's template, if it differs.")
]
AgainstSystem = Annotated[
    Path | None, _reference(metavar="FILE", help="The reference's system prompt, if it differs.")
]

MinAccuracy = Annotated[float | None, _limit(help="0.8 where there is no reference.")]
MinSliceAccuracy = Annotated[
    float | None, _limit(help="For each task and length: 0.5 where there is no reference.")
]
MaxRegression = Annotated[float | None, _limit(help="Accuracy lost to the reference: 0.05.")]
MaxFormatDrop = Annotated[
    float | None, _limit(help="Lost to changes of form: 0.1 where there is no reference.")
]
MaxNoiseDrop = Annotated[float | None, _limit(help="Lost to noise, over all its rates.")]
MaxWrongReasoning = Annotated[float | None, _limit(help="Right answers with wrong reasoning.")]

Certificate = Annotated[Path | None, _output(metavar="FILE", help="Write the HTML certificate.")]
Junit = Annotated[Path | None, _output(metavar="FILE", help="Write JUnit XML.")]
Traces = Annotated[Path | None, _output(metavar="FILE", help="Write the traces as JSON Lines.")]
Store = Annotated[str | None, _output(metavar="APP", help="Store the traces in this app.")]
Examples = Annotated[int, _output(min=0, max=100, help="Faulty replies to quote. 0 quotes none.")]
Release = Annotated[
    str | None,
    typer.Option(metavar="LABEL", help="What is audited. Replies are reused only under the same."),
]
