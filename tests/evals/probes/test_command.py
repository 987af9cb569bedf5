import json
from dataclasses import replace

import pytest

from oodguard import Trace
from tests import seams, traffic
from tests.chat_model import chat_model  # noqa: F401
from tests.evals.targets.server import HANG, RATE_LIMIT, FakeModel, Fault
from tests.processes import Process, wait_for


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server


@pytest.fixture
def log(tmp_path):
    return traffic.write_log(tmp_path / "log.jsonl", traffic.usual(3))


def configure(home, url, **settings):
    settings = {"url": url, "model": "m", "calls_per_minute": 1e6} | settings
    home.mkdir(exist_ok=True)
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
    (home / "oodguard.toml").write_text(f"[targets.t]\n{lines}")


def test_nothing_is_sent_unless_a_target_is_named(run, home, model, log):
    configure(home, model.url)
    refused = run("probe", log)
    assert (refused.code, model.requests) == (2, [])
    assert "--target: one of t" in refused.err


def test_a_dry_run_gives_the_cost_and_a_second_run_costs_nothing(run, home, model, log):
    configure(home, model.url, max_tokens=1000, input_price=0, output_price=10)
    command = ("probe", log, "--target", "t", "--kinds", "noise,form,cut", "--json")
    cost = run(*command, "--dry-run").json
    assert not model.requests
    first = run(*command)
    assert len(model.requests) == cost["calls"] > 30
    assert cost["max_price"] == pytest.approx(cost["calls"] * 0.01)
    assert [(row["id"], row["self_consistency"]) for row in first.json_lines] == [
        (f"0-{n}", 1) for n in range(3)
    ]
    assert run(*command).out == first.out
    assert len(model.requests) == cost["calls"]


def test_the_readable_form_shows_what_moved_the_answer(run, model, tmp_path):
    model.reply = lambda seen: "\x1b[2Jno" if "SKY" in seen.prompt else "yes"
    log = traffic.write_log(tmp_path / "log.jsonl", [Trace(prompt="Is the sky blue?")])
    shown = run("probe", log, "--target", model.url, "--model", "m", "--kinds", "case")
    assert "self-consistency 100%, format fragility 100%" in shown.out
    assert "moved by case" in shown.out
    assert "\x1b" not in shown.out


def test_a_secret_is_neither_sent_nor_kept_nor_a_changed_answer(run, home, model, tmp_path):
    card = "4111 1111 1111 1111"
    model.reply = lambda _: card
    log = traffic.write_log(tmp_path / "log.jsonl", [Trace(prompt=f"Say {card}", answer=card)])
    command = ("probe", log, "--target", model.url, "--model", "m", "--kinds", "none", "--json")
    assert run(*command).json["self_consistency"] == run(*command).json["self_consistency"] == 1
    assert card not in model.requests[0].prompt
    assert not seams.files_holding(home, card)


def test_a_target_that_refuses_the_key_is_an_error(run, home, model, log):
    configure(home, model.url)
    model.fault = lambda *_: Fault(401)
    stopped = run("probe", log, "--target", "t", "--json")
    assert (stopped.code, "HTTP 401" in stopped.err) == (2, True)
    assert {(row["complete"], row["self_consistency"]) for row in stopped.json_lines} == {
        (False, None)
    }


def test_stored_traces_get_their_axis_once_it_is_calibrated(
    run, home, model, workspace, monkeypatch
):
    monkeypatch.setenv("OODGUARD_PROBES__BASELINE_ROWS", "20")
    configure(home, model.url)
    right, wrong = traffic.usual(2)
    traffic.fit(workspace)
    traffic.store(workspace, [right, replace(wrong, answer="1")])
    run("worker", "--once")
    command = ("probe", "--target", "t", "--kinds", "none", "--repeats", 1, "--json")
    assert "--calibrate" in run(*command).err

    (result,) = run(*command, "--calibrate", "--trace", wrong.id).json_lines
    assert result["axis"]["p_value"] == pytest.approx(1 / 21)
    axes = {row["id"]: row["assessment"]["axes"]["probe"] for row in run("export").json_lines}
    assert axes == {right.id: None, wrong.id: result["axis"]}


@pytest.mark.slow
@pytest.mark.xdist_group("chat_model")
@pytest.mark.timeout(900)
def test_faults_and_a_kill_lose_no_reply_of_a_real_model_and_keep_the_cap(
    chat_model,  # noqa: F811
    run,
    home,
    tmp_path,
):
    prompts = ["What is the capital of France?", "Name a primary colour."]
    log = traffic.write_log(tmp_path / "log.jsonl", [Trace(prompt=prompt) for prompt in prompts])
    command = ["probe", str(log), "--target", "t", "--kinds", "case", "--repeats", "1", "--json"]
    faults = {2: RATE_LIMIT, 4: HANG, 5: HANG, 6: RATE_LIMIT}
    with FakeModel(fault=lambda n, _: faults.get(n), upstream=chat_model.url) as proxy:
        target = {"model": chat_model.model, "max_tokens": 4, "temperature": 0, "concurrency": 1}
        configure(home, proxy.url, daily_calls=8, **target)
        with Process(tmp_path / "probe.log", "-m", "oodguard", *command) as killed:
            wait_for(lambda: len(proxy.requests) == 4 or not killed.running, "the call that hangs")
            assert killed.running, killed.output

        configure(home, proxy.url, daily_calls=5, timeout_seconds=1, **target)
        assert "daily cap" in run(*command).err
        assert len(proxy.requests) == 5

        configure(home, proxy.url, daily_calls=8, **target)
        assert [row["complete"] for row in run(*command).json_lines] == [True, False]
        assert len(proxy.requests) == 8

        configure(home, proxy.url, daily_calls=100, **target)
        results = run(*command).json_lines
    assert len(proxy.answered) == 6, "each of the six calls was answered once"
    assert all(row["answer"] and row["self_consistency"] == 1 for row in results)
    assert all(row["format_fragility"] is not None for row in results)
