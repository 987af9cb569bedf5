from datetime import UTC, datetime

import pytest

from benchmarks.traffic import in_the_prompt
from oodguard._cli.simulation.simulator import simulate
from tests import traffic

pytestmark = pytest.mark.usefixtures("hashed_words")


@pytest.fixture(scope="module")
def simulation():
    return simulate(datetime(2026, 3, 12, tzinfo=UTC))


@pytest.fixture
def replay(run, simulation, tmp_path):
    """Fits the app's first week, and replays the start of its fault."""

    def replay(fault, reshape=lambda call: call):
        calls = [*map(reshape, simulation.services[fault.app])]
        usual = [call for call in calls if call.time in simulation.story.baseline]
        fitted = run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", usual))
        log = traffic.write_log(tmp_path / "log.jsonl", [c for c in calls if fault.covers(c.time)])
        return fitted, log

    return replay


def test_a_failed_tool_stands_beside_a_usual_result_of_that_tool(run, replay, simulation):
    fitted, log = replay(simulation.story.broken_tool)
    (incident,) = run("backtest", log, "--json").json["incidents"]
    assert incident["examples"]
    for example in incident["examples"]:
        assert example["trace"]["tool_results"].startswith("track_parcel: 503")
    usual = [example["neighbor"]["tool_results"] or "" for example in incident["examples"]]
    assert sum(each.startswith("track_parcel: {") for each in usual) > len(usual) / 2
    for assessment in run("score", log, "--json").json_lines[:10]:
        assert len({each["prompt"] for each in assessment["neighbors"]}) == 3
    assert "passages were found" not in fitted.out + fitted.err


def test_pasted_passages_are_announced_and_shown_apart(run, replay, simulation):
    fitted, log = replay(simulation.story.stale_index, in_the_prompt)
    assert "passages were found" in " ".join((fitted.out + fitted.err).split())
    example = run("backtest", log, "--json").json["incidents"][0]["examples"][0]["trace"]
    assert example["passages"][:30] not in example["prompt"]
