"""The command that gates a deploy."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from oodguard._cli import audit_options as option
from oodguard._cli.files import read_text
from oodguard._cli.options import App, Json, Since, Until, log_command, open_workspace
from oodguard._cli.output import FINDING, TOO_LITTLE_DATA, note, print_json, progress
from oodguard._cli.target_options import (
    DryRun,
    Fresh,
    KeyEnv,
    MaxTokens,
    Model,
    Target,
    Temperature,
    print_cost,
)
from oodguard._trace.errors import InputError
from oodguard._trace.records import DEFAULT_APP, Period, valid_app_name

if TYPE_CHECKING:
    from oodguard._cli.audit_output import Outputs
    from oodguard._core.workspace import Workspace
    from oodguard._evals.audit.job import Audit
    from oodguard._evals.audit.marking.judgement import GateStatus
    from oodguard._evals.audit.marking.rows import Dataset
    from oodguard._evals.audit.marking.styles import Prompting

commands = typer.Typer()

_EXIT_CODES = {"pass": 0, "fail": FINDING, "inconclusive": TOO_LITTLE_DATA}


@commands.command()
def audit(
    files: option.Files = None,
    app: App = DEFAULT_APP,
    since: Since = None,
    until: Until = None,
    as_json: Json = False,
    target: Target = None,
    model: Model = None,
    key_env: KeyEnv = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = None,
    release: option.Release = None,
    fresh: Fresh = False,
    dry_run: DryRun = False,
    lab: option.Lab = False,
    field_map: option.FieldMap = None,
    rows: option.Rows = 400,
    seed: option.Seed = 0,
    repeats: option.Repeats = 1,
    exact: option.Exact = False,
    template_file: option.TemplateFile = None,
    system_file: option.SystemFile = None,
    modes: option.Modes = None,
    personas: option.Personas = None,
    persona_file: option.PersonaFile = None,
    kinds: option.Kinds = "noise,form",
    format_rows: option.FormatRows = 100,
    noise_rates: option.NoiseRates = "0.05,0.1,0.2",
    against: option.Against = None,
    against_model: option.AgainstModel = None,
    against_template_file: option.AgainstTemplateFile = None,
    against_system_file: option.AgainstSystemFile = None,
    min_accuracy: option.MinAccuracy = None,
    min_slice_accuracy: option.MinSliceAccuracy = None,
    max_regression: option.MaxRegression = None,
    max_format_drop: option.MaxFormatDrop = None,
    max_noise_drop: option.MaxNoiseDrop = None,
    max_wrong_reasoning: option.MaxWrongReasoning = None,
    certificate: option.Certificate = None,
    junit: option.Junit = None,
    store: option.Store = None,
    examples: option.Examples = 3,
) -> None:
    """Gate a deploy: run a dataset against a target, or two, along task, length and format.

    Exits with 0 on a pass, 1 on a fail, and 3 if rows are too few to say or calls went unanswered.
    """
    from oodguard._cli.audit_output import Outputs
    from oodguard._evals.audit.job import Audit, Side, find_reference
    from oodguard._evals.audit.marking.judgement import Limits
    from oodguard._evals.audit.marking.plan import Plan
    from oodguard._evals.audit.marking.styles import styles_of
    from oodguard._evals.targets.opening import find_target

    if target is None:
        raise InputError("Name the model to audit with --target.")
    store = store and valid_app_name(store)
    reference_files = against_template_file, against_system_file
    outputs = Outputs(certificate, junit)
    outputs.check(*files or (), template_file, system_file, persona_file, *reference_files)
    listed = [line for line in (read_text(persona_file) or "").splitlines() if line.strip()]
    plan = Plan(
        seed=seed,
        repeats=repeats,
        exact=exact,
        format_rows=format_rows,
        kinds=tuple(name.strip() for name in kinds.split(",")),
        noise_rates=_shares(noise_rates),
        styles=styles_of(modes or (), [*(personas or ()), *listed]),
    )
    limits = Limits(
        min_accuracy=min_accuracy,
        min_slice_accuracy=min_slice_accuracy,
        max_regression=max_regression,
        max_format_drop=max_format_drop,
        max_noise_drop=max_noise_drop,
        max_wrong_reasoning=max_wrong_reasoning,
    )
    flags: dict[str, Any] = {"model": model, "key_env": key_env}
    flags |= {"max_tokens": max_tokens, "temperature": temperature}
    with open_workspace() as workspace:
        prompting = _prompting(template_file, system_file)
        sides = [Side(find_target(workspace, target, **flags), prompting)]
        if any(each is not None for each in (against, against_model, *reference_files)):
            reference = find_reference(workspace, target, against, against_model, **flags)
            sides.append(Side(reference, _prompting(*reference_files, fallback=prompting)))
        with progress("Reading"):
            period = Period(since, until)
            dataset = _dataset(workspace, files, field_map or [], app, period, rows, seed, lab=lab)
        job = Audit(
            dataset=dataset,
            sides=sides,
            plan=plan,
            limits=limits,
            release=release,
            fresh=fresh,
            examples=examples,
        )
        if dry_run:
            _print_costs(workspace, job, as_json=as_json)
        else:
            raise typer.Exit(_EXIT_CODES[_run(workspace, job, outputs, store, as_json=as_json)])


def _print_costs(workspace: Workspace, job: Audit, *, as_json: bool) -> None:
    from oodguard._evals.audit.running import audit_costs

    for line in job.dataset.notes:
        note(line)
    for target, cost in audit_costs(workspace, job):
        print_cost(workspace, target, cost, as_json=as_json)


def _run(
    workspace: Workspace, job: Audit, outputs: Outputs, store: str | None, *, as_json: bool
) -> GateStatus:
    from oodguard._cli.audit_output import print_audit
    from oodguard._evals.audit.output import machine_readable
    from oodguard._evals.audit.running import run_audit, store_traces

    targets = ", ".join(side.target.shown_name for side in job.sides)
    log_command("audit", target=targets, rows=len(job.dataset.rows), store=store)
    with progress("Asking", len(job.questions) * len(job.sides)) as advance:
        audited = run_audit(workspace, job, advance)
    if as_json:
        print_json(machine_readable.as_json(audited.result))
    else:
        print_audit(audited.result)
    for problem in audited.problems:
        note(problem)
    if audited.problems:
        again = "again without --fresh" if job.fresh else "again"
        note(f"Run the command {again} to go on.")
    outputs.write(audited.result)
    if store:
        note(f"Stored {store_traces(workspace, store, audited.traces):,} new traces in {store}.")
    return audited.result.verdict


def _prompting(
    template_file: Path | None, system_file: Path | None, fallback: Prompting | None = None
) -> Prompting:
    """A file is read only once, because it may be a pipe such as `<(git show ...)`."""
    from oodguard._evals.audit.marking.styles import Prompting

    fallback = fallback or Prompting()
    return Prompting(
        read_text(template_file) if template_file else fallback.template,
        read_text(system_file) if system_file else fallback.system,
    )


def _dataset(
    workspace: Workspace,
    files: list[str] | None,
    field_map: list[str],
    app: str,
    period: Period,
    most: int,
    seed: int,
    *,
    lab: bool,
) -> Dataset:
    """The rows to ask: from files, from the lab, or else from the app's stored traces."""
    from oodguard._cli.files import read_traces
    from oodguard._core.periods import describe
    from oodguard._evals.audit.marking.rows import choose_rows
    from oodguard._evals.audit.sources import stored_rows
    from oodguard._lab.suite import lab_rows

    # The task and the length are not fields of a trace: the reader keeps their columns as tags.
    pairs = [[part.strip() for part in entry.partition("=")[::2]] for entry in field_map]
    columns = {name: column for name, column in pairs if name in ("task", "length")}
    fields = [entry for entry, pair in zip(field_map, pairs, strict=True) if pair[0] not in columns]
    if files and lab:
        raise InputError("Give a dataset or --lab, not both.")
    if fields and not files:
        raise InputError("Without a file, --map can name only the tags for task and length.")
    if (files or lab) and period != Period():
        raise InputError("--since and --until choose among stored traces only.")
    if lab:
        name, rows = "the lab's suite", lab_rows(most, seed)
    elif files:
        name = ", ".join("standard input" if file == "-" else Path(file).name for file in files)
        rows = ((None, trace) for trace in read_traces(files, fields))
    else:
        name = f"{app}'s traces stored {describe(period)}"
        rows = stored_rows(workspace, app, period)
    task, length = columns.get("task"), columns.get("length")
    return choose_rows(name, rows, most=most, seed=seed, task_column=task, length_column=length)


def _shares(text: str) -> tuple[float, ...]:
    try:
        return tuple(sorted({float(share) for share in text.split(",")}))
    except ValueError:
        raise InputError("--noise-rates takes shares with commas between, as in 0.1,0.2.") from None
