"""Statements that take many keys."""

from collections.abc import Iterable, Iterator
from typing import Any

# Old builds of SQLite take 999 parameters in a statement.
_KEYS_A_PAGE = 500


def pages(keys: Iterable[Any]) -> Iterator[list[Any]]:
    """Lists short enough for an IN clause. Sorted, so that writers lock rows in one order."""
    ordered = sorted(keys)
    return (ordered[at : at + _KEYS_A_PAGE] for at in range(0, len(ordered), _KEYS_A_PAGE))
