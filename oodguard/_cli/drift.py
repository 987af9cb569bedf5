"""The command that tests a window for drift."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from oodguard._cli.options import App, FieldMap, Json, Since, Until, open_workspace
from oodguard._cli.output import (
    FINDING,
    TOO_LITTLE_DATA,
    one_line,
    out,
    print_json,
    printable,
    progress,
    table,
)
from oodguard._core.formatting import listed
from oodguard._trace.errors import InputError
from oodguard._trace.records import DEFAULT_APP, Period

if TYPE_CHECKING:
    from oodguard._drift.window.results import Carrier, Cluster, DriftResult

commands = typer.Typer()

_EXIT_CODES = {"stable": 0, "drift": FINDING, "insufficient_data": TOO_LITTLE_DATA}
_MOST_TOPICS = 8


@commands.command()
def drift(
    file: Annotated[
        str | None,
        typer.Argument(help="A log, or - for standard input. By default, the last stored week."),
    ] = None,
    app: App = DEFAULT_APP,
    since: Since = None,
    until: Until = None,
    level: Annotated[
        float | None,
        typer.Option(
            help="The share of quiet windows that may be called drift. By default, drift.level."
        ),
    ] = None,
    field_map: FieldMap = None,
    as_json: Json = False,
) -> None:
    """Test whether traffic has moved from the baseline, and say how.

    Exits with 0 if it is stable, 1 if it has drifted, and 3 if there is too little data to say.
    """
    from oodguard._cli.files import read_traces
    from oodguard._drift.comparison import compare, file_window, stored_window

    if field_map and file is None:
        raise InputError("--map names the columns of a file. Name the file too.")
    period = Period(since, until)
    with open_workspace(drift={} if level is None else {"level": level}) as workspace:
        with progress("Reading"):
            if file is None:
                window = stored_window(workspace, app, period)
            else:
                source = "standard input" if file == "-" else file
                window = file_window(workspace, app, read_traces([file], field_map), source, period)
        with progress("Testing", len(window.sample)) as advance:
            result = compare(workspace, window, advance).result
    if as_json:
        print_json(result.to_dict() | {"baseline": window.baseline.version})
    else:
        _print_result(result, f"{window.source}, against baseline {window.baseline.version}")
    raise typer.Exit(_EXIT_CODES[result.verdict])


def _print_result(result: DriftResult, source: str) -> None:
    _line(_headline(result))
    _line(printable(f"{result.rows:,} rows ({result.units:,} independent) in {source}."))
    for test in result.tests:
        if test.drift:
            _line(f"  {test.part}, {test.name}: {test.message}")
    if result.clusters:
        _line(Text("\nTopics", "bold"))
    for cluster in result.clusters[:_MOST_TOPICS]:
        _print_cluster(cluster)
    if len(result.clusters) > _MOST_TOPICS:
        _line(f"  ... and {len(result.clusters) - _MOST_TOPICS} more under --json.")
    if result.carriers:
        _line(Text("\nQueries that carry the shift", "bold"))
    for carrier in result.carriers:
        _print_carrier(carrier)
    if result.tests:
        _print_tests(result)
    for message in result.notes:
        _line(f"Note: {message}")


def _line(text: str | Text) -> None:
    out.print(text, soft_wrap=True)


def _headline(result: DriftResult) -> Text:
    if result.verdict == "insufficient_data":
        return Text("TOO LITTLE DATA to say whether the traffic has drifted.", "bold yellow")
    evidence = f" (p = {result.p_value:.2g}, level {result.level:g})."
    if result.verdict == "stable":
        return Text.assemble(("STABLE", "bold green"), ": no drift found", evidence)
    return Text.assemble(("DRIFT", "bold red"), f" in the {listed(result.drifted)}", evidence)


def _print_cluster(cluster: Cluster) -> None:
    _line(
        f"  {cluster.kind:<9}  {cluster.share:.1%} ({cluster.count:,}), "
        f"usually {cluster.usual_share:.1%}: {one_line(', '.join(cluster.keywords))}"
    )
    for example in cluster.examples[: None if cluster.kind == "new" else 1]:
        _line(Text(" " * 13 + _fitted(example.prompt, 13), "dim"))


def _print_carrier(carrier: Carrier) -> None:
    name = f"  {carrier.test:<8}  " + (f"{one_line(carrier.id, 32)}  " if carrier.id else "")
    _line(Text.assemble((name, "dim"), _fitted(carrier.prompt, len(name))))
    if carrier.reply:
        label = f"{'':12}{carrier.part}: "
        _line(Text(label + _fitted(carrier.reply, len(label)), "dim"))


def _fitted(text: str, indent: int) -> str:
    return one_line(text, max(40, out.width - indent))


def _print_tests(result: DriftResult) -> None:
    tests = table("Part", "Test", "p", "Found")
    previous = None
    for test in result.tests:
        p_value = "" if test.p_value is None else f"{test.p_value:.2g}"
        part = "" if test.part == previous else test.part
        tests.add_row(part, test.name, p_value, test.message, style="red" if test.drift else None)
        previous = test.part
    out.print(tests)
