"""A subject's calls that wait in the data folder's spool, whichever server they are for."""

import time
from collections.abc import Iterator
from pathlib import Path

from oodguard._admin.forget.footprint import Footprint
from oodguard._sdk import segments
from oodguard._sdk.wire import Record
from oodguard._trace.errors import UnavailableError

_PATIENCE_SECONDS = 30


def spooled_ids(home: Path, found: Footprint) -> set[str]:
    return {r.body["id"] for segment in _segments(home) for r in segment.read() if _owns(found, r)}


def erase_spooled(home: Path, found: Footprint, *, dry: bool) -> int:
    count = 0
    for segment in _segments(home):
        records = segment.read()
        kept = [r for r in records if not (_owns(found, r) or _is_verdict_on(found, r))]
        count += len(records) - len(kept)
        if not dry:  # Even if all are kept: a line that was cut off may be anyone's.
            segment.keep_only(kept)
    return count


def _owns(found: Footprint, record: Record) -> bool:
    return record.kind == "trace" and record.body.get(found.subject.field) == found.subject.name


def _is_verdict_on(found: Footprint, record: Record) -> bool:
    return record.kind == "verdict" and str(record.body.get("trace_id")) in found.ids


def _segments(home: Path) -> Iterator[segments.Segment]:
    for path in [path for folder in segments.folders(home) for path in segments.waiting(folder)]:
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while path.exists():
            with segments.claim(path) as segment:
                if segment:
                    yield segment
                    break
            if time.monotonic() > give_up:
                raise UnavailableError(f"Another process holds {path}. Run `forget` again.")
