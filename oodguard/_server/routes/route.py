"""Choosing a mode or a persona, before the model is called."""

from typing import Annotated

from pydantic import ConfigDict, Field

from oodguard._core.settings.access import Scope
from oodguard._sdk.choice import MOST_CHOICES, Menu, Why
from oodguard._server.guarded import OpenWorkspace, guarded_router
from oodguard._server.refusals import documented
from oodguard._server.routes.check import Prompt
from oodguard._server.schemas import Schema, Text, one_given
from oodguard._trace.errors import InputError, UnavailableError
from oodguard._tuning.routing.choosing import choose

router = guarded_router(Scope.CHECK)

_Names = Annotated[list[Text], Field(max_length=MOST_CHOICES)]


class RouteQuery(Prompt):
    model_config = ConfigDict(
        json_schema_extra={"oneOf": one_given(modes="array", personas="array")}
    )

    modes: Annotated[_Names | None, Field(examples=[["cot", "direct"]])] = None
    """Give this or `personas`. The first is the default."""
    personas: Annotated[_Names | None, Field(examples=[None])] = None
    safe: Text | None = None
    """The choice for a flagged prompt. By default, the first."""
    token_price: Annotated[float, Field(strict=True, ge=0, le=1)] = 0.0
    """The share of a right answer that one output token is worth."""


class Routed(Schema):
    choice: str
    probability: float
    """The chance that this prompt had of getting this choice."""
    reason: Why


@router.post("/v1/route", responses=documented(422))
def route(query: RouteQuery, workspace: OpenWorkspace) -> Routed:
    """Pick one of the listed modes or personas. Nothing is stored: the call's trace records it."""
    menu = Menu.of(query.modes, query.personas, query.safe, query.token_price)
    trace = query.to_trace()
    try:
        choice = choose(workspace, query.app, trace, menu)
    except InputError as error:  # Such as the wrong model: the server's fault, not the caller's.
        raise UnavailableError(str(error)) from error
    return Routed(choice=str(choice), probability=choice.probability, reason=choice.reason)
