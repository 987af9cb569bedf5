"""Commands that keep running: `serve` and `worker`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oodguard._cli.options import Json, open_workspace
from oodguard._cli.output import note, out, print_json, progress

if TYPE_CHECKING:
    from oodguard._core.workspace import Workspace
    from oodguard._server.reloading import Reloader

commands = typer.Typer()


class PartName(StrEnum):
    api = "api"
    worker = "worker"
    dashboard = "dashboard"


@commands.command()
def serve(
    host: Annotated[
        str | None, typer.Option(help="The address to listen on. By default, server.host.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="The API's port. The dashboard takes the next.")
    ] = None,
    only: Annotated[
        list[PartName] | None, typer.Option(help="Run just this part. Can be repeated.")
    ] = None,
) -> None:
    """Run the API, the worker and the dashboard, and restart any that dies."""
    names = only or list(PartName)
    with _reloading("serve", names, server={"host": host, "port": port}) as (workspace, reloader):
        _run_parts(workspace, reloader, names)


@commands.command()
def worker(
    once: Annotated[bool, typer.Option("--once", help="Do what is waiting, then exit.")] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="First queue the traces that were set aside.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run the worker alone: drain the spool, read the connectors, score, monitor and alert."""
    from oodguard._scoring.assessing import retry_set_aside
    from oodguard._server.worker.loop import run_once

    if retry:
        with open_workspace() as workspace:
            note(f"Queued {retry_set_aside(workspace):,} traces again.")
    if not once:
        with _reloading("worker", [PartName.worker]) as (workspace, _):
            _run_worker(workspace)
        return
    with open_workspace() as workspace, progress("Working") as advance:
        done = run_once(workspace, advance)
    if as_json:
        print_json({"spooled": done["spool"], "scored": done["scoring"]})
    else:
        out.print(f"Took {done['spool']:,} from the spool and scored {done['scoring']:,} traces.")


@contextmanager
def _reloading(
    command: str, names: list[PartName], **flags: Any
) -> Iterator[tuple[Workspace, Reloader]]:
    from oodguard._core.settings.reloading import InForce
    from oodguard._ingest.ingest import check_connectors
    from oodguard._server.reloading import Reloader
    from oodguard._wiring import workspace_for

    in_force = InForce.at_start(**flags)
    # A host that runs no worker need not have the sources installed.
    check = check_connectors if PartName.worker in names else None
    with workspace_for(in_force.settings) as workspace:
        reloader = Reloader(workspace, in_force, command, check=check)
        with reloader.following():
            yield workspace, reloader


def _run_parts(workspace: Workspace, reloader: Reloader, names: list[PartName]) -> None:
    from oodguard._admin.logins import check_login
    from oodguard._admin.tokens import check_exposure
    from oodguard._server.worker.supervisor import stop_on_signal, supervise

    parts = {
        PartName.api: _run_api,
        PartName.worker: _run_worker,
        PartName.dashboard: _run_dashboard,
    }
    if PartName.api in names:
        check_exposure(workspace)
    if PartName.dashboard in names:
        check_login(workspace)
    note(f"oodguard is starting on {workspace.database.location}. Ctrl-C stops it.")
    supervise(reloader, {name: parts[name] for name in names}, stop_on_signal())


def _run_api(workspace: Workspace) -> None:
    from oodguard._server.run import run_api

    run_api(workspace)


def _run_dashboard(workspace: Workspace) -> None:
    from oodguard._server.dashboard.run import run_dashboard

    run_dashboard(workspace)


def _run_worker(workspace: Workspace) -> None:
    from oodguard._server.worker.loop import run_until
    from oodguard._server.worker.supervisor import stop_on_signal

    run_until(workspace, stop_on_signal())
