"""The command that runs the controlled experiment."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated

import typer

from oodguard._cli.options import Json, open_workspace
from oodguard._cli.output import err, note, out, print_json, progress, table
from oodguard._trace.records import Advance

if TYPE_CHECKING:
    from oodguard._lab.results import LabResult

commands = typer.Typer()

_MEASURES = {
    "mmd": "MMD",
    "wasserstein": "Wasserstein",
    "kl": "KL",
    "tgc": "TGC",
    "flagged": "Share flagged",
}


@commands.command()
def lab(
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same run.")] = 0,
    cases: Annotated[
        int, typer.Option(min=20, max=5000, help="Problems for each kind of shift.")
    ] = 200,
    suite: Annotated[
        bool, typer.Option("--suite", help="Only print the problems, as JSON Lines for `audit`.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Train a tiny GPT, shift its task, length and format, and see what oodguard flags."""
    if suite:
        from oodguard._lab.suite import suite as rows

        for row in rows(cases, seed):
            print_json(row)
        return

    from oodguard._lab.gpt import load_torch

    load_torch()  # Before the embedding model is fetched for nothing.
    from oodguard._lab.experiment import run_lab

    with open_workspace() as workspace:
        result = run_lab(workspace, seed, cases, _stage)
    if as_json:
        print_json(result.to_dict())
    else:
        _print_conditions(result)
        _print_patch(result)
        _print_monitor(result)


def _stage(name: str, total: int) -> AbstractContextManager[Advance]:
    if not err.is_terminal:
        note(f"{name}…")
    return progress(name, total)


def _print_conditions(result: LabResult) -> None:
    from oodguard._lab.conditions import SOURCE

    title = (
        f"A GPT of {result.parameters:,} parameters, on {result.cases:,} problems of each kind "
        f"(seed {result.seed})"
    )
    rows = table("Shift", "Exact", "Paper", "Answer", "BLEU", "TGC", "Flagged", title=title)
    rows.collapse_padding = True
    for each in result.conditions:
        rows.add_row(
            each.name,
            f"{each.exact_match:.1%}",
            each.paper or "",
            f"{each.answer_match:.0%}",
            f"{each.bleu:.2f}",
            f"{each.tgc:g}",
            f"{each.flagged:.1%}",
        )
    out.print(rows)
    out.print(f"Exact: reasoning and answer both right. Paper: {SOURCE}.")
    out.print("Flagged: by oodguard, from a baseline of in-distribution prompts alone.")
    by_tgc = ", ".join(f"{share:.0%} at {tgc}" for tgc, share in result.exact_match_by_tgc.items())
    out.print(f"Exact by TGC (task generalization complexity): {by_tgc}.\n")


def _print_patch(result: LabResult) -> None:
    patch = result.patch
    title = f"Fine-tuned on {patch.examples} exported cases of the {patch.shift}"
    rows = table("Shift", "Exact before", "Exact after", title=title)
    for each in result.conditions:
        if each.name in patch.exact_match:
            rows.add_row(
                each.name, f"{each.exact_match:.1%}", f"{patch.exact_match[each.name]:.1%}"
            )
    out.print(rows)
    out.print("In the paper, a patch restores its own shift and no other.\n")


def _print_monitor(result: LabResult) -> None:
    flags = result.flags
    rows = table("Prompt", "Model failed", "Model right", title="Flags beside real failures")
    rows.add_row("flagged", f"{flags.flagged_wrong:,}", f"{flags.flagged_right:,}")
    rows.add_row("not flagged", f"{flags.passed_wrong:,}", f"{flags.passed_right:,}")
    out.print(rows)

    title = f"Tracking the error over {len(result.windows)} windows"
    rows = table("Measure", "Spearman correlation", title=title)
    for name, value in result.tracking.items():
        rows.add_row(_MEASURES[name], "none" if value is None else f"{value:.2f}")
    out.print(rows)
