"""Scoring one query, before the model is called."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi.responses import JSONResponse
from pydantic import Field

from oodguard._core.settings.access import Scope
from oodguard._scoring.assessing import assess
from oodguard._server.guarded import OpenWorkspace, guarded_router
from oodguard._server.refusals import documented
from oodguard._server.schemas import AppName, Schema, Text
from oodguard._trace.errors import InputError, UnavailableError
from oodguard._trace.payloads.request import read_request
from oodguard._trace.records import DEFAULT_APP, Assessment, Trace

router = guarded_router(Scope.CHECK)

_Chat = Annotated[list[dict[str, Any]], Field(min_length=1)]


class Prompt(Schema):
    app: AppName = DEFAULT_APP
    prompt: Annotated[Text | _Chat, Field(examples=["How do I reset my PIN?"])]
    """Text, or chat messages of which at least one is the user's."""
    system: Text | None = None

    def to_trace(self) -> Trace:
        if isinstance(self.prompt, str):
            return Trace(prompt=self.prompt, system=self.system)
        try:
            request = read_request(self.prompt)
        except ValueError as error:
            raise InputError(f"prompt: {error}") from None
        return Trace(prompt=request.prompt, system=self.system or request.system)


class Query(Prompt):
    reasoning: Text | None = None
    """With `answer`, to assess a call that has been made."""
    answer: Text | None = None
    id: Text | None = None
    """Given back in the assessment."""


@router.post("/v1/check", response_model=Assessment, responses=documented(409, 422))
def check(query: Query, workspace: OpenWorkspace) -> JSONResponse:
    """Assess a query against the app's active baseline. Nothing is stored."""
    trace = replace(query.to_trace(), id=query.id, reasoning=query.reasoning, answer=query.answer)
    try:
        [scored] = assess(workspace, query.app, [trace])
    except InputError as error:  # Such as the wrong model: the server's fault, not the caller's.
        raise UnavailableError(str(error)) from error
    return JSONResponse(scored.assessment.to_dict())
