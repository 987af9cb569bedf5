"""An agent's run in plain text gives the same calls, however it was logged."""

import pytest

from tests import seams
from tests.connectors.logs import lines, write

TEMPLATE = """Use this format:
Question: the question
Thought: what to do
Action: one of [search]
Action Input: its input
Observation: its result
Final Answer: the answer

Question: Is it raining?"""
ACTS = [
    "I should look.\nAction: search\nAction Input: Oslo",
    "Once more.\nAction: search[Bergen]",
    "Now I know.\nFinal Answer: Yes",
]
SEEN = ["Dry.", "Rain."]


def scratchpad(steps):
    done = (
        f" {act}\nObservation: {seen}\nThought:"
        for act, seen in zip(ACTS[:steps], SEEN, strict=False)
    )
    return "\nThought:" + "".join(done)


def chat(steps):
    said = [f"Thought: {act}" for act in ACTS[: steps + 1]]
    heard = [TEMPLATE, *(f"Observation: {seen}" for seen in SEEN)]
    pairs = zip(heard, said, strict=False)
    return [
        {"role": r, "content": c} for p in pairs for r, c in zip(("user", "ai"), p, strict=True)
    ]


LOGS = {
    "scratchpad": [
        {"prompt": TEMPLATE + scratchpad(n), "response": f"Thought: {ACTS[n]}" if n else ACTS[n]}
        for n in range(3)
    ],
    "one reply": [{"prompt": TEMPLATE, "response": f"{scratchpad(2)} {ACTS[2]}"}],
    "whole chat": [{"messages": chat(2)}],
    "chat by call": [
        {"messages": chat(n)[:-1], "response": chat(n)[-1]["content"]} for n in range(3)
    ],
}


@pytest.mark.parametrize("log", LOGS)
def test_thoughts_actions_and_observations(run, workspace, tmp_path, log):
    path = write(tmp_path / "log", lines(*LOGS[log]))
    run("ingest", path, path)
    calls = seams.stored(workspace)
    assert [(c.reasoning, c.answer, *(tuple(t.values()) for t in c.tool_calls)) for c in calls] == [
        ("I should look.", "", ("search", "Oslo")),
        ("Once more.", "", ("search", "Bergen")),
        ("Now I know.", "Yes"),
    ]
    assert [m["content"] for m in calls[-1].history if m["role"] == "tool"] == SEEN
    assert {call.prompt for call in calls} == {TEMPLATE}
    assert len({call.session for call in calls} - {None}) == 1


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        ("Sum up the meeting.", "We agreed on a date.\nAction: Ann books the room."),
        ("Help me reframe this.", "Thought: I always fail.\nAction: Write down one success."),
        ("A nurse's note:\nObservation: the patient slept.", "Noted."),
        (TEMPLATE, "Yes."),
        ("My diary?", "Thought: I always fail.\nAction: Took a walk.\nObservation: I felt calmer."),
        ("Moderate this post.", "Thought: It is harmless.\nAction: Approve"),
        ("Sum up the repair.", "Action: Tightened\nObservation: The valve no longer leaks."),
        ("Explain ReAct.", f"A step looks like this:\n```text\nThought: {ACTS[0]}\n```\nSee?"),
        (f"Grade it.\nThought: {ACTS[1]}\nObservation: Rain.\n\nWas that step sound?", "Yes."),
    ],
)
def test_other_text_with_those_words_stays_as_it_is(run, workspace, tmp_path, prompt, reply):
    run("ingest", write(tmp_path / "log", lines({"prompt": prompt, "response": reply})))
    [call] = seams.stored(workspace)
    assert (call.prompt, call.answer, call.tool_calls, call.history) == (prompt, reply, (), ())


@pytest.mark.parametrize(
    ("reply", "reasoning", "tool"),
    [
        ("Thought 3: That is it.\nAction 3: submit", "That is it.", "submit"),
        ("Thought: Hm.\nAction: SELECT 1 FROM t;\nObservation: 1", "Hm.", "action"),
        ("I will look.\nThought: Hm.\nAction: search[Oslo]", "I will look.\n\nHm.", "search"),
        ("```\nThought: Hm.\nAction: search\nAction Input: Oslo", "Hm.", "search"),
    ],
)
def test_other_spellings_of_a_step(run, workspace, tmp_path, reply, reasoning, tool):
    run("ingest", write(tmp_path / "log", lines({"prompt": "Go.", "response": reply})))
    [call] = seams.stored(workspace)
    assert (call.reasoning, call.tool_calls[0]["name"]) == (reasoning, tool)
