from dataclasses import replace
from datetime import UTC, datetime

import pytest

from oodguard._cli.simulation.simulator import simulate
from tests import traffic
from tests.scoring import retrieving

pytestmark = pytest.mark.usefixtures("hashed_words")


@pytest.fixture
def replay(run, tmp_path):
    """What fitting said, and the examples of the one incident."""

    def replay(usual, changed):
        fitted = run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", usual))
        log = traffic.write_log(tmp_path / "log.jsonl", changed)
        (incident,) = run("backtest", log, "--json").json["incidents"]
        return " ".join((fitted.out + fitted.err).split()), incident["examples"]

    return replay


def test_a_failed_tool_stands_beside_a_usual_result_of_that_tool(run, replay, tmp_path):
    simulation = simulate(datetime(2026, 3, 12, tzinfo=UTC))
    story, calls = simulation.story, simulation.services["orders-agent"]
    said, examples = replay(
        [call for call in calls if call.time in story.baseline],
        [call for call in calls if story.broken_tool.covers(call.time)],
    )
    assert {each["trace"]["tool_results"][:17] for each in examples} == {"track_parcel: 503"}
    usual = [example["neighbor"]["tool_results"] or "" for example in examples]
    assert sum(each.startswith("track_parcel: {") for each in usual) > len(usual) / 2
    for assessment in run("score", tmp_path / "log.jsonl", "--json").json_lines[:10]:
        assert len({each["prompt"] for each in assessment["neighbors"]}) == 3
    assert "passages were found" not in said


def test_pasted_passages_are_announced_and_shown_apart(replay):
    doubled = [replace(c, passages=c.passages[:1] * 3) for c in retrieving.calls(30, seed=1)]
    logs = (
        [retrieving.pasted(c, "tags") for c in each] for each in (retrieving.calls(80), doubled)
    )
    said, (example, *_) = replay(*logs)
    assert "passages were found" in said
    assert example["trace"]["passages"][:30] not in example["trace"]["prompt"]
