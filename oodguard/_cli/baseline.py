"""Commands for baselines."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oodguard._cli.options import (
    App,
    EngineName,
    FieldMap,
    Json,
    Since,
    Until,
    logged,
    open_workspace,
)
from oodguard._cli.output import note, one_line, out, print_json, progress, table, when
from oodguard._trace.errors import InputError
from oodguard._trace.records import DEFAULT_APP, Period

if TYPE_CHECKING:
    from oodguard._drift.rebaselining import Preview
    from oodguard._scoring.baselines import StoredBaseline
    from oodguard._scoring.store.baselines import BaselineInfo

group = typer.Typer(help="Fit, inspect and choose samples of usual traffic.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(group, name="baseline")


@group.command()
@logged("baseline.fit", "app", "candidate")
def fit(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...", help="Logs of usual traffic. By default, the stored traffic."
        ),
    ] = None,
    app: App = DEFAULT_APP,
    since: Since = None,
    until: Until = None,
    field_map: FieldMap = None,
    flag_rate: Annotated[
        float | None,
        typer.Option(
            help="The largest share of usual traffic to flag. By default, baseline.flag_rate."
        ),
    ] = None,
    refit: Annotated[
        bool,
        typer.Option("--refit", help="Use the active baseline's own traces, as for a new model."),
    ] = False,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Leave a trace out. Alone, it refits the active baseline."),
    ] = None,
    include_incidents: Annotated[
        bool,
        typer.Option("--include-incidents", help="Keep incidents' traffic, to accept a change."),
    ] = False,
    candidate: Annotated[bool, typer.Option("--candidate", help="Do not activate it.")] = False,
    engine: EngineName = "local",
    as_json: Json = False,
) -> None:
    """Learn what usual traffic looks like, from files or from a stored period."""
    from oodguard._cli.files import read_traces
    from oodguard._drift import rebaselining
    from oodguard._scoring import baselines, bulk, sampling

    stored = since or until or include_incidents
    if files and stored:
        raise InputError(
            "--since, --until and --include-incidents choose stored traffic. "
            "Give them or files, not both."
        )
    if refit and (files or stored):
        raise InputError("--refit uses the active baseline's traces. Give no files and no period.")
    with (
        open_workspace(baseline={"flag_rate": flag_rate}) as workspace,
        bulk.open_engine(workspace, engine) as opened,
    ):
        if files:
            names = ", ".join("standard input" if f == "-" else PurePath(f).name for f in files)
            taken = sampling.sample(workspace, read_traces(files, field_map), names)
        elif refit or (exclude and not stored):
            taken = baselines.sample_members(workspace, app)
        else:
            period = Period(since, until)
            taken = rebaselining.sample_period(
                workspace, app, period, with_incidents=include_incidents
            )
        taken = sampling.without(taken, exclude or ())
        with progress("Fitting", len(taken.traces)) as advance:
            made = baselines.fit(
                workspace,
                app,
                taken,
                candidate=candidate,
                embedder=opened.embedder,
                advance=advance,
            )
    for remark in made.fitted.notes:
        note(remark)
    if as_json:
        print_json(_describe(made.info, active=not candidate))
        return
    _print_heading(made.info, active=not candidate)
    if candidate:
        out.print(
            f"See what it would change with `{_command('preview', app, made.version)}`, "
            f"and activate it with `{_command('use', app, made.version)}`.",
            soft_wrap=True,
        )


@group.command("list")
def list_versions(app: App = DEFAULT_APP, as_json: Json = False) -> None:
    """List an app's baselines."""
    from oodguard._scoring.baselines import list_baselines

    with open_workspace() as workspace:
        versions, active = list_baselines(workspace, app)
    if as_json:
        print_json([_describe(info, active=info.version == active) for info in versions])
    elif not versions:
        out.print(f"App '{app}' has no baseline. Fit one with `oodguard baseline fit FILE`.")
    else:
        listing = table("Version", "State", "Fitted", "Traces", "Flags at most", "From")
        for info in versions:
            listing.add_row(
                str(info.version),
                _state(info, active=info.version == active),
                when(info.created_at),
                f"{info.size:,}",
                f"{info.flag_rate:.1%}",
                one_line(info.source),
            )
        out.print(listing)


@group.command()
def show(
    version: Annotated[
        int | None, typer.Argument(help="A version. By default, the active one.")
    ] = None,
    app: App = DEFAULT_APP,
    oddest: Annotated[int, typer.Option(min=0, help="How many odd members to list.")] = 10,
    as_json: Json = False,
) -> None:
    """Show a baseline's topics and its oddest members, so that junk can be excluded."""
    from oodguard._scoring.baselines import list_baselines, load_baseline

    with open_workspace() as workspace:
        baseline = load_baseline(workspace, app, version)
        active = list_baselines(workspace, app)[1] == baseline.version
    contents = _contents(baseline, oddest)
    if as_json:
        print_json(_describe(baseline.info, active=active) | contents)
    else:
        _print_heading(baseline.info, active=active)
        _print_contents(contents)


@group.command()
@logged("baseline.use", "app", "version")
def use(
    version: Annotated[int, typer.Argument(help="A version from `baseline list`.")],
    app: App = DEFAULT_APP,
    as_json: Json = False,
) -> None:
    """Make a baseline the active one. Old scores keep theirs."""
    from oodguard._scoring import baselines

    with open_workspace() as workspace:
        info = baselines.use(workspace, app, version)
    _print_activated(info, as_json=as_json)


@group.command()
@logged("baseline.rollback", "app")
def rollback(app: App = DEFAULT_APP, as_json: Json = False) -> None:
    """Go back to the baseline that was active before. Old scores keep theirs."""
    from oodguard._scoring import baselines

    with open_workspace() as workspace:
        info = baselines.rollback(workspace, app)
    _print_activated(info, as_json=as_json)


@group.command()
def preview(
    version: Annotated[
        int | None, typer.Argument(help="A version. By default, the newest.")
    ] = None,
    app: App = DEFAULT_APP,
    since: Since = None,
    until: Until = None,
    as_json: Json = False,
) -> None:
    """Show what a baseline would stop and start flagging in recent traffic. Changes nothing."""
    from oodguard._drift import rebaselining

    with open_workspace() as workspace, progress("Scoring") as advance:
        found = rebaselining.preview(workspace, app, version, Period(since, until), advance)
    if as_json:
        print_json(asdict(found))
    else:
        _print_preview(found)


def _command(name: str, app: str, version: int) -> str:
    from oodguard._core.formatting import app_flag

    return f"oodguard baseline {name} {version}{app_flag(app)}"


def _print_activated(info: BaselineInfo, *, as_json: bool) -> None:
    if as_json:
        print_json(_describe(info, active=True))
    else:
        _print_heading(info, active=True)


def _print_preview(found: Preview) -> None:
    out.print(
        f"Of {found.traces:,} traces, the active baseline {found.active} flags "
        f"{found.flagged:,} ({found.flagged / found.traces:.1%}), and baseline {found.candidate} "
        f"would flag {found.would_flag:,} ({found.would_flag / found.traces:.1%}).",
        soft_wrap=True,
    )
    for verb, change in (("stop", found.stops), ("start", found.starts)):
        out.print(f"\n{change.count:,} would {verb} being flagged", style="bold")
        for topic in change.topics:
            out.print(one_line(f"{topic.count:,}: {', '.join(topic.keywords)}"))
            for example in topic.examples:
                out.print(f"  “{one_line(example.prompt)}”", soft_wrap=True)
                out.print(f"    {one_line(example.reason, 160)}", style="dim", soft_wrap=True)
    out.print()
    for remark in found.notes:
        out.print(remark, soft_wrap=True)
    out.print(f"Activate it with `{_command('use', found.app, found.candidate)}`.", soft_wrap=True)


def _describe(info: BaselineInfo, *, active: bool) -> dict[str, Any]:
    shown = (
        "app",
        "version",
        "provisional",
        "created_at",
        "source",
        "size",
        "flag_rate",
        "embedder",
    )
    return {name: getattr(info, name) for name in shown} | {"active": active}


def _contents(baseline: StoredBaseline, oddest: int) -> dict[str, Any]:
    from oodguard._scoring.embedding.default_model import precision_of

    return {
        "precision": precision_of(baseline.fitted.fingerprint),
        "notes": list(baseline.fitted.notes),
        "topics": [
            {"share": topic.share, "keywords": topic.keywords, "examples": topic.examples}
            for topic in sorted(baseline.fitted.topics, key=lambda topic: -topic.share)
        ],
        "oddest": [
            {
                "id": odd.trace.id,
                "prompt": odd.trace.prompt,
                "score": odd.assessment.score,
                "reasons": odd.assessment.to_dict()["reasons"],
            }
            for odd in baseline.fitted.oddest(oddest)
        ],
    }


def _state(info: BaselineInfo, *, active: bool) -> str:
    return ("active" if active else "not active") + (", provisional" if info.provisional else "")


def _print_heading(info: BaselineInfo, *, active: bool) -> None:
    out.print(
        f"Baseline {info.version} of app '{info.app}' ({_state(info, active=active)}): "
        f"{info.size:,} traces from {one_line(info.source)}.\n"
        f"It flags at most {info.flag_rate:.1%} of traffic like this.",
        soft_wrap=True,
    )


def _print_contents(contents: dict[str, Any]) -> None:
    out.print(f"It embeds in {contents['precision']} precision.")
    for remark in contents["notes"]:
        out.print(one_line(remark, 500), soft_wrap=True)
    topics = table("Share", "Keywords", "Example", title="\nTopics")
    for topic in contents["topics"]:
        example = next(iter(topic["examples"]), "")
        topics.add_row(
            f"{topic['share']:.0%}", one_line(", ".join(topic["keywords"])), one_line(example)
        )
    members = table("Id", "Score", "Prompt", "Why", title="Oddest members")
    for odd in contents["oddest"]:
        why = "; ".join(reason["message"] for reason in odd["reasons"])
        members.add_row(
            one_line(odd["id"]), f"{odd['score']:.1f}", one_line(odd["prompt"]), one_line(why)
        )
    out.print(topics, members)
    out.print("To drop junk: `oodguard baseline fit --exclude ID --exclude ID`.")
