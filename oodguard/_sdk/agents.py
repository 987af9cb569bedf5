"""Following an agent framework's result that is still being worked on when it is returned.

The caller gets the very object. None of them has a public way to hear of its end.
"""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from oodguard._sdk.call import Call
from oodguard._sdk.safety import report, shielded
from oodguard._sdk.streams import abandon_with, tap
from oodguard._trace.payloads.frameworks.steps import class_in
from oodguard._trace.payloads.passages import read_passages

Follower = Callable[[Call, Any], Any]


def agent_follower(kind: type) -> Follower | None:
    found = (followers.get(class_in(kind, package)) for package, followers in _FOLLOWERS.items())
    return next((partial(_or_else_whole, each) for each in found if each), None)


def _or_else_whole(follower: Follower, call: Call, result: Any) -> Any:
    """Another version of the framework may lack what is looked for. The call still counts."""
    try:
        return follower(call, result)
    except AttributeError as error:
        call.returned(result)
        report(error)
        return result


def _follow_while_held(call: Call, result: Any) -> Any:
    """It is read as it stands when its block is left, or when it is collected."""
    # Another object with the same state, since to keep this one would keep it from collection.
    call.unfinished = object.__new__(type(result))
    call.unfinished.__dict__ = vars(result)
    abandon_with(result, call)
    return result


def _follow_streamed_run(call: Call, result: Any) -> Any:
    if result.is_complete:
        call.returned(result)
        return result
    run = vars(result).get("_streamed_run_result", result)  # Inside `run_stream_sync`'s.
    theirs = run._on_complete

    async def on_complete() -> None:
        try:
            if theirs:
                await theirs()
        finally:
            call.returned(None)

    run._on_complete = on_complete
    return _follow_while_held(call, result)


def _follow_agent_run(call: Call, run: Any) -> Any:
    if run.result is None:
        call.encloses_caller = True
        return _follow_while_held(call, run)
    call.returned(run)
    return run


def _follow_run_loop(call: Call, result: Any) -> Any:
    if result.run_loop_task is None or result.run_loop_task.done():
        _end_run_loop(call, result)
    else:
        result.run_loop_task.add_done_callback(lambda _: _end_run_loop(call, result))
    return result


@shielded
def _end_run_loop(call: Call, result: Any) -> None:
    call.unfinished, task = result, result.run_loop_task
    # The public `exception()` would stop asyncio from logging one that nobody else asks for.
    if error := result._stored_exception or (task and task._exception):
        call.raised(error)
    elif result.final_output is None and not result.interruptions:
        call.abandoned()
    else:
        call.returned(result)


def _follow_workflow(call: Call, handler: Any) -> Any:
    def when_done(task: Any) -> None:
        if task.cancelled():
            call.abandoned()
        elif error := task.exception():  # Which the handler asks for too.
            call.raised(error)
        else:
            call.returned(task.result().result)

    handler._result_task.add_done_callback(shielded(when_done))
    return handler


def _follow_tokens(call: Call, response: Any) -> Any:
    call.retrieved = read_passages(response.source_nodes) or call.retrieved
    if response.response_txt is None:
        response.response_gen = tap(call, response.response_gen)
    else:
        call.returned(response.response_txt)
    return response


def _follow_chat(call: Call, response: Any) -> Any:
    """A chat engine reads its model's stream in a task, in a thread, or as the caller asks."""
    if task := response.awrite_response_to_history_task:
        task.add_done_callback(lambda _: call.abandoned())
    return _follow_while_held(call, response)


def _follow_graph(call: Call, run: Any) -> Any:
    """However it is read, each of its channels draws on the graph's one stream."""
    name = "_graph_aiter" if "_graph_aiter" in vars(run) else "_graph_iter"
    if run._exhausted or (parts := getattr(run, name)) is None:
        call.returned(run._latest)
    else:
        setattr(run, name, tap(call, parts))
    return run


def _follow_model(call: Call, stream: Any) -> Any:
    if stream._done:
        call.raised(stream._error) if stream._error else call.returned(stream._output_message)
        return stream
    kind, held = type(stream), weakref.ref(stream)  # Or it would keep itself from collection.

    def finish(data: object) -> None:
        kind._finish(finished := held(), data)
        call.returned(getattr(finished, "_output_message", None))

    def fail(error: BaseException) -> None:
        call.raised(error)
        kind.fail(held(), error)

    stream._finish, stream.fail = finish, fail
    abandon_with(stream, call)
    return stream


_FOLLOWERS: dict[str, dict[str, Follower]] = {
    "pydantic_ai": {
        "StreamedRunResult": _follow_streamed_run,
        "StreamedRunResultSync": _follow_streamed_run,
        "AgentRun": _follow_agent_run,
        "_RunStreamEventsContext": tap,
    },
    "agents": {"RunResultStreaming": _follow_run_loop},
    "langgraph": dict.fromkeys(("GraphRunStream", "AsyncGraphRunStream"), _follow_graph),
    "langchain_core": dict.fromkeys(("ChatModelStream", "AsyncChatModelStream"), _follow_model),
    "workflows": {"WorkflowHandler": _follow_workflow},
    "llama_index": {
        "StreamingResponse": _follow_tokens,
        "AsyncStreamingResponse": _follow_tokens,
        "StreamingAgentChatResponse": _follow_chat,
    },
}
