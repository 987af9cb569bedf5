"""Bookkeeping that grows with a file, kept in a temporary file so that memory stays flat."""

import sqlite3
import weakref
from collections.abc import Iterator
from functools import cached_property


class Scratch:
    """Counters and queues by key. SQLite deletes a nameless database when it is closed."""

    @cached_property
    def _database(self) -> sqlite3.Connection:
        database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, database.close)
        database.executescript("""
            PRAGMA journal_mode = OFF;
            CREATE TABLE counts (key BLOB PRIMARY KEY, count INTEGER) WITHOUT ROWID;
            CREATE TABLE queues (key TEXT, value TEXT);
            CREATE INDEX queues_by_key ON queues (key);
        """)
        return database

    def count(self, key: bytes) -> int:
        """How many times the key has been counted, with this one."""
        if self._database.execute("INSERT OR IGNORE INTO counts VALUES (?, 1)", [key]).rowcount:
            return 1
        self._database.execute("UPDATE counts SET count = count + 1 WHERE key = ?", [key])
        return self.counted(key)

    def counted(self, key: bytes) -> int:
        found = self._database.execute("SELECT count FROM counts WHERE key = ?", [key]).fetchone()
        return int(found[0]) if found else 0

    def push(self, key: str, value: str) -> None:
        self._database.execute("INSERT INTO queues VALUES (?, ?)", [ascii(key), value])

    def pop(self, key: str) -> str | None:
        """The oldest value pushed under the key."""
        oldest = self._database.execute(
            "SELECT rowid, value FROM queues WHERE key = ? ORDER BY rowid LIMIT 1", [ascii(key)]
        ).fetchone()
        if oldest is None:
            return None
        self._database.execute("DELETE FROM queues WHERE rowid = ?", [oldest[0]])
        return str(oldest[1])

    def drain(self) -> Iterator[str]:
        """Every value still queued, oldest first."""
        if "_database" in vars(self):
            for (value,) in self._database.execute("SELECT value FROM queues ORDER BY rowid"):
                yield value
            self._database.execute("DELETE FROM queues")
