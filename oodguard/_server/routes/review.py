"""The review queue, for teams that judge traces in a tool of their own."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query
from pydantic import Field, StrictBool, StrictInt

from oodguard._admin.activity import log_action
from oodguard._core.settings.access import Scope
from oodguard._review import reviewing
from oodguard._review.estimates import error_rates, queue_state
from oodguard._review.json_output import ErrorRates, ItemHistory, ItemToReview, QueueItem
from oodguard._review.rules.filters import Filter
from oodguard._server.guarded import Caller, OpenWorkspace, guarded_router
from oodguard._server.refusals import documented
from oodguard._server.schemas import AppName, Schema, Text, Time
from oodguard._trace.errors import InputError
from oodguard._trace.records import DEFAULT_APP, Period

router = guarded_router(Scope.REVIEW)

# Twenty days of the default budget, in one reply or one transaction.
_MOST_ITEMS = 1_000

Name = Annotated[
    Text, Field(json_schema_extra={"minLength": 1, "maxLength": reviewing.LONGEST_NAME})
]


class ItemFilter(Schema):
    app: AppName | None = None
    topic: StrictInt | Text | None = None
    """A topic's number, or one of its keywords."""
    tag: Text | None = None
    """`name=value`, or a name alone."""
    assignee: Text | None = None

    def filter(self) -> Filter:
        return Filter(app=self.app, topic=self.topic, tag=self.tag, assignee=self.assignee)


class ReviewerRequest(Schema):
    reviewer: Name | None = None
    """By default the token's name. A tool that serves several people names each."""

    def author(self, caller: str | None) -> str:
        if (name := caller if self.reviewer is None else self.reviewer) is not None:
            return name
        raise InputError("Name the reviewer, or send a token.")


class Listing(ItemFilter):
    reviewed: bool = False
    limit: Annotated[int, Field(ge=1, le=_MOST_ITEMS)] = 100


class NextRequest(ItemFilter, ReviewerRequest):
    pass


class ItemRequest(ReviewerRequest):
    item: StrictInt
    """The item's number."""


class NewVerdict(ItemRequest):
    correct: StrictBool | None = None
    in_scope: StrictBool | None = None
    answer: Text | None = None
    """What the answer should have been."""
    reasoning: Text | None = None
    """What the reasoning should have been."""
    note: Text | None = None
    overrule: StrictBool = False
    """Replace another reviewer's verdict."""
    whole_session: StrictBool | None = None
    """False judges this call alone. By default an item is judged with all of its session."""


class Assignment(ItemFilter):
    to: Name | None
    """The reviewer. Null unassigns the items."""
    items: Annotated[list[StrictInt], Field(min_length=1, max_length=_MOST_ITEMS)] | None = None
    """By default, all open items that match."""


@dataclass(frozen=True, slots=True)
class Assigned:
    assigned: int


@router.get("/v1/review/items", responses=documented(422))
def list_items(query: Annotated[Listing, Query()], workspace: OpenWorkspace) -> list[QueueItem]:
    """List the open items in the order in which they are served, or the reviewed ones."""
    items = reviewing.list_items(
        workspace, query.filter(), reviewed=query.reviewed, limit=query.limit
    )
    return [QueueItem.of(item) for item in items]


@router.post("/v1/review/next", responses=documented(422))
def next_item(body: NextRequest, workspace: OpenWorkspace, caller: Caller) -> ItemToReview | None:
    """Lease the next item, or get null. Asking again gives the same one and renews its lease."""
    case = reviewing.next_item(workspace, body.author(caller), body.filter())
    return ItemToReview.of_case(case) if case else None


@router.post("/v1/review/verdict", responses=documented(404, 409, 422))
def give_verdict(body: NewVerdict, workspace: OpenWorkspace, caller: Caller) -> ItemHistory:
    """Judge an item. 409 if another reviewer holds it or has judged it."""
    said = body.model_dump(exclude={"item", "reviewer"})
    outcome = reviewing.give_verdict(workspace, body.item, body.author(caller), **said)
    log_action(workspace, "api", caller, "review.verdict", item=body.item, reviewer=body.reviewer)
    return ItemHistory.of(outcome)


@router.post("/v1/review/undo", responses=documented(404, 409, 422))
def undo_verdict(body: ItemRequest, workspace: OpenWorkspace, caller: Caller) -> ItemHistory:
    """Take back the reviewer's last verdict on an item."""
    outcome = reviewing.undo(workspace, body.author(caller), body.item)
    log_action(workspace, "api", caller, "review.undo", item=body.item, reviewer=body.reviewer)
    return ItemHistory.of(outcome)


@router.post("/v1/review/skip", responses=documented(404, 409, 422), status_code=204)
def skip_item(body: ItemRequest, workspace: OpenWorkspace, caller: Caller) -> None:
    """Leave an item to the other reviewers."""
    reviewing.skip(workspace, body.item, body.author(caller))
    log_action(workspace, "api", caller, "review.skip", item=body.item, reviewer=body.reviewer)


@router.post("/v1/review/assign", responses=documented(404, 422))
def assign_items(body: Assignment, workspace: OpenWorkspace, caller: Caller) -> Assigned:
    """Hand open items to a reviewer."""
    count = reviewing.assign(workspace, body.to, body.filter(), body.items or ())
    log_action(workspace, "api", caller, "review.assign", app=body.app, to=body.to)
    return Assigned(count)


@router.get("/v1/review/history", responses=documented(404, 422))
def verdict_history(
    workspace: OpenWorkspace,
    item: int | None = None,
    trace_id: Text | None = None,
    app: AppName | None = None,
) -> ItemHistory:
    """Show the verdicts and scores of an item, or of any trace by its id."""
    if (item is None) == (trace_id is None):
        raise InputError("Give either item or trace_id.")
    key = reviewing.key_of(workspace, trace_id or "", app) if item is None else item
    return ItemHistory.of(reviewing.history(workspace, key))


@router.get("/v1/review/estimates", responses=documented(422))
def estimates(
    workspace: OpenWorkspace,
    app: AppName = DEFAULT_APP,
    since: Time | None = None,
    until: Time | None = None,
) -> ErrorRates:
    """Estimate the error rate of all, flagged and unflagged traces."""
    period = Period(since, until)
    return ErrorRates.of(error_rates(workspace, app, period), queue_state(workspace, app, period))
