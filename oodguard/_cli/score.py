"""The commands that score a file, and stored traffic again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Annotated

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
from oodguard._cli.target_options import (
    DryRun,
    Fresh,
    KeyEnv,
    MaxTokens,
    Model,
    Temperature,
    target_option,
)
from oodguard._trace.errors import InputError
from oodguard._trace.records import AXES, DEFAULT_APP, Assessment, Period, Trace

if TYPE_CHECKING:
    from oodguard._core.scored import Scored
    from oodguard._scoring.opinion import SecondOpinion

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
    second_opinion: Annotated[
        str | None,
        target_option(
            metavar="TARGET",
            help="Ask this model each row's request, and raise the suspicion where it disagrees. "
            "It is named as for `probe --target`.",
        ),
    ] = None,
    model: Model = None,
    key_env: KeyEnv = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = None,
    fresh: Fresh = False,
    dry_run: DryRun = False,
) -> None:
    """Say which rows of a file are unlike the baseline, and why. Stores no trace.

    A row with no id is known by its number. One that cannot be read is reported and skipped. One
    that holds a whole conversation or run is judged by its most suspect call.
    """
    from oodguard._cli.files import read_calls
    from oodguard._scoring.baselines import load_baseline
    from oodguard._scoring.bulk import assess_all, open_engine
    from oodguard._scoring.by_row import most_suspect_by_row

    flags = {
        "model": model,
        "key_env": key_env,
        "max_tokens": max_tokens,
        "temperature": temperature,
    }
    if second_opinion is None and (fresh or dry_run or {*flags.values()} != {None}):
        raise InputError("The target's options need a target. Name it with --second-opinion.")
    tally: Counter[str] = Counter()
    with open_workspace() as workspace, ExitStack() as stack:
        baseline, asker = load_baseline(workspace, app, version), None
        if second_opinion is not None:
            from oodguard._cli.opinions import open_asker

            asker = stack.enter_context(open_asker(workspace, second_opinion, flags, fresh=fresh))
        calls = (
            (number, call if call.id else replace(call, id=str(number)))
            for number, call in read_calls([file], field_map)
            if isinstance(call, Trace)
        )
        opened = stack.enter_context(open_engine(workspace, engine))
        advance = stack.enter_context(progress("Scoring"))

        def shown() -> Iterator[Scored]:
            assess = partial(assess_all, workspace, opened, baseline)
            for scored, count in most_suspect_by_row(calls, assess):
                advance(1)
                tally.update(_counted_as(scored.assessment), calls=count)
                if scored.assessment.flagged or not flagged:
                    yield scored

        if asker and dry_run:
            asker.print_cost(shown(), as_json=as_json)
            return
        rows = asker.ask(app, baseline.version, shown()) if asker else zip(shown(), repeat(None))
        for scored, opinion in rows:
            _print_row(scored, opinion, as_json=as_json)
    summary = _summarise(tally, baseline.version, baseline.info.flag_rate)
    if as_json:
        note(summary)
    else:
        out.print(f"\n{summary}")
    if asker:
        asker.sum_up()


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


def _print_row(scored: Scored, opinion: SecondOpinion | None, *, as_json: bool) -> None:
    if as_json:
        beside = {"second_opinion": asdict(opinion)} if opinion else {}
        print_json(scored.assessment.to_dict() | beside)
    else:
        print_assessment(scored.trace, scored.assessment, opinion)


def print_assessment(
    trace: Trace, assessment: Assessment, opinion: SecondOpinion | None = None
) -> None:
    from oodguard._scoring.suspicion.weighing import SUSPECT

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
    if opinion and (opinion.disagrees or opinion.problem):
        details.append(f"second opinion: {one_line(opinion.headline, 300)}")
    if opinion and opinion.disagrees:
        from oodguard._evals.targets.calls import answer_of

        details.append(f"  this row's:   {one_line(answer_of(trace))}")
        details.append(f"  the other's:  {one_line(opinion.answer or '')}")
    if assessment.suspicion >= SUSPECT:
        why = "".join(f"\n{' ' * 17}{each.message}" for each in assessment.suspicion_reasons)
        details.append(f"suspicion: {assessment.suspicion:+.1f}, where 0 is average{why}")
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
