import csv
import json
import os
import re
import shutil
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from junitparser import Error, Failure, JUnitXml

from oodguard._review.verdicts import record_feedback
from oodguard._trace.records import Trace
from oodguard._trace.verdicts import Verdict
from tests import seams, traffic
from tests.chat_model import chat_model  # noqa: F401
from tests.evals.audit.support import sums, write
from tests.evals.targets.server import HANG, RATE_LIMIT, FakeModel, Fault, add_up
from tests.processes import Process, wait_for

UNCHANGED = ("--kinds", "none")
SIDES = ("target", "reference")
HOSTILE = '<script>document.title="ran"</script><img src="x.png">]]>\x1b[2J\x00\ufffe\u202e{{7*7}}'


@pytest.fixture
def server():
    with FakeModel() as model:
        yield model


@pytest.fixture
def configure(home, server):
    """Sets up the target `m`."""

    def configure(**settings):
        given = {"url": server.url, "model": "m1", "calls_per_minute": 1e6} | settings
        lines = (f"{name} = {json.dumps(value)}" for name, value in given.items())
        home.mkdir(exist_ok=True)
        (home / "oodguard.toml").write_text("\n".join(["[targets.m]", *lines]))

    configure()
    return configure


@pytest.fixture
def audit(run, configure, tmp_path):
    def audit(traces, *flags):
        return run("audit", write(tmp_path / "data.jsonl", traces), "--target", "m", *flags)

    return audit


def outcomes(path):
    (suite,) = JUnitXml.fromfile(str(path))
    return {case.name: [type(each) for each in case.result] for case in suite}


def test_each_verdict_has_its_exit_code_and_its_junit_result(audit, server, tmp_path):
    junit = tmp_path / "junit.xml"
    for flags, code, results in (
        ((), 0, []),
        (("--min-accuracy", 0.95), 3, [Error]),
        (("--map", "expected=status"), 1, [Failure]),
    ):
        assert audit(sums(20), *UNCHANGED, "--release", "v1", "--junit", junit, *flags).code == code
        assert outcomes(junit) == {"complete": [], "accuracy": results}
    assert len(server.requests) == 20


def test_a_spreadsheet_with_gold_reasoning_is_scored_on_every_part(run, configure, tmp_path):
    rows = [(f"Add {n} and 1", n + 1, f"{n} + 1\n= {n + 1}") for n in range(4)]
    with (tmp_path / "sums.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("Question", "Gold", "Gold Reasoning"), *rows])
    found = run("audit", tmp_path / "sums.csv", "--target", "m", *UNCHANGED, "--json").json
    parts = found["overall"]["target"]["parts"]
    assert {part: metrics["exact_match"]["value"] for part, metrics in parts.items()} == {
        "reasoning": 1,
        "answer": 1,
        "chain": 1,
    }


def test_right_answers_with_false_steps_can_be_gated(audit, server):
    server.reply = lambda seen: add_up(seen).replace("<think>", "<think>As 7 * 8 = 54, ")
    found = audit(sums(20), *UNCHANGED, "--max-wrong-reasoning", 0.1, "--json")
    assert (found.code, found.json["target"]["right_with_wrong_reasoning"]) == (1, 20)


def test_exact_accepts_no_other_spelling(audit, server):
    server.reply = lambda seen: add_up(seen) + ".00"
    assert audit(sums(20), *UNCHANGED).code == 0
    assert audit(sums(20), *UNCHANGED, "--exact").code == 1


def test_a_new_template_is_gated_against_the_old(audit, server, tmp_path):
    (old := tmp_path / "old.txt").write_text("Q: {prompt}\n")
    (new := tmp_path / "new.txt").write_text("Use 3 words. {prompt}\n")
    found = audit(sums(12), *UNCHANGED, "--template-file", new, "--against-template-file", old)
    assert found.code == 1
    assert "−100.0 points" in found.out
    assert sum(seen.prompt.startswith("Q: Please") for seen in server.requests) == 12


def test_both_sides_share_a_system_prompt_that_comes_through_a_pipe(audit, server):
    reading, writing = os.pipe()
    os.write(writing, b"Be brief.")
    os.close(writing)
    audit(sums(2), *UNCHANGED, "--system-file", f"/dev/fd/{reading}", "--against-model", "m0")
    os.close(reading)
    assert [seen.body["messages"][0]["content"] for seen in server.requests] == ["Be brief."] * 4


def test_map_names_the_task_and_the_length_beside_fields(audit):
    rows = sums(6, team=lambda n: n % 2, steps=lambda n: n % 3)
    columns = ("--map", "task=team", "--map", "length=steps", "--map", "expected=expected")
    found = audit(rows, *UNCHANGED, *columns, "--json").json
    assert sorted(each["label"] for each in found["slices"]["task"]) == ["0", "1"]
    assert [each["position"] for each in found["slices"]["length"]] == [0, 1, 2]
    assert found["reference"] is found["overall"]["reference"] is None


def test_a_token_in_the_targets_url_is_not_printed(run, server, tmp_path):
    data = write(tmp_path / "data.jsonl", sums(1))
    target = ("--target", f"{server.url}?sig=secret", "--model", "m1", "--kinds", "none")
    for command in ("audit", "probe"):
        for flags in ((), ("--dry-run",), ("--dry-run", "--json")):
            found = run(command, data, *target, *flags)
            assert found.code in (0, 3)
            assert "secret" not in found.out + found.err


def test_the_reference_is_never_sent_the_targets_key(audit, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-secret")
    with FakeModel() as other:
        audit(sums(2), *UNCHANGED, "--model", "m2", "--key-env", "MY_KEY", "--against", other.url)
    assert [seen.headers.get("authorization") for seen in other.requests] == [None, None]
    assert [seen.headers.get("authorization") for seen in server.requests] == [
        "Bearer sk-secret"
    ] * 2


def test_a_dry_run_sends_nothing_and_knows_the_cache(audit, server):
    flags = ("--against-model", "m0", "--format-rows", 2, "--release", "v1")
    cost = audit(sums(4), *flags, "--dry-run", "--json").json
    assert not server.requests
    audit(sums(4), *flags)
    assert cost["calls"] == len(server.requests) > 8
    assert audit(sums(4), *flags, "--dry-run", "--json").json["calls"] == 0


def test_a_new_model_behind_an_old_name_is_asked_again(audit, server):
    assert audit(sums(20), *UNCHANGED).code == 0
    server.reply = lambda seen: "0"
    assert audit(sums(20), *UNCHANGED).code == 1


def test_a_new_release_is_not_judged_on_the_last_ones_replies(audit, server):
    assert audit(sums(20), *UNCHANGED, "--release", "v1").code == 0
    server.reply = lambda seen: "0"
    assert audit(sums(20), *UNCHANGED, "--release", "v1").code == 0
    assert audit(sums(20), *UNCHANGED, "--release", "v2").code == 1
    assert audit(sums(20), *UNCHANGED, "--release", "v1", "--fresh").code == 1


def test_a_reached_cap_leaves_pairs_and_the_next_run_goes_on(audit, configure, server):
    flags = (*UNCHANGED, "--against-model", "m0", "--max-regression", 0.5, "--json")
    configure(daily_calls=70)
    capped = audit(sums(50), *flags)
    assert (capped.code, len(server.requests)) == (3, 70)
    assert capped.json["overall"]["difference"]["units"] == 32
    assert {capped.json["overall"][side]["accuracy"]["value"] for side in SIDES} == {1}
    assert "daily_calls = 70" in capped.err
    configure(daily_calls=100)
    assert (audit(sums(50), *flags).code, len(server.requests)) == (0, 100)


def test_modes_and_personas_give_paired_traces(audit, run, server, tmp_path):
    def reply(seen):
        system, answer = seen.body["messages"][0]["content"], add_up(seen).rpartition(">")[2]
        if "<reason>" in system:
            return f"<reason>I add them.</reason><answer>{answer}</answer>"
        if "explain" in system:
            return f"I add the two numbers.\nFinal answer: {answer}"
        return "0" if "sloppy" in system else answer

    server.reply = reply
    (personas := tmp_path / "personas.txt").write_text("\nlax = You are sloppy.\n")
    flags = ("--mode", "all", "--persona", "strict=You are exact.", "--persona-file", personas)
    rows = [replace(trace, user="u1") for trace in sums(3)]
    first = audit(rows, *flags, "--store", "trial")
    assert "Stored 18 new" in first.err
    assert "Stored 0 new" in audit(rows, *flags, "--store", "trial").err
    stored = run("export", "--app", "trial").json_lines
    assert len({(t["prompt"], t["mode"], t["persona"]) for t in stored}) == 18
    assert {(t["prompt"], t["user"]) for t in stored} == {(row.prompt, "u1") for row in rows}
    assert {(t["mode"], t["persona"]) for t in stored if not t["correct"]} == {("direct", "lax")}
    assert {t["mode"] for t in stored if t["reasoning"]} == {"explain", "tagged"}


def test_stored_traces_are_held_to_their_verdicts(any_workspace, run, configure, server):
    said = {"right": "3", "mended": "9", "wrong": "9", "unjudged": "9"}
    traces = [Trace(id=name, prompt=f"{name}: 1 and 2", answer=said[name]) for name in said]
    traffic.store(any_workspace, traces)
    now = datetime.now(UTC)
    verdicts = [
        Verdict(trace_id=name, time=now, author="app", correct=name == "right", answer=answer)
        for name, answer in (("right", None), ("mended", "3"), ("wrong", None))
    ]
    with any_workspace.database.write() as connection:
        record_feedback(any_workspace, connection, verdicts)
    found = run("audit", "--target", "m", "--since", "1h", *UNCHANGED, "--json").json
    assert sorted(seen.prompt.partition(":")[0] for seen in server.requests) == ["mended", "right"]
    assert found["overall"]["target"]["accuracy"]["value"] == 1


def test_the_lab_suite_needs_no_file(run, configure):
    found = run("audit", "--lab", "--rows", 20, "--target", "m", *UNCHANGED, "--json")
    assert (found.code, len(found.json["slices"]["task"])) == (1, 10)
    assert [each["label"] for each in found.json["slices"]["length"]] == ["2", "3", "4", "5", "6"]


def test_accuracy_falls_with_alignment_for_a_model_that_knows_one_form(audit, server):
    rows = [replace(trace, expected="yes") for trace in traffic.usual(70)]
    usual = {trace.prompt for trace in rows}
    server.reply = lambda seen: "yes" if seen.prompt in usual else "no"
    axes = audit(rows, "--kinds", "case,wrapping", "--format-rows", 20, "--json").json["slices"]
    accuracies = [each["target"]["accuracy"]["value"] for each in axes["alignment"]]
    assert accuracies[0] < 0.2
    assert accuracies[-1] > 0.8
    assert len(axes["task"]) > 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--lab",), "not both"),
        (("--since", "1d"), "stored traces"),
        (("--max-regression", 0.1), "--against"),
        (("--against", "m"), "same calls"),
        (("--template-file", "absent.txt"), "Cannot read"),
        (("--certificate", "absent/audit.html"), "folder that exists"),
        (("--junit", "data.jsonl"), "overwritten"),
        (("--noise-rates", "10%"), "--noise-rates"),
        (("--map", "task=kind"), "Choose among: task"),
        (("--kinds", "form", "--max-noise-drop", 0.1), "--max-noise-drop cannot be checked"),
        (("--format-rows", 0, "--max-format-drop", 0.1), "--max-format-drop cannot be checked"),
        (("--store", "?"), "cannot name an app"),
    ],
)
def test_bad_usage_is_refused_before_any_call(audit, server, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    found = audit(sums(2), *flags)
    assert (found.code, server.requests) == (2, [])
    assert message in found.err


def test_no_file_holds_a_secret_and_none_quotes_text_if_told(
    audit, configure, server, tmp_path, monkeypatch
):
    monkeypatch.setenv("MY_KEY", "sk-secret")
    configure(url=f"{server.url}?sig=secret", key_env="MY_KEY")
    server.reply = lambda seen: "secret answer"
    server.fault = lambda number, seen: Fault(400, b"bad secret") if number == 1 else None
    (system := tmp_path / "system.txt").write_text("A secret recipe")
    files = (tmp_path / "audit.html", tmp_path / "junit.xml")
    flags = (
        "--system-file",
        system,
        "--certificate",
        files[0],
        "--junit",
        files[1],
        "--examples",
        0,
    )
    found = audit([replace(t, prompt=f"secret {t.prompt}") for t in sums(3)], *flags, "--json")
    for text in (found.out, *(file.read_text() for file in files)):
        assert "secret" not in text
        assert "refused" in text
        assert found.json["data"]["digest"] in text


def test_redaction_changes_no_grade_and_reaches_all_that_is_kept(audit, run, server, home):
    card = "4242 4242 4242 4242"
    server.reply = lambda seen: card if card in seen.prompt else "none"
    rows = [Trace(prompt=f"Find {card}", expected=each) for each in (card, "5555 5555 5555 4444")]
    found = audit(rows, *UNCHANGED, "--json", "--store", "trial", "--release", "v1")
    assert found.json["overall"]["target"]["accuracy"]["value"] == 0.5
    assert not [name for name in seams.files_holding(home, card) if "oodguard.db" in name]
    assert card not in found.out + run("export", "--app", "trial").out


def test_the_certificate_is_inert_and_fits_a_phone(audit, server, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    server.reply, server.model = lambda seen: HOSTILE, HOSTILE
    rows = [
        replace(trace, id=HOSTILE, prompt=trace.prompt + HOSTILE + "w" * 100)
        for trace in sums(24, task=lambda n: f"{n % 2}{HOSTILE}", length=lambda n: n % 4)
    ]
    page_file, junit = tmp_path / "audit.html", tmp_path / "junit.xml"
    flags = ("--certificate", page_file, "--junit", junit, "--against-model", "m0", "--seed", 41)
    found = audit(rows, *flags, "--format-rows", 2, "--min-slice-accuracy", 0.9)
    assert "\x1b" not in found.out
    assert outcomes(junit)["slice_accuracy"] == [Failure]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_viewport_size({"width": 375, "height": 700})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(page_file.as_uri())
        assert requests == [page_file.as_uri()]
        assert page.title().startswith("Fail")
        assert page.locator("script, img, a").count() == 0
        assert page.locator("figure svg").count() == 2
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        text = page.inner_text("body")
    assert '<script>document.title="ran"</script>' in text
    assert re.search(r"Seed\s+41", text)


@pytest.mark.slow
@pytest.mark.xdist_group("chat_model")
def test_a_real_model_through_rate_limits_time_outs_and_a_kill(
    chat_model,  # noqa: F811
    run,
    configure,
    server,
    tmp_path,
):
    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid"}
    rows = [Trace(prompt=f"Capital of {land}?", expected=city) for land, city in capitals.items()]
    command = ("audit", str(write(tmp_path / "data.jsonl", rows)), "--target", "m", *UNCHANGED)
    faults = {1: RATE_LIMIT, 4: HANG, 5: HANG, 6: RATE_LIMIT}
    server.upstream, server.fault = chat_model.url, lambda number, seen: faults.get(number)
    settings = {"model": chat_model.model, "max_tokens": 4, "concurrency": 1}

    configure(**settings, daily_calls=7, timeout_seconds=200)
    main = "from oodguard._cli.main import main; main()"
    with Process(tmp_path / "audit.log", "-c", main, *command) as process:
        wait_for(lambda: len(server.requests) == 4 or not process.running, "the call that hangs")
        assert process.running, process.output

    configure(**settings, daily_calls=5, timeout_seconds=0.2)
    timed_out = run(*command, "--json")
    assert (timed_out.code, len(server.requests)) == (3, 5)
    assert timed_out.json["target"]["failed"] == {"capped": 2}
    assert timed_out.json["overall"]["target"]["replies"] == 2

    configure(**settings, daily_calls=8, timeout_seconds=200)
    found = run(*command, "--json", "--store", "trial").json
    assert (len(server.requests), len(server.answered)) == (8, 4)
    assert found["gates"][0]["verdict"] == "pass"
    assert found["target"]["cached"] == 2
    traces = run("export", "--app", "trial").json_lines
    assert [bool(trace["answer"]) and "SmolLM2" in trace["model"] for trace in traces] == [True] * 4
