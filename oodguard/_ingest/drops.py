"""Recording calls that were dropped or expired unscored, so that a gap is never silent."""

import uuid
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from oodguard._core.storable import storable_id
from oodguard._ingest.store import drops, pending
from oodguard._ingest.store.drops import Drops

__all__ = [
    "EXPIRED",
    "MENDS",
    "UNREAD",
    "Drops",
    "is_lost",
    "known_reason",
    "record_drops",
    "record_expiry",
]

UNREAD = "unread_reply"
EXPIRED = "expired_unscored"
MENDS = {
    "spool_full": "Keep a worker or the server running, or raise OODGUARD_SPOOL_MB.",
    "disk_error": "Free some space, or give the service an OODGUARD_HOME that it can write.",
    "too_large": "Shorten such calls with a mask hook.",
    "span_too_large": "Have the tracer leave media out, or raise server.max_body_bytes.",
    "no_prompt": "Name the argument that holds the prompt, with watch(prompt=...).",
    "mask_failed": "Mend the mask hook; the service's log has its exception.",
    "sdk_error": "The service's log has the exception. Please report it.",
    "refused": "Raise server.max_body_bytes or server.max_apps, or a proxy's size limit.",
    "unreadable": "A spool file was damaged; at its end the count is an estimate. Check the disk.",
    EXPIRED: "They were due to be deleted before their turn. Add a worker, or sample the calls.",
    UNREAD: "Say where it is, with watch(reply=...); `oodguard doctor` names the function. "
    "For a tracer, raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT.",
    "unchecked_timeout": "Give the guard a longer deadline, or the server more CPU.",
    "unchecked_no_baseline": "Fit a baseline with `oodguard baseline fit FILE`.",
    "unchecked_unavailable": "Run `oodguard doctor` where the service runs.",
    "unchecked_opinion": "The guard got no second opinion. The service's log says why.",
    "unchecked_route": "The router's default was used. The service's log says why.",
    "other": "The service's log says why.",
}


def known_reason(reason: str) -> str:
    return reason if reason in MENDS else "other"


def is_lost(reason: str) -> bool:
    """The other reasons count calls that were recorded, but unchecked or without their reply."""
    return reason != UNREAD and not reason.startswith("unchecked_")


def record_drops(connection: Connection, reports: Iterable[Drops]) -> int:
    """Stores reports in the caller's transaction, and returns how many were new."""
    return drops.add(connection, [replace(each, id=storable_id(each.id)) for each in reports])


def record_expiry(connection: Connection, app: str, keys: Collection[int]) -> None:
    """Of the traces that are about to be deleted, counts those that still wait to be scored."""
    if count := pending.count_among(connection, keys):
        drops.add(connection, [Drops(uuid.uuid4().hex, app, EXPIRED, count, datetime.now(UTC))])
