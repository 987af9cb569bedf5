"""The model calls in what a watched function gave, where that is an agent framework's run."""

from collections.abc import Iterable
from typing import Any

from oodguard._sdk.safety import shielded
from oodguard._trace.memo import Recent
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.frameworks.readers import chunk_reader_of, reader_of
from oodguard._trace.payloads.frameworks.steps import Reader, Step
from oodguard._trace.payloads.request import Request
from oodguard._trace.payloads.tuples import MOST_MEMBERS

_shown = Recent[bool]()
"""The calls of runs that have paused. A resumed run's result has them again."""


def runs_in(result: Any) -> Iterable[object]:
    """Itself, a member such as the first of `result, 200`, or each that was gathered."""
    if reader_of(result):
        return (result,)
    if type(result) is tuple:
        return [each for each in result[:MOST_MEMBERS] if reader_of(each)]
    return result if type(result) is list and result and reader_of(result[0]) else ()


def reading(run: Reader | None, value: object, request: Request, began: float) -> Reader | None:
    """The reader that has taken the value, if it is a framework's."""
    if run is None and (reader := chunk_reader_of(value)):
        run = reader(request, began)
    elif run is None or not run.knows_chunk(value):
        return None
    run.add(value)
    return run


@shielded
def finished(
    run: Reader | None,
    results: Iterable[object],
    request: Request,
    began: float,
    app: str,
    *,
    failed: bool,
) -> Reader | None:
    """With its `steps` as they are to be recorded."""
    for result in results:
        run = reading(run, result, request, began) or run
    if run is None:
        return None
    run.close()
    if (failed or run.error) and run.waiting:
        run.called(Reply(model=request.model), finished=False)
    paused = run.paused or bool(run.steps and run.steps[-1].reply.tool_calls and not run.waiting)
    steps = [each for each in run.steps if each.request.prompt]
    # An agent whose last call asks for a tool may have finished, so that one is always new.
    run.steps = [each for each in steps[:-1] if not _shown.take(_key(app, each))] + steps[-1:]
    for each in steps if paused else ():
        _shown.put(_key(app, each), True, 0)
    return run


def _key(app: str, step: Step) -> int:
    request, reply = step.request, step.reply
    calls = (call["arguments"] for call in reply.tool_calls)
    return hash((app, request.prompt, len(request.history), reply.id, reply.answer, *calls))
