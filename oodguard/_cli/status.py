"""The command that shows each app's state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import typer
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from oodguard._cli.options import AnyApp, Json
from oodguard._cli.output import one_line, out, print_json, when
from oodguard._core.formatting import counted, number
from oodguard._trace.errors import InputError

if TYPE_CHECKING:
    from oodguard._admin.status import AppStatus, Status

commands = typer.Typer()


@commands.command("status")
def show_status(app: AnyApp = None, as_json: Json = False) -> None:
    """Show each app's baseline, traffic, backlog and open incidents."""
    from oodguard._admin.status import status
    from oodguard._core.settings.settings import database_alone, load_settings
    from oodguard._wiring import workspace_for

    try:
        settings, fault = load_settings(), None
    except InputError as error:  # What is running goes on, and whoever is on call needs to see it.
        if (alone := database_alone()) is None:
            raise
        settings, fault = alone, error
    with workspace_for(settings) as workspace:
        found = status(workspace, app)
    if as_json:
        print_json(_describe(found))
    else:
        _print_status(found)
    if fault:
        raise fault


def _print_status(found: Status) -> None:
    if not found.apps:
        out.print(
            "Nothing is stored yet. Start with `oodguard baseline fit FILE` or `oodguard demo`."
        )
    for app in found.apps:
        lines = Table.grid(padding=(0, 2))
        lines.add_column(style="dim", no_wrap=True)
        for label, text in _lines(app):
            lines.add_row(label, text)
        out.print(
            Text.assemble((app.app, "bold"), f": {app.state}"),
            Padding(lines, (0, 0, 1, 2), expand=False),
        )
    advice = "" if found.worker_running else " Start it with `oodguard serve`."
    out.print(f"Worker last seen: {when(found.worker_seen)}.{advice}", soft_wrap=True)
    out.print(f"Database: {found.database}", soft_wrap=True)
    for problem in found.problems:
        out.print(f"Problem: {one_line(problem, 500)}", style="red", soft_wrap=True)


def _lines(app: AppStatus) -> Iterator[tuple[str, str]]:
    from oodguard._ingest.drops import EXPIRED, UNREAD, is_lost

    for incident in app.incidents:
        heading = f"{incident.severity.upper()} {incident.id}"
        yield heading, f"{incident.title}, since {when(incident.onset)}: {incident.evidence.size}"
    if info := app.baseline:
        promise = f"flags at most {info.flag_rate:.1%} of usual traffic"
        yield "Baseline", f"{info.version}, of {info.size:,} traces; {promise}"
    yield "Last 24 h", _traffic(app.last_day)
    yield "In all", _traffic(app.ever)
    yield "Last trace", when(app.last_received)
    if app.baseline and app.scored_share is not None:
        share = f"{number(app.scored_share, 'share')} of the latest live traces"
        is_sample = app.backlog.deferred and app.scored_share < 1
        yield "Scored", share + (", as a random sample of sessions" if is_sample else "")
    if app.backlog.waiting:
        waiting = f"{app.backlog.waiting:,} to be scored, since {when(app.backlog.oldest)}"
        if app.baseline and (behind := app.backlog.deferred + app.backlog.backfill):
            waiting += f"; live traffic goes ahead of {behind:,} of them"
        yield "Waiting", waiting
    if app.backlog.set_aside:
        yield (
            "Set aside",
            f"{app.backlog.set_aside:,}; `oodguard worker --once --retry` tries again",
        )
        yield from (("", one_line(f"{trace}: {reason}", 200)) for trace, reason in app.set_aside)
    for reason, count in app.dropped.items():
        label = "Dropped" if is_lost(reason) else "Unread" if reason == UNREAD else "Unchecked"
        by = "retention" if reason == EXPIRED else "the SDK"
        yield label, f"{counted(count, 'call')}, by {by}: {one_line(reason)}"


def _traffic(counts: Counter[str]) -> str:
    said = f"{counts['received']:,} traces"
    if scored := counts["scored"]:
        if scored < counts["received"]:
            said += f", {scored:,} scored"
        said += f", {counts['flagged']:,} flagged ({counts['flagged'] / scored:.1%})"
        said += f", {counts['failed_check']:,} failed a check"
    return said


def _describe(found: Status) -> dict[str, Any]:
    return {
        "database": found.database,
        "worker_seen": found.worker_seen,
        "worker_running": found.worker_running,
        "problems": found.problems,
        "blind_spots": [asdict(spot) for spot in found.blind_spots],
        "apps": [
            {
                "app": app.app,
                "state": app.state,
                "baseline": app.baseline and app.baseline.version,
                "provisional": app.baseline and app.baseline.provisional,
                "incidents": [incident.id for incident in app.incidents],
                **_counts(app.ever),
                "last_day": _counts(app.last_day),
                "last_received": app.last_received,
                "waiting": app.backlog.waiting,
                "deferred": app.backlog.deferred,
                "scored_share": app.scored_share,
                "set_aside": app.backlog.set_aside,
                "dropped": app.dropped,
            }
            for app in found.apps
        ],
    }


def _counts(counts: Counter[str]) -> dict[str, int]:
    return {"traces": counts["received"], "scored": counts["scored"], "flagged": counts["flagged"]}
