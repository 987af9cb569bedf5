"""Every way in which a function may hand on an agent's run, and how its caller then reads it.

Each takes the model, what to do to its client, and what to do to the function.
"""

import asyncio
from functools import partial

import openai

from tests.frameworks import programs
from tests.frameworks.programs import QUESTION, client_of

RUNS = {}


def run(function):
    RUNS[function.__name__] = function
    return function


async def everything(stream):
    return [each async for each in stream]


@run
async def pydantic_ai_result(model, wrap, watch, **how):
    agent = programs.pydantic_ai_agent(wrap(client_of(model)), **how)
    return (await watch(lambda question: agent.run(question))(QUESTION)).output


@run
async def pydantic_ai_stream(model, wrap, watch, **how):
    agent = programs.pydantic_ai_agent(wrap(client_of(model)), **how)
    async with watch(lambda question: agent.run_stream(question))(QUESTION) as result:
        return (await everything(result.stream_text(debounce_by=None)))[-1]


@run
async def pydantic_ai_sync_stream(model, wrap, watch, **how):
    agent = programs.pydantic_ai_agent(wrap(client_of(model)), **how)

    def read():
        with watch(lambda question: agent.run_stream_sync(question))(QUESTION) as result:
            return result.get_output()

    return await asyncio.to_thread(read)


@run
async def pydantic_ai_events(model, wrap, watch, **how):
    agent = programs.pydantic_ai_agent(wrap(client_of(model)), **how)
    async with watch(lambda question: agent.run_stream_events(question))(QUESTION) as events:
        return (await everything(events))[-1].result.output


@run
async def pydantic_ai_nodes(model, wrap, watch, **how):
    agent = programs.pydantic_ai_agent(wrap(client_of(model)), **how)
    async with watch(lambda question: agent.iter(question))(QUESTION) as nodes:
        await everything(nodes)
    return nodes.result.output


@run
async def openai_agents_result(model, wrap, watch, **how):
    from agents import Runner

    agent = programs.openai_agent(wrap(client_of(model)), **how)
    return (await watch(lambda question: Runner.run(agent, question))(QUESTION)).final_output


@run
async def openai_agents_stream(model, wrap, watch, **how):
    from agents import Runner

    agent = programs.openai_agent(wrap(client_of(model)), **how)
    result = watch(lambda question: Runner.run_streamed(agent, question))(QUESTION)
    await everything(result.stream_events())
    return result.final_output


@run
async def openai_agents_events(model, wrap, watch, **how):
    from agents import ItemHelpers, Runner

    agent = programs.openai_agent(wrap(client_of(model)), **how)

    async def events(question):
        async for event in Runner.run_streamed(agent, question).stream_events():
            yield event

    return ItemHelpers.text_message_output((await everything(watch(events)(QUESTION)))[-1].item)


def graph_of(model, wrap, api="chat", **how):
    llm = programs.chat_model(model, api=api, client=wrap(client_of(model, openai.OpenAI)))
    return programs.langgraph_agent(llm, **how)


def asked(question):
    return {"messages": [("user", question)]}


@run
async def langgraph_state(model, wrap, watch, **how):
    graph = graph_of(model, wrap, **how)
    return watch(lambda question: graph.invoke(asked(question)))(QUESTION)["messages"][-1].text


@run
async def langgraph_output(model, wrap, watch, **how):
    graph = graph_of(model, wrap, **how)
    output = watch(lambda question: graph.invoke(asked(question), version="v2"))(QUESTION)
    return output.value["messages"][-1].text


async def langgraph_stream(options, model, wrap, watch, **how):
    graph = graph_of(model, wrap, **how)
    chunks = watch(lambda question: graph.stream(asked(question), **options))(QUESTION)
    return [type(chunk).__name__ for chunk in chunks]


for name, options in {
    **{mode: {"stream_mode": mode} for mode in ("updates", "values", "messages")},
    "modes": {"stream_mode": ["messages", "updates", "values"], "subgraphs": True},
    "parts": {"stream_mode": ["updates", "messages"], "version": "v2"},
}.items():
    RUNS[f"langgraph_{name}"] = partial(langgraph_stream, options)


@run
async def langgraph_v3_tokens(model, wrap, watch, **how):
    graph = graph_of(model, wrap, **how)
    run = watch(lambda question: graph.stream_events(asked(question), version="v3"))(QUESTION)
    return [str(message.text) for message in run.messages], type(run)


@run
async def langgraph_v3_awaited(model, wrap, watch, **how):
    graph = graph_of(model, wrap, **how)
    ask = watch(lambda question: graph.astream_events(asked(question), version="v3"))
    async with await ask(QUESTION) as run:
        return (await run.output())["messages"][-1].text


@run
async def langgraph_v3_relayed(model, wrap, watch, **how):
    graph = graph_of(model, wrap, **how)

    def events(question):
        yield from graph.stream_events(asked(question), version="v3")

    return [event["method"] for event in watch(events)(QUESTION)]


@run
async def langgraph_bare_pieces(model, wrap, watch, **how):
    graph = graph_of(model, wrap, **how)

    def pieces(question):
        for piece, _ in graph.stream(asked(question), stream_mode="messages"):
            yield piece

    return [piece.text for piece in watch(pieces)(QUESTION)]


@run
async def langgraph_events(model, wrap, watch, **how):
    graph = graph_of(model, wrap, **how)
    events = watch(lambda question: graph.astream_events(asked(question)))(QUESTION)
    return sorted(event["event"] for event in await everything(events))


@run
async def llama_index_events(model, wrap, watch, api="chat", **how):
    agent = programs.llama_index_agent(wrap(client_of(model)), **how)

    async def events(question):
        handler = agent.run(question)
        async for event in handler.stream_events():
            yield event
        await handler

    return [type(event).__name__ for event in await everything(watch(events)(QUESTION))]
