"""Scoring one query, before the model is called."""

from typing import Annotated, Any

from fastapi.responses import JSONResponse
from pydantic import Field

from oodguard._core.settings.access import Scope
from oodguard._scoring.assessing import assess
from oodguard._server.guarded import OpenWorkspace, guarded_router
from oodguard._server.refusals import documented
from oodguard._server.schemas import AppName, Schema, Text
from oodguard._trace.errors import InputError, UnavailableError
from oodguard._trace.payloads.passages import read_passages
from oodguard._trace.payloads.request import Request, read_history, read_request
from oodguard._trace.payloads.tools import calls_in, read_tools
from oodguard._trace.records import DEFAULT_APP, MOST_ITEMS, Assessment, Trace, past_limit

router = guarded_router(Scope.CHECK)

_Chat = Annotated[list[dict[str, Any]], Field(min_length=1)]
_List = Annotated[list[Any], Field(max_length=MOST_ITEMS)]


class Prompt(Schema):
    app: AppName = DEFAULT_APP
    prompt: Annotated[Text | _Chat, Field(examples=["How do I reset my PIN?"])]
    """Text, or chat messages of which at least one is the user's."""
    system: Text | None = None

    def request(self) -> Request:
        try:
            request = (
                Request(self.prompt) if isinstance(self.prompt, str) else read_request(self.prompt)
            )
        except ValueError as error:
            raise InputError(f"prompt: {error}") from None
        return request._replace(system=self.system or request.system)

    def to_trace(self) -> Trace:
        request = self.request()
        return Trace(prompt=request.prompt, system=request.system)


class Query(Prompt):
    reasoning: Text | None = None
    """With `answer`, to assess a call that has been made."""
    answer: Text | None = None
    id: Text | None = None
    """Given back in the assessment."""
    history: _List | None = None
    """The earlier messages, in any provider's spelling, where `prompt` is text."""
    tools: _List | None = None
    """The definitions of those on offer."""
    passages: _List | None = None
    """What was retrieved, as texts or documents."""
    tool_calls: _List | None = None
    """Those of the reply, each with a `name` and its `arguments`."""

    def to_trace(self) -> Trace:
        request = self.request()
        calls = calls_in({"tool_calls": self.tool_calls})
        trace = Trace(
            id=self.id,
            prompt=request.prompt,
            system=request.system,
            reasoning=self.reasoning,
            answer=self.answer,
            history=request.history or read_history(self.history),
            tools=read_tools(self.tools),
            passages=read_passages(self.passages) or request.passages,
            tool_calls=tuple({"name": c["name"], "arguments": c["arguments"]} for c in calls),
        )
        if problem := past_limit(trace):
            raise InputError(problem)
        return trace


@router.post("/v1/check", response_model=Assessment, responses=documented(409, 422))
def check(query: Query, workspace: OpenWorkspace) -> JSONResponse:
    """Assess a query against the app's active baseline. Nothing is stored."""
    trace = query.to_trace()
    try:
        [scored] = assess(workspace, query.app, [trace])
    except InputError as error:  # Such as the wrong model: the server's fault, not the caller's.
        raise UnavailableError(str(error)) from error
    return JSONResponse(scored.assessment.to_dict())
