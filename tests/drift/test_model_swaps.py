"""Another model, by its name or by its replies alone, as the person on call meets it."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count

import pytest

from oodguard._drift.episodes.tracker import Tracker
from oodguard._scoring import baselines
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.embedding.loading import load_embedder
from oodguard._scoring.measures.prose import verdict_at
from tests import traffic
from tests.drift.support import news, work
from tests.scoring import hashed

FALLBACK = {"oodguard.guard": "fallback"}


def named(names, seed=1, **fields):
    calls = traffic.usual(len(names), seed, **fields)
    return [replace(call, model=name) for call, name in zip(calls, names, strict=True)]


def changes(usual, live):
    baseline = fit_baseline(usual, hashed.HASHED)
    tracker = Tracker("app", 1, baseline, budget=1, provisional=False)
    found = tracker.read({}, dict(enumerate(baseline.assess(live, hashed.HASHED))))
    return [(each.event, each.episode.kind, each.row) for each in found if each.event != "joined"]


def opened(row):
    return ("opened", "model_swap", row)


@pytest.mark.parametrize(
    ("usual", "live", "expected"),
    [
        (["a"], ["a"] * 9 + ["b"] * 20, [opened(13)]),
        (["a"], (["a"] * 39 + ["b"]) * 5, [opened(160)]),
        (["a"], ["b"] * 20 + ["a"] * 60, [opened(4), ("resolved", "model_swap", 70)]),
        (["a"], ["b"] * 9 + ["c"] * 9, [opened(4), ("raised", "model_swap", 13)]),
        (["a"], [f"b-{n}x" for n in range(60)], [opened(4)]),
        (["a", "b", "c"], ["c", "d"] * 9, [opened(8)]),
        (["gpt-4-0314"], ["gpt-4-0613"] * 9, [opened(4)]),
        (["gpt-4o", "gpt-4o-2024-05-13"], ["gpt-4o-2024-08-06"] * 9, [opened(4)]),
        (["gpt-4o-2024-08-06"], ["gpt-4o", "openai/GPT-4o-2024-08-06"] * 9, []),
        (["a"], ["a"] * 9 + ["b"] + ["a"] * 9, []),
        (["a", "b", "c"], ["c"] * 30, []),
        (["a"], [None] * 30, []),
        ([None], ["a"] * 30, []),
        ([f"run-{n}x" for n in range(90)], [f"run-{n}y" for n in range(30)], []),
    ],
    ids=[
        "swap",
        "canary",
        "rollback",
        "second swap",
        "new name each call",
        "router",
        "snapshot",
        "beside its alias",
        "alias",
        "one-off",
        "known route",
        "name lost",
        "name gained",
        "never two alike",
    ],
)
def test_a_new_name(usual, live, expected):
    assert changes(named(usual * (90 // len(usual)), seed=0), named(live)) == expected


@pytest.mark.parametrize("fields", [{"tags": FALLBACK}, {"session": "a trial"}])
def test_neither_a_guards_fallback_nor_one_session_is_a_swap(fields):
    assert changes(named(["a"] * 90, seed=0), named(["b"] * 30, **fields)) == []


def test_a_routers_long_tail_is_usual_and_a_swap_behind_it_is_not():
    rng, numbers = random.Random(0), count()
    tail = [f"rare-{next(numbers)}x" if rng.random() < 0.03 else "a" for _ in range(700)]
    ((event, kind, row),) = changes(named(tail[:300], seed=0), named(tail[300:] + ["b"] * 20))
    assert (event, kind) == ("opened", "model_swap")
    assert 400 < row <= 415


def test_it_is_one_incident_that_a_collapse_raises_to_a_page(channels, workspace, run, tmp_path):
    usual = traffic.usual(120, model="big", latency=1.0)
    run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", usual))
    calls = traffic.usual(60, 2, model="small", latency=9.0, reasoning="Just add them.")
    (first,) = work(workspace, calls[:4])
    assert (first.kind, first.severity, first.onset_row) == ("model_swap", "ticket", 1)
    assert "model: small, usually big" in first.evidence.moved
    (then,) = work(workspace, calls[4:])
    assert (then.id, then.kind, then.severity) == (first.id, "reasoning_collapse", "page")
    assert then.evidence.involved["model"].startswith("small")
    assert any("times as long" in line for line in then.evidence.moved)
    assert [(a.kind, a.severity) for a in news(workspace)] == [
        ("model_swap", "ticket"),
        ("reasoning_collapse", "page"),
    ]


@pytest.mark.parametrize("first", ["live", "late"])
def test_live_and_late_traces_of_one_swap_are_one_incident(workspace, first):
    baselines.save(workspace, "default", named_baseline(), "test traffic")
    now = datetime.now(UTC)
    calls = traffic.usual(40, 2, model="small", reasoning="Just add them.")
    late = [replace(t, time=now - timedelta(minutes=70 - n)) for n, t in enumerate(calls[:35])]
    work(workspace, traffic.usual(3, 3, model="big"))
    for batch in (calls[35:], late) if first == "live" else (late, calls[35:]):
        found = work(workspace, batch)
    assert [(each.kind, each.severity) for each in found] == [("reasoning_collapse", "page")]
    assert found[0].onset == late[0].time


@cache
def named_baseline():
    return fit_baseline(traffic.usual(90, model="big"), load_embedder())


def in_prose(call, verdict="{}"):
    answer = f"{call.reasoning}\n\n{verdict.format(call.answer)}"
    return replace(call, reasoning=None, reasoning_kind="none", answer=answer)


def bare(call):
    return replace(call, reasoning=None, reasoning_kind="none")


def test_a_collapse_of_plain_prose_is_one_and_its_cost_is_no_suspect(run, tmp_path):
    def priced(call):
        return replace(call, tags={"eur": f"{len(call.answer) // 2 / 1e4}", "build": call.id[0]})

    usual = [priced(in_prose(call)) for call in traffic.usual(120)]
    run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", usual))
    live = [priced(bare(call)) for call in traffic.usual(30, seed=1)]
    (found,) = run("backtest", traffic.write_log(tmp_path / "log.jsonl", live), "--json").json[
        "incidents"
    ]
    assert (found["kind"], found["severity"]) == ("reasoning_collapse", "page")
    assert [*found["involved"]] == ["tag.build"]


def test_prose_that_ends_in_no_verdict_has_neither_collapsed_nor_been_lost():
    live = [in_prose(call, "That makes {} of them, I think") for call in traffic.usual(40, seed=1)]
    kinds = {kind for _, kind, _ in changes([*map(in_prose, traffic.usual(120))], live)}
    assert not kinds & {"reasoning_collapse", "capture_lost"}


def test_a_chat_with_a_few_sums_has_no_reasoning_to_lose():
    calls = traffic.usual(160)
    usual = [in_prose(c, "{}" if n % 8 == 0 else "Enjoy your {}!") for n, c in enumerate(calls)]
    scored = fit_baseline(usual, hashed.HASHED).calibration
    assert not any("reasoning_words" in each.features for each in scored)


@pytest.mark.parametrize(
    "ending", ["[1]", "[Your name]", "So, what do you think?", "So it goes. Enjoy!", "```"]
)
def test_not_every_last_line_is_a_verdict(ending):
    working = "Thank you for the letter. We have read it with care, and will reply in full.\n"
    assert verdict_at(working + "[Yes]") == len(working)
    assert verdict_at(working + ending) == 0
