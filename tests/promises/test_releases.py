"""What users stored with a release opens, whole, in every later one."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from oodguard import Baseline, Trace, __version__
from oodguard._admin.logins import sign_in
from oodguard._scoring.baselines import load_baseline
from oodguard._scoring.conformal.archive import MEASUREMENT, Archive
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.conformal.refitting import derive
from oodguard._scoring.store import baselines
from tests import seams, traffic
from tests.incidents.servers import http_receiver
from tests.promises.keep import RELEASES, notebook_scores, own_embedder, read_everything, row_counts
from tests.promises.tour import PASSWORD, enter, run_json

# These hold a row only while something is going on.
PASSING = {"leases"}


@pytest.fixture(params=sorted(RELEASES.glob("*.tar.xz")), ids=lambda path: path.name)
def expected(request, tmp_path, monkeypatch):
    """Unpacks a release's folder and works in it. Gives what that release read from it."""
    with tarfile.open(request.param) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
        archive.extractall(tmp_path)
    enter(tmp_path, monkeypatch)
    with http_receiver() as hook:
        monkeypatch.setenv("OODGUARD_ALERTS__CHANNELS__HOOK__URL", hook.url)
        yield json.loads(Path("expected.json").read_text())


def assert_holds(found, kept, path=""):
    """A later release may add keys, and another processor may round differently."""
    if isinstance(kept, dict):
        for key, value in kept.items():
            assert_holds(found[key], value, f"{path}.{key}")
    elif isinstance(kept, list):
        assert len(found) == len(kept), path
        for place, value in enumerate(kept):
            assert_holds(found[place], value, f"{path}[{place}]")
    else:
        assert found == (pytest.approx(kept, abs=0.02) if isinstance(kept, float) else kept), path


def derived(recipe):
    return derive(recipe, lambda: own_embedder(recipe))


def test_this_release_has_kept_its_folder():
    assert (RELEASES / f"{__version__}.tar.xz").exists(), "run `make fixtures`"


def test_the_folder_has_a_row_in_every_table(expected):
    assert {name for name, count in expected["rows"].items() if not count} <= PASSING


def test_no_row_is_lost_and_all_that_was_stored_reads_as_it_did(expected):
    run_json("database", "migrate")
    assert_holds(row_counts("home/oodguard.db"), expected["rows"])
    kept = expected["readings"]
    del kept["score today.jsonl"], kept["baseline show"][0]["oddest"]  # These are measured anew.
    assert_holds(read_everything(), kept)
    assert_holds(run_json("export"), kept["export"])  # Now that the baseline is upgraded.


@pytest.mark.slow
def test_what_it_scored_has_a_suspicion(expected):
    scored = [row["assessment"] for row in run_json("export") if row["assessment"]]
    assert len({each["suspicion"] for each in scored}) > 10
    assert any(each["suspicion_reasons"] for each in scored)


def test_each_baseline_keeps_its_number_its_members_and_its_promise(expected):
    fresh = traffic.usual(500, seed=7)
    saved = Baseline.load("notebook.baseline")
    assert np.mean([each.flagged for each in saved.score(fresh)]) <= saved.flag_rate <= 0.074
    assert saved.score(traffic.ODD)[0].flagged
    with seams.open_workspace() as workspace:
        for listed in expected["readings"]["baseline list"][0]:
            loaded = load_baseline(workspace, "default", listed["version"])
            assert len(loaded.fitted.members) == listed["size"]
            embedder = workspace.embedder_matching(loaded.fitted.fingerprint)
            *usual, odd = loaded.fitted.assess([*fresh, Trace(prompt=traffic.ODD)], embedder)
            assert np.mean([each.assessment.flagged for each in usual]) <= listed["flag_rate"]
            assert odd.assessment.flagged
            with workspace.database.read() as connection:
                assert Archive(baselines.archive(connection, "default", loaded.version)).fitted()


def test_a_release_that_measures_differently_says_so(expected):
    """If this fails, raise `archive.MEASUREMENT`. Users' old thresholds would not fit."""
    saved = Archive(Path("notebook.baseline").read_bytes())
    if saved.measurement == MEASUREMENT:
        assert saved.fitted()
        assert_holds(notebook_scores(), expected["notebook"])
        assert_holds(notebook_scores(derived(saved.recipe())), expected["notebook"])
    else:
        assert saved.measurement < MEASUREMENT
        assert not saved.fitted()


def test_stored_vectors_are_still_those_of_their_texts(expected):
    recipe = Archive(Path("notebook.baseline").read_bytes()).recipe()
    fresh = fit_baseline(recipe.members, own_embedder(recipe), flag_rate=recipe.flag_rate)
    assert derived(recipe).fit_vectors == pytest.approx(fresh.fit_vectors, abs=0.002)


def test_settings_tokens_and_passwords_still_work(expected):
    with seams.open_workspace() as workspace:
        assert workspace.settings.privacy.patterns.keys() == {"order"}
        assert sign_in(workspace, "ana", PASSWORD)
        assert seams.api_client(workspace, expected["token"]).get("/metrics").status_code == 200
        assert seams.api_client(workspace, "another").get("/metrics").status_code == 401


def test_the_worker_carries_on_from_the_spool_and_the_queue(expected):
    (before,) = expected["readings"]["incident list"]
    traffic.write_log(Path("next.jsonl"), traffic.usual(60, seed=9, reasoning="Sum."))
    run_json("worker", "--once")

    traces = run_json("export")
    (spooled,) = (trace for trace in traces if trace["session"] == "s1")
    assert (spooled["reasoning"], spooled["answer"]) == ("Add the two numbers.", "11")
    assert [trace["id"] for trace in traces if not trace["assessment"]] == []

    run_json("ingest", "next.jsonl")
    run_json("worker", "--once")
    (after,) = run_json("incident", "list")
    assert "reasoning_collapse" in [each["kind"] for each in after if each["id"] > len(before)]


def test_what_was_stored_or_forgotten_is_not_stored_again(expected):
    (ingested,) = run_json("ingest", "today.jsonl", "leaver.jsonl")
    assert ingested["added"] == 0


def test_its_backup_restores_into_postgresql(expected, postgres_url, monkeypatch):
    monkeypatch.setenv("OODGUARD_DATABASE_URL", postgres_url)
    run_json("database", "restore", "backup.db")
    scored = [trace for trace in expected["readings"]["export"] if trace["assessment"]]
    assert_holds([trace for trace in run_json("export") if trace["assessment"]], scored)
