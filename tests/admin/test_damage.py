"""Pages of a real SQLite file are overwritten, as a failing disk would."""

import sqlite3
from contextlib import closing
from random import Random

import pytest

from oodguard._admin.backups import back_up
from tests import seams
from tests.incidents.servers import http_receiver
from tests.traffic import fit, store, usual

PAGE = 8192


def ask(path, query):
    with closing(sqlite3.connect(path)) as file:
        return [row[0] for row in file.execute(query)]


def overwrite(path, pages, filler=bytes(PAGE)):
    with path.open("r+b") as file:
        for number in pages:
            file.seek(PAGE * (number - 1))
            file.write(filler)


def leaves_holding(path, text):
    data = path.read_bytes()
    pages = {n // PAGE + 1: data[n : n + PAGE] for n in range(0, len(data), PAGE)}
    return {n: page for n, page in pages.items() if page[0] == 0x0D and text in page}


def test_other_traces_and_apps_carry_on_and_the_way_out_works(home, run, tmp_path):
    with seams.open_workspace() as workspace:
        for app, model in (("a", "MARKED" * 40), ("b", "plain")):  # So that a fills several pages.
            fit(workspace, app)
            store(workspace, usual(60, model=model), app)
    number, page = sorted(leaves_holding(home / "oodguard.db", b"MARKED").items())[1]
    lost = int.from_bytes(page[3:5])  # The page's own count of its rows.
    overwrite(home / "oodguard.db", [number])

    with http_receiver() as chat:
        (home / "oodguard.toml").write_text(f'[alerts.channels.c]\ntype="slack"\nurl="{chat.url}"')
        run("worker", "--once")
        status = run("status", "--json").json
        assert [(a["scored"], a["set_aside"]) for a in status["apps"]] == [
            (60 - lost, lost),
            (60, 0),
        ]
        assert "oodguard database backup" in status["problems"][0]
        assert run("doctor").code == 1

        backup = run("database", "backup", tmp_path / "saved.db", "--json")
        assert (backup.code, backup.json["traces"]) == (1, 120 - lost)
        assert backup.json["lost"] == {"traces": lost, "pending": lost}
        assert f"{lost} of traces" in backup.err
        for file in home.glob("oodguard.db*"):
            file.rename(tmp_path / file.name)
        assert run("database", "restore", tmp_path / "saved.db").code == 0
        run("worker", "--once")
    assert run("doctor").code == 0
    assert [each.json["text"] for each in chat.received] == [
        f"[{label}] oodguard: The database is damaged" for label in ("page", "resolved")
    ]


def test_doctor_finds_damage_that_nothing_has_met(home, run):
    with seams.open_workspace() as workspace:
        store(workspace, usual(60, model="MARKED"))
    overwrite(home / "oodguard.db", sorted(leaves_holding(home / "oodguard.db", b"MARKED"))[1:2])
    assert "is damaged" in run("doctor", "--json").out
    assert "is damaged" in run("status", "--json").json["problems"][0]


@pytest.mark.parametrize("seed", range(4))
def test_a_backup_holds_exactly_the_rows_of_the_sound_pages(seed, home, tmp_path):
    rng, path = Random(seed), home / "oodguard.db"
    with seams.open_workspace() as workspace:
        store(workspace, usual(700, model="MARKED"))
    leaves = leaves_holding(path, b"MARKED")
    chosen = {*rng.sample(sorted(leaves), 6), [min, max][seed % 2](leaves)}
    lost = sum(int.from_bytes(leaves[number][3:5]) for number in chosen)
    overwrite(path, chosen, bytes(PAGE) if seed < 2 else b"\xff" + rng.randbytes(PAGE - 1))
    with seams.open_workspace() as workspace:
        copied = back_up(workspace, tmp_path / "saved.db")
    assert copied.lost["traces"] == lost
    assert ask(tmp_path / "saved.db", "SELECT count(*) FROM traces") == [700 - lost]
    assert ask(tmp_path / "saved.db", "PRAGMA integrity_check") == ["ok"]


@pytest.mark.parametrize("name", ["apps", "pending", "ix_traces_app_time_key"])
def test_no_trace_is_lost_or_left_unscored_with_another_table(name, home, tmp_path, monkeypatch):
    with seams.open_workspace() as workspace:
        fit(workspace)
        store(workspace, usual(3))
        seams.score(workspace)
        store(workspace, usual(2, seed=1))
    path = home / "oodguard.db"
    overwrite(path, ask(path, f"SELECT rootpage FROM sqlite_schema WHERE name = '{name}'"))
    with seams.open_workspace() as workspace:
        lost = back_up(workspace, tmp_path / "saved.db").lost
    assert lost == {"apps": {"apps": 1}, "pending": {"pending": 2}}.get(name, {})
    monkeypatch.setenv("OODGUARD_DATABASE_URL", f"sqlite:///{tmp_path}/saved.db")
    with seams.open_workspace() as saved:
        fit(saved)
        assert seams.score(saved) == 2


def test_forget_leaves_no_message_that_a_lost_trace_shared(home, run, tmp_path, monkeypatch):
    with seams.open_workspace() as workspace:
        store(workspace, usual(100, model="MARKED", user="ana", passages=("SHARED",)))
    overwrite(home / "oodguard.db", sorted(leaves_holding(home / "oodguard.db", b"MARKED"))[1:2])
    assert run("database", "backup", tmp_path / "saved.db").code == 1
    monkeypatch.setenv("OODGUARD_HOME", str(tmp_path / "new"))
    run("database", "restore", tmp_path / "saved.db")
    assert {tuple(row["passages"]) for row in run("export").json_lines} == {("SHARED",)}
    assert 0 < run("forget", "--user", "ana", "--yes", "--json").json["counts"]["traces"] < 100
    assert seams.files_holding(tmp_path / "new", "SHARED") == []
