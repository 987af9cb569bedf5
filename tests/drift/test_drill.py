from dataclasses import replace
from datetime import UTC, datetime

import pytest

from oodguard._cli.simulation.simulator import simulate
from oodguard._drift.drill.drilling import Outcome
from oodguard._drift.drill.faults import FAULTS
from oodguard._drift.drill.replay import Alarm
from tests import agents, seams, traffic
from tests.scoring import retrieving


@pytest.fixture
def drill(run, tmp_path):
    def drill(usual, *options):
        fitted = run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", usual))
        assert fitted.code == 0
        return run("drill", *options)

    return drill


@pytest.fixture(scope="module")
def services():
    simulation = simulate(datetime(2026, 3, 12, tzinfo=UTC))
    week = simulation.story.baseline
    return {app: [t for t in calls if t.time in week] for app, calls in simulation.services.items()}


def results(drilled):
    return {each["fault"]: each["result"] for each in drilled.json["faults"]}


def only(*faults):
    return [word for fault in faults for word in ("--fault", fault)]


@pytest.mark.slow
def test_single_calls_have_their_faults_caught_and_the_rest_named_as_unwatched(drill):
    drilled = drill(traffic.usual(200, model="m", latency=0.5), "--json")
    caught = {"new_topic", "new_template", "collapse", "refusals", "failures", "slow", "new_model"}
    assert {name for name, result in results(drilled).items() if result == "caught"} == caught
    unwatched = {each["field"] for each in drilled.json["faults"] if each["fault"] not in caught}
    assert unwatched == {"history", "tool_calls", "passages"}
    assert (drilled.code, drilled.json["without_a_fault"]) == (0, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("app", "faults"),
    [
        ("orders-agent", ["tools_down", "loop", "tools_renamed"]),
        (
            "help-center",
            ["passages_missing", "passages_duplicated", "passages_stuck", "ungrounded"],
        ),
    ],
)
def test_agents_and_retrieval_have_their_own_faults_caught(drill, services, app, faults):
    drilled = drill(services[app], "--json", *only(*faults))
    assert results(drilled) == dict.fromkeys(faults, "caught")
    # The help center has only three sets of passages, so a stuck one takes a while to show.
    assert max(each["incident"]["sessions"] for each in drilled.json["faults"]) <= 40


@pytest.mark.parametrize(
    ("kinds", "result"),
    [(["input_drift"], "missed"), (["input_drift", "answer_drift"], "misnamed")],
)
def test_a_fault_that_should_page_is_missed_if_it_opens_only_a_ticket(kinds, result):
    alarms = [Alarm(kind, "ticket", 9, 9) for kind in kinds]
    assert Outcome("tools_down", FAULTS["tools_down"], alarms).result == result


@pytest.mark.usefixtures("hashed_words")
class TestWithAQuickEmbedder:
    def test_a_fault_in_fewer_sessions_takes_longer(self, drill, run):
        everywhere = drill(traffic.usual(200), "--json", *only("failures"))
        in_some = run("drill", "--json", "--share", 0.2, *only("failures"))
        delays = [each.json["faults"][0]["incident"]["calls"] for each in (everywhere, in_some)]
        assert 0 < 2 * delays[0] < delays[1]

    def test_a_fault_that_the_baseline_hides_is_missed(self, drill):
        refusal = "I'm sorry, but I can't help with that."
        refusing = [replace(t, answer=refusal, reasoning=None) for t in traffic.usual(200)]
        drilled = drill(refusing, *only("refusals", "failures"))
        assert drilled.code == 1
        assert "MISSED (refusals)" in drilled.out
        assert "page: call_failures" in drilled.out
        assert "Caught 1 of 2 faults" in drilled.out

    def test_what_opens_anyway_is_no_catch(self, drill, tmp_path):
        failing = traffic.write_log(tmp_path / "log.jsonl", traffic.usual(80, 1, status="failed"))
        drilled = drill(traffic.usual(200), failing, "--json", *only("failures"))
        assert [each["kind"] for each in drilled.json["without_a_fault"]] == ["call_failures"]
        assert (drilled.code, results(drilled)) == (1, {"failures": "missed"})

    @pytest.mark.slow
    def test_a_late_false_alarm_does_not_undo_a_quick_catch(self, drill, tmp_path):
        some = [
            t if n % 10 else replace(t, status="failed") for n, t in enumerate(traffic.usual(80, 1))
        ]
        log = traffic.write_log(tmp_path / "log.jsonl", some)
        drilled = drill(traffic.usual(200), log, "--json", *only("failures"))
        assert [each["kind"] for each in drilled.json["without_a_fault"]] == ["call_failures"]
        assert results(drilled) == {"failures": "caught"}

    def test_a_few_calls_played_again_are_no_stuck_retriever(self, drill):
        drilled = drill(retrieving.calls(70), "--json", *only("passages_stuck"))
        assert drilled.json["without_a_fault"] == []
        assert results(drilled) == {"passages_stuck": "caught"}

    def test_a_single_pasted_passage_is_duplicated_too(self, drill):
        calls = (replace(c, passages=(" ".join(c.passages),)) for c in retrieving.calls(70))
        pasted = [retrieving.pasted(call, "labels") for call in calls]
        drilled = drill(pasted, "--json", *only("passages_duplicated"))
        assert results(drilled) == {"passages_duplicated": "caught"}

    def test_a_log_of_last_steps_cannot_show_a_loop(self, drill):
        drilled = drill([agents.run(n)[-1] for n in range(60)], "--json", *only("loop"))
        assert results(drilled) == {"loop": "not_watched"}

    @pytest.mark.slow
    def test_a_stock_of_prompts_is_drilled(self, drill):
        stock = [replace(t, id=None) for t in traffic.usual(5) * 40]
        drilled = drill(stock, "--json", *only("failures", "new_topic"))
        assert results(drilled) == {"failures": "caught", "new_topic": "caught"}

    def test_it_stores_nothing(self, drill, run, workspace):
        drill(traffic.usual(200), *only("slow"))
        before = seams.every_row(workspace)
        assert run("drill", *only("failures", "collapse")).code == 0
        assert seams.every_row(workspace) == before

    def test_nothing_to_try_is_no_pass(self, drill):
        drilled = drill(traffic.usual(200), *only("loop"))
        assert drilled.code == 3
        assert "Not watched: loop. If the app has it, record `history`." in drilled.out

    def test_a_tiny_baseline_asks_for_more_traffic(self, drill):
        drilled = drill(traffic.usual(20))
        assert (drilled.code, "a drill needs 20 sessions" in drilled.out) == (3, True)

    def test_a_workers_id_is_not_taken_for_one_session(self, drill):
        drilled = drill(traffic.usual(300, session="worker-1"), "--json", *only("collapse"))
        assert results(drilled) == {"collapse": "caught"}

    def test_a_mistyped_fault_lists_the_real_ones(self, drill):
        drilled = drill(traffic.usual(200), *only("lop"))
        assert (drilled.code, "tools_down, loop" in drilled.err) == (2, True)
