"""Commands for the risk model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

from oodguard._cli.options import App, Json, Limit, logged, open_workspace
from oodguard._cli.output import one_line, out, print_json, progress, table, when
from oodguard._trace.records import DEFAULT_APP

if TYPE_CHECKING:
    from oodguard._review.risk import StoredModel
    from oodguard._review.risk_model.model import Predictor

group = typer.Typer(help="Learn the chance of a wrong answer from verdicts.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(group, name="risk")


@group.command()
@logged("risk.fit", "app")
def fit(app: App = DEFAULT_APP, as_json: Json = False) -> None:
    """Fit a new version to the stored verdicts.

    It starts from suspicion, and is used unless held-out verdicts speak against it.
    """
    from oodguard._review.risk import fit_risk
    from oodguard._scoring.assessing import score_pending

    with open_workspace() as workspace, progress("Learning risk") as advance:
        score_pending(workspace, app, advance)
        stored = fit_risk(workspace, app, advance)
    if as_json:
        print_json(stored.to_dict())
    else:
        _print_model(stored)


@group.command("list")
def list_versions(
    app: App = DEFAULT_APP,
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List the versions, newest first. The newest for the active baseline is in force."""
    from oodguard._review.risk import list_models

    with open_workspace() as workspace:
        models = list_models(workspace, app, limit)
    if as_json:
        print_json([stored.to_dict() for stored in models])
    elif models:
        rows = table("Version", "Fitted", "Baseline", "Verdicts", "AUROC", "Used for")
        for stored in models:
            predictors = _predictors(stored)
            rows.add_row(
                str(stored.version),
                when(stored.created_at),
                str(stored.baseline),
                f"{stored.model.prompt.verdicts:,}",
                _figure(stored.model.full.auroc),
                ", ".join(name for name, each in predictors.items() if each.used) or "nothing",
            )
        out.print(rows)
    else:
        out.print(f"App '{app}' has no risk model. Give verdicts, then run `oodguard risk fit`.")


def _print_model(stored: StoredModel) -> None:
    title = f"Risk model {stored.version} of app '{stored.app}', for baseline {stored.baseline}"
    columns = ("For", "Verdicts", "Wrong", "AUROC", "Suspicion", "Plain score", "Calibration error")
    rows = table(*columns, title=title)
    for name, each in _predictors(stored).items():
        areas = (each.auroc, each.suspicion_auroc, each.score_auroc)
        figures = map(_figure, (*areas, each.calibration_error))
        rows.add_row(name, f"{each.verdicts:,}", f"{each.wrong:,}", *figures)
    out.print(rows)
    for name, each in _predictors(stored).items():
        out.print(f"{'Used' if each.used else 'Risk stays null'} for {name}: {each.why}.")
    for note in stored.model.notes:
        out.print(one_line(note, 500))


def _predictors(stored: StoredModel) -> dict[str, Predictor]:
    return {"whole traces": stored.model.full, "prompts alone": stored.model.prompt}


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
