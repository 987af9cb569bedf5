from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from oodguard import Trace
from oodguard._admin.forget.erasing import forget
from oodguard._admin.retention import Retention
from oodguard._core.leases import lease
from oodguard._ingest.store import traces
from oodguard._review import reviewing
from oodguard._sdk.choice import Menu
from oodguard._server.worker.loop import run_once
from oodguard._trace.errors import UnavailableError
from oodguard._trace.textless import without_text
from oodguard._tuning.routing import choosing, learning
from oodguard._tuning.routing.learning import learn_routers
from oodguard._tuning.routing.store import routed, routers
from tests import seams, traffic
from tests.review.support import ALL, arrive, fill
from tests.scoring import hashed
from tests.seams import rows_holding
from tests.tuning.routing.support import MODES, SUM, TASTE, explored, routed_call

pytestmark = pytest.mark.usefixtures("hashed_words")
MENU = Menu.of(MODES)


def chances_of_cot(workspace, app="default"):
    bandit = choosing.bandit_of(workspace, app, "mode")
    contexts = choosing.embed_prompts(workspace.embedder, [SUM, TASTE])
    return [bandit.odds(context, MENU).probabilities[0] for context in contexts]


def learned(workspace, calls=(), app="default"):
    traffic.store(workspace, calls, app)
    learn_routers(workspace)
    return chances_of_cot(workspace, app)


def give_feedback(workspace, said):
    for trace_id, correct in said.items():
        seams.send_feedback(workspace, [trace_id], correct=correct)


def test_late_verdicts_teach_it_once_and_every_process_agrees(any_workspace):
    assert learned(any_workspace, explored(120, judged=False)) == [0.5, 0.5]
    said = {call.id: call.correct for call in explored(120)}
    give_feedback(any_workspace, said)
    sums, tastes = taught = learned(any_workspace)
    assert sums > 0.95
    assert tastes < 0.05

    give_feedback(any_workspace, said)
    traffic.store(any_workspace, explored(120, judged=False))
    assert learn_routers(any_workspace) == 0
    assert learned(any_workspace, explored(120), "own verdicts") == pytest.approx(taught)
    choosing._loaded.clear()
    with seams.open_workspace() as restarted:
        assert chances_of_cot(restarted) == taught


def test_a_changed_verdict_replaces_the_old_and_an_undone_one_leaves_nothing(any_workspace):
    calls = explored(12)
    before = learned(any_workspace, calls)
    with any_workspace.database.read() as connection:
        key = traces.by_id(connection, calls[0].id).key
    reviewing.give_verdict(any_workspace, key, "ana", correct=not calls[0].correct)
    changed = [replace(calls[0], correct=not calls[0].correct), *calls[1:]]
    assert learned(any_workspace) == pytest.approx(learned(any_workspace, changed, "other"))
    assert learned(any_workspace) != pytest.approx(before)
    reviewing.undo(any_workspace, "ana", key)
    assert learned(any_workspace) == pytest.approx(before)


def test_only_the_routers_own_calls_teach_it(workspace):
    others = [
        Trace(id="unrouted", prompt=SUM, mode="cot", correct=True),
        routed_call("flagged", SUM, "cot", "flagged", 1, correct=True),
        routed_call("guarded", SUM, "cot", correct=True, tags={"oodguard.guard": "fallback"}),
        routed_call("nonsense", SUM, "cot", probability=float("nan"), correct=True),
    ]
    assert learned(workspace, others) == [0.5, 0.5]
    assert learned(workspace, [routed_call("own", SUM, "cot", expected="42", answer="42")])[0] > 0.5


def test_the_wrong_answers_that_the_review_queue_seeks_out_do_not_skew_it(any_workspace):
    calls = [
        routed_call(t.id, t.prompt, "cot", reasoning=t.reasoning, answer=t.answer)
        for t in traffic.usual(600)
    ]
    cut_off = {call.id for call in calls[::20]}
    arrive(
        any_workspace, [replace(c, finish_reason="length") if c.id in cut_off else c for c in calls]
    )
    fill(any_workspace)
    items = reviewing.list_items(any_workspace, ALL)
    for item in items:
        reviewing.give_verdict(any_workspace, item.key, "ana", correct=item.trace_id not in cut_off)
    with any_workspace.database.read() as connection:
        taught = [right for _, right, _ in routed.outcomes(connection, "default", "mode", 100)]
    assert np.mean([item.trace_id in cut_off for item in items]) > 0.4
    assert len(taught) >= 10
    assert np.mean(taught) > 0.8


def test_it_learns_from_the_prompt_that_was_routed(workspace):
    calls = explored(12)
    rewritten = [
        replace(c, prompt=f"Use {c.mode}.", tags={**c.tags, "oodguard.mode.prompt": c.prompt})
        for c in calls
    ]
    assert learned(workspace, rewritten) == pytest.approx(learned(workspace, calls, "plain"))
    assert "oodguard.mode.prompt" not in without_text(rewritten[0]).tags


def test_one_worker_learns_at_a_time(workspace):
    traffic.store(workspace, explored(12))
    with lease(workspace, "router mode default"):
        assert learn_routers(workspace) == 0
    assert run_once(workspace)["router"] == 1


def test_forget_erases_the_state_and_it_is_learned_again_without_them(any_workspace):
    secret = {"oodguard.mode.prompt": "zqxmarker"}
    theirs = explored(8, seed=5, user="u1", tags=secret)
    with_them = learned(any_workspace, explored(12) + theirs)
    forget(any_workspace, "user", "u1", dry=True)
    assert chances_of_cot(any_workspace) == with_them
    forget(any_workspace, "user", "u1", dry=False)
    assert not rows_holding(any_workspace, "zqxmarker")
    with any_workspace.database.read() as connection:
        assert [row.state for row in connection.execute(routers.table.select())] == [None]
        assert len(connection.execute(routed.table.select()).all()) == 12
    with pytest.raises(UnavailableError, match="learn again"):
        chances_of_cot(any_workspace)
    assert learned(any_workspace) == pytest.approx(learned(any_workspace, explored(12), "never"))


def test_what_was_being_learned_during_a_forget_is_not_saved(any_workspace, monkeypatch):
    traffic.store(any_workspace, explored(12, user="u1"))
    learn = learning.Experience.of

    def overtaken(examples):
        forget(any_workspace, "user", "u1", dry=False)
        return learn(examples)

    with monkeypatch.context() as patched:
        patched.setattr(learning.Experience, "of", overtaken)
        assert learn_routers(any_workspace) == 0
    assert learned(any_workspace) == [0.5, 0.5]


def test_expired_calls_are_unlearned(any_workspace):
    assert learned(any_workspace, explored(30)) != [0.5, 0.5]
    seams.configure(any_workspace, privacy={"retention_days": 30})
    assert Retention()(any_workspace, datetime.now(UTC) + timedelta(days=40))
    assert learned(any_workspace) == [0.5, 0.5]


def test_it_learns_where_text_is_not_kept(workspace):
    traffic.baselines.save(workspace, "default", hashed.fit(traffic.usual(200)), "test traffic")
    seams.configure(workspace, privacy={"keep_text": False})
    traffic.store(workspace, explored(120, judged=False))
    run_once(workspace)
    assert "traces" not in rows_holding(workspace, "given his taste")
    give_feedback(workspace, {call.id: call.correct for call in explored(120)})
    sums, tastes = learned(workspace)
    assert sums - tastes > 0.9


def test_a_new_embedder_starts_from_the_same_verdicts(workspace, monkeypatch):
    before = learned(workspace, explored(30))
    monkeypatch.setattr(type(hashed.HASHED), "fingerprint", "another")
    with pytest.raises(UnavailableError):
        chances_of_cot(workspace)
    assert learned(workspace) == pytest.approx(before)


def test_a_flagged_prompt_gets_the_safe_choice(workspace):
    menu, odd, rng = (
        Menu.of(MODES, safe="person"),
        Trace(prompt=traffic.ODD),
        np.random.default_rng(0),
    )
    assert choosing.choose(workspace, "default", odd, menu, rng).reason == "explored"
    traffic.baselines.save(workspace, "default", hashed.fit(traffic.usual(400)), "test traffic")
    choice = choosing.choose(workspace, "default", odd, menu, rng)
    assert (choice, choice.probability, choice.reason) == ("person", 1, "flagged")
    assert choosing.choose(workspace, "default", Trace(prompt=SUM), menu, rng) in MODES


def test_a_choice_reuses_the_vector_that_scoring_made(workspace, monkeypatch):
    traffic.baselines.save(workspace, "default", hashed.fit(traffic.usual(400)), "test traffic")
    learned(workspace, explored(200))
    query, menu, embedded = Trace(prompt=SUM), Menu.of(MODES), []
    [context] = choosing.embed_prompts(workspace.embedder, [SUM])
    odds = choosing.bandit_of(workspace, "default", "mode").odds(context, menu)
    embed = hashed.HASHED.embed
    monkeypatch.setattr(hashed.HASHED, "embed", lambda t, *_: embedded.extend(t) or embed(t))
    choice = choosing.choose(workspace, "default", query, menu)
    assert embedded == [SUM]
    assert choice.probability == pytest.approx(odds.probabilities[MODES.index(choice)], abs=1e-3)
