"""What the commands that call a model share."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from oodguard._cli.output import note, out, print_json, printable
from oodguard._trace.errors import UnavailableError

if TYPE_CHECKING:
    from oodguard._core.workspace import Workspace
    from oodguard._evals.targets.cost import Cost
    from oodguard._evals.targets.opening import NamedTarget
    from oodguard._evals.targets.runner import Runner

target_option = partial(typer.Option, rich_help_panel="Target: the model to ask")

_TARGET = (
    "A name from the settings' targets, the URL of an OpenAI-compatible server, "
    "openai:MODEL, responses:MODEL, anthropic:MODEL, module:function, or lab for the model that "
    "the lab trained."
)

Target = Annotated[str | None, target_option("--target", metavar="TARGET", help=_TARGET)]
Model = Annotated[
    str | None, target_option("--model", metavar="MODEL", help="The model to ask the target for.")
]
KeyEnv = Annotated[
    str | None, target_option(metavar="NAME", help="The environment variable with the API key.")
]
MaxTokens = Annotated[int | None, target_option(min=1, help="The most tokens in a reply.")]
Temperature = Annotated[
    float | None, target_option(min=0, max=2, help="For sampling. By default, the server's.")
]
Fresh = Annotated[bool, target_option("--fresh", help="Ask again where a reply is cached.")]
DryRun = Annotated[bool, target_option("--dry-run", help="Print the cost, and send nothing.")]


def say_why_it_stopped(runner: Runner, problems: Counter[str], *, of_use: bool) -> None:
    """Ends a command's summary. Raises if the target cannot be used, but not for a spent cap."""
    for problem, count in problems.most_common(5):
        note(f"Not counted ({count:,}): {problem}")
    if runner.halted and runner.halted.code == "capped":
        note("Stopped at the daily cap. Raise it or wait a day, then run this again to go on.")
    elif runner.halted:
        raise UnavailableError(
            f"Stopped, because {runner.shown_name} cannot be used: {runner.halted.message}. "
            "The replies so far are kept: mend that and run this again to go on."
        )
    elif not of_use:
        raise UnavailableError(
            f"{runner.shown_name} gave no answer that could be compared; see above."
        )


def print_cost(workspace: Workspace, target: NamedTarget, cost: Cost, *, as_json: bool) -> None:
    """The result of --dry-run."""
    from oodguard._evals.targets.opening import left_today

    left, price = left_today(workspace, target), cost.most_price(target.settings)
    if as_json:
        print_json(
            {
                "target": target.shown_name,
                "calls": cost.calls,
                "cached": cost.cached,
                "input_tokens": cost.input_tokens,
                "max_output_tokens": cost.most_output_tokens,
                "max_price": price,
                "left_today": asdict(left),
            }
        )
        return
    lines = [
        f"Would send {cost.calls:,} calls to {target.shown_name}"
        + (f"; {cost.cached:,} more are cached." if cost.cached else "."),
        f"About {cost.input_tokens:,} tokens in, and at most {cost.most_output_tokens:,} out"
        + ("." if price is None else f": up to about {price:,.2f} at the target's prices."),
        f"Today's cap has {left.calls:,} calls and {left.tokens:,} tokens left.",
    ]
    if cost.calls > left.calls or cost.input_tokens > left.tokens:
        lines.append("That is too little: the run would stop at the cap.")
    out.print(printable("\n".join(lines)), soft_wrap=True)
