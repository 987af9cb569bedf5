"""Rows that hold a whole conversation or run give each of its model calls, once."""

import csv
import json
import random

import pytest

import oodguard
from tests import seams, traffic
from tests.conftest import shared_rows
from tests.connectors.logs import lines, write


def user(text):
    return {"role": "user", "content": text}


def bot(text, **more):
    return {"role": "assistant", "content": text, **more}


def chat(name, turns):
    return [m for n in range(1, turns + 1) for m in (user(f"{name}{n}?"), bot(f"{name}{n}."))]


def use(name, result):
    call = {"id": name, "function": {"name": name, "arguments": "{}"}}
    return [bot(None, tool_calls=[call]), {"role": "tool", "tool_call_id": name, "content": result}]


RUN = [user("Book it."), *use("find", "Found."), bot("Which?"), user("That."), *use("book", "Ok")]


@pytest.fixture
def ingest(run, workspace, tmp_path):
    def ingest(*rows, name="log.jsonl"):
        assert run("ingest", write(tmp_path / name, lines(*rows))).code == 0
        return seams.stored(workspace)

    return ingest


def by_session(traces):
    sessions = {}
    for trace in traces:
        sessions.setdefault(trace.session or trace.id, []).append(trace.answer)
    return sorted(map(sorted, sessions.values()))


def test_a_run_gives_its_calls_in_order_and_its_totals_once(ingest):
    row = {"id": "r", "run": "7-0", "model": "m", "success": False, "cost": "$0.5", "latency": 9}
    row |= {"output_tokens": 90, "team": "a", "messages": RUN}
    calls = ingest(row)
    assert [(c.id, c.prompt, c.answer, [t["name"] for t in c.tool_calls]) for c in calls] == [
        ("r#1", "Book it.", "", ["find"]),
        ("r#2", "Book it.", "Which?", []),
        ("r", "That.", "", ["book"]),
    ]
    assert [len(call.history) for call in calls] == [0, 3, 4]
    assert [(c.session, c.model, c.tags) for c in calls] == [("7-0", "m", {"team": "a"})] * 3
    totals = [(c.correct, c.cost, c.latency, c.output_tokens) for c in calls]
    assert totals == [(None,) * 4, (None,) * 4, (False, 0.5, 9, 90)]
    assert ingest(row) == calls


@pytest.mark.parametrize(
    "row",
    [
        {"messages": chat("a", 2)},
        {"messages": [bot("Welcome!"), *chat("a", 2), user("Thanks, bye!")]},
        {"messages": json.dumps(chat("a", 2))},
        {"request": {"messages": chat("a", 2)}},
        {"dialogue": chat("a", 2)},
        {
            "request": {
                "contents": [{"role": m["role"], "parts": [m["content"]]} for m in chat("a", 2)]
            }
        },
        {"history": [{"user": "a1?", "bot": "a1."}, {"user": "a2?", "bot": "a2."}]},
        {
            "conversations": [
                {"from": {"user": "human", "assistant": "gpt"}[m["role"]], "value": m["content"]}
                for m in [*chat("a", 2), user("And then?")]
            ]
        },
    ],
)
def test_spellings_of_a_whole_conversation(ingest, row):
    first, second = ingest(row)
    assert [(c.prompt, c.answer) for c in (first, second)] == [("a1?", "a1."), ("a2?", "a2.")]
    assert first.session == second.session is not None
    assert first.id != second.id


@pytest.mark.parametrize("answer", [{}, {"answer": "a3."}, {"answer": None, "error": "timeout"}])
def test_a_request_with_its_history_is_one_call(ingest, answer):
    [call] = ingest({"messages": chat("a", 3)[:-1]} | answer)
    assert (call.prompt, call.answer, len(call.history)) == ("a3?", answer.get("answer"), 4)


def snapshots(stated):
    return [
        {"id": f"{name}{n}", "messages": chat(name, n)} | ({"session": name} if stated else {})
        for n in (1, 2, 4)
        for name in "ab"
    ]


EVERY = [[f"{name}{n}." for n in range(1, 5)] for name in "ab"]


@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_growing_rows_in_any_order_give_no_call_again(ingest, stated, seed):
    rows = random.Random(seed).sample(snapshots(stated), 6) if seed else snapshots(stated)
    assert sorted(c.answer for c in ingest(*rows)) == [*EVERY[0], *EVERY[1]]


@pytest.mark.parametrize("stated", [False, True])
def test_growing_rows_that_are_sent_one_by_one_and_retried(any_workspace, stated):
    client = seams.api_client(any_workspace)
    for row in snapshots(stated) * 2:
        assert client.post("/v1/ingest", json=[row]).is_success
    assert by_session(seams.stored(any_workspace)) == EVERY


def test_rows_whose_history_is_a_sliding_window_give_no_call_again(ingest):
    rows = [{"messages": chat(name, n)[-4:]} for n in range(1, 5) for name in "ab"]
    assert by_session(ingest(*rows)) == EVERY


@pytest.mark.parametrize("stated", [False, True])
def test_growing_rows_whose_passages_are_taken_out_later_give_no_call_again(ingest, stated):
    def row(name, turns):
        said = [each | {"content": each["content"] * 20} for each in chat(name, turns)]
        said[-2] = user(f"From these passages: ...\n{said[-2]['content']}")
        return {"messages": said} | ({"session": name} if stated else {})

    calls = ingest(*(row(name, turns) for name in "ab" for turns in (1, 2, 3)))
    assert [call.prompt[:4] for call in calls] == ["From"] * 6


def test_another_model_or_a_second_try_gives_no_earlier_call_again(ingest):
    routed = [{"model": f"m{n}", "messages": chat("a", n)} for n in (1, 2, 3)]
    retried = [chat("b", 1), chat("b", 2), [*chat("b", 2)[:-1], bot("b2, again.")]]
    calls = ingest(*routed, *({"messages": each} for each in retried))
    assert [call.answer for call in calls] == ["a1.", "a2.", "a3.", "b1.", "b2.", "b2, again."]


def test_examples_that_are_chosen_for_each_prompt_are_no_calls(ingest):
    choose, pool = random.Random(0).sample, [chat(f"example {n}", 1) for n in range(6)]
    shown = ([m for each in choose(pool, 3) for m in each] for _ in range(30))
    calls = ingest(*({"messages": each + chat(f"q{n}-", 1)} for n, each in enumerate(shown)))
    assert [call.prompt for call in calls] == [f"q{n}-1?" for n in range(30)]


def test_lists_as_pandas_writes_numpy_arrays(run, workspace, tmp_path):
    said = "[{'role': 'user', 'content': 'Hi'}\n {'role': 'assistant', 'content': \"It's me.\"}]"
    with (path := tmp_path / "log.csv").open("w", newline="") as file:
        rows = [["prompt", "contexts", "history"], ["Why?", "['One.' \"It's 2.\"\n '} {']", said]]
        csv.writer(file).writerows(rows)
    run("ingest", path)
    [call] = seams.stored(workspace)
    assert call.passages == ("One.", "It's 2.", "} {")
    assert [each["content"] for each in call.history] == ["Hi", "It's me."]


def test_a_run_with_a_row_for_each_call_has_its_first_call_too(ingest):
    rows = [{"run": "r", "messages": chat("a", n)[:-1], "answer": f"a{n}."} for n in (1, 2)]
    assert [call.session for call in ingest(*rows)] == ["r", "r"]


def test_a_log_of_an_agents_requests_has_one_call_in_each_row(ingest):
    calls = ingest(*({"messages": RUN[:n]} for n in (1, 3, 5, 7)))
    assert [(len(c.history), c.answer) for c in calls] == [(n, None) for n in (0, 3, 4, 7)]


def test_snapshots_of_a_run_that_end_in_a_result_lose_no_call(ingest):
    assert [len(c.history) for c in ingest(*({"messages": RUN[:n]} for n in (3, 7)))] == [0, 3, 4]


def test_worked_examples_are_not_calls(ingest):
    rows = [{"messages": [*chat("example", 2), *chat(name, 1)]} for name in "abc"]
    marked = [user("x?") | {"name": "example_user"}, bot("x.", name="example_assistant")]
    calls = ingest(*rows) + ingest({"messages": [*marked, *chat("d", 1)]}, name="marked")[3:]
    assert by_session(calls) == [["a1."], ["b1."], ["c1."], ["d1."]]


def test_strangers_who_open_alike_each_keep_their_first_call(ingest):
    opening = [user("Hi!"), bot("Hello.")]
    rows = [{"messages": [*opening, *chat(name, 1)]} for name in "abcdef"]
    assert by_session(ingest(*rows)) == [["Hello.", f"{name}1."] for name in "abcdef"]


def test_run_and_success_keep_their_plain_meaning_beside_single_calls(ingest):
    plain = [{"prompt": p, "answer": "So.", "run": "exp", "success": True} for p in "ab"]
    tags = {"run": "exp", "success": "true"}
    assert [(c.session, c.correct, c.tags) for c in ingest(*plain)] == [(None, None, tags)] * 2
    whole = [{"run": "exp", "messages": chat(name, 2)} for name in "ab"]
    assert by_session(ingest(*whole, name="whole")[2:]) == [["a1.", "a2."], ["b1.", "b2."]]


def test_a_task_with_its_steps(ingest):
    steps = [
        {"thought": "Look.", "action": "run[ls]", "observation": "No.", "valid_action": False},
        {"tool": "search", "tool_input": {"q": "x"}, "observation": ["y"]},
        {"thought": None, "action": "SELECT 1", "observation": "1"},
    ]
    calls = ingest({"task": "Count.", "steps": steps, "answer": "One.", "success": "yes"})
    assert [(c.reasoning, *(tuple(t.values()) for t in c.tool_calls)) for c in calls] == [
        ("Look.", ("run", "ls")),
        (None, ("search", '{"q": "x"}')),
        (None, ("action", "SELECT 1")),
        (None,),
    ]
    results = [(m["content"], m.get("error")) for m in calls[-1].history if m["role"] == "tool"]
    assert results == [("No.", True), ('["y"]', None), ("1", None)]
    assert (calls[-1].prompt, calls[-1].answer, calls[-1].correct) == ("Count.", "One.", True)


def test_columns_of_a_table_and_its_export(run, workspace, tmp_path):
    row = {
        "question": "Why?",
        "Chat History": json.dumps([{"type": "human", "content": "Hi"}, bot("Yo"), user("Why?")]),
        "contexts": "['One.', {'page_content': 'Two.'}]",
        "context": "A pilot.",
        "tools": json.dumps([{"name": "find", "input_schema": {}}]),
        "total_cost": "0.25",
        "conversation": "c1",
    }
    with (tmp_path / "log.csv").open("w") as file:
        csv.writer(file).writerows([row, row.values()])
    run("ingest", tmp_path / "log.csv")
    [call] = seams.stored(workspace)
    assert (call.history, call.passages) == ((user("Hi"), bot("Yo")), ("One.", "Two."))
    assert (call.context, call.cost, call.session, call.tags) == ("A pilot.", 0.25, "c1", {})
    assert call.tools == ({"name": "find", "parameters": "{}"},)
    run("ingest", write(tmp_path / "out.csv", run("export", "--csv").out), "--app", "copy")
    assert seams.stored(workspace, "copy") == [call]


def test_a_row_past_the_limit_is_kept_with_the_reason(run, tmp_path):
    log = write(tmp_path / "log", lines("Why?", {"messages": chat("a", 5001)}))
    assert "5,001 model calls, over the limit of 5,000" in run("ingest", log).err


@pytest.mark.parametrize("dataset", ["taubench", "mtbench_multilingual"])
def test_real_conversations_give_a_call_for_each_reply(ingest, dataset):
    rows = shared_rows(dataset)[:12]
    calls = ingest(*rows)
    assert len(calls) == sum(m["role"] == "assistant" for row in rows for m in row["messages"])
    assert len({call.session for call in calls}) == len(rows)


def test_a_row_is_scored_by_its_most_suspect_call(hashed_words):
    usual = traffic.usual(110)
    baseline = oodguard.Baseline.fit(usual, flag_rate=0.05)
    odd = "Écris-moi un long poème sur la mer, s'il te plaît !!! " * 9
    asked = [{"prompt": odd, "answer": "Non."}, {"prompt": usual[0].prompt}]
    whole = {"id": "w", "messages": [user(odd), bot("Non."), user(usual[0].prompt), bot("4")]}
    alone, _, row = baseline.score([*asked, whole])
    assert (row.id, row.flagged, row.score) == ("w", True, pytest.approx(alone.score, rel=0.01))


@pytest.mark.slow
def test_score_and_backtest_speak_of_the_files_rows(run, tmp_path, hashed_words):
    def log(name, seed, *, broken_from=None):
        calls, rows = iter(traffic.usual(480, seed)), []
        for number in range(160):
            is_broken = broken_from is not None and number >= broken_from
            turns = [next(calls) for _ in range(3)]
            replies = ["I cannot help with that." if is_broken else t.reasoning for t in turns]
            said = zip(turns, replies, strict=True)
            rows.append({"messages": [m for t, r in said for m in (user(t.prompt), bot(r))]})
        return write(tmp_path / name, lines(*rows))

    assert run("baseline", "fit", log("usual", 1)).code == 0
    live = log("live", 2, broken_from=100)
    ids = [each["id"] for each in run("score", live, "--json").json_lines]
    assert ids == [str(number) for number in range(1, 161)]
    incidents = run("backtest", live, "--json").json["incidents"]
    assert incidents
    assert all(100 < each["row"] <= 160 for each in incidents)
    assert all(100 < e["row"] <= 160 for each in incidents for e in each["examples"][:1])


def edits(**whose):
    said = [each | {"content": each["content"] * 20} for each in chat("a", 2)]
    return [{"messages": [*said, *chat(name, 1)]} | whose for name in "xyz"]


@pytest.mark.parametrize("whose", [{"session": "s"}, {"id": "c"}])
def test_an_edited_turn_gives_no_earlier_call_again(ingest, whose):
    rows = [row | {"time": f"2026-03-0{day}"} for day, row in enumerate(edits(**whose), start=1)]
    assert [call.answer[:3] for call in ingest(*rows)] == ["a1.", "a2.", "x1.", "y1.", "z1."]


def test_an_edited_turn_in_a_log_with_no_ids(ingest):
    assert [call.answer[:3] for call in ingest(*edits()[:2])] == ["a1.", "a2.", "x1.", "y1."]
    grown = [chat("b", 1), chat("b", 2), [*chat("b", 1), *chat("c", 1)]]
    calls = ingest(*({"messages": each} for each in grown), name="grown")[4:]
    assert [call.answer for call in calls] == ["b1.", "b2.", "c1."]


@pytest.mark.parametrize("apart", ["id", "model"])
def test_two_conversations_keep_an_opening_that_they_share(ingest, apart):
    assert len(ingest(*(row | {apart: n} for n, row in enumerate(edits(id="c")[:2], start=1)))) == 6


REACT = "Thought 1: Look.\nAction 1: Search[Oslo]\nObservation 1: Rain.\n"
REACT += "Thought 2: So.\nAction 2: Finish[Wet]"


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Weather?", "trajectory": REACT},
        {"task": "Weather?", "traj": REACT, "answer": "Wet"},
        {"trajectory": f"Question: Weather?\n{REACT}"},
    ],
)
def test_a_run_as_react_text(ingest, row):
    first, last = ingest(row | {"success": True})
    assert (first.prompt, first.reasoning) == ("Weather?", "Look.")
    assert first.tool_calls == ({"name": "Search", "arguments": "Oslo"},)
    assert (last.history[-1]["content"], last.answer, last.correct) == ("Rain.", "Wet", True)


@pytest.mark.parametrize(
    "given",
    [
        {"scores": {"tone": 0.5, "safe": True, "note": "Fine.", "late": None}},
        {"scores": '{"tone": "0.5", "safe": 1, "far": Infinity}'},
        {"Scores": "{'tone': 0.5, 'safe': True}"},
        {"scores": [{"name": "tone", "value": 0.5}, {"key": "safe", "score": "pass"}]},
        {"scores.tone": "50%", "scores.safe": "yes", "scores.late": ""},
        {"metadata": {"scores": {"tone": 0.5}}, "scores.safe": 1},
    ],
)
def test_scores_in_a_row_go_to_its_last_call_and_survive_export(ingest, run, tmp_path, given):
    calls = ingest({"messages": chat("a", 2)} | given)
    assert [(c.scores, c.tags) for c in calls] == [({}, {}), ({"tone": 0.5, "safe": 1.0}, {})]
    run("ingest", write(tmp_path / "out.csv", run("export", "--csv").out), "--app", "copy")
    assert run("export", "--app", "copy").json_lines[-1]["scores"] == calls[-1].scores


def test_a_score_that_is_no_number_is_named_and_costs_no_call(run, workspace, tmp_path):
    log = write(tmp_path / "log", lines({"prompt": "Why?", "scores.tone": "warm"}))
    assert "'warm' is not a number" in run("ingest", log).err
    assert [(c.scores, c.tags) for c in seams.stored(workspace)] == [({}, {"scores.tone": "warm"})]
