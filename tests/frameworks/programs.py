"""One shop's agent in each framework, as its manual would have it written.

Each framework is imported when it is used, since that takes seconds.
"""

import httpx2
import openai

from tests.frameworks.model import NAME, RESULT

QUESTION, SYSTEM = "How many pens are there?", "You work in a shop."


def stock(item: str) -> str:
    """Looks up how much there is of an item."""
    return RESULT


def client_of(model, kind=openai.AsyncOpenAI):
    is_async = kind.__name__.startswith("Async")
    # Loading the certificates would take longer than the run.
    http = (httpx2.AsyncClient if is_async else httpx2.Client)(verify=False)
    base = model.url if "Anthropic" in kind.__name__ else f"{model.url}/v1"
    return kind(base_url=base, api_key="none", max_retries=0, http_client=http)


def pydantic_ai_agent(client, *, api="chat", tool=stock, **options):
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
    model = kind(NAME, provider=OpenAIProvider(openai_client=client))
    return Agent(model, instructions=SYSTEM, tools=[Tool(tool, name="stock")], **options)


def openai_agent(client, *, api="chat", tool=stock, **options):
    import agents

    keep_agents_from_uploading()
    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    tools = [agents.function_tool(tool, name_override="stock")]
    return agents.Agent(
        "shop", instructions=SYSTEM, model=kind(NAME, client), tools=tools, **options
    )


def keep_agents_from_uploading():
    """Only the processor that sends to OpenAI goes, so that a tracer's own stays."""
    from agents.tracing import get_trace_provider, set_trace_processors

    processors = get_trace_provider()._multi_processor._processors
    set_trace_processors([p for p in processors if not type(p).__module__.startswith("agents.")])


def chat_model(model, *, api="chat", client=None, **options):
    """LangChain's. Over Chat Completions it drops the reasoning, as no field of OpenAI's."""
    from langchain_openai import ChatOpenAI

    options |= {"use_responses_api": api != "chat", "stream_usage": True, "max_retries": 0}
    if client:
        options |= {"client": client.chat.completions, "root_client": client}
    return ChatOpenAI(base_url=f"{model.url}/v1", api_key="none", model=NAME, **options)


def langgraph_agent(llm, *, tool=stock, **options):
    from langchain_core.tools import tool as as_tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    tools = [as_tool("stock", description=stock.__doc__)(tool)]

    def assistant(state):
        return {
            "messages": [llm.bind_tools(tools).invoke([("system", SYSTEM), *state["messages"]])]
        }

    graph = StateGraph(MessagesState).add_node(assistant).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "assistant").add_edge("tools", "assistant")
    return graph.add_conditional_edges("assistant", tools_condition).compile(**options)


def llama_index_model(**clients):
    from llama_index.llms.openai import OpenAI

    usage = {"stream_options": {"include_usage": True}}
    return OpenAI("gpt-4o", api_key="none", additional_kwargs=usage, **clients)


def llama_index_agent(client, *, tool=stock, **options):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.tools import FunctionTool

    llm = llama_index_model(async_openai_client=client)
    tools = [FunctionTool.from_defaults(tool, name="stock")]
    return FunctionAgent(llm=llm, tools=tools, system_prompt=SYSTEM, **options)


async def pydantic_ai_plain(model, question, api="chat"):
    async with client_of(model) as client:
        return (await pydantic_ai_agent(client, api=api).run(question)).output


async def pydantic_ai_streamed(model, question, api="chat"):
    client = client_of(model)
    async with client, pydantic_ai_agent(client, api=api).run_stream(question) as result:
        return "".join([each async for each in result.stream_text(delta=True, debounce_by=None)])


async def openai_agents_plain(model, question, api="chat"):
    from agents import Runner

    async with client_of(model) as client:
        return (await Runner.run(openai_agent(client, api=api), question)).final_output


async def openai_agents_streamed(model, question, api="chat"):
    from agents import Runner

    async with client_of(model) as client:
        result = Runner.run_streamed(openai_agent(client, api=api), question)
        async for _ in result.stream_events():
            pass
        return result.final_output


async def langgraph_plain(model, question, api="chat"):
    graph = langgraph_agent(chat_model(model, api=api))
    return graph.invoke({"messages": [("user", question)]})["messages"][-1].text


async def langgraph_streamed(model, question, api="chat"):
    graph = langgraph_agent(chat_model(model, api=api))
    chunks = graph.stream({"messages": [("user", question)]}, stream_mode="messages")
    return "".join(chunk.text for chunk, about in chunks if about["langgraph_node"] == "assistant")


AGENTS = {
    each.__name__: each
    for each in (
        *(pydantic_ai_plain, pydantic_ai_streamed, openai_agents_plain, openai_agents_streamed),
        *(langgraph_plain, langgraph_streamed),
    )
}
"""Whole programs that know nothing of oodguard. Each makes two calls, and returns the answer."""
