from oodguard import Trace
from oodguard._evals.probes.store import daily_set
from tests.dashboard.site import MARKUP, open_page, text, written
from tests.evals.probes.support import arrive, model, set_up, work


def test_the_dashboard_shows_results_as_text(workspace):
    set_up(workspace, daily_set=6)
    model.guess = MARKUP
    arrive(workspace, [Trace(prompt=f"{MARKUP} ☃☃☃ ключ", answer="0")])
    work(workspace)
    overview, trace = (open_page(workspace, address) for address in ("probes", "traces?key=1"))
    assert "Baseline rows 20 100% 0%" in text(overview)
    assert "no clear change 0 of 6" in text(overview)
    assert MARKUP in text(overview)
    assert f"Repeat moved {MARKUP}" in text(trace)
    assert "<img" not in written(overview) + written(trace)


def test_a_day_with_no_replies_is_no_all_clear(workspace):
    set_up(workspace, daily_set=6)
    work(workspace)
    nothing = {"p_value": 1, "views": {}, "prompts": 0, "changed": 0}
    with workspace.database.write() as connection:
        connection.execute(daily_set.checks.update().values(test=nothing))
    page = text(open_page(workspace, "probes"))
    assert ("too few replies" in page, "no clear change" in page) == (True, False)
