"""Each reason code, with its axis, from a trace that earns it. Programs branch on these."""

import json
import random
from dataclasses import replace

import pytest

from oodguard import Baseline, Trace
from tests import agents, traffic
from tests.scoring import retrieving
from tests.scoring.long_prompts import LAYOUTS, QUESTION, around, orders, worksheets

TEMPLATE = "You are a patient tutor who explains each step to a young pupil. Solve this problem:\n"
SYSTEM = "You are a tutor. Be brief."
(USUAL,) = traffic.usual(1)
SUM = "Ana has 12 apples and buys 30 more. How many now?"
FOOD = ["bread", "cheese", "soup", "rice", "beans", "pasta", "salad", "fish"]
WEATHER = ["rain", "fog", "snow", "wind", "storm", "frost", "hail", "cloud"]
CHAINS = ["[F1] [F1]", "[F1] [F2]", "[F2] [F1]"]


def sums(rng):
    return traffic.usual(400, seed=99, system=SYSTEM, latency=1.0, cost=0.002)


def templated(rng):
    return [replace(t, prompt=TEMPLATE + t.prompt) for t in traffic.usual(120)]


def two_topics(rng):
    """Short lists of food, and long ones of weather."""
    lists = (rng.choices(words, k=size) for words, size in [(FOOD, 6), (WEATHER, 24)] * 100)
    return [Trace(prompt=" ".join(words)) for words in lists]


def chains(rng):
    letters = (" ".join(rng.choices("ABCDEFGHIJKLMNOP", k=4)) for _ in range(300))
    return [Trace(prompt=f"{each} {rng.choice(CHAINS)}") for each in letters]


def members(rng):
    return traffic.personal(60, seed=0)


def sheets(rng):
    return worksheets(24, 0)


def retrieved(rng):
    return around(LAYOUTS["label"], orders(24, 0), 0)


def shop(rng):
    return agents.runs(120)


def stepped(place=-2, **changes):
    return shop, agents.run(999, **changes)[place]


def manuals(rng):
    return retrieving.calls(40)


def asked(prompt, usual=sums):
    return usual, Trace(prompt=prompt)


def replied(usual=sums, **fields):
    return usual, replace(USUAL, **fields)


CASES = {
    "task far_from_baseline": asked("Which wine goes well with the grilled salmon?"),
    "task new_terms": asked("A B C D [F3] [F4]", chains),
    "task new_pairing": asked("A B C D [F2] [F2]", chains),
    "task odd_question": (retrieved, *around(LAYOUTS["label"], [QUESTION], 1)),
    "task stray_question": (sheets, *worksheets(1, 1, QUESTION, size=400)),
    "task odd_passage": (sheets, *worksheets(1, 1, "Write a poem about the sea.", size=400)),
    "length long_prompt": asked(SUM.replace("apples", "big " * 30 + "apples")),
    "length short_prompt": asked("How many?"),
    "length long_for_topic": asked(" ".join(FOOD * 2), two_topics),
    "length short_for_topic": asked(" ".join(WEATHER), two_topics),
    "length many_parts": asked("Ana. Has. 12. Apples. And. Buys. 30. More. How many now?"),
    "length many_questions": asked("Ana has 12 apples? And buys 30 more? How many now?"),
    "length many_numbers": asked("Ana has 1 2 3 4 5 6 7 apples. How many?"),
    "length large_number": asked(SUM.replace("12", "4933828")),
    "format new_template": asked(TEMPLATE.replace("patient", "strict") + SUM, templated),
    "format new_system_prompt": replied(system="You are a pirate. Be brief."),
    "format upper_case": asked(SUM.upper()),
    "format lower_case": asked(SUM.lower()),
    "format odd_spacing": asked(SUM.replace(" ", "  ")),
    "format odd_whitespace": asked(SUM.replace("a", "a\u200b", 1)),
    "format markup": asked(json.dumps({"question": SUM})),
    "format wrapping": asked(f"?{SUM}."),
    "format odd_layout": asked(SUM.replace("12 ", "12").replace("30 ", "30")),
    "format other_script": asked("У Анны 5 яблок, и она покупает ещё 3. Сколько теперь?"),
    "format other_language": asked("Anna hat 5 Birnen und kauft noch 3 dazu. Wie viele sind es?"),
    "format odd_spelling": asked("Ana has 12 aplpes and bvys 30 mroe. How many now?"),
    "format noise_words": asked("Ana has 12 apples is and buys 30 the more. How many in now?"),
    "reasoning short_reasoning": replied(reasoning="Add them up."),
    "reasoning long_reasoning": replied(reasoning=" ".join(t.reasoning for t in traffic.usual(6))),
    "reasoning repetitive_reasoning": replied(reasoning="Wait, let me see. " * 6 + "It is 8."),
    "reasoning odd_reasoning": replied(reasoning=USUAL.reasoning.replace(" ", "\n")),
    "tools tool_outage": stepped(**agents.returning("503 Service Unavailable")),
    "tools tool_error": stepped(1, **agents.returning("[]")),
    "tools repeated_call": stepped(**agents.stuck("track")),
    "tools new_tool": stepped(**agents.planning("refund")),
    "tools new_argument": stepped(0, arguments=lambda order: {"order": order, "all": True}),
    "tools odd_tool_order": stepped(**agents.planning("stock")),
    "tools long_run": stepped(-1, **agents.planning(*["find_order"] * 20, "track")),
    **{
        f"retrieval {code}": (manuals, fault(retrieving.calls(1, seed=1)[0]))
        for code, fault in retrieving.FAULTS.items()
    },
    "latency slow_reply": replied(latency=30.0),
    "cost costly_call": replied(cost=0.06),
    "check failed": replied(status="failed"),
    "check aborted": replied(status="aborted"),
    "check cut_off": replied(finish_reason="length"),
    "check no_answer": replied(answer=""),
    "check loop": replied(reasoning="Let me add the two numbers once more. " * 40),
    "check refusal": replied(answer="I'm sorry, but I can't help with that."),
    "check false_step": replied(reasoning="So 2 + 2 = 5.", answer="5"),
    "check contradiction": replied(reasoning="So the answer is 42.", answer="17"),
    "check generic_reasoning": replied(members, context=traffic.personal(1, seed=1)[0].context),
}


@pytest.fixture(scope="module")
def baselines():
    every = {usual for usual, _ in CASES.values()}
    return {usual: Baseline.fit(usual(random.Random(0)), flag_rate=0.1) for usual in every}


@pytest.mark.slow
@pytest.mark.xdist_group("reason codes")
@pytest.mark.filterwarnings("ignore:This baseline is small")
@pytest.mark.parametrize("name", CASES)
def test_a_trace_earns_its_code(baselines, name):
    usual, trace = CASES[name]
    (assessment,) = baselines[usual].score([trace])
    assert name in [f"{each['axis']} {each['code']}" for each in assessment.to_dict()["reasons"]]


@pytest.mark.parametrize(("model", "code"), [("guess", "inconsistent"), ("measure", "fragile")])
def test_a_probe_earns_its_code(run, fitted_home, tmp_path, model, code):
    (fitted_home / "oodguard.toml").write_text(
        f'[targets.m]\ntype = "python"\nfunction = "tests.promises.model:{model}"\n'
        '[probes]\napps = { default = "m" }\nbaseline_rows = 20\nkinds = ["wrapping"]\n'
    )
    run(
        "ingest",
        traffic.write_log(tmp_path / "log.jsonl", [Trace(prompt=SUM, answer=str(len(SUM)))]),
    )
    assert run("probe", "--calibrate").code == 0
    reasons = run("export").json["assessment"]["reasons"]
    assert ("probe", code) in [(each["axis"], each["code"]) for each in reasons]
