"""The command that gates a deploy."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from oodguard._cli import audit_options as option
from oodguard._cli.options import App, FieldMap, Json, Since, Until, open_workspace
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
from oodguard._errors import InputError
from oodguard._records import DEFAULT_APP, Period, valid_app_name

if TYPE_CHECKING:
    from collections.abc import Iterable

    from oodguard._audit.rows import Keyed
    from oodguard._usecases.workspace import Workspace

commands = typer.Typer()

_EXIT_CODES = {"pass": 0, "fail": FINDING, "inconclusive": TOO_LITTLE_DATA}
_LONGEST_TEXT = 2**20


@commands.command()
def audit(
    files: option.Files = None,
    target: Target = None,
    model: Model = None,
    key_env: KeyEnv = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = None,
    release: option.Release = None,
    fresh: Fresh = False,
    dry_run: DryRun = False,
    app: App = DEFAULT_APP,
    since: Since = None,
    until: Until = None,
    field_map: FieldMap = None,
    as_json: Json = False,
    lab: option.Lab = False,
    rows: option.Rows = 400,
    seed: option.Seed = 0,
    repeats: option.Repeats = 1,
    exact: option.Exact = False,
    task: option.Task = None,
    length: option.Length = None,
    template: option.Template = None,
    system: option.System = None,
    modes: option.Modes = None,
    personas: option.Personas = None,
    persona_file: option.PersonaFile = None,
    formats: option.Formats = "noise,form",
    format_rows: option.FormatRows = 100,
    noise_rates: option.NoiseRates = "0.05,0.1,0.2",
    noise_aim: option.NoiseAim = "all",
    against: option.Against = None,
    against_model: option.AgainstModel = None,
    against_key_env: option.AgainstKeyEnv = None,
    against_template: option.AgainstTemplate = None,
    against_system: option.AgainstSystem = None,
    min_accuracy: option.MinAccuracy = None,
    min_slice_accuracy: option.MinSliceAccuracy = None,
    max_regression: option.MaxRegression = None,
    max_format_drop: option.MaxFormatDrop = None,
    max_noise_drop: option.MaxNoiseDrop = None,
    max_wrong_reasoning: option.MaxWrongReasoning = None,
    certificate: option.Certificate = None,
    junit: option.Junit = None,
    traces: option.Traces = None,
    store: option.Store = None,
    examples: option.Examples = 3,
) -> None:
    """Gate a deploy: run a dataset against a target, or two, along task, length and format.

    Exits with 0 on a pass, 1 on a fail, and 3 if rows are too few to say or calls went unanswered.
    """
    from oodguard._audit.judgement import Limits
    from oodguard._audit.plan import Plan
    from oodguard._audit.rows import choose_rows
    from oodguard._audit.styles import Prompting, styles_of
    from oodguard._cli.audit_output import Outputs, print_audit
    from oodguard._usecases.audit.running import Audit, Side, audit_costs, run_audit, store_traces
    from oodguard._usecases.targets import find_target

    if target is None:
        raise InputError("Name the model to audit with --target.")
    store = store and valid_app_name(store)
    outputs = Outputs(certificate, junit, traces)
    outputs.check(files or (), template, system, persona_file, against_template, against_system)
    listed = [line for line in (_text(persona_file) or "").splitlines() if line.strip()]
    plan = Plan(
        seed=seed,
        repeats=repeats,
        exact=exact,
        format_rows=format_rows,
        formats=tuple(name.strip() for name in formats.split(",")),
        noise_rates=_shares(noise_rates),
        noise_aim=noise_aim,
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
    sampling: dict[str, Any] = {"max_tokens": max_tokens, "temperature": temperature}
    with open_workspace() as workspace:
        first = find_target(workspace, target, model=model, key_env=key_env, **sampling)
        sides = [Side(first, Prompting(_text(template), _text(system)))]
        if (
            against is not None
            or against_model
            or against_key_env
            or against_template
            or against_system
        ):
            # Another server is asked for the same model, but is never sent the target's key.
            names_model = against is not None and not against.startswith(("http:", "https:"))
            second = find_target(
                workspace,
                target if against is None else against,
                model=against_model or (None if names_model else model),
                key_env=against_key_env or (None if against else key_env),
                **sampling,
            )
            prompting = Prompting(
                _text(against_template or template), _text(against_system or system)
            )
            sides.append(Side(second, prompting))
        with progress("Reading"):
            period = Period(since, until)
            source = _source(
                workspace, files, field_map, app, period, (rows, seed) if lab else None
            )
            dataset = choose_rows(
                *source, most=rows, seed=seed, task_column=task, length_column=length
            )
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
            for line in dataset.notes:
                note(line)
            for named, cost in audit_costs(workspace, job):
                print_cost(workspace, named, cost, as_json=as_json)
            return
        with progress("Asking", len(job.questions) * len(sides)) as advance:
            audited = run_audit(workspace, job, advance)
        if as_json:
            print_json(audited.result.to_dict())
        else:
            print_audit(audited.result)
        for problem in audited.problems:
            note(problem)
        if audited.problems:
            again = "again without --fresh" if fresh else "again"
            note(f"The replies so far are cached: run the command {again} to go on.")
        outputs.write(audited)
        if store:
            note(
                f"Stored {store_traces(workspace, store, audited.traces):,} new traces in {store}."
            )
    raise typer.Exit(_EXIT_CODES[audited.result.verdict])


def _source(
    workspace: Workspace,
    files: list[str] | None,
    field_map: list[str] | None,
    app: str,
    period: Period,
    lab_size_and_seed: tuple[int, int] | None,
) -> tuple[str, Iterable[Keyed]]:
    """Its name, and its rows."""
    from oodguard._cli.reading import read_traces
    from oodguard._usecases.audit.sources import lab_rows, stored_rows
    from oodguard._usecases.periods import describe

    if files and lab_size_and_seed:
        raise InputError("Give a dataset or --lab, not both.")
    if field_map and not files:
        raise InputError("--map names the columns of a file. Name the file too.")
    if (files or lab_size_and_seed) and period != Period():
        raise InputError("--since and --until choose among stored traces only.")
    if lab_size_and_seed:
        return "the lab's suite", lab_rows(*lab_size_and_seed)
    if files:
        names = ("standard input" if file == "-" else Path(file).name for file in files)
        return ", ".join(names), ((None, trace) for trace in read_traces(files, field_map))
    return f"{app}'s traces stored {describe(period)}", stored_rows(workspace, app, period)


def _text(path: Path | None) -> str | None:
    if path is None:
        return None
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LONGEST_TEXT + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as that.") from None
    if len(text) > _LONGEST_TEXT:
        raise InputError(f"{path} has over {_LONGEST_TEXT:,} characters. Is it the right file?")
    return text.removesuffix("\n")


def _shares(text: str) -> tuple[float, ...]:
    try:
        return tuple(sorted({float(share) for share in text.split(",")}))
    except ValueError:
        raise InputError("--noise-rates takes shares with commas between, as in 0.1,0.2.") from None
