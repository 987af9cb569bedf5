"""Feedback: the application's word on its own answers."""

from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, StrictBool, WithJsonSchema, model_validator

from oodguard._core.settings.access import Scope
from oodguard._review.scores import NO_ROOM
from oodguard._review.verdicts import record_entries
from oodguard._server.guarded import Caller, OpenWorkspace, guarded_router
from oodguard._server.refusals import documented
from oodguard._server.schemas import AppName, Id, Schema, Stored, Text, Time, one_given
from oodguard._trace.errors import InputError
from oodguard._trace.scores import LONGEST_NAME, MOST_SCORES, valid_scores
from oodguard._trace.verdicts import APPLICATION, feedback_in

router = guarded_router(Scope.FEEDBACK)

_FINDINGS = {"correct": "boolean", "in_scope": "boolean", "answer": "string", "note": "string"}
_FINDINGS["scores"] = "object"
# Twice the SDK's batch. They are stored in one transaction, which holds up other writers.
_MOST_VERDICTS = 1_000

Scores = Annotated[
    dict[str, float],
    BeforeValidator(valid_scores),
    WithJsonSchema(
        {
            "type": "object",
            "maxProperties": MOST_SCORES,
            "propertyNames": {"minLength": 1, "maxLength": LONGEST_NAME},
            "additionalProperties": {"type": ["number", "boolean", "string", "null"]},
        }
    ),
]


class GivenVerdict(Schema):
    """On one trace or on a whole session. It may arrive before them."""

    model_config = ConfigDict(
        json_schema_extra={
            "anyOf": one_given(**_FINDINGS),
            "oneOf": one_given(trace_id="string", session="string"),
            "examples": [{"trace_id": "t1", "correct": False, "answer": "391"}],
        }
    )

    trace_id: Id | None = None
    session: Id | None = None
    correct: StrictBool | None = None
    """Is the answer right?"""
    in_scope: StrictBool | None = None
    """Is the query one that the app should answer?"""
    answer: Text | None = None
    """What the answer should have been."""
    note: Text | None = None
    scores: Scores | None = None
    """What your own evaluations made of it, by name. A score is no verdict."""
    id: Id | None = None
    """Marks a retry. With none, saying again what you last said of the trace is a repeat."""
    time: Time | None = None
    """By default, now."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if (self.trace_id is None) == (self.session is None):
            raise ValueError("give either trace_id or session")
        if all(getattr(self, name) is None for name in _FINDINGS):
            raise ValueError(f"give at least one of {', '.join(_FINDINGS)}")
        return self


class Feedback(Schema):
    app: AppName | None = None
    """Needed only where apps share trace ids."""
    verdicts: Annotated[list[GivenVerdict], Field(max_length=_MOST_VERDICTS)]


@router.post("/v1/feedback", responses=documented(422))
def feedback(body: Feedback, workspace: OpenWorkspace, caller: Caller) -> Stored:
    """Store verdicts and scores of traces and sessions. A verdict's author is the token's name."""
    defaults: dict[str, Any] = {"time": datetime.now(UTC), "author": caller or APPLICATION}
    entries = [
        feedback_in(defaults | {"app": body.app} | given.model_dump(exclude_none=True))
        for given in body.verdicts
    ]
    counts = record_entries(workspace, entries)
    if counts.rejected:
        raise InputError(f"{NO_ROOM} All else was stored.")
    return Stored(added=counts.added, repeated=counts.repeated)
