"""Real agents, through their own instrumentation and OpenTelemetry's encoder, into the API."""

import asyncio
from contextlib import contextmanager

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests import seams
from tests.frameworks.model import NAME, Model, Said
from tests.frameworks.programs import AGENTS, QUESTION, SYSTEM

pytestmark = pytest.mark.xdist_group("frameworks")


@contextmanager
def pydantic_ai(provider):
    from pydantic_ai import Agent, InstrumentationSettings

    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    try:
        yield
    finally:
        Agent.instrument_all(False)


@contextmanager
def instrumented(instrumentor, provider):
    instrumentor.instrument(tracer_provider=provider)
    try:
        yield
    finally:
        instrumentor.uninstrument()


def openai_agents(provider):
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    return instrumented(OpenAIAgentsInstrumentor(), provider)


def langgraph(provider):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    return instrumented(LangChainInstrumentor(), provider)


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("program", AGENTS)
def test_each_model_call_is_one_right_trace(workspace, program, api):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    [instrument] = (f for f in (pydantic_ai, openai_agents, langgraph) if f.__name__ in program)
    with Model() as model, instrument(provider):
        asyncio.run(AGENTS[program](model, QUESTION, api))
    calls = model.calls
    if (instrument, api) == (langgraph, "chat"):  # LangChain drops it before any tracer sees it.
        calls = [call._replace(reasoning=None) for call in calls]

    # This tracer reads the instructions from the reply, where the loopback model omits them.
    system = None if (instrument, api) == (openai_agents, "responses") else SYSTEM

    spans, client = exporter.get_finished_spans(), seams.api_client(workspace)
    for app, batches in (("together", [spans]), ("apart", zip(spans))):
        for batch in batches:
            body = encode_spans(batch).SerializeToString()
            headers = {"content-type": "application/x-protobuf"}
            reply = client.post(f"/v1/traces?app={app}", content=body, headers=headers)
            assert (reply.status_code, reply.content) == (200, b"")
        first, second = traces = seams.stored(workspace, app)
        assert [Said.by(trace) for trace in traces] == calls
        assert {(trace.system, trace.model) for trace in traces} == {(system, NAME)}
        assert first.session
        assert first.session == second.session
