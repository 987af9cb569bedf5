"""A second opinion on one answer, for a guard that waits."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from oodguard._core.settings.access import Scope
from oodguard._evals.opinions.on_request import opinion_now
from oodguard._scoring.opinion import AnswerType
from oodguard._server.guarded import OpenWorkspace, guarded_router
from oodguard._server.refusals import documented
from oodguard._server.routes.check import Query
from oodguard._trace.errors import InputError, UnavailableError

router = guarded_router(Scope.CHECK, apart="opinions")


class Answered(Query):
    timeout: Annotated[float, Field(gt=0)] = 10
    """Seconds to wait for the target, and never more than its own `timeout_seconds`."""


@dataclass(frozen=True)
class Finding:
    """Without the target's words, so that a token for checks cannot put the model to other use."""

    disagrees: bool
    disagreement: float | None
    """From 0 to 1. Null where there is no opinion, and `problem` then says why."""
    compared_as: AnswerType | None
    problem: str | None


@router.post("/v1/second-opinion", responses=documented(409, 422))
def second_opinion(call: Answered, workspace: OpenWorkspace) -> Finding:
    """Ask the app's target the same request, and compare the answers. No text is stored."""
    trace = call.to_trace()
    try:
        found = opinion_now(workspace, call.app, trace, call.timeout)
    except InputError as error:  # Such as an unknown target: the server's fault.
        raise UnavailableError(str(error)) from error
    return Finding(found.disagrees, found.disagreement, found.compared_as, found.problem)
