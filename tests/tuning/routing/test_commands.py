from dataclasses import replace

import pytest

from oodguard import Trace
from tests import traffic
from tests.tuning.routing.support import MODES, SUM, explored, questions, routed_call

pytestmark = pytest.mark.usefixtures("hashed_words")


def paired(count, field="mode"):
    return [
        Trace(
            prompt=prompt,
            correct=name == good,
            reasoning="x" * 400 * (name == "cot"),
            **{field: name},
        )
        for prompt, good in questions(count)
        for name in MODES
    ]


def test_a_replay_of_paired_calls_is_exact_and_stores_nothing(any_workspace, run):
    traffic.store(any_workspace, [*paired(300), Trace(prompt="alone", mode="cot", correct=True)])
    found = run("route", "replay", "--json").json
    cot, direct = (each["always"] for each in found["choices"])
    assert (found["method"], found["prompts"]) == ("exact", 300)
    assert found["router"]["accuracy_interval"][0] > 0.9
    assert cot["accuracy"] + direct["accuracy"] == pytest.approx(1)
    assert (cot["output_tokens"], direct["output_tokens"]) == (100, 0)
    assert found["notes"] == ["Prompts left out, since they did not run under every choice: 1."]
    assert run("route", "replay", "--json").json == found
    assert run("route", "show", "--json").json == []


def test_a_replay_pairs_and_grades_calls_as_advice_does(workspace, run):
    traffic.store(
        workspace,
        [
            Trace(
                prompt=f"{call.prompt} Reply as {call.persona}.",
                persona=call.persona.upper() if n % 7 == 0 else call.persona,
                answer="ant bee cat" if call.correct else "bee ant cat",
                expected="ant bee cat",
            )
            for n, call in enumerate(paired(100, "persona"))
        ],
    )
    found = run("route", "replay", "--json").json
    assert (found["field"], found["method"], found["prompts"]) == ("persona", "exact", 100)
    assert sum(each["always"]["accuracy"] for each in found["choices"]) == pytest.approx(1)


def test_the_options_reach_the_replay(workspace, run):
    traffic.store(workspace, paired(200, "persona"))
    replay = ("route", "replay", "--persona", "cot", "--persona", "direct")
    assert "Always direct" in run(*replay).out
    assert run(*replay, "--token-price", 0.1, "--json").json["choices"][1]["share"] > 0.9
    assert run(*replay, "--delay", 200, "--json").json["router"]["accuracy"] < 0.7


@pytest.mark.parametrize("method", ["logged", "observed"])
def test_a_replay_of_unpaired_calls_is_called_an_estimate(workspace, run, method):
    calls = [call if method == "logged" else replace(call, tags={}) for call in explored(500)]
    traffic.store(workspace, calls)
    found = run("route", "replay", "--json").json
    notes = " ".join(found["notes"])
    assert found["method"] == method
    assert found["router"]["accuracy_interval"][0] > 0.85
    assert "This is an estimate" in notes
    assert ("biased" in notes) == (method == "observed")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "needs 40 judged prompts"),
        (("--app", "empty"), "have 0"),
        (("--mode", "cot", "--mode", "tagged"), "the mode 'tagged'"),
        (("--mode", "cot", "--persona", "warm"), "not both"),
        (("--token-price", "7"), "from 0 to 1"),
    ],
)
def test_a_replay_says_what_it_lacks(workspace, run, arguments, message):
    traffic.store(workspace, paired(5))
    done = run("route", "replay", *arguments)
    assert done.code == 2
    assert message in done.err


def test_show_counts_the_calls_and_corrects_for_who_got_which(any_workspace, run):
    assert "no routed calls" in run("route", "show").out
    calls = [
        routed_call(str(n), prompt, "cot" if (good == "cot") == bool(n % 8) else "direct")
        for n, (prompt, good) in enumerate(questions(320))
    ]
    calls = [replace(call, correct=bool(n % 8)) for n, call in enumerate(calls)]
    traffic.store(any_workspace, [*calls, routed_call("f", SUM, "cot", "flagged", 1)])
    assert "Last learned: never" in run("route", "show").out
    run("worker", "--once")
    [view] = run("route", "show", "--json").json
    assert view["reasons"] == {"best": 0, "explored": 320, "flagged": 1, "fallback": 0}
    assert sum(each["judged"] for each in view["choices"]) == 320
    for each in view["choices"]:
        assert each["right"] / each["judged"] > 0.8
        assert each["expected_accuracy"] == pytest.approx(0.5, abs=0.12)
        assert each["expected_output_tokens"] == pytest.approx(each["output_tokens"], abs=10)
    assert "% right" in run("route", "show").out
