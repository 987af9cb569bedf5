from dataclasses import replace
from types import SimpleNamespace

import pytest

from oodguard._cli.simulation.simulator import simulate
from oodguard._reports.sections.tools_and_retrieval import _uses_and_errors
from oodguard._trace.textless import without_text
from tests import agents, seams, traffic
from tests.reports.stage import MONDAY, WEEK

pytestmark = pytest.mark.usefixtures("hashed_words")


@pytest.fixture(scope="module")
def simulation():
    return simulate(MONDAY + WEEK)


@pytest.fixture
def report(run, workspace, tmp_path):
    """The calls of the first week are the baseline, and the report is on the second."""

    def report(calls, *options):
        usual = traffic.write_log(tmp_path / "usual.jsonl", [c for c in calls if c.time < MONDAY])
        assert run("baseline", "fit", usual).code == 0
        traffic.store(workspace, calls)
        seams.score(workspace)
        return run("report", "--since", MONDAY, "--until", MONDAY + WEEK, *options)

    return report


def with_results_of(call, name):
    history = (m | {"name": name} if m.get("name") == "check_stock" else m for m in call.history)
    return replace(call, history=tuple(history))


@pytest.mark.slow
def test_the_broken_tool_heads_the_table_which_quotes_no_user(report, simulation):
    calls = [with_results_of(c, "my secret plan") for c in simulation.services["orders-agent"]]
    tracked = [c for c in calls if c.history and c.history[-1]["name"] == "track_parcel"]
    failed = [c.history[-1]["content"].startswith("503") for c in tracked if c.time >= MONDAY]
    written = report(calls, "--format", "markdown").out
    section = written.partition("## Tools")[2].partition("\n## ")[0]
    first = section.partition("| Tool |")[2].splitlines()[2].replace("\\", "").split(" | ")
    assert (first[0], first[2]) == ("| track_parcel", f"{sum(failed) / len(failed):.0%}")
    assert ("other" in section, "secret" in section, "## Retrieval" in written) == (
        True,
        False,
        False,
    )


def test_missing_passages_are_counted_beside_the_week_before(report, simulation):
    calls = simulation.services["help-center"]
    calls = [
        replace(c, passages=()) if c.time >= MONDAY and n % 4 == 0 else c
        for n, c in enumerate(calls)
    ]
    figures = report(calls, "--json").json["figures"]
    assert figures["no_passages_rate"] == {"value": pytest.approx(0.25, abs=0.01), "previous": 0}
    assert "tool_failure_rate" not in figures


def test_results_that_were_not_kept_are_not_counted_as_sound():
    calls = agents.runs(3, **agents.returning("HTTP 503"))
    sample = [SimpleNamespace(trace=t) for t in (*calls, *map(without_text, calls))]
    uses, errors = _uses_and_errors(sample)
    assert uses == errors != {}
