"""What each framework has of its own: earlier turns, pauses, handoffs, limits and early leaving."""

import asyncio
import gc
import time
from typing import TypedDict

import openai
import pydantic
import pytest

import oodguard
from oodguard._ingest.sessions.linking import linked
from oodguard._sdk import safety, steps
from oodguard._trace.memo import Recent
from tests.frameworks import programs
from tests.frameworks.model import ANSWER, FORM, PLAN, RESULT, THOUGHT, TOKENS, Said
from tests.frameworks.programs import QUESTION, client_of
from tests.frameworks.runs import asked, everything
from tests.sdk.support import drops, only_trace, spool_text, traces

# Whichever comes first imports the frameworks.
pytestmark = [pytest.mark.xdist_group("frameworks"), pytest.mark.slow]

THREAD = {"configurable": {"thread_id": "t1"}}


class Count(pydantic.BaseModel):
    count: int


class Search(TypedDict):
    question: str
    documents: list
    generation: str


def told():
    return [Said.by(trace) for trace in traces()]


def graph_of(model, **options):
    llm = programs.chat_model(model, api="responses", client=client_of(model, openai.OpenAI))
    return programs.langgraph_agent(llm, **options)


def pydantic_ai_chat(model):
    agent, earlier = programs.pydantic_ai_agent(client_of(model)), []

    async def turn(question):
        result = await agent.run(question, message_history=earlier)
        earlier.extend(result.new_messages())
        return result

    return turn


def openai_agents_chat(model):
    from agents import Runner, SQLiteSession

    agent, memory = programs.openai_agent(client_of(model)), SQLiteSession("s")
    return lambda question: Runner.run(agent, question, session=memory)


def langgraph_chat(model):
    from langgraph.checkpoint.memory import InMemorySaver

    graph = graph_of(model, checkpointer=InMemorySaver())
    return lambda question: graph.ainvoke(asked(question), THREAD)


@pytest.mark.parametrize("chat", [pydantic_ai_chat, openai_agents_chat, langgraph_chat])
def test_earlier_turns_are_history_and_no_calls(chat, model):
    async def main():
        turn = oodguard.watch(chat(model))
        for question in (QUESTION, "And now?", QUESTION):
            await turn(question)

    asyncio.run(main())
    assert told() == model.calls
    assert [len(trace.history) for trace in traces()] == [0, 3, 4, 7, 8, 11]
    assert len({trace.session for trace in linked(traces())}) == 1
    assert len({trace.id for trace in traces()}) == 6


def test_a_runs_calls_have_what_the_function_was_given(model):
    agent = programs.pydantic_ai_agent(client_of(model))

    @oodguard.watch(mask=lambda text: text.replace("pens", "*"))
    async def answer(question, session_id, user_id, documents):
        return await agent.run(question), 200

    with oodguard.context(tags={"plan": "pro"}):
        asyncio.run(answer(QUESTION, "s1", "u1", ["On pens."]))
    found = [(each.session, each.user, each.passages, each.tags) for each in traces()]
    assert found == [("s1", "u1", ("On *.",), {"plan": "pro"})] * 2
    assert "pens" not in spool_text()
    assert oodguard.last_trace_id() == traces()[-1].id


def test_gathered_runs_need_no_prompt_and_a_function_around_them_adds_nothing(model):
    agent = programs.pydantic_ai_agent(client_of(model))

    @oodguard.watch
    async def report():
        return [await agent.run(question) for question in (QUESTION, "And now?")]

    asyncio.run(oodguard.watch(lambda task: report())("Report."))
    assert (told(), drops()) == (model.calls, {})


def test_an_id_that_is_taken_early_is_the_final_answers(model):
    graph = graph_of(model)
    chunks = oodguard.watch(lambda question: graph.stream(asked(question)))(QUESTION)
    early = oodguard.last_trace_id()
    list(chunks)
    assert [trace.answer for trace in traces() if trace.id == early] == [ANSWER]


def test_a_run_of_one_call_is_the_functions_own_with_its_latency(model):
    from pydantic_ai import Agent, NativeOutput

    llm = programs.pydantic_ai_agent(client_of(model)).model
    agent = Agent(llm, output_type=NativeOutput(Count))
    assert asyncio.run(oodguard.watch(agent.run)(QUESTION)).output == Count(count=42)
    assert (only_trace().answer, only_trace().reasoning, only_trace().session) == (
        FORM,
        THOUGHT,
        None,
    )
    assert only_trace().latency > 0


def test_a_reply_that_is_named_wins(model):
    agent = programs.pydantic_ai_agent(client_of(model))
    asyncio.run(oodguard.watch(reply="output")(lambda question: agent.run(question))(QUESTION))
    assert only_trace().answer == ANSWER


def test_a_result_whose_shape_has_changed_is_read_as_any_other(model, monkeypatch):
    from pydantic_ai.run import AgentRunResult

    monkeypatch.setattr(safety, "strict", False)
    result = asyncio.run(programs.pydantic_ai_agent(client_of(model)).run(QUESTION))
    monkeypatch.delattr(AgentRunResult, "new_messages")
    assert oodguard.watch(lambda question: result)(QUESTION) is result
    assert only_trace().answer == ANSWER


def test_a_tool_that_asks_for_a_retry_has_failed(model):
    from pydantic_ai import ModelRetry

    def stock(item: str) -> str:
        raise ModelRetry("Name a shop.")

    agent = programs.pydantic_ai_agent(client_of(model), tool=stock)
    asyncio.run(oodguard.watch(agent.run)(QUESTION))
    assert told() == model.calls
    assert traces()[-1].history[-1]["error"]


def test_a_watched_tool_is_a_call_beside_the_runs(model):
    def stock(item: str) -> str:
        return oodguard.watch(lambda question: RESULT)(f"Any {item}?")

    agent = programs.pydantic_ai_agent(client_of(model), tool=stock)
    asyncio.run(oodguard.watch(agent.run)(QUESTION))
    assert (told()[0].prompt, told()[1:]) == ("Any pens?", model.calls)
    assert len({trace.session for trace in traces()}) == 1


@pytest.mark.parametrize("how", ["run_stream", "run_stream_events"])
def test_a_pydantic_ai_stream_that_is_left_is_aborted(how, model):
    async def main():
        agent = programs.pydantic_ai_agent(client_of(model))
        async with oodguard.watch(getattr(agent, how))(QUESTION) as result:
            if how == "run_stream_events":
                async for event in result:
                    if event.event_kind == "final_result":
                        break

    asyncio.run(main())
    first, last = traces()
    assert (Said.by(first), first.status) == (model.calls[0], "ok")
    assert (last.reasoning, last.answer, last.status) == (THOUGHT, ANSWER[:9], "aborted")


def test_a_graphs_stream_that_is_left_is_aborted(model):
    graph = graph_of(model)
    chunks = oodguard.watch(lambda q: graph.stream(asked(q), stream_mode="messages"))(QUESTION)
    next(chunk for chunk, _ in chunks if chunk.text.startswith("There"))
    chunks.close()
    assert [(each.answer, each.status) for each in traces()] == [
        ("", "ok"),
        ("There are", "aborted"),
    ]


def test_a_streamed_run_that_is_cancelled_is_aborted(model):
    from agents import Runner

    async def main():
        agent = programs.openai_agent(client_of(model))
        result = oodguard.watch(lambda question: Runner.run_streamed(agent, question))(QUESTION)
        async for event in result.stream_events():
            if event.type == "raw_response_event":
                result.cancel()

    asyncio.run(main())
    assert (only_trace().status, drops()) == ("aborted", {})


@pytest.mark.parametrize("streams", [False, True])
def test_a_run_that_is_out_of_turns_keeps_its_calls(streams, model):
    from agents import MaxTurnsExceeded, Runner

    async def main():
        agent = programs.openai_agent(client_of(model))
        start = Runner.run_streamed if streams else Runner.run
        result = oodguard.watch(lambda question: start(agent, question, max_turns=1))(QUESTION)
        await (everything(result.stream_events()) if streams else result)

    with pytest.raises(MaxTurnsExceeded):
        asyncio.run(main())
    first, last = traces()
    assert ([Said.by(first)], first.status) == (model.calls, "ok")
    assert (last.status, last.tags) == ("failed", {"oodguard.error": "MaxTurnsExceeded"})


def test_after_a_handoff_the_calls_are_the_other_agents(model):
    from agents import Agent, Runner, handoff

    shop = programs.openai_agent(client_of(model))
    to_shop = handoff(shop, tool_name_override="stock")
    desk = Agent("desk", instructions="Pass it on.", model=shop.model, handoffs=[to_shop])
    shop.tools.clear()
    asyncio.run(oodguard.watch(lambda question: Runner.run(desk, question))(QUESTION))
    assert told() == model.calls
    assert [trace.system for trace in traces()] == ["Pass it on.", programs.SYSTEM]


def test_a_run_that_waited_for_approval_has_each_call_once(model):
    from agents import Runner

    async def main():
        agent = programs.openai_agent(client_of(model))
        agent.tools[0].needs_approval = True
        run = oodguard.watch(lambda given: Runner.run(agent, given))
        result = await run(QUESTION)
        state = result.to_state()
        state.approve(result.interruptions[0])
        await run(state)

    asyncio.run(main())
    assert (told(), drops()) == (model.calls, {})


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_graph_that_was_interrupted_has_each_call_once(api, model, monkeypatch):
    from langgraph.checkpoint.memory import InMemorySaver

    llm = programs.chat_model(model, api=api, client=client_of(model, openai.OpenAI))
    graph = programs.langgraph_agent(llm, checkpointer=InMemorySaver(), interrupt_before=["tools"])
    oodguard.watch(lambda question: graph.invoke(asked(question), THREAD))(QUESTION)
    if api == "chat":  # These messages tell their time, so another process may go on.
        monkeypatch.setattr(steps, "_shown", Recent())
        time.sleep(0.002)
    oodguard.watch(lambda answer: graph.invoke(None, THREAD))("Go on.")
    assert [trace.response_id for trace in traces()] == model.ids


def test_a_graphs_watched_nodes_are_its_calls(model):
    from langchain_core.messages import AIMessage, HumanMessage
    from langgraph.graph import START, MessagesState, StateGraph

    llm = programs.chat_model(model, api="responses", client=client_of(model, openai.OpenAI))

    def write(state):
        return {"messages": [*state["messages"], llm.invoke(state["messages"])]}

    def criticise(state):
        return {"messages": [AIMessage("One moment."), HumanMessage("Check that.")]}

    for node in (write, oodguard.watch(write)):
        nodes = [("draft", node), ("criticise", criticise), ("mend", node)]
        graph = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "draft").compile()
        oodguard.watch(graph.invoke)(asked(QUESTION))
    assert told() == model.calls


def test_a_graph_that_only_writes_its_own_message_has_that_for_a_reply():
    from langchain_core.messages import AIMessage

    chunks = [{"greet": {"messages": [AIMessage("Hello.")]}}, {"log": None}]
    list(oodguard.watch(lambda question: iter(chunks))(QUESTION))
    assert only_trace().answer == "Hello."


@pytest.mark.parametrize("mode", ["updates", ["updates", "custom"], ["values"]])
def test_a_graph_whose_state_has_no_messages(mode):
    from langgraph.graph import START, StateGraph

    nodes = [("find", lambda _: {"documents": [RESULT]}), ("say", lambda _: {"generation": ANSWER})]
    graph = StateGraph(Search).add_sequence(nodes).add_edge(START, "find").compile()
    list(oodguard.watch(lambda q: graph.stream({"question": q}, stream_mode=mode))(QUESTION))
    assert (only_trace().answer, only_trace().passages) == (ANSWER, (RESULT,))


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_langchain_models_stream_is_one_call(api, model):
    llm = programs.chat_model(model, api=api, client=client_of(model, openai.OpenAI))
    list(oodguard.watch(llm.stream)(QUESTION))
    assert (only_trace().answer, only_trace().output_tokens) == (ANSWER, TOKENS[1])


def test_of_pydantic_ais_messages_the_last_turns_are_the_calls(model):
    async def main():
        turn = pydantic_ai_chat(model)
        await turn(QUESTION)
        messages = (await turn("And now?")).all_messages()
        oodguard.watch(lambda question: messages)("And now?")

    asyncio.run(main())
    assert told() == model.calls[2:]


@pytest.fixture
def llm(model):
    clients = {"openai_client": client_of(model, openai.OpenAI)}
    return programs.llama_index_model(**clients, async_openai_client=client_of(model))


def test_a_llama_index_models_replies(llm, model):
    from llama_index.core.llms import ChatMessage

    oodguard.watch(llm.chat)([ChatMessage(QUESTION)])
    list(oodguard.watch(llm.stream_chat)([ChatMessage(QUESTION)]))
    oodguard.watch(llm.complete)(QUESTION)
    list(oodguard.watch(llm.stream_complete)(QUESTION))
    assert told() == model.calls
    assert [trace.response_id for trace in traces()] == model.ids


@pytest.mark.parametrize("streaming", [False, True])
def test_a_llama_index_query_has_its_passages(streaming, llm):
    from llama_index.core import get_response_synthesizer
    from llama_index.core.schema import NodeWithScore, TextNode

    engine = get_response_synthesizer(llm=llm, response_mode="generation", streaming=streaming)
    nodes = [NodeWithScore(node=TextNode(text=RESULT))]
    assert (
        str(oodguard.watch(lambda question: engine.synthesize(question, nodes))(QUESTION)) == ANSWER
    )
    assert (only_trace().answer, only_trace().passages) == (ANSWER, (RESULT,))


@pytest.mark.parametrize("wrap", [lambda client: client, oodguard.wrap])
def test_a_llama_index_chat_engine(wrap, model):
    from llama_index.core.chat_engine import SimpleChatEngine
    from llama_index.core.memory import ChatMemoryBuffer

    clients = {"openai_client": wrap(client_of(model, openai.OpenAI))}
    llm = programs.llama_index_model(**clients, async_openai_client=wrap(client_of(model)))

    def engine():
        return SimpleChatEngine(llm, ChatMemoryBuffer(token_limit=999, tokenizer_fn=str.split), [])

    async def main():
        response = await oodguard.watch(engine().astream_chat)(QUESTION)
        return await everything(response.async_response_gen())

    assert str(oodguard.watch(engine().chat)(QUESTION)) == ANSWER
    assert "".join(oodguard.watch(engine().stream_chat)(QUESTION).response_gen) == ANSWER
    assert "".join(asyncio.run(main())) == ANSWER
    gc.collect(1)
    assert [(trace.answer, trace.status) for trace in traces()] == [(ANSWER, "ok")] * 3


def test_a_llama_index_agents_result_has_its_last_call_and_a_wrapped_client_all(model):
    async def main(client):
        agent = programs.llama_index_agent(client)
        return await oodguard.watch(lambda question: agent.run(question))(QUESTION)

    assert str(asyncio.run(main(client_of(model)))) == ANSWER
    asyncio.run(main(oodguard.wrap(client_of(model))))
    assert told() == model.calls[1:]
    assert told()[1].reasoning == PLAN
