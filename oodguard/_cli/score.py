"""The commands that score a file, and stored traffic again."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, replace
from functools import partial
from typing import Annotated

import typer
from rich.text import Text

from oodguard._cli.options import (
    App,
    BaselineVersion,
    EngineName,
    FieldMap,
    Json,
    LogFile,
    Since,
    Until,
    logged,
    open_workspace,
)
from oodguard._cli.output import note, one_line, out, print_json, progress
from oodguard._trace.records import AXES, DEFAULT_APP, Assessment, Period, Trace

commands = typer.Typer()


@commands.command()
def score(
    file: LogFile,
    app: App = DEFAULT_APP,
    field_map: FieldMap = None,
    flagged: Annotated[bool, typer.Option("--flagged", help="Print only flagged rows.")] = False,
    version: BaselineVersion = None,
    engine: EngineName = "local",
    as_json: Json = False,
) -> None:
    """Say which rows of a file are unlike the baseline, and why. Stores nothing.

    A row with no id is known by its number. One that cannot be read is reported and skipped. One
    that holds a whole conversation or run is judged by its most suspect call.
    """
    from oodguard._cli.files import read_calls
    from oodguard._scoring.baselines import load_baseline
    from oodguard._scoring.bulk import assess_all, open_engine
    from oodguard._scoring.by_row import most_suspect_by_row

    tally: Counter[str] = Counter()
    with open_workspace() as workspace:
        baseline = load_baseline(workspace, app, version)
        calls = (
            (number, call if call.id else replace(call, id=str(number)))
            for number, call in read_calls([file], field_map)
            if isinstance(call, Trace)
        )
        with open_engine(workspace, engine) as opened, progress("Scoring") as advance:
            assess = partial(assess_all, workspace, opened, baseline)
            for scored, count in most_suspect_by_row(calls, assess):
                advance(1)
                tally.update(_counted_as(scored.assessment), calls=count)
                if flagged and not scored.assessment.flagged:
                    continue
                if as_json:
                    print_json(scored.assessment.to_dict())
                else:
                    print_assessment(scored.trace, scored.assessment)
    summary = _summarise(tally, baseline.version, baseline.info.flag_rate)
    if as_json:
        note(summary)
    else:
        out.print(f"\n{summary}")


@commands.command()
@logged("rescore", "app", "since", "until")
def rescore(
    app: App = DEFAULT_APP,
    since: Since = None,
    until: Until = None,
    engine: EngineName = "local",
    as_json: Json = False,
) -> None:
    """Score stored traffic again with the active baseline. Alerts nobody, and can be resumed."""
    from oodguard._admin import rescoring
    from oodguard._scoring import bulk

    with open_workspace() as workspace:
        todo = rescoring.plan(workspace, app, Period(since, until))
        with (
            bulk.open_engine(workspace, engine) as opened,
            progress("Scoring", todo.traces) as advance,
        ):
            done = rescoring.rescore(workspace, opened, todo, advance)
    if done.skipped:
        note(f"{done.skipped:,} raised an error when scored, and keep their old assessments.")
    if as_json:
        print_json(asdict(done))
    elif done.rescored:
        out.print(
            f"Baseline {done.baseline} scored {done.rescored:,} again. It flags {done.flagged:,} "
            f"of them; {done.flagged_before:,} were flagged before.",
            soft_wrap=True,
        )
    elif not done.skipped:
        out.print(f"Nothing to do: no other baseline than {done.baseline} scored those traces.")


def print_assessment(trace: Trace, assessment: Assessment) -> None:
    mark = Text("FLAGGED", "bold red") if assessment.flagged else Text("usual  ", "dim")
    name = f"{one_line(assessment.id, 32)}  " if assessment.id else ""
    prompt = one_line(trace.prompt, max(30, out.width - len(name) - 15))
    out.print(
        Text.assemble(mark, f" {assessment.score:5.1f}  ", (name, "dim"), prompt), soft_wrap=True
    )
    details = [
        f"{reason.axis}: {one_line(reason.message, 300)}"
        for reason in assessment.reasons
        if assessment.flagged or reason.axis not in AXES
    ]
    if details and assessment.risk is not None:
        details.append(f"risk: {assessment.risk:.0%} that the answer is wrong")
    if assessment.flagged and assessment.neighbors:
        nearest = assessment.neighbors[0]
        details.append(f"nearest usual ({nearest.similarity:.2f}): {one_line(nearest.prompt)}")
    for detail in details:
        out.print(" " * 15 + detail, soft_wrap=True)


def _counted_as(assessment: Assessment) -> set[str]:
    if not assessment.flagged:
        return {"rows"}
    return {"rows", "flagged"} | {r.axis for r in assessment.reasons if r.axis in AXES}


def _summarise(tally: Counter[str], version: int, flag_rate: float) -> str:
    rows, flagged = tally.pop("rows", 0), tally.pop("flagged", 0)
    calls = tally.pop("calls", 0)
    axes = ", ".join(f"{axis} {count:,}" for axis, count in tally.most_common())
    summary = (
        f"Flagged {flagged:,} of {rows:,} ({flagged / max(rows, 1):.1%}); baseline {version} "
        f"flags at most {flag_rate:.1%} of usual traffic."
    )
    if calls > rows:
        summary += f" That limit is for calls: the rows hold {calls:,}, and a row shows its worst."
    return summary + (f" By axis: {axes}." if axes else "")
