"""`oodguard advise`, straight after `oodguard ingest`."""

import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from scipy import stats

from oodguard._core.workspace import Workspace
from oodguard._reports.writing import report_on
from oodguard._review import reviewing
from oodguard._scoring.assessing import score_pending
from oodguard._trace.records import GUARD_TAG, Period, Trace
from oodguard._tuning.advice.advising import advise
from oodguard._tuning.advice.analysis.caveats import caveats
from tests import seams, traffic
from tests.conftest import shared_rows
from tests.review import support as queues
from tests.scoring import hashed

NAMED = {"multistep_arithmetic_two": "cot", "word_sorting": "direct", "formal_fallacies": None}
PUBLISHED = {
    "multistep_arithmetic_two": {"cot": 0.476, "direct": 0.012},
    "word_sorting": {"cot": 0.404, "direct": 0.504},
    "formal_fallacies": {"cot": 0.504, "direct": 0.524},
}


@pytest.fixture
def ingest(run, tmp_path):
    def ingest(rows, *options):
        path = tmp_path / "log.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        assert run("ingest", path, *options).code == 0

    return ingest


def pairs(count=60, **fields):
    """Reasoning is right on 90%, and a direct answer on 50%."""
    return [
        {"prompt": f"Question {n}", "mode": mode, "answer": "a", "correct": n % 10 < right} | fields
        for n in range(count)
        for mode, right in (("cot", 9), ("direct", 5))
    ]


def accuracies(table):
    return {each["mode"]: each["accuracy"] for each in table["modes"]}


@pytest.mark.parametrize("left_out", ["expected", "correct"])
def test_bbh_gives_the_published_accuracies_and_winners(run, ingest, left_out):
    ingest(
        {name: value for name, value in row.items() if name != left_out}
        for row in shared_rows("bbh")
        if row["task"] in NAMED
    )
    topics = {each["topic"]: each for each in run("advise", "--json").json["topics"]}
    assert {task: topics[task]["best_mode"] for task in NAMED} == NAMED
    for task, published in PUBLISHED.items():
        assert accuracies(topics[task]) == pytest.approx(published)
    assert topics["formal_fallacies"]["modes"][0]["macro_f1"] > 0.3
    assert topics["word_sorting"]["no_macro_f1"]
    text = run("advise").out
    assert "But use direct for “word_sorting”" in text
    assert "multistep_arithmetic_two" in text


@pytest.mark.parametrize("task", NAMED)
def test_a_log_of_final_answers_alone_gives_the_published_results(run, ingest, task):
    kept = ("prompt", "mode", "answer", "expected")
    ingest({name: row[name] for name in kept} for row in shared_rows("bbh") if row["task"] == task)
    found = run("advise", "--json").json
    assert found["best_mode"] == NAMED[task]
    assert accuracies(found) == pytest.approx(PUBLISHED[task])
    assert [each["output_tokens"] for each in found["modes"]] == [None, None]


def test_replies_that_were_not_recorded_are_not_called_wrong(run, ingest):
    replies = {"direct": {"answer": "4"}, "unlogged": {}, "down": {"status": "failed"}}
    ingest(
        {"prompt": f"Sum {n}", "mode": mode, "expected": "4"} | reply
        for n in range(30)
        for mode, reply in replies.items()
    )
    assert accuracies(run("advise", "--json").json) == {"direct": 1}


@pytest.mark.parametrize("paired", [True, False])
def test_a_modes_instructions_in_the_prompt_are_set_aside(run, ingest, paired):
    endings = {"cot": "A: Let's think step by step.", "direct": "A:"}
    ingest(
        {name: row[name] for name in ("mode", "correct", "task")}
        | {"prompt": f"{examples}Q: {row['prompt']}\n{endings[row['mode']]}"}
        for row in shared_rows("bbh")
        if row["task"] in NAMED
        and (paired or (row["qid"][-1] in "02468") == (row["mode"] == "cot"))
        for examples in [
            f"Here is how to do {row['task']} as {row['mode']}. " * 3 * (row["mode"] == "cot")
        ]
    )
    found = run("advise", "--json").json
    topics = {each["topic"]: each for each in found["topics"]}
    assert found["comparisons"][0]["paired"] == paired
    assert topics["word_sorting"]["comparisons"][0]["mode"] == "direct"
    assert not paired or {task: topics[task]["best_mode"] for task in NAMED} == NAMED


def test_prompts_that_share_only_a_number_are_not_paired(run, ingest):
    ingest(row | {"prompt": f"{row['mode']} {row['prompt']} on billing"} for row in pairs())
    assert not run("advise", "--json").json["comparisons"][0]["paired"]


def test_letter_case_makes_no_other_mode(run, ingest):
    ingest(row | {"mode": "CoT"} if n % 6 == 0 else row for n, row in enumerate(pairs()))
    found = run("advise", "--json").json
    assert (found["best_mode"], set(accuracies(found))) == ("cot", {"cot", "direct"})


def test_advice_on_personas_leads_where_there_are_no_modes(run, ingest):
    ingest(row | {"persona": row["mode"], "mode": None} for row in pairs())
    assert run("advise", "--json").json["actions"][0].startswith("Prefer the persona cot")


def test_an_old_log_is_read_whole_and_a_period_narrows_it(any_workspace, run, ingest):
    ingest(pairs(time="2019-05-01T10:00:00Z", context="vegan"), "--app", "shop")
    found = run("advise", "--json").json
    assert (found["app"], found["best_mode"], found["verdicts"]) == ("shop", "cot", 120)
    assert found["comparisons"][0]["paired"]
    assert "in this period" in run("advise", "--since", "7d").out
    assert run("advise", "--app", "other").code == 2
    assert run("advise", "--since", "1d", "--until", "2d").code == 2


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([], "No trace has a verdict yet"),
        ([{"prompt": "a", "mode": "cot"}], "No trace has a verdict yet"),
        (pairs(mode=None), "names its `mode`"),
        (pairs(mode="cot"), "Only one mode, cot"),
        (pairs()[:3], "Too few verdicts"),
        (pairs(prompt="The same"), "Too few verdicts"),
        (pairs(session="one"), "Too few verdicts"),
        (pairs(correct=True), "No clear difference"),
        (pairs(tags={GUARD_TAG: "fallback"}), "No trace has a verdict yet"),
        ([r | {"prompt": str(n), "task": r["mode"]} for n, r in enumerate(pairs())], "topics"),
    ],
)
def test_what_cannot_be_said_is_said_plainly(run, ingest, rows, said):
    if rows:
        ingest(rows)
    readable, found = run("advise"), run("advise", "--json").json
    assert (readable.code, found["best_mode"]) == (0, None)
    assert said in found["actions"][0]
    assert said in readable.out


def test_unpaired_traffic_is_compared_within_clusters_and_warned_of(run, ingest):
    rng, rows = random.Random(0), []
    for n in range(3_000):
        hard, to_cot = n % 2, rng.random() < (0.85 if n % 2 else 0.15)
        prompt = f"Solve the equation number {n}" if hard else f"Where is my parcel number {n}"
        right = rng.random() < (0.35 if hard else 0.8) + 0.15 * to_cot
        rows.append({"prompt": prompt, "mode": "cot" if to_cot else "direct", "correct": right})
    ingest(rows)
    found = run("advise", "--json").json
    assert accuracies(found)["direct"] > accuracies(found)["cot"]
    assert (found["best_mode"], found["topics_from"]) == ("cot", "clusters")
    assert [each["topic"].split(",")[0] for each in found["topics"]] == ["equation", "parcel"]
    assert "not an experiment" in found["actions"][0]
    assert "Simpson" in " ".join(found["notes"])
    assert "--mode all" in found["next_steps"][0]


def test_pairs_are_not_drowned_by_traffic_in_one_mode(run, ingest):
    easy = [{"prompt": f"Easy {n}", "mode": "direct", "correct": True} for n in range(600)]
    ingest(pairs() + easy)
    assert run("advise", "--json").json["best_mode"] == "cot"


def test_topics_come_from_a_named_tag(run, ingest):
    ingest(row | {"team": "ab"[n // 60]} for n, row in enumerate(pairs()))
    found = run("advise", "--topic-tag", "team", "--json").json
    assert [each["topic"] for each in found["topics"]] == ["a", "b"]
    refused = run("advise", "--topic-tag", "tema")
    assert (refused.code, "Choose among: team" in refused.err) == (2, True)


def test_topics_come_from_the_baseline_once_traces_are_scored(any_workspace):
    traffic.fit(any_workspace)
    traffic.store(any_workspace, traffic.usual(60, mode="cot", correct=True))
    assert advise(any_workspace, None, Period()).topics_from == "clusters"
    score_pending(any_workspace)
    assert advise(any_workspace, None, Period()).topics_from == "baseline"


def test_tokens_are_counted_where_known_and_else_estimated(run, ingest):
    counts = {"cot": {"output_tokens": 70}, "direct": {"answer": "x" * 40}}
    ingest(row | counts[row["mode"]] for row in pairs())
    cot, direct = run("advise", "--json").json["modes"]
    assert (cot["output_tokens"], cot["tokens_estimated"]) == (70, False)
    assert (direct["output_tokens"], direct["tokens_estimated"]) == (10, True)


def test_tokens_have_an_interval_in_which_repeats_count_once(run, ingest):
    counts = [10 + n * n for n in range(30)]
    rows = (
        {"id": f"{n}-{repeat}", "prompt": f"Q{n}", "output_tokens": count}
        for n, count in enumerate(counts)
        for repeat in range(3)
    )
    ingest(row | {"mode": "cot", "correct": True} for row in rows)
    [cot] = run("advise", "--json").json["modes"]
    expected = stats.ttest_1samp(counts, 0).confidence_interval()
    assert cot["output_tokens_interval"] == pytest.approx(list(expected))


def test_a_cheaper_mode_is_proposed_only_where_it_is_known_to_lose_little(run, ingest):
    for app, count in (("few", 10), ("many", 200)):
        rows = pairs(count, correct=True)
        ingest((r | {"output_tokens": 99 if r["mode"] == "cot" else 9} for r in rows), "--app", app)
        assert ("try direct" in run("advise", "--app", app).out) == (app == "many")


def test_free_text_that_never_matches_its_reference_is_not_called_wrong(run, ingest):
    free = {"answer": "Open Settings and reset it", "expected": "Reset it in Settings"}
    by_luck = {"prompt": "How?", "mode": "cot", "answer": "Reset it", "expected": "Reset it"}
    ingest([*pairs(), by_luck, *({"prompt": f"How? {n}", "mode": "cot"} | free for n in range(90))])
    found = run("advise", "--json").json
    assert (found["verdicts"], found["best_mode"]) == (121, "cot")
    assert "Left out: 90 answers" in found["notes"][0]
    assert "could not be graded" in found["actions"][0]


def test_a_wordy_mode_is_not_punished_for_its_words(run, ingest):
    ingest(
        {"prompt": f"Capital {n}?", "mode": mode, "answer": answer, "expected": "Paris"}
        for n in range(40)
        for mode, answer in (("direct", "Paris"), ("explain", "It is Paris"))
    )
    found = run("advise", "--json").json
    assert found["best_mode"] is None
    assert "Left out: 40 answers" in found["notes"][0]


@pytest.mark.parametrize(("graded", "note"), [(20, "Left out: 10 verdicts"), (2, "understates")])
def test_the_review_queues_verdicts_are_used_only_for_want_of_others(workspace, graded, note):
    traffic.store(workspace, [Trace(prompt=f"Suspect {n}", mode="cot") for n in range(10)])
    traffic.store(workspace, [Trace(**row) for row in pairs(graded)])
    for key in range(1, 11):
        reviewing.give_verdict(workspace, key, "rae", correct=False)
    advice = advise(workspace, None, Period())
    assert advice.basis.used == 2 * graded + (10 if graded == 2 else 0)
    assert note in " ".join(caveats(advice))


def test_the_queues_random_sample_gives_the_accuracy_of_the_traffic(workspace, monkeypatch):
    monkeypatch.setattr(Workspace, "embedder", hashed.HASHED)
    seams.configure(workspace, review={"daily_budget": 400})
    queues.arrive(workspace, traffic.usual(1_300, mode="cot") + queues.odd(100, mode="cot"))
    queues.fill(workspace)
    for item in reviewing.list_items(workspace, queues.ALL, limit=400):
        reviewing.give_verdict(
            workspace, item.key, "rae", correct=not item.trace_id.startswith("odd")
        )
    advice = advise(workspace, None, Period())
    assert advice.overall.of("cot").accuracy == pytest.approx(13 / 14, abs=0.05)
    assert "to be like the traffic" in " ".join(caveats(advice))


def test_only_the_newest_of_a_huge_store_are_looked_at(any_workspace):
    traffic.store(any_workspace, [Trace(**row) for row in pairs(mode="old") + pairs(100)])
    advice = advise(any_workspace, None, Period(), most=10)
    assert {each.mode for each in advice.overall.modes} == {"cot", "direct"}
    assert "10 of the newest 200" in " ".join(caveats(advice))


def test_a_large_store_is_sampled_in_pairs(workspace):
    rows = sorted(pairs(500), key=lambda row: row["mode"])
    traffic.store(workspace, [Trace(**row) for row in rows])
    advice = advise(workspace, None, Period(), most=200)
    assert (advice.basis.used, advice.overall.closest.units) == (200, 100)
    assert "200 of 1,000" in " ".join(caveats(advice))


@pytest.mark.parametrize("personal", [True, False])
def test_generic_reasoning_is_told_from_personal(run, ingest, personal):
    cities = ["Oslo", "Lyon", "Quito", "Accra", "Hanoi", "Perth", "Turin", "Dakar"]
    ingest(
        {
            "prompt": f"What should I do on day {day}?",
            "context": f"city: {city}",
            "reasoning": f"They want a plan for the day, so a walk in {place} would suit them.",
            "answer": place,
        }
        for city in cities
        for day in range(5)
        for place in [city if personal else "town"]
    )
    found = run("advise", "--json").json
    assert found["context_use"]["generic"] == found["same_answers"]["share"] == (not personal)
    assert (found["context_use"]["own"] > found["context_use"]["others"]) == personal
    assert ("mostly generic" in " ".join(found["actions"])) != personal


def test_users_text_does_not_drive_the_terminal(run, ingest):
    ingest(row | {"mode": f"\x1b[2J[red]{row['mode']}" + "x" * 5_000} for row in pairs())
    text = run("advise").out
    assert "\x1b" not in text
    assert "[red]cot" in text
    assert len(text) < 3_000


def test_traces_without_text_are_still_compared(run, ingest, monkeypatch):
    monkeypatch.setenv("OODGUARD_PRIVACY__KEEP_TEXT", "false")
    ingest(pairs(200))
    assert run("worker", "--once").code == 0
    assert run("advise", "--json").json["best_mode"] == "cot"


def test_the_report_has_advice_only_where_there_is_some_and_can_drop_its_text(workspace):
    def section():
        sections = report_on(workspace, None, Period()).sections
        return next((each for each in sections if each.key == "advice"), None)

    time = datetime.now(UTC) - timedelta(days=2)
    traffic.store(workspace, [Trace(time=time, **row) for row in pairs()[:3]])
    assert section() is None
    odd = [
        row | {"prompt": f"{row['prompt']}!", "correct": row["mode"] != "cot"} for row in pairs(12)
    ]
    for task, rows in (("sums", pairs(200)), ("secret", odd)):
        traffic.store(workspace, [Trace(time=time, tags={"task": task}, **row) for row in rows])
    found = section()
    assert found.blocks[0].text.startswith("Use cot")
    assert not found.findings
    assert "secret" in repr(found)
    assert "secret" not in repr(found.without_text())


def test_the_manual_names_every_key_of_the_json(run, ingest):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*map(keys, value.values()))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    ingest(
        row
        | {"persona": f"p{n % 3}", "context": f"city: {city}", "task": f"t{n // 100}"}
        | {
            "reasoning": f"They live in {city}, so think hard about local weather and transport. "
            * (1 + n % 5)
        }
        for n, row in enumerate(pairs(100))
        for city in ("Oslo", "Lyon")
    )
    found = run("advise", "--json").json
    assert all(found[part] for part in ("length", "personas", "context_use", "same_answers"))
    manual = (Path(__file__).parents[3] / "docs" / "advice.md").read_text(encoding="utf-8")
    assert {key for key in keys(found) if f"`{key}`" not in manual.partition("## JSON")[2]} == set()
