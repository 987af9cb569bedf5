"""A window shows the faults that the monitors watch for, each in its own part."""

from dataclasses import replace

import numpy as np
import pytest

from oodguard._drift.window.verdict import compare_window
from tests import agents, traffic
from tests.scoring import hashed


def drifted(baseline, calls):
    window = baseline.assess(calls, hashed.HASHED)
    result = compare_window(baseline, window, level=0.01, rng=np.random.default_rng(0))
    return {(test.part, test.name) for test in result.tests if test.drift}


@pytest.fixture(scope="module")
def agent():
    return hashed.fit(agents.runs(80))


def test_usual_runs_are_stable(agent):
    assert drifted(agent, agents.runs(50, 1_000)) == set()


def test_failing_tools_are_not_put_down_to_the_prompts(agent):
    found = drifted(agent, agents.runs(50, 1_000, **agents.returning("Error: HTTP 503")))
    assert ("tools", "tool_failures") in found
    assert "prompts" not in {part for part, _ in found}


def test_a_new_model_and_vanished_reasoning():
    baseline = hashed.fit(traffic.usual(80, model="big"))
    calls = [replace(call, reasoning="") for call in traffic.usual(30, seed=1, model="small")]
    assert drifted(baseline, calls) >= {("answers", "new_model"), ("reasoning", "vanished")}
