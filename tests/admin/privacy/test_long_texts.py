"""A repeated text is stored once and the rest is compressed, and all of it can still be reached."""

import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import sqlalchemy as sa

from oodguard import Trace
from oodguard._admin.retention import Retention
from oodguard._ingest.store import parts, traces
from oodguard._scoring.prompts.nearest import on_grid, unit_length
from oodguard._scoring.store.packing import pack_vectors, unpack_vectors
from oodguard._scoring.store.search import Search
from oodguard._server.dashboard.browsing import search_traces
from oodguard._trace.memo import clear_users_text
from oodguard._trace.records import TEXT_FIELDS
from tests import seams, traffic
from tests.admin.privacy.support import APP, MARKER, assert_gone, fit, forget
from tests.conversations import said
from tests.processes import wait_for


def prose(seed, characters, letters="etaoinshrdlu"):
    """It compresses to about half, as English does."""
    rng = random.Random(seed)
    words = ("".join(rng.choices(letters, k=rng.randint(2, 8))) for _ in range(characters // 4))
    return "".join(w + rng.choices([" ", ", ", ". "], [9, 1, 1])[0] for w in words)[:characters]


RULES = prose("rules", 20_000)
WAYS = {
    "system": lambda n: {"system": RULES},
    "context": lambda n: {"context": RULES},
    "dated": lambda n: {"system": f"Call {n}. {RULES[:9_000]} For user {n}. {RULES[9_000:]}"},
    "template": lambda n: {"prompt": f"{RULES}\n\nQ: What is {n} times {n}?"},
    "chinese": lambda n: {"system": f"{n}{RULES}".translate(str.maketrans(",. e", "、。的一"))},
}


def calls(way, numbers, **fields):
    return [Trace(**{"id": str(n), "prompt": "Hi"} | WAYS[way](n) | fields) for n in numbers]


def texts(stored):
    return {each.id: [getattr(each, name) for name in TEXT_FIELDS] for each in stored}


def text_bytes(workspace):
    held, shared = traces.table.c, parts.table.c
    columns = (held.prompt, held.system, held.context, held.answer, held.texts, held.shares)
    with workspace.database.read() as connection:
        sums = (sa.func.sum(sa.func.length(x)) for x in (*columns, shared.item, shared.children))
        return sum(connection.scalar(sa.select(each)) or 0 for each in sums)


@pytest.mark.parametrize("way", WAYS)
def test_a_repeated_text_costs_little_even_if_calls_come_one_by_one(workspace, way):
    given = calls(way, range(10))
    for call in given[:5]:
        traffic.store(workspace, [call], way)
    before = text_bytes(workspace)
    for call in given[5:]:
        traffic.store(workspace, [call], way)
    assert (text_bytes(workspace) - before) / 5 < len(RULES) / 20
    assert texts(seams.stored(workspace, way)) == texts(given)


def test_traces_that_are_read_back_hold_one_string(workspace):
    given = [replace(each, system=RULES) for each in traffic.usual(30)]
    traffic.store(workspace, given)
    fit(workspace, given)
    for read in seams.stored(workspace), [*seams.members(workspace)]:
        assert read[0].system == RULES
        assert len({id(each.system) for each in read}) == 1


def test_a_reply_is_not_stored_again_in_the_next_history(workspace):
    history, given = (), []
    for n in range(8):
        given.append(Trace(id=str(n), prompt="And?", answer=prose(n, 2_000), history=history))
        history += (said("user", "And?"), said("assistant", given[-1].answer))
        traffic.store(workspace, given[-1:])
    rows = seams.every_row(workspace)
    kept = str([row.texts for row in rows["traces"]] + [row.item for row in rows["parts"]])
    # Nothing shows that a first call will have a second.
    assert [kept.count(each.answer) for each in given] == [2, *[1] * 7]
    assert texts(seams.stored(workspace)) == texts(given)


def test_any_texts_come_back_whole_and_leave_nothing(any_workspace):
    rng = random.Random(0)
    pool = [*(prose(n, 900, 'aé"\\\n😀\t') for n in range(4)), "x" * 5_000, ".\n" * 400, "", "Hi"]

    def call(number):
        names = rng.sample(["system", "context", "reasoning", "answer", "expected"], 3)
        fields = {name: "".join(rng.choices(pool, k=3)) + "!" for name in ("prompt", *names)}
        uses = ({"name": "run", "arguments": rng.choice(pool)},) * rng.randrange(2)
        return Trace(id=str(number), user=f"u{number % 2}", tool_calls=uses, **fields)

    given = [*map(call, range(40))]
    for start in range(0, 40, 8):
        traffic.store(any_workspace, given[start : start + 8] * 2)
    assert texts(seams.stored(any_workspace)) == texts(given)
    forget(any_workspace, "user", "u0")
    assert texts(seams.stored(any_workspace)) == texts(given[1::2])
    assert seams.every_row(any_workspace)["parts"]
    forget(any_workspace, "user", "u1")
    assert seams.every_row(any_workspace)["parts"] == []


@pytest.mark.parametrize("way_out", ["forget", "retention", "no text"])
@pytest.mark.parametrize("count", [1, 4], ids=["own", "shared"])
def test_each_way_out_reaches_a_compressed_text(workspace, home, way_out, count):
    fit(workspace, traffic.usual(30))
    theirs = f"{RULES[:3_000]} {way_out} {count} {MARKER} {RULES[3_000:]}"
    traffic.store(workspace, calls("system", range(count), system=theirs, user="ana"))
    assert seams.rows_holding(workspace, MARKER) == {"parts" if count > 1 else "traces"}
    workspace.database.empty_log()
    assert seams.files_holding(home, MARKER)  # So the search below could have found it.

    seams.configure(workspace, privacy={"retention_days": 1, "keep_text": False})
    if way_out == "forget":
        forget(workspace, "user", "ana")
    elif way_out == "retention":
        Retention()(workspace, datetime.now(UTC) + timedelta(days=3))
        workspace.database.empty_log()
    else:
        seams.score(workspace)
        seams.monitor(workspace)
        seams.drop_text(workspace)
    assert_gone(workspace, home)


def test_the_search_for_a_marker_sees_a_compressed_row_that_was_only_unlinked(workspace, home):
    traffic.store(workspace, [Trace(prompt=f"{prose(1, 500)} {MARKER} {prose(2, 500)}")])
    with closing(sqlite3.connect(home / "oodguard.db", isolation_level=None)) as database:
        database.executescript("PRAGMA secure_delete = OFF; DELETE FROM traces WHERE key = 1")
    assert not any(MARKER.encode() in path.read_bytes() for path in home.glob("oodguard.db*"))
    assert seams.files_holding(home, MARKER)


def test_what_one_user_added_to_a_shared_text_goes_and_the_rest_stays(any_workspace, home):
    ours = calls("system", range(4, 8), system=f"{RULES} For Bo.", user="bo")
    theirs = calls("system", range(4), system=f"{RULES} For {MARKER}.", user="ana")
    traffic.store(any_workspace, theirs + ours)
    forget(any_workspace, "user", "ana")
    assert_gone(any_workspace, home)
    assert texts(seams.stored(any_workspace)) == texts(ours)


def test_search_reads_own_and_shared_text(any_workspace):
    given = [*calls("template", range(4)), Trace(id="own", prompt="?", reasoning=f"{RULES[:200]}É")]
    traffic.store(any_workspace, given)

    def found(text):
        page = search_traces(any_workspace, Search(app=APP, text=text))
        return sorted(each.trace.id for each in page.found)

    assert found(RULES[5_000:5_150].upper()) == ["0", "1", "2", "3"]
    assert found(f"{RULES[-150:]}\n\nq: what is 2") == ["2"]
    assert (found("é"), found("absent")) == (["own"], [])


def test_writers_of_one_system_prompt_do_not_wait_for_each_other(_on_postgres, workspace):  # noqa: PT019
    traffic.store(workspace, first := calls("system", range(3), user="ana"))
    new = calls("context", range(9, 12), context=prose("new", 3_000), user="bo")
    held, passing = calls("system", [3], user="bo") + new, calls("system", [4], user="cy") + new
    passing = [replace(call, id=f"passing-{call.id}", user="cy") for call in passing]

    def add(connection, given):
        connection.exec_driver_sql("SET LOCAL lock_timeout = 500")
        parts.lock(connection, APP, shared=True)
        dated = {call.id.encode(): replace(call, time=datetime.now(UTC)) for call in given}
        traces.add(connection, APP, dated, datetime.now(UTC))

    with workspace.database.write() as open_still:
        add(open_still, held)
        with workspace.database.write() as connection:
            add(connection, passing)
    assert texts(seams.stored(workspace)) == texts(first + held + passing)
    for user in "ana", "bo":
        forget(workspace, "user", user)
    # Reading could be answered from memory.
    assert RULES[:100] in str(seams.every_row(workspace)["parts"])
    forget(workspace, "user", "cy")
    rows = seams.every_row(workspace)
    assert rows["parts"] == rows["uncounted_uses"] == []


def test_a_history_is_kept_although_the_writer_before_is_slow_to_let_go(_on_postgres, workspace):  # noqa: PT019
    """PostgreSQL releases a transaction's locks one by one, and may be put aside between two."""
    call = Trace(prompt="And?", history=(said("user", "Who is slow?"), said("assistant", "Bo.")))
    waiters = sa.text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
    with ThreadPoolExecutor() as pool:
        with workspace.database.write() as ending:
            parts.usable(ending, APP, [])
            storing = pool.submit(traffic.store, workspace, [call])
            wait_for(lambda: storing.done() or ending.scalar(waiters), "the next writer")
        storing.result()
    assert texts(seams.stored(workspace)).popitem()[1] == texts([call])[None]


def test_a_trace_that_goes_while_it_is_being_read_is_read_whole(any_workspace):
    traffic.store(any_workspace, given := calls("template", range(3)))
    with any_workspace.database.read() as reading:
        rows = reading.execute(sa.select(*traces.COLUMNS)).all()
        with any_workspace.database.write() as connection:
            parts.lock(connection, APP)
            traces.delete(connection, [row.key for row in rows])
        clear_users_text()
        assert texts(each.trace for each, _ in traces.whole(reading, rows)) == texts(given)


def test_a_garbled_text_is_damage_and_a_backup_leaves_its_trace_out(workspace, run, tmp_path):
    traffic.store(workspace, [Trace(prompt=prose(n, 500)) for n in range(3)])
    with workspace.database.write() as connection:
        packed = connection.exec_driver_sql("SELECT texts FROM traces WHERE key = 2").scalar()
        garbled = packed[:200] + bytes([packed[200] ^ 1]) + packed[201:]
        connection.exec_driver_sql("UPDATE traces SET texts = ? WHERE key = 2", (garbled,))
    assert "is damaged" in run("export").err
    assert run("database", "backup", tmp_path / "saved.db", "--json").json["lost"]["traces"] == 1


@pytest.mark.parametrize("dimensions", [1, 7, 384, 1_536])
def test_a_vector_comes_back_bit_for_bit(dimensions):
    unit = unit_length(np.random.default_rng(0).normal(size=(50, dimensions)).astype(np.float32))
    scored = unit_length(on_grid(unit))
    odd = [np.zeros(dimensions), np.full(dimensions, np.nan), np.zeros(0), 9 * unit[0], *np.eye(3)]
    given = [*scored, *unit, *odd]
    packed = pack_vectors(given)
    halves = [np.asarray(each, "<f2").tobytes() for each in given]
    for stored in packed, halves:  # The second is how 0.1.0 stored them.
        assert [each.astype("<f2").tobytes() for each in unpack_vectors(stored)] == halves
    assert dimensions < 384 or max(map(len, packed[:50])) < 1.2 * dimensions
