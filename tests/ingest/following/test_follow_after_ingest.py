"""A followed log whose rows have no ids, beside what `ingest` and `forget` did to it."""

import json
import os

import pytest

from oodguard._admin.forget.erasing import forget
from oodguard._ingest import ingest
from oodguard._trace.errors import UnavailableError
from tests.connectors.logs import append, lines, stored, write
from tests.connectors.test_source_contract import configured

FORMS = {
    "a.jsonl": ("", lambda prompt: json.dumps({"prompt": prompt})),
    "timed.log": ("", lambda prompt: json.dumps({"prompt": prompt, "time": "2026-03-14"})),
    "a.csv": ("prompt,model\n", lambda prompt: f"{prompt},m"),
}


def followed(workspace, log):
    os.utime(log, (size := log.stat().st_size, size))  # So that it has settled.
    ingest.read_connectors_once(workspace)
    return sorted(trace.prompt for trace in stored(workspace))


@pytest.mark.parametrize("name", FORMS)
def test_only_what_ingest_did_not_see_is_added(name, tmp_path):
    header, spell = FORMS[name]

    def add(*prompts):
        append(log, "".join(f"{spell(prompt)}\n" for prompt in prompts).encode())

    log = write(tmp_path / name, header)
    with configured("follow", {"path": str(log)}) as workspace:
        add("a", "b", "a")
        ingest.ingest_files(workspace, "default", [str(log)])
        add("a", "c")
        assert followed(workspace, log) == [*"aaabc"]
        add("a")
        assert followed(workspace, log) == [*"aaaabc"]


def test_an_outage_while_it_catches_up_loses_and_doubles_nothing(tmp_path, monkeypatch):
    log, real, outages = write(tmp_path / "a.log", lines(*"aba")), ingest.store_rows, [1, 0, 0]

    def store_rows(workspace, connection, app, rows):
        if rows and outages and outages.pop():
            raise UnavailableError("The database is away.")
        return real(workspace, connection, app, rows)

    with configured("follow", {"path": str(log)}) as workspace:
        ingest.ingest_files(workspace, "default", [str(log)])
        append(log, lines(*"aaaa"))
        monkeypatch.setattr("oodguard._ingest.following.cursor.BATCH_ROWS", 2)
        monkeypatch.setattr(ingest, "store_rows", store_rows)
        assert followed(workspace, log) == [*"aaab"]
        assert followed(workspace, log) == [*"aaaaaab"]


def test_a_forgotten_users_new_line_is_stored_and_a_copy_of_the_old_is_not(tmp_path):
    (tmp_path / "logs").mkdir()
    hello = lines({"prompt": "hello", "user": "u"})
    log = write(tmp_path / "logs" / "a.log", hello)
    with configured("follow", {"path": str(log.parent)}) as workspace:
        assert followed(workspace, log) == ["hello"]
        forget(workspace, "user", "u", dry=False)
        assert followed(workspace, write(log.parent / "copy.log", hello)) == []
        append(log, hello)
        assert followed(workspace, log) == ["hello"]


def by_docker(said, stream):
    return json.dumps({"log": said, "stream": stream, "time": "2026-03-14T00:00:00Z"}) + "\n"


def by_kubernetes(said, stream):
    flag = "F" if said.endswith("\n") else "P"
    return f"2026-03-14T00:00:00.000000000Z {stream} {flag} {said.rstrip()}\n"


@pytest.mark.parametrize(("spell", "size"), [(by_docker, 2**14), (by_kubernetes, 2**11)])
def test_a_line_that_a_runtime_cut_up_is_one_call_whenever_it_is_looked_at(
    spell, size, tmp_path, monkeypatch
):
    monkeypatch.setattr("oodguard._ingest.following.cursor.BATCH_ROWS", 2)
    long = json.dumps({"prompt": "long", "answer": "x" * 3 * size}) + "\n"
    first, *rest = (spell(long[at : at + size], "stdout") for at in range(0, len(long), size))
    written = "".join([first, spell('{"prompt": "between"}\n', "stderr"), *rest]).encode()
    log = write(tmp_path / "a.log", spell('{"prompt": "before"}\n', "stdout"))
    with configured("follow", {"path": str(log)}) as workspace:
        for part in (written[:100], written[100:-5]):
            append(log, part)
            assert followed(workspace, log) == ["before"]
        append(log, written[-5:])
        assert followed(workspace, log) == ["before", "between", "long"]
