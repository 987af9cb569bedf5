"""Disk for each scored trace, against release 0.1.0 in the same run.

python -m benchmarks.storage [WORKLOAD ...] [--rows N] [--database sqlite|postgres] [--tables]

It is the growth of the whole database once it is under way, so that what does not grow is left out.
"""

import argparse
import json
import random
import sqlite3
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.data import DATA, rows
from benchmarks.releases import TODAY, Peer, first_release
from benchmarks.table import Row, print_table
from benchmarks.traffic import sessions
from tests.postgres import Cluster

Log = list[dict[str, Any]]

BASELINE = 300
FILE = 500
"""Rows. The monitors read after each file, and PostgreSQL is vacuumed as it would be by itself."""


def shuffled(dataset: str) -> Log:
    found = rows(dataset)
    return random.Random(0).sample(found, len(found))


@cache
def instructions(characters: int) -> str:
    """Real prose, which compresses no better than a real system prompt."""
    prefixes = json.loads((DATA / "bbh.prefixes.json").read_text())
    return "\n\n".join(text for name, text in prefixes.items() if "cot" in name)[:characters]


def questions() -> Log:
    return [{"prompt": row["prompt"]} for row in shuffled("clinc150")]


def behind_system(log: Log) -> Log:
    return [row | {"system": instructions(20_000)} for row in log]


def personal() -> Log:
    head, tail = instructions(20_000)[:9_000], instructions(20_000)[9_000:]
    return [
        row | {"system": f"Now: {1_780_000_000 + n}.\n{head}\nYou talk to user {n % 300}.\n{tail}"}
        for n, row in enumerate(questions()[:5_000])
    ]


def few_shot() -> Log:
    return [{"prompt": f"{instructions(4_000)}\n\nQ: {row['prompt']}\nA:"} for row in questions()]


def chats() -> Log:
    return [call.to_dict() for session in sessions("mtbench101") for call in session]


WORKLOADS: dict[str, tuple[str, Callable[[], Log], float | None]] = {
    "zeroeval": ("zeroeval", lambda: shuffled("zeroeval"), 0.6),
    "system": ("Questions behind a 20 kB system prompt", lambda: behind_system(questions()), 0.1),
    "both": ("zeroeval behind that prompt", lambda: behind_system(shuffled("zeroeval")), 0.1),
    "personal": ("Questions behind it, with the time and a name in it", personal, None),
    "few_shot": ("Questions under a 4 kB template in `prompt`", few_shot, None),
    "chats": ("mtbench101, whose histories 0.1.0 did not keep", chats, None),
}
"""Its title, its log, and the most that it may take of 0.1.0's bytes."""


def sqlite_bytes(home: Path) -> Counter[str]:
    """By table and index, in whole pages. Free pages are left out, since new rows fill them."""
    with closing(sqlite3.connect(home / "oodguard.db")) as database:
        return Counter(dict(database.execute("SELECT name, sum(pgsize) FROM dbstat GROUP BY 1")))


def postgres_bytes(url: str) -> Counter[str]:
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("VACUUM")
        sizes = database.execute(
            "SELECT relname, pg_table_size(oid) FROM pg_class "
            "WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')"
        )
        return Counter(dict(sizes.fetchall()))


def growth(peer: Peer, log: Log, count: int, url: str | None) -> dict[str, float]:
    """Bytes for each trace, by table and index."""

    def written(part: Log) -> Path:
        (path := peer.home / "log.jsonl").write_text("".join(json.dumps(r) + "\n" for r in part))
        return path

    peer.call("fit", "default", written(log[:BASELINE]))
    sizes, scored = [], []
    for start in range(BASELINE, min(BASELINE + FILE + count, len(log)), FILE):
        scored.append(peer.call("watch", "default", written(log[start : start + FILE])))
        sizes.append(postgres_bytes(url) if url else sqlite_bytes(peer.home))
    return {name: (size - sizes[0][name]) / sum(scored[1:]) for name, size in sizes[-1].items()}


def measure(workload: str, count: int, cluster: Cluster | None, *, tables: bool) -> Iterator[Row]:
    title, make, bar = WORKLOADS[workload]
    log, sides = make(), []
    for side, tree in ("first", first_release()), ("today", TODAY):
        url = None
        if cluster:
            with psycopg.connect(cluster.url, autocommit=True) as admin:
                admin.execute(f"CREATE DATABASE {side}_{workload}".encode())
            url = f"{cluster.url.rpartition('/')[0]}/{side}_{workload}"
        variables = {"OODGUARD_DATABASE_URL": url} if url else {}
        with tempfile.TemporaryDirectory() as home, Peer(tree, Path(home), variables) as peer:
            sides.append(growth(peer, log, count, url))
    first, today = sides
    old, new = sum(first.values()), sum(today.values())
    figure = f"{new / old:.1%} ({new:,.0f} against {old:,.0f} bytes)"
    yield Row(title, figure, f"<= {bar:.0%}" if bar else "", new <= bar * old if bar else None)
    for name in sorted(today, key=today.__getitem__, reverse=True) if tables else ():
        if today[name] or first.get(name):
            yield Row(f"`{name}`", f"{today[name]:,.0f} against {first.get(name, 0):,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--rows", type=int, default=3_000)
    parser.add_argument("--database", choices=("sqlite", "postgres"))
    parser.add_argument("--tables", action="store_true", help="say where the bytes go")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(unknown)}")
    met = True
    for kind in [options.database] if options.database else ("sqlite", "postgres"):
        with ExitStack() as stack:
            cluster = stack.enter_context(Cluster()) if kind == "postgres" else None
            figures = (
                row
                for workload in options.workloads or ("zeroeval", "system")
                for row in measure(workload, options.rows, cluster, tables=options.tables)
            )
            met &= print_table(f"Disk for each scored trace, on {kind}", figures)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
