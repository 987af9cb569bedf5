"""Recording what the SDK had to drop, so that a gap in the traffic is never silent."""

from collections.abc import Iterable
from dataclasses import replace

from sqlalchemy import Connection

from oodguard._store import drops
from oodguard._store.drops import Drops
from oodguard._usecases.intake import storable_id

__all__ = ["Drops", "record_drops"]


def record_drops(connection: Connection, reports: Iterable[Drops]) -> int:
    """Stores reports in the caller's transaction, and returns how many were new."""
    return drops.add(connection, [replace(each, id=storable_id(each.id)) for each in reports])
