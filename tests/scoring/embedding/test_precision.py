"""Which precision a baseline gets, and that it keeps it."""

from dataclasses import replace

import numpy as np
import pytest

import oodguard
from oodguard import Baseline
from oodguard._core.periods import Period
from oodguard._drift.comparison import stored_window
from oodguard._scoring.baselines import active_baseline
from oodguard._scoring.conformal.baseline import embed_cores
from oodguard._scoring.embedding import default_model, loading
from oodguard._scoring.embedding.default_model import TOKENIZER_FILE, pinned_file
from oodguard._scoring.embedding.loading import load_embedder, load_matching
from oodguard._scoring.reassessing import as_scored_by
from oodguard._sdk.choice import Menu
from oodguard._trace.errors import InputError, UnavailableError
from oodguard._tuning.routing import choosing
from oodguard._tuning.routing.learning import learn_routers
from oodguard._tuning.routing.store import routers
from tests import traffic
from tests.tuning.routing.support import MODES, SUM, explored

PRECISION = "OODGUARD_EMBEDDING__PRECISION"


@pytest.mark.parametrize("faster", [True, False])
def test_a_new_baseline_gets_int8_where_that_is_faster(faster, int8, full, monkeypatch):
    monkeypatch.setattr(loading, "int8_is_faster", lambda: faster)
    monkeypatch.setattr(loading, "_fastest", loading._fastest.__wrapped__)
    assert load_embedder() is (int8 if faster else full)
    assert load_matching(int8.fingerprint, default_model.NAME) is int8
    assert load_matching(full.fingerprint, default_model.NAME) is full


def test_on_a_gpu_a_new_baseline_does_not_and_an_old_one_stays_on_the_cpu(int8, monkeypatch):
    monkeypatch.setattr(loading, "_fastest", loading._fastest.__wrapped__)
    monkeypatch.setattr(loading, "_full", lambda model, device, threads: f"full on {device}")
    assert load_embedder(device="cuda") == "full on cuda"
    assert load_matching(int8.fingerprint, default_model.NAME, device="cuda") is int8
    with pytest.raises(InputError, match="no int8 form on the device 'cuda'"):
        load_embedder(device="cuda", precision="int8")


def test_a_folder_with_other_bytes_has_no_int8_form(folder, full, int8):
    (folder / TOKENIZER_FILE).unlink()
    (folder / TOKENIZER_FILE).write_bytes(pinned_file(TOKENIZER_FILE).read_bytes() + b"\n")
    assert load_embedder(str(folder)).fingerprint == full.fingerprint
    assert load_matching(int8.fingerprint, str(folder)) is None


def test_a_folder_that_arrives_late_is_found(folder, int8):
    late = folder.with_name("late")
    assert load_matching(int8.fingerprint, str(late)) is None
    folder.rename(late)
    assert load_matching(int8.fingerprint, str(late)).fingerprint == int8.fingerprint


def test_a_machine_that_gives_other_bits_does_not_use_int8(int8, full, monkeypatch, caplog):
    def one_bit_off(ids, mask):
        pooled = int8.network.forward(ids, mask)
        pooled[:, 0] = np.nextafter(pooled[:, 0], np.inf)
        return pooled

    inexact = replace(int8, network=replace(int8.network, forward=one_bit_off))
    monkeypatch.setattr(loading, "int8_encoder", lambda *_: inexact)
    monkeypatch.setattr(loading, "int8_is_faster", lambda: True)
    for name in ("_fastest", "_exact_int8"):
        monkeypatch.setattr(loading, name, getattr(loading, name).__wrapped__)
    assert load_embedder() is full
    assert "New baselines get full precision" in caplog.text
    with pytest.raises(UnavailableError, match="Score on another machine"):
        load_matching(int8.fingerprint, default_model.NAME)


def made_by(embedder, workspace, app):
    """For each scored trace, whether its stored vector is that embedder's."""
    fitted = active_baseline(workspace, app).fitted
    scored = stored_window(workspace, app, Period()).sample
    expected = embed_cores([fitted.embedded(each.trace) for each in scored], embedder, None)
    return (np.array([each.vector for each in scored]) == expected).mean(axis=1) > 0.99


@pytest.mark.slow
def test_each_baseline_keeps_its_precision(run, workspace, tmp_path, monkeypatch, int8, full):
    members = [replace(each, user=each.id) for each in traffic.usual(30)]
    usual = traffic.write_log(tmp_path / "usual.jsonl", members)
    live = traffic.write_log(tmp_path / "live.jsonl", traffic.usual(4, seed=1))
    for precision in ("full", "int8"):
        monkeypatch.setenv(PRECISION, precision)
        assert run("baseline", "fit", usual, "--app", precision).code == 0
    assert run("forget", "--user", members[0].user, "--yes").code == 0  # It fits both again.

    for app, embedder, setting in (("full", full, "int8"), ("int8", int8, "full")):
        monkeypatch.setenv(PRECISION, setting)
        shown = run("baseline", "show", "--app", app, "--json").json
        assert (shown["precision"], shown["size"]) == (app, 29)
        assert run("ingest", live, "--app", app).code == 0
        assert made_by(embedder, workspace, app).all()
        assert oodguard.check(traffic.ODD, app=app).flagged

    assert run("baseline", "fit", "--refit", "--app", "int8").code == 0  # A new one, in full.
    old = stored_window(workspace, "int8", Period()).sample
    again = as_scored_by(workspace, active_baseline(workspace, "int8"), old)
    assert not any((a.vector == b.vector).all() for a, b in zip(old, again, strict=True))
    assert run("rescore", "--app", "int8").code == 0
    assert made_by(full, workspace, "int8").all()
    assert run("baseline", "rollback", "--app", "int8").code == 0
    assert run("rescore", "--app", "int8").code == 0
    assert made_by(int8, workspace, "int8").all()


@pytest.mark.parametrize(("fitted", "later"), [("full", "int8"), ("int8", "full")])
def test_a_saved_baseline_keeps_its_precision(fitted, later, tmp_path, monkeypatch):
    monkeypatch.setenv(PRECISION, fitted)
    with pytest.warns(UserWarning, match="flag"):
        baseline = Baseline.fit(traffic.usual(24))
    baseline.save(tmp_path / "saved")
    monkeypatch.setenv(PRECISION, later)
    live = traffic.usual(3, seed=1)
    assert Baseline.load(tmp_path / "saved").score(live) == baseline.score(live)


def test_a_router_keeps_the_precision_that_it_learned_in(workspace, int8, full):
    workspace.embedder = full
    traffic.store(workspace, explored(12))
    assert learn_routers(workspace) == 1
    query, menu = oodguard.Trace(prompt=SUM), Menu.of(MODES)
    before = choosing.choose(workspace, "default", query, menu, np.random.default_rng(0))

    workspace.embedder = int8
    assert learn_routers(workspace) == 0
    assert choosing.choose(workspace, "default", query, menu, np.random.default_rng(0)) == before
    with workspace.database.read() as connection:
        assert routers.find(connection, "default", "mode").fingerprint == full.fingerprint
