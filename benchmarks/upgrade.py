"""Upgrading a large database of release 0.1.0, with two processes at once and kill -9.

python -m benchmarks.upgrade [--copies N] [--database sqlite|postgres]

0.1.0 scores 500 rows of zeroeval, and SQL copies them.
"""

import argparse
import hashlib
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from ctypes import c_longlong
from pathlib import Path

import sqlalchemy as sa

from benchmarks.releases import Peer, first_release
from benchmarks.storage import BASELINE, FILE, postgres_bytes, shuffled
from benchmarks.table import Row, print_table
from oodguard._admin.packing import pack_page
from oodguard._admin.store import unpacked
from oodguard._core.store.database import Database
from oodguard._scoring.store import assessments
from tests.postgres import Cluster

STAGES = 5
"""Each ends with a kill. PostgreSQL vacuums by itself when a fifth of a table's rows are dead."""
_FORK = multiprocessing.get_context("fork")


def make(url: str, home: Path, copies: int) -> None:
    log, path = shuffled("zeroeval"), home / "log.jsonl"
    with Peer(first_release(), home, {"OODGUARD_DATABASE_URL": url}) as peer:
        for method, rows in ("fit", log[:BASELINE]), ("watch", log[BASELINE : BASELINE + FILE]):
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
            peer.call(method, "default", path)
    engine = sa.create_engine(url.replace("postgresql", "postgresql+psycopg", 1))
    old = sa.MetaData()
    with engine.begin() as connection:
        old.reflect(connection, only=["traces", "assessments"])
        for name, key in ("traces", "key"), ("assessments", "trace"):
            table = old.tables[name]
            rows = [dict(row) for row in connection.execute(table.select()).mappings()]
            for shift in range(FILE, copies * FILE, FILE):
                connection.execute(table.insert(), [copied(row, key, shift) for row in rows])
    engine.dispose()


def copied(row: dict[str, object], key: str, shift: int) -> dict[str, object]:
    """Its texts are changed, or they would be stored once."""
    new = row | {name: int(str(row[name])) + shift for name in (key, "position") if name in row}
    if "identity" in row:
        new["identity"] = hashlib.blake2b(str(new[key]).encode(), digest_size=16).digest()
        new["prompt"] = str(row["prompt"]).replace(".", f" {shift}.")
    return new


def digest(database: Database, count: int) -> bytes:
    """Of everything that is read of a thousand of its traces."""
    with database.read() as connection:
        keys = range(1, count + 1, max(count // 1_000, 1))
        read = (each.scored for each in assessments.each(connection, keys))
        found = [(x.trace, x.assessment, x.features, x.vector.tobytes()) for x in read]
    return hashlib.blake2b(repr(found).encode()).digest()


def disk(database: Database, url: str) -> tuple[int, int]:
    """What its files take, and how much of that is not known to be free."""
    if database.file:
        used, free = database.bytes_used_and_reusable()
        return used + free, used
    return (total := postgres_bytes(url).total()), total


def left(database: Database) -> int:
    with database.read() as connection:
        return unpacked.last_key(connection) or 0


def pack_all(database: Database, grown: c_longlong) -> None:
    """Notes by how many kB the process grows after its first page."""
    pack_page(database)
    first = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    while pack_page(database):
        grown.value = max(grown.value, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - first)


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(url: str, home: Path, copies: int) -> Iterator[Row]:
    make(url, home, copies)
    count, started = copies * FILE, time.perf_counter()
    openers = [_FORK.Process(target=Database, args=[url]) for _ in range(2)]
    for step in _FORK.Process.start, _FORK.Process.join:
        for opener in openers:
            step(opener)
    seconds, opened = time.perf_counter() - started, not any(x.exitcode for x in openers)
    with closing(Database(url)) as database:
        before, sizes, cpu = digest(database, count), [disk(database, url)], children_cpu()
        figure = f"{seconds:.1f} s for {count:,} traces in {sizes[0][0] / 1e6:,.0f} MB"
        yield Row("The schema, by two processes at once", figure, "both open", opened)
        grown = _FORK.RawValue(c_longlong)
        for stage in reversed(range(STAGES)):
            (packer := _FORK.Process(target=pack_all, args=[database, grown])).start()
            while packer.is_alive() and (not stage or left(database) > stage * count / STAGES):
                time.sleep(0.1)
            packer.kill()
            packer.join()
            sizes.append(disk(database, url))
        each = (children_cpu() - cpu) / count
        same = not left(database) and digest(database, count) == before
    yield Row("Compressing its rows", f"{each * 1e3:.2f} ms of oodguard's CPU for each trace")
    yield Row("Memory, beyond that of the first 500 traces", f"{grown.value / 1e3:.0f} MB")
    yield Row(f"After {STAGES - 1} kills", "the same" if same else "changed", "the same", same)
    most, used = max(size for size, _ in sizes) / sizes[0][0], sizes[-1][1] / sizes[0][0]
    figure = f"{most:.0%} at most; {used:.0%} at the end, less SQLite's free pages"
    yield Row("Disk, of what it took before", figure, "< 150%", most < 1.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=100)
    parser.add_argument("--database", choices=("sqlite", "postgres"))
    options, met = parser.parse_args(), True
    for kind in [options.database] if options.database else ("sqlite", "postgres"):
        with ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            cluster = stack.enter_context(Cluster()) if kind == "postgres" else None
            url = cluster.url if cluster else f"sqlite:///{home / 'oodguard.db'}"
            figures = measure(url, home, options.copies)
            met &= print_table(f"Upgrading from 0.1.0, on {kind}", figures)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
