"""The command that shows oodguard at work on simulated traffic."""

from __future__ import annotations

import shlex
import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from oodguard._cli.options import Json
from oodguard._cli.output import note, out, print_json, progress, table, waiting, when
from oodguard._cli.score import print_assessment
from oodguard._trace.records import DEFAULT_APP

if TYPE_CHECKING:
    from oodguard._cli.simulation.results import EpisodeResult
    from oodguard._core.workspace import Workspace

commands = typer.Typer()


@commands.command()
def demo(
    serve: Annotated[
        bool, typer.Option(help="Open the dashboard afterwards, if this is a terminal.")
    ] = True,
    as_json: Json = False,
) -> None:
    """Run two weeks of simulated traffic through the real pipeline. Your data is not touched."""
    from oodguard._cli.simulation import staging
    from oodguard._cli.simulation.results import findings
    from oodguard._cli.simulation.simulator import simulate
    from oodguard._core.settings.settings import load_settings
    from oodguard._scoring import baselines
    from oodguard._server.worker.loop import run_once

    note("This is SIMULATED traffic: two weeks at an imaginary shop with three apps.")
    with staging.demo_workspace(load_settings()) as workspace:
        with waiting("Simulating"):
            simulation = simulate(datetime.now(UTC))
            staging.store_traffic(workspace, simulation)
        usual = staging.quiet_week(workspace, simulation)
        count = sum(len(each.traces) for each in usual.values())
        note(f"Fitting baselines to the quiet first week ({count:,} traces).")
        with progress("Fitting", count) as advance:
            for app, sample in usual.items():
                baselines.fit(workspace, app, sample, advance=advance)
        count = sum(map(len, (simulation.traces, *simulation.services.values())))
        note(f"Scoring and monitoring all {count:,} traces.")
        with progress("Scoring", count) as advance:
            run_once(workspace, advance)
        with waiting("Reviewing some cases, and writing the weekly reports"):
            staging.review_some(workspace, simulation)
            found = findings(workspace, simulation.story)
            reports = [staging.publish_report(workspace, app) for app in usual]
        if as_json:
            episodes = [finding.to_dict() for finding in found]
            print_json(
                {"simulated": True, "home": str(workspace.settings.home), "episodes": episodes}
            )
            return
        _print_story(workspace, found)
        out.print("The weekly reports:", *reports, sep="\n  ", soft_wrap=True)
        if serve and sys.stdout.isatty():
            from oodguard._server.dashboard.run import run_dashboard

            note("\nStarting the dashboard on the simulated data. Ctrl-C stops it.")
            run_dashboard(workspace)


def _print_story(workspace: Workspace, found: list[EpisodeResult]) -> None:
    story = table(
        "From", "What was simulated", "Flagged", "What oodguard said", title="\nThe second week"
    )
    for finding in found:
        summary = (
            finding.summary if finding.app == DEFAULT_APP else f"{finding.app}: {finding.summary}"
        )
        story.add_row(when(finding.onset), summary, finding.size, finding.said)
    out.print(story)
    for finding in found:
        if finding.example:
            print_assessment(finding.example.trace, finding.example.assessment)
    home = shlex.quote(str(workspace.settings.home))
    out.print(
        f"\nTo look around the simulated data:\n  export OODGUARD_HOME={home}\n"
        "  oodguard status; oodguard incident list; oodguard drift; oodguard baseline show\n"
        "  oodguard drill --app orders-agent\n"
        "  oodguard serve --only dashboard",
        soft_wrap=True,
    )
