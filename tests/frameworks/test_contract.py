"""Whatever the framework, and however its run is handed on, each model call is one right trace."""

import asyncio

import pytest

import oodguard
from oodguard._trace.history import tool_uses
from tests.frameworks.model import ARGUMENTS, NAME, REFUSED, RESULT, TOKENS, TOOL, Said
from tests.frameworks.programs import QUESTION, SYSTEM
from tests.frameworks.runs import RUNS
from tests.sdk.support import drops, spool_text, traces

# Whichever comes first imports the frameworks.
pytestmark = [pytest.mark.xdist_group("frameworks"), pytest.mark.slow]
pytestmark.append(pytest.mark.filterwarnings('ignore:.*version="v3"'))

each_run = pytest.mark.parametrize("name", RUNS)


def untouched(value):
    return value


def api_of(name):
    """Over Chat Completions, LangChain keeps no reasoning."""
    return "responses" if name.startswith("langgraph") else "chat"


def play(name, model, wrap=untouched, watch=oodguard.watch, **how):
    return asyncio.run(RUNS[name](model, wrap, watch, **{"api": api_of(name)} | how))


def assert_each_call_is_one_trace(model):
    first, last = found = traces()
    assert [Said.by(trace) for trace in found] == model.calls
    assert {trace.status for trace in found} == {"ok"}
    assert [*tool_uses(last.history)] == [(TOOL, ARGUMENTS, RESULT, False)]
    assert (first.history, last.history[0]) == ((), {"role": "user", "content": QUESTION})
    assert first.session == last.session is not None
    assert first.id != last.id
    assert first.time < last.time
    assert drops() == {}


@each_run
def test_a_watched_run(name, model):
    unwatched = play(name, model, watch=untouched)
    model.start_again()
    assert play(name, model) == unwatched
    assert_each_call_is_one_trace(model)
    assert [trace.response_id for trace in traces()] == model.ids
    for trace in traces():
        assert (trace.model, trace.input_tokens, trace.output_tokens) == (NAME, *TOKENS)
        # Version 3's blocks do not say that they are a summary, so the model's name decides.
        is_raw = api_of(name) == "chat" or "v3" in name
        assert trace.reasoning_kind == ("raw" if is_raw else "summary")
        # A graph's node adds the system's message by itself, and only events show that.
        assert trace.system == SYSTEM or (name.startswith("langgraph") and "events" not in name)


@pytest.mark.parametrize(
    "name", [name for name in RUNS if name.endswith(("result", "agents_events", "state", "modes"))]
)
def test_a_watched_run_over_the_other_api(name, model):
    play(name, model, api="chat" if api_of(name) == "responses" else "responses")
    if name.startswith("langgraph"):
        model.calls[:] = [call._replace(reasoning=None) for call in model.calls]
    assert_each_call_is_one_trace(model)


@each_run
def test_a_watched_run_on_a_wrapped_client(name, model):
    api = "responses" if name.endswith(("stream", "state", "modes")) else "chat"
    watch = oodguard.watch(app="shop", mask=lambda text: text.replace("shop", "*"))
    play(name, model, wrap=oodguard.wrap, watch=watch, api=api)
    assert_each_call_is_one_trace(model)
    assert [trace.response_id for trace in traces()] == model.ids
    for trace in traces():
        assert (trace.system, trace.tools[0]["name"]) == ("You work in a *.", TOOL)
        assert trace.latency > 0
    assert spool_text().count('"shop"') == 2


@pytest.mark.parametrize("name", [name for name in RUNS if name.startswith(("pydantic", "openai"))])
def test_a_run_that_is_not_sampled_leaves_nothing(name, model):
    play(name, model, wrap=oodguard.wrap, watch=oodguard.watch(sample=0))
    assert (len(model.calls), traces(), drops()) == (2, [], {})


@pytest.mark.parametrize(
    ("name", "wrap"),
    [(name, untouched) for name in RUNS]
    + [(name, oodguard.wrap) for name in RUNS if name.endswith(("result", "ai_stream", "updates"))],
)
def test_a_run_that_fails_shows_once(name, wrap, model):
    def stock(item: str) -> str:
        return REFUSED

    with pytest.raises(Exception, match="No"):
        play(name, model, wrap=wrap, tool=stock)
    *earlier, last = traces()
    assert (last.prompt, last.status) == (QUESTION, "failed")
    assert "oodguard.error" in last.tags
    assert [(each.status, each.tags) for each in earlier] == [("ok", {})] * len(earlier)
    # These raise the client's own error, which has nothing of the run.
    if wrap is untouched and name in (
        "openai_agents_result",
        "langgraph_state",
        "langgraph_output",
    ):
        assert not earlier
    else:
        assert [Said.by(trace) for trace in earlier] == model.calls
        assert Said.by(last).results == (REFUSED,)
