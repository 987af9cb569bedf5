"""Commands for the review queue."""

from __future__ import annotations

import getpass
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from oodguard._cli.options import AnyApp, App, Json, Limit, Since, Until, logged, open_workspace
from oodguard._cli.output import note, one_line, out, print_json
from oodguard._cli.review_output import print_case, print_estimates, print_items, print_outcome
from oodguard._review.rules.filters import Filter
from oodguard._trace.records import DEFAULT_APP, Period

if TYPE_CHECKING:
    from oodguard._core.workspace import Workspace
    from oodguard._review.reviewing import ReviewCase

group = typer.Typer(
    help="Judge the riskiest traces and a blind sample, and see the error rate.",
    no_args_is_help=True,
)
commands = typer.Typer()
commands.add_typer(group, name="review")


def _login() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        raise typer.BadParameter("say who you are with --as NAME") from None


_ITEM = typer.Argument(help="The item's number, as `review list` shows it.")
Item = Annotated[int, _ITEM]
AnyItem = Annotated[int | None, _ITEM]
Reviewer = Annotated[
    str,
    typer.Option(
        "--as",
        envvar="OODGUARD_REVIEWER",
        default_factory=_login,
        show_default="your login",
        help="The reviewer's name.",
    ),
]
Topic = Annotated[str | None, typer.Option(help="Only this topic: its number or a keyword.")]
Tag = Annotated[str | None, typer.Option(metavar="NAME[=VALUE]", help="Only traces with this tag.")]
Assignee = Annotated[str | None, typer.Option(help="Only items assigned to this reviewer.")]

_EMPTY = (
    "Nothing waits for you. Items join the queue as traces with no verdict are scored, "
    "within review.daily_budget."
)
_KEYS = "[r]ight, [w]rong, [s]kip, [u]ndo the last, [q]uit"


@group.command()
@logged("review.start", "reviewer", "app", first=True)
def start(reviewer: Reviewer, app: AnyApp = None, topic: Topic = None, tag: Tag = None) -> None:
    """Go through the queue in the terminal, one key for each verdict."""
    from oodguard._review.reviewing import next_item, release
    from oodguard._review.selection import fill_queues

    with open_workspace() as workspace:
        fill_queues(workspace)
        try:
            while case := next_item(workspace, reviewer, Filter(app=app, topic=topic, tag=tag)):
                print_case(case)
                if not _ask(workspace, case, reviewer):
                    return
        finally:
            release(workspace, reviewer)
    out.print(_EMPTY)


def _ask(workspace: Workspace, case: ReviewCase, reviewer: str) -> bool:
    """Asks what to do with the item, and does it. Returns False if the reviewer quits."""
    from oodguard._review.reviewing import give_verdict, skip, undo
    from oodguard._trace.errors import ConflictError, NotFoundError

    while (choice := str(typer.prompt(_KEYS)).strip().lower()[:1]) not in tuple("rwsuq"):
        note("Type r, w, s, u or q, and press Enter.")
    try:
        if choice == "s":
            skip(workspace, case.item.key, reviewer)
        elif choice == "u":
            undo(workspace, reviewer)
        elif choice != "q":
            right = choice == "r"
            in_scope = typer.confirm("Is the query in scope?", default=True)
            answer = "" if right else typer.prompt("Right answer", "", show_default=False)
            key = case.item.key
            print_outcome(
                give_verdict(
                    workspace, key, reviewer, correct=right, in_scope=in_scope, answer=answer
                )
            )
    except (ConflictError, NotFoundError) as error:
        note(str(error))
    return choice != "q"


@group.command("list")
def list_items(
    app: AnyApp = None,
    topic: Topic = None,
    tag: Tag = None,
    assignee: Assignee = None,
    reviewed: Annotated[
        bool, typer.Option("--reviewed", help="List reviewed items instead.")
    ] = False,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """List the open items in the order in which they are served."""
    from oodguard._review import reviewing
    from oodguard._review.json_output import QueueItem
    from oodguard._review.selection import fill_queues

    chosen = Filter(app=app, topic=topic, tag=tag, assignee=assignee)
    with open_workspace() as workspace:
        fill_queues(workspace)
        items = reviewing.list_items(workspace, chosen, reviewed=reviewed, limit=limit)
    if as_json:
        print_json([asdict(QueueItem.of(item)) for item in items])
    elif items:
        print_items(items)
    else:
        out.print("No reviewed item matches." if reviewed else _EMPTY)


@group.command("next")
def take_next(
    reviewer: Reviewer,
    app: AnyApp = None,
    topic: Topic = None,
    tag: Tag = None,
    as_json: Json = False,
) -> None:
    """Show the next item, and hold it for you."""
    from oodguard._review.json_output import ItemToReview
    from oodguard._review.reviewing import next_item
    from oodguard._review.selection import fill_queues

    with open_workspace() as workspace:
        fill_queues(workspace)
        case = next_item(workspace, reviewer, Filter(app=app, topic=topic, tag=tag))
    if as_json:
        print_json(case and asdict(ItemToReview.of_case(case)))
    elif case:
        print_case(case)
        out.print(f"Judge it with `oodguard review verdict {case.item.key} --right` or `--wrong`.")
    else:
        out.print(_EMPTY)


@group.command()
@logged("review.verdict", "item", "reviewer", "overrule")
def verdict(
    reviewer: Reviewer,
    item: AnyItem = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Judge this session, queued or not.")
    ] = None,
    app: AnyApp = None,
    call_only: Annotated[
        bool, typer.Option("--call-only", help="Judge the call that is shown, not its session.")
    ] = False,
    correct: Annotated[
        bool | None, typer.Option("--right/--wrong", help="Is the answer right?")
    ] = None,
    in_scope: Annotated[
        bool | None,
        typer.Option("--in-scope/--out-of-scope", help="Should the app answer this query?"),
    ] = None,
    answer: Annotated[str | None, typer.Option(help="What the answer should be.")] = None,
    reasoning: Annotated[str | None, typer.Option(help="What the reasoning should be.")] = None,
    remark: Annotated[
        str | None, typer.Option("--note", help="A note for other reviewers.")
    ] = None,
    overrule: Annotated[
        bool, typer.Option("--overrule", help="Replace another reviewer's verdict.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Judge an item, or a session."""
    from oodguard._review.reviewing import give_verdict, last_call

    if (item is None) == (session is None):
        raise typer.BadParameter("give either an item's number or --session ID")
    with open_workspace() as workspace:
        outcome = give_verdict(
            workspace,
            last_call(workspace, session or "", app) if item is None else item,
            reviewer,
            correct=correct,
            in_scope=in_scope,
            answer=answer,
            reasoning=reasoning,
            note=remark,
            overrule=overrule,
            whole_session=False if call_only else item is None or None,
        )
    print_outcome(outcome, as_json=as_json)


@group.command()
@logged("review.undo", "item", "reviewer")
def undo(
    reviewer: Reviewer,
    item: Annotated[
        int | None, typer.Argument(help="The item. By default, the last that you judged.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Take back your last verdict. It stays in the history."""
    from oodguard._review import reviewing

    with open_workspace() as workspace:
        print_outcome(reviewing.undo(workspace, reviewer, item), as_json=as_json)


@group.command()
@logged("review.skip", "item", "reviewer")
def skip(item: Item, reviewer: Reviewer) -> None:
    """Leave an item to the other reviewers."""
    from oodguard._review import reviewing

    with open_workspace() as workspace:
        reviewing.skip(workspace, item, reviewer)
    note(f"Item {item} is left to the others.")


@group.command()
@logged("review.assign", "app", "to")
def assign(
    items: Annotated[
        list[int] | None,
        typer.Argument(help="Items by number. By default, all open items that match."),
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="NAME", help="The reviewer to assign them to.")
    ] = None,
    nobody: Annotated[bool, typer.Option("--nobody", help="Unassign the items.")] = False,
    app: AnyApp = None,
    topic: Topic = None,
    tag: Tag = None,
    assignee: Assignee = None,
    as_json: Json = False,
) -> None:
    """Hand open items to someone who knows the field. For future items, set review.assign."""
    from oodguard._review import reviewing

    if (to is None) != nobody:
        raise typer.BadParameter("give either --to NAME or --nobody")
    chosen = Filter(app=app, topic=topic, tag=tag, assignee=assignee)
    with open_workspace() as workspace:
        count = reviewing.assign(workspace, to, chosen, items or ())
    if as_json:
        print_json({"assigned": count})
    else:
        out.print(f"Items assigned to {one_line(to or 'nobody')}: {count:,}.")


@group.command()
def history(
    item: AnyItem = None,
    trace: Annotated[
        str | None, typer.Option(metavar="ID", help="Show this trace, queued or not.")
    ] = None,
    app: AnyApp = None,
    as_json: Json = False,
) -> None:
    """Show every verdict on an item, which one holds, and its scores."""
    from oodguard._review import reviewing

    if (item is None) == (trace is None):
        raise typer.BadParameter("give either an item's number or --trace ID")
    with open_workspace() as workspace:
        key = reviewing.key_of(workspace, trace or "", app) if item is None else item
        print_outcome(reviewing.history(workspace, key), as_json=as_json, with_history=True)


@group.command()
def estimates(
    app: App = DEFAULT_APP, since: Since = None, until: Until = None, as_json: Json = False
) -> None:
    """Estimate the error rate, and say whether the flags find wrong answers."""
    from oodguard._review.estimates import error_rates, queue_state
    from oodguard._review.json_output import ErrorRates

    period = Period(since, until)
    with open_workspace() as workspace:
        rates, state = error_rates(workspace, app, period), queue_state(workspace, app, period)
    if as_json:
        print_json(asdict(ErrorRates.of(rates, state)))
    else:
        print_estimates(rates, state)
