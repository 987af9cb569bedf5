from dataclasses import replace

import pytest

from tests import traffic


@pytest.fixture
def log(workspace, tmp_path):
    traffic.fit(workspace)
    return lambda calls: traffic.write_log(tmp_path / "log.jsonl", calls)


def odd(count):
    return [
        replace(trace, prompt=f"[red]Why\x1b[2J is planet {n} of the galaxy so cold in winter?")
        for n, trace in enumerate(traffic.usual(count, seed=2))
    ]


def test_backtest_names_the_rows_and_stores_nothing(run, log):
    path = log(traffic.usual(40) + odd(20))
    path.write_text('{"answer": "no prompt"}\n' + path.read_text())
    result = run("backtest", path, "--json")
    (incident,) = result.json["incidents"]
    assert (result.code, incident["kind"], incident["onset"]) == (1, "input_drift", None)
    assert incident["onset_row"] == 42 < incident["row"] < 52
    assert "planet" in incident["keywords"]
    assert incident["size"] == "100% flagged, usually 1%; 20 of 20"

    readable = run("backtest", path).out
    assert "[red]Why" in readable
    assert "\x1b[2J" not in readable
    assert run("incident", "list", "--json").json == []
    assert run("export").json_lines == []


def test_backtest_finds_another_style_on_the_same_prompts(run, log):
    usual = traffic.usual(150)
    restyled = [
        replace(
            t,
            reasoning=f"**Step 1:** I count {t.answer}!\n\n**Step 2:** I check `{t.answer}` "
            "- done! I am sure of it, as I went over each one twice.",
        )
        for t in usual
    ]
    (incident,) = run("backtest", log(usual + restyled), "--json").json["incidents"]
    assert (incident["kind"], incident["severity"]) == ("reasoning_drift", "page")
    assert abs(incident["onset_row"] - 151) <= 5


@pytest.mark.parametrize(("count", "code"), [(60, 0), (2, 3), (0, 3)])
def test_backtest_calls_a_log_quiet_only_if_it_is_long_enough(run, log, count, code):
    result = run("backtest", log(traffic.usual(count)), "--json")
    assert (result.code, result.json["incidents"]) == (code, [])


def test_backtest_needs_a_baseline(run, tmp_path):
    result = run("backtest", traffic.write_log(tmp_path / "log.jsonl", traffic.usual(3)))
    assert (result.code, "baseline fit" in result.err) == (2, True)


def test_an_incident_is_listed_shown_and_handled(run, log):
    assert run("incident", "list").out == "No incidents.\n"
    run("ingest", log(odd(20)))
    assert run("worker", "--once").code == 0
    assert "input_drift" in run("incident", "list").out
    assert "usual prompt" in run("incident", "show", 1).out
    shown = run("incident", "show", 1, "--json").json
    assert len(shown["examples"]) == 5
    assert not [key for key in (*shown, *shown["examples"][0]) if key.endswith("row")]
    assert "acknowledged by sam" in run("incident", "ack", 1, "--by", "sam").out
    assert run("incident", "silence", 1, "--for", "2h", "--json").json["status"] == "silenced"
    assert run("incident", "silence", 1, "--off", "--json").json["status"] == "acknowledged"
    assert run("incident", "silence", 1, "--for", "soon").code == 2
    assert run("incident", "resolve", 1, "--json").json["resolution"] == "by_hand"
    assert run("incident", "list", "--open", "--json").json == []
    assert run("incident", "show", 10**30).code == 2
