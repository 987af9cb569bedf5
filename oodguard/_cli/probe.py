"""The command that probes traces."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from oodguard._cli.options import App, FieldMap, Json, Since, Until, log_command, open_workspace
from oodguard._cli.output import note, one_line, out, print_json, progress
from oodguard._cli.target_options import (
    DryRun,
    Fresh,
    KeyEnv,
    MaxTokens,
    Model,
    Target,
    Temperature,
    print_cost,
    say_why_it_stopped,
)
from oodguard._trace.errors import InputError
from oodguard._trace.records import DEFAULT_APP, Period, Trace

if TYPE_CHECKING:
    from oodguard._evals.probes.prober import Prober
    from oodguard._evals.probes.stability.results import ProbeResult
    from oodguard._evals.targets.runner import Runner

commands = typer.Typer()

# Each trace costs many paid calls, so a command with no limit must stay cheap.
_STORED_BY_DEFAULT = 20
_probes = partial(typer.Option, rich_help_panel="Probes")


@commands.command()
def probe(
    file: Annotated[
        str | None,
        typer.Argument(help="A log, or - for standard input. By default, the app's traces."),
    ] = None,
    app: App = DEFAULT_APP,
    since: Since = None,
    until: Until = None,
    ids: Annotated[
        list[str] | None,
        typer.Option("--trace", metavar="ID", help="Probe this stored trace. Can be repeated."),
    ] = None,
    flagged: Annotated[bool, typer.Option("--flagged", help="Only flagged stored traces.")] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1,
            help=f"The most traces. By default all of a file, or the newest {_STORED_BY_DEFAULT}.",
        ),
    ] = None,
    field_map: FieldMap = None,
    as_json: Json = False,
    target: Target = None,
    model: Model = None,
    key_env: KeyEnv = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = None,
    fresh: Fresh = False,
    dry_run: DryRun = False,
    kinds: Annotated[
        str,
        _probes(
            metavar="LIST",
            help="Any of noise, form, reasoning, context and single kinds; or all, or none.",
        ),
    ] = "all",
    repeats: Annotated[int | None, _probes(help="How often to ask each trace unchanged.")] = None,
    noise_rate: Annotated[float | None, _probes(help="The share of words to change.")] = None,
    noise_aim: Annotated[
        Literal["instruction", "data", "all"] | None,
        _probes(help="The part of the prompt that noise changes."),
    ] = None,
    seed: Annotated[int, _probes(help="The same seed gives the same variants.")] = 0,
    calibrate: Annotated[
        bool, _probes("--calibrate", help="First probe baseline rows, to set the probe axis.")
    ] = False,
) -> None:
    """Ask a model again, unchanged and in other ways, and see whether its answers hold.

    Replies are cached, so running the same command again resumes it.
    """
    from oodguard._evals.probes import by_hand
    from oodguard._evals.probes.prober import Prober, plan_from
    from oodguard._evals.targets.opening import find_target, open_runner

    if file and (ids or flagged or since or until):
        raise InputError("--trace, --flagged, --since and --until choose stored traces: drop FILE.")
    if field_map and not file:
        raise InputError("--map names the columns of a file. Name the file too.")
    noise = {"noise_rate": noise_rate, "noise_aim": noise_aim}
    sampling = {"max_tokens": max_tokens, "temperature": temperature}
    with open_workspace(probes={"kinds": [kinds], "repeats": repeats, **noise}) as workspace:
        plan = plan_from(workspace.settings.probes, seed)
        name = by_hand.target_name(workspace, app, target)
        named = find_target(workspace, name, model=model, key_env=key_env, **sampling)
        with open_runner(workspace, named, fresh=fresh) as runner, progress("Asking") as advance:
            prober = Prober(workspace, app, runner, plan, advance)
            if file:
                rows = (row for row in _read(file, field_map) if _can_probe(prober, row))
                batches = by_hand.file_batches(prober, islice(rows, limit))
            else:
                period, most = Period(since, until), limit or _STORED_BY_DEFAULT
                found = by_hand.choose_stored(workspace, app, ids or (), period, most, flagged)
                stored = (each for each in found if _can_probe(prober, each.trace))
                batches = by_hand.stored_batches(prober, stored)
            if dry_run:
                cost = by_hand.cost_of_all(prober, batches, calibrating=calibrate)
                print_cost(workspace, named, cost, as_json=as_json)
                return
            log_command("probe", app=app, target=named.shown_name, stored_traces=not file)
            if calibrate:
                by_hand.calibrate(prober)
            _report(by_hand.probe_all(prober, batches), runner, named.shown_name, as_json=as_json)
            if not file and not by_hand.is_own_target(prober):
                note("The results were not stored, since this is not the app's own target.")
            elif not file and not prober.axis():
                note("To fill the probe axis and update risk, run this again with --calibrate.")


def _read(file: str, field_map: list[str] | None) -> Iterator[Trace]:
    from oodguard._cli.files import read_rows

    for number, row in enumerate(read_rows([file], field_map), start=1):
        if isinstance(row, Trace):
            yield replace(row, id=row.id or str(number))


def _can_probe(prober: Prober, trace: Trace) -> bool:
    """If not, it also tells the user why."""
    if why := prober.obstacle(trace):
        note(f"Skipped {one_line(trace.id or '', 40)}: {why}.")
    return not why


def _report(
    results: Iterable[tuple[Trace, ProbeResult]], runner: Runner, target: str, *, as_json: bool
) -> None:
    """Prints each result as it comes, then a summary. Raises if the target was of no use."""
    seen = measured = 0
    problems: Counter[str] = Counter()
    for trace, result in results:
        seen += 1
        measured += result.self_consistency is not None
        problems.update(each.problem for each in result.variants if each.problem)
        if as_json:
            print_json(result.to_dict())
        elif result.self_consistency is not None:
            _print_result(trace, result)
    if not (seen or runner.halted):
        raise InputError("There is no trace to probe. Name a file, or choose other stored traces.")
    note(f"Probed {measured:,} of {seen:,} traces; {runner.sent:,} calls went to {target}.")
    say_why_it_stopped(runner, problems, of_use=bool(measured))


def _print_result(trace: Trace, result: ProbeResult) -> None:
    from oodguard._evals.probes.stability.results import in_words

    name = one_line(result.id or "", 32)
    lines = [
        f"answer: {one_line(result.answer or '')}",
        ", ".join(
            f"{in_words(measure).lower()} {value:.0%}"
            for measure, value in result.measures.items()
            if value is not None
        )
        + (f"; probe axis p = {result.axis.p_value:.2g}" if result.axis else "")
        + ("" if result.complete else "; some calls failed"),
    ]
    lines += [
        f"moved by {each.kind} {each.detail}".rstrip()
        + ("" if each.answer is None else f": {one_line(each.answer, 70) or 'no answer'}")
        for each in result.variants
        if each.moved
    ]
    out.print(f"{name}  {one_line(trace.prompt)}", style="bold", soft_wrap=True)
    out.print("".join(f"  {line}\n" for line in lines), soft_wrap=True)
