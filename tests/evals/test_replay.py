"""Probes, audits and datasets put a call together again: its history, tools and passages."""

import hashlib
import json
import random
from dataclasses import replace

import pytest
from anthropic.types import MessageParam, ToolParam
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam
from pydantic import TypeAdapter

from oodguard import Trace
from oodguard._core.settings.probes import TargetSettings
from oodguard._evals.probes.prober import Prober, plan_from, record
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._evals.probes.stability.results import ProbeResult
from oodguard._evals.targets import chat
from oodguard._evals.targets.calls import answer_of, call_for
from oodguard._evals.targets.opening import NamedTarget, open_runner
from oodguard._review.reviewing import list_items
from oodguard._review.store import sessions
from oodguard._trace.records import AxisScore
from tests import seams, traffic
from tests.evals.targets.server import FakeModel
from tests.review.support import ALL, APP, arrive, fill, odd
from tests.tuning.training import tiny

pytestmark = pytest.mark.usefixtures("hashed_words")

FUNCTIONS = "tests.evals.targets.functions"
CANCEL = {"name": "cancel", "input": {"trip": "K7", "refund": True}}
STEP = Trace(
    id="step",
    prompt="Please cancel my trip.",
    system="Be brief.",
    history=(
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": "How can I help?"},
        {"role": "user", "content": "Please cancel my trip."},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"name": "trips.find", "arguments": ""}],
        },
        {"role": "tool", "name": "trips.find", "content": "K7"},
    ),
    tools=({"name": "trips.find"}, {"name": "cancel", "parameters": '{"required": ["trip"]}'}),
    passages=("Refunds take a week.",),
    answer="",
    tool_calls=({"name": "cancel", "arguments": '{"refund": true, "trip": "K7"}'},),
)


def read_all(value):
    """The clients' types are lazy about lists: an item is checked only when it is read."""
    if isinstance(value, dict):
        return {name: read_all(each) for name, each in value.items()}
    is_list = not isinstance(value, str) and hasattr(value, "__iter__")
    return [*map(read_all, value)] if is_list else value


SCHEMAS = {
    "openai": (
        TypeAdapter(ChatCompletionMessageParam),
        TypeAdapter(ChatCompletionFunctionToolParam),
    ),
    "anthropic": (TypeAdapter(MessageParam), TypeAdapter(ToolParam)),
}


def assert_valid(body, provider="openai"):
    for schema, part in zip(SCHEMAS[provider], ("messages", "tools"), strict=True):
        for each in body.get(part, ()):
            assert read_all(schema.validate_python(each)) == each


def probe(run, tmp_path, traces, *flags):
    log = traffic.write_log(tmp_path / "log.jsonl", traces)
    return run("probe", log, "--json", "--kinds", "none", "--repeats", 2, *flags)


@pytest.mark.parametrize("provider", SCHEMAS)
def test_a_step_is_sent_whole_and_its_tool_call_is_the_answer(run, tmp_path, home, provider):
    def reply(seen):
        return "Cancel what?" if "CANCEL" in json.dumps(seen.body) else CANCEL

    with FakeModel(reply) as model:
        home.mkdir(exist_ok=True)
        target = f'[targets.t]\ntype = "{provider}"\nurl = "{model.url}"\nmodel = "m"'
        (home / "oodguard.toml").write_text(target)
        result = probe(run, tmp_path, [STEP], "--target", "t", "--kinds", "case").json
        again = probe(run, tmp_path, [STEP], "--target", "t", "--kinds", "case").json
    assert (result["self_consistency"], result["flipped_by"]) == (1, ["case"])
    assert (again, len(model.requests)) == (result, 3)
    for seen in model.requests:
        assert_valid(seen.body, provider)
        text = json.dumps(seen.body)
        assert text.casefold().count("please cancel my trip") == 1
        assert all(part in text for part in ("Hello.", "K7", "Refunds take", '"required"'))
        assert "K7" in json.dumps(seen.body["messages"][-1])


def test_the_cache_tells_histories_apart_and_keeps_no_secret(run, tmp_path, workspace):
    other = replace(STEP, history=(*STEP.history[:-1], {"role": "tool", "content": "M2"}))
    paid = {"name": "cancel", "input": {"card": "4242 4242 4242 4242"}}
    with FakeModel(lambda seen: paid) as model:
        for trace in (STEP, other):
            result = probe(run, tmp_path, [trace], "--target", model.url, "--model", "m").json
    assert (len(model.requests), result["self_consistency"]) == (4, 0)
    assert not seams.rows_holding(workspace, "4242 4242")


def test_a_plain_call_is_cached_under_the_digest_that_the_first_release_gave_it(workspace):
    target = NamedTarget("t", TargetSettings(url="http://127.0.0.1:9/v1", model="m"))
    with open_runner(workspace, target) as runner:
        spelt = json.dumps([runner.identity, "", ["Hi", None, None, 0, [None, "t1", None, None]]])
        digest = hashlib.blake2b(spelt.encode(), digest_size=16).hexdigest()
        assert runner.digest(call_for(Trace(id="t1", prompt="Hi"))) == digest


def test_a_step_that_a_probe_finds_unsteady_puts_its_session_in_the_queue(any_workspace):
    arrive(any_workspace, [replace(each, session="s") for each in traffic.usual(3)])
    with any_workspace.database.read() as connection:
        (session,) = sessions.of_calls(connection, [1])
    key = 1 if session.lead != 1 else 2
    unsteady = ProbeResult(id=None, answer="7", self_consistency=0, axis=AxisScore(5, 0.001))
    target = NamedTarget("t", TargetSettings(url="http://127.0.0.1:9/v1", model="m"))
    with open_runner(any_workspace, target) as runner:
        plan = plan_from(any_workspace.settings.probes)
        record(Prober(any_workspace, APP, runner, plan), {key: unsteady}, {})
    fill(any_workspace)
    assert [item.key for item in list_items(any_workspace, ALL)] == [key]


def test_a_function_is_asked_only_what_it_can_replay(run, tmp_path):
    traces = [STEP, Trace(id="plain", prompt="Hi", answer="Hi", tools=STEP.tools)]
    plain = probe(run, tmp_path, traces, "--target", f"{FUNCTIONS}:plain")
    assert (plain.json["id"], plain.json["self_consistency"]) == ("plain", 1)
    assert "no parameter `tools`" in " ".join(plain.err.split())
    whole = probe(run, tmp_path, [STEP], "--target", f"{FUNCTIONS}:chatting").json
    assert whole["variants"][0]["answer"] == "6 messages and 2 tools"


def test_a_function_that_takes_only_a_prompt_finds_the_history_in_it(run, tmp_path):
    told = replace(STEP, tool_calls=(), answer="Done.")
    result = probe(run, tmp_path, [told], "--target", f"{FUNCTIONS}:plain").json
    asked = result["variants"][0]["answer"]
    places = [asked.index(part) for part in ("Be brief", "Hello.", "Please cancel", "K7")]
    assert places == sorted(places)


@pytest.mark.parametrize("provider", SCHEMAS)
def test_tools_that_were_not_recorded_are_offered_as_they_were_called(
    run, tmp_path, home, provider
):
    with FakeModel(lambda seen: CANCEL) as model:
        home.mkdir(exist_ok=True)
        target = f'[targets.t]\ntype = "{provider}"\nurl = "{model.url}"\nmodel = "m"'
        (home / "oodguard.toml").write_text(target)
        result = probe(run, tmp_path, [replace(STEP, tools=())], "--target", "t").json
    assert result["self_consistency"] == 1
    assert_valid(body := model.requests[0].body, provider)
    tools = json.dumps(body["tools"])
    assert all(part in tools for part in ("trips_find", '"refund": {"type": "boolean"}'))
    assert "K7" not in tools


@pytest.mark.parametrize(("history", "sent"), [(STEP.history[-1:], 0), (STEP.history, 2)])
def test_a_call_is_sent_unless_only_the_provider_has_its_turns(run, tmp_path, history, sent):
    step = replace(STEP, history=history, previous_response_id="r1")
    with FakeModel() as model:
        probe(run, tmp_path, [step], "--target", model.url, "--model", "m")
    assert len(model.requests) == sent


def test_a_chat_that_the_assistant_began_starts_with_the_user_for_anthropic():
    greeted = Trace(prompt="Hi", history=({"role": "assistant", "content": "Welcome."},))
    roles = [each["role"] for each in chat.anthropic_messages(call_for(greeted))]
    assert roles == ["user", "assistant", "user"]


@pytest.mark.parametrize("seed", range(3))
def test_any_history_becomes_a_request_that_the_apis_take(seed):
    rng = random.Random(seed)

    def message():
        named = rng.choice([{}, {"id": "a"}, {"id": "b"}, {"id": "no spaces"}, {"id": "call00001"}])
        call = {"name": rng.choice(["f", "a b", ""]), "arguments": rng.choice(["{}", "[1", "NaN"])}
        return {"content": rng.choice(["", "x"])} | rng.choice(
            [
                {"role": "user"},
                {"role": "assistant", "tool_calls": [call | named] * rng.randint(0, 2)},
                {"role": "tool"} | ({"tool_call_id": named["id"]} if named else {}),
            ]
        )

    for _ in range(100):
        call = call_for(Trace(prompt="x", history=tuple(message() for _ in range(8))))
        assert_valid({"messages": chat.anthropic_messages(call)}, "anthropic")
        assert_valid({"messages": (messages := chat.openai_messages(call))})
        waiting, ids = set(), []
        for each in messages:
            if each["role"] == "tool":
                waiting.remove(each["tool_call_id"])
            else:
                assert not waiting
                ids += (made := [use["id"] for use in each.get("tool_calls", ())])
                waiting = set(made)
        assert not waiting
        assert len(set(ids)) == len(ids)


@pytest.mark.parametrize(
    ("one", "other", "agree"),
    [
        ({"query": "cheap flights to Rome today"}, {"query": "Cheap flights to Rome, today"}, True),
        (
            {"sql": "select name from t where a > 1"},
            {"sql": "select name from t where a < 1"},
            False,
        ),
        ({"trip": "K7"}, {"trip": "k7"}, False),
        ({"trip": "K7"}, {"trip": "K7", "refund": False}, False),
    ],
)
def test_tool_calls_agree_by_their_arguments(one, other, agree):
    calls = [({"name": "f", "arguments": json.dumps(each)},) for each in (one, other)]
    answers = [answer_of(Trace(prompt="", tool_calls=each)) for each in calls]
    assert Agreement()(*answers) is agree
    assert not Agreement()(answers[0], answers[0].replace('"f"', '"g"'))
    assert not Agreement()(answers[0], json.dumps(one))


@pytest.fixture
def judged_step(hashed_words, workspace):
    (unusual,) = odd(1)
    history = [*STEP.history[:2], {"role": "user", "content": unusual.prompt}, *STEP.history[3:]]
    arrive(workspace, [replace(STEP, prompt=unusual.prompt, history=tuple(history), correct=True)])


@pytest.mark.usefixtures("judged_step")
def test_a_step_is_exported_as_each_trainer_reads_it(run, tmp_path):
    lines = {}
    for trainer in ("openai", "trl"):
        done = run("dataset", "patch", tmp_path / trainer, "--any-verdict", "--trainer", trainer)
        assert done.code == 0, done.err
        lines[trainer] = json.loads((tmp_path / trainer / "train.jsonl").read_text())
    messages = lines["openai"]["messages"]
    assert [each.pop("weight", 1) for each in messages if each["role"] == "assistant"] == [0, 0, 1]
    assert_valid(lines["openai"])
    assert json.loads(messages[-1]["tool_calls"][0]["function"]["arguments"]) == CANCEL["input"]
    (reply,) = lines["trl"]["completion"]
    assert reply["tool_calls"][0]["function"]["arguments"] == CANCEL["input"]
    assert (len(lines["trl"]["prompt"]), len(lines["trl"]["tools"])) == (6, 2)


@pytest.mark.slow
@pytest.mark.usefixtures("judged_step")
def test_trl_learns_only_the_judged_reply_of_a_step(run, tmp_path):
    trl = tiny.import_trl()
    from datasets import Dataset

    run("dataset", "patch", tmp_path / "p", "--any-verdict", "--trainer", "trl")
    train = Dataset.from_json(str(tmp_path / "p" / "train.jsonl"), cache_dir=str(tmp_path / "c"))
    model, tokenizer = tiny.model_and_tokenizer(["assistant", "cancel", "trips_find", "trip", "K7"])
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }} {{ m.content }} {% for c in m.tool_calls or [] %}"
        "{{ c.function.name }} {% for name, x in c.function.arguments.items() %}"
        "{{ name }} {{ x }} {% endfor %}{% endfor %}<end> {% endfor %}"
        "{% if add_generation_prompt %}assistant {% endif %}"
    )
    settings = trl.SFTConfig(str(tmp_path / "out"), max_steps=1, **tiny.QUIET)
    trainer = trl.SFTTrainer(model, settings, train_dataset=train, processing_class=tokenizer)
    (labels,) = trainer.data_collator([trainer.train_dataset[0]])["labels"]
    assert tokenizer.decode(labels[labels >= 0]) == "cancel ? ? trip K7 <end>"
    assert "trips_find <end>" in tokenizer.decode(trainer.train_dataset[0]["input_ids"])
    assert trainer.train().training_loss > 0


@pytest.mark.usefixtures("judged_step")
@pytest.mark.parametrize(("trip", "right"), [("K7", True), ("M2", False)])
def test_an_exported_step_is_audited_by_its_tool_call(workspace, run, tmp_path, trip, right):
    run("dataset", "regression", cases := tmp_path / "cases.jsonl")
    with FakeModel(lambda seen: CANCEL | {"input": {"trip": trip, "refund": True}}) as model:
        target = ("--target", model.url, "--model", "m", "--kinds", "wrapping")
        run("audit", cases, *target, "--store", "audited")
    assert [len(seen.body["messages"]) for seen in model.requests] == [6, 6]
    assert_valid(model.requests[0].body)
    (kept,) = seams.stored(workspace, "audited")
    assert (kept.correct, len(kept.history)) == (right, 5)
