from dataclasses import replace

import pytest

from oodguard._core.settings.settings import load_settings
from oodguard._scoring import baselines
from oodguard._scoring.warm_up import WarmUp, warm_up_of
from oodguard._server.worker.loop import JobHealth
from oodguard._trace.errors import InputError
from oodguard._wiring import workspace_for
from tests.drift.test_growing import Service
from tests.traffic import store, usual


@pytest.fixture(autouse=True)
def _short_warm_up(monkeypatch):
    monkeypatch.setenv("OODGUARD_BASELINE__WARM_UP", "100")


def state(workspace):
    with workspace.database.read() as connection:
        return warm_up_of(workspace, connection, "default")


def test_an_app_with_a_few_stock_prompts_gets_a_baseline(workspace):
    store(workspace, (replace(t, prompt=f"Sum up {n % 3}.") for n, t in enumerate(usual(100))))
    assert state(workspace).stuck is None
    assert WarmUp()(workspace) == 1
    assert baselines.active_baseline(workspace, "default").info.size == 100


def test_calls_that_all_fail_say_so_and_are_outlived(any_workspace):
    step = WarmUp()
    store(any_workspace, usual(99, status="failed"))
    assert (state(any_workspace).collected, state(any_workspace).stuck) == (99, None)
    store(any_workspace, usual(51, seed=1, status="failed"))
    assert step(any_workspace) == 0
    assert "Of the last 100 calls, 100 failed." in state(any_workspace).stuck

    store(any_workspace, usual(40, seed=2))
    assert state(any_workspace).stuck is None
    assert step(any_workspace) == 1
    assert baselines.active_baseline(any_workspace, "default").info.size == 40


def test_keeping_no_text_says_so_from_the_first_call():
    with workspace_for(load_settings(privacy={"keep_text": False})) as workspace:
        store(workspace, usual(1))
        assert "privacy.keep_text" in state(workspace).stuck
        store(workspace, usual(100, seed=1))
        assert WarmUp()(workspace) == 0


def test_a_model_that_will_not_load_says_so(tmp_path):
    with workspace_for(load_settings(embedding={"model": str(tmp_path / "gone")})) as workspace:
        store(workspace, usual(100))
        with pytest.raises(InputError, match="no model folder"):
            WarmUp()(workspace)
        with JobHealth(workspace, "warm_up").attempt():
            WarmUp()(workspace)
        assert "no model folder" in state(workspace).stuck


@pytest.mark.parametrize("prompts", [1, 4])
@pytest.mark.parametrize(
    ("harm", "kind"),
    [({"reasoning": "Sum."}, "reasoning_collapse"), ({"status": "failed"}, "call_failures")],
)
def test_harm_pages_an_app_with_a_few_stock_prompts(workspace, prompts, harm, kind):
    def stock(trace):
        return replace(trace, prompt=f"Sum up the day for team {trace.time.minute // 5 % prompts}.")

    service = Service(workspace).run(20, stock)
    assert service.incidents == []
    service.run(8, lambda trace: replace(stock(trace), **harm))
    assert [(each.kind, each.severity) for each in service.incidents] == [(kind, "page")]
