"""What the commands that call a model share."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from oodguard._cli.output import out, print_json, printable

if TYPE_CHECKING:
    from oodguard._targets.cost import Cost
    from oodguard._usecases.targets import NamedTarget
    from oodguard._usecases.workspace import Workspace

_TARGET = (
    "A name from the settings' targets, the URL of an OpenAI-compatible server, "
    "openai:MODEL, anthropic:MODEL or module:function."
)

Target = Annotated[str | None, typer.Option("--target", help=_TARGET)]
Model = Annotated[str | None, typer.Option("--model", help="The model to ask the target for.")]
KeyEnv = Annotated[
    str | None, typer.Option(metavar="NAME", help="The variable that holds the target's key.")
]
MaxTokens = Annotated[int | None, typer.Option(min=1, help="The longest reply.")]
Temperature = Annotated[float | None, typer.Option(min=0, max=2, help="By default, the server's.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Ask again where a reply is cached.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the cost, and send nothing.")]


def print_cost(workspace: Workspace, target: NamedTarget, cost: Cost, *, as_json: bool) -> None:
    from oodguard._usecases.targets import left_today

    left, price = left_today(workspace, target), cost.most_price(target.settings)
    if as_json:
        totals = asdict(cost) | {"most_price": price, "left_today": asdict(left)}
        print_json({"target": target.name} | totals)
        return
    lines = [
        f"Would send {cost.calls:,} calls to {target.name}"
        + (f"; {cost.cached:,} more are cached." if cost.cached else "."),
        f"About {cost.input_tokens:,} tokens in, and at most {cost.most_output_tokens:,} out"
        + ("." if price is None else f": up to about {price:,.2f} at the target's prices."),
        f"Today's cap has {left.calls:,} calls and {left.tokens:,} tokens left.",
    ]
    if cost.calls > left.calls or cost.input_tokens > left.tokens:
        lines.append("That is too little: the run would stop at the cap.")
    out.print(printable("\n".join(lines)), soft_wrap=True)
