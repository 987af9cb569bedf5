"""Reading a segment that may be damaged: every whole record, and a count of the others."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import groupby

from oodguard._sdk import wire
from oodguard._sdk.wire import Record

# Inside a record's own text the quotes would be escaped, so this can only start one.
_START = re.compile(rb'(?=\["(?:call|trace|verdict|drops)",)')
_NEVER_WRITTEN = re.compile(rb"[^\n -\x7f]")
_DECODER = json.JSONDecoder()
# In bytes. A record's frame and id alone are longer.
_SHORTEST_RECORD = 40


@dataclass(frozen=True, slots=True)
class _Whole:
    record: Record
    size: int
    place: int | None
    """How many records were written before it, where it says."""


def read_records(lines: Iterable[bytes], name: str, usual_size: int) -> list[Record]:
    """A count of drops stands in for each damaged stretch, under the app of a record beside it.

    The count is exact where numbered lines follow the stretch. Elsewhere it is estimated from the
    mean size of a record, which is taken to be `usual_size` if none is left.
    """
    decoded = [(line, wire.decode(line) if line.endswith(b"\n") else None) for line in lines]
    if len(records := [record for _, record in decoded if record]) == len(decoded):
        return records
    pieces = [piece for line, _ in decoded for piece in _pieces(line)]
    wholes = [piece for piece in pieces if isinstance(piece, _Whole)]
    mean_size = sum(whole.size for whole in wholes) / len(wholes) if wholes else usual_size
    records = []
    read = lost = 0
    for is_whole, run in groupby(pieces, lambda piece: isinstance(piece, _Whole)):
        stretch = list(run)
        if is_whole:
            records += [whole.record for whole in wholes[read : read + len(stretch)]]
            read += len(stretch)
            continue
        damaged = [piece for piece in stretch if isinstance(piece, bytes)]
        count = _missing(wholes, read, lost)
        count = _estimate(damaged, mean_size) if count is None else count
        app = wholes[min(read, len(wholes) - 1)].record.app if wholes else None
        stable = sha256(b"%a %d " % (name, read) + b"".join(damaged)).hexdigest()[:32]
        records.append(wire.unreadable(stable, app, count))
        lost += count
    return records


def _missing(wholes: list[_Whole], read: int, lost: int) -> int | None:
    """How many more have gone, by the place of the record that comes next."""
    place = wholes[read].place if read < len(wholes) else None
    return place - read - lost if place is not None and place > read + lost else None


def _estimate(damaged: list[bytes], mean_size: float) -> int:
    """A line that is still text was one record. Zeros or noise hide where records ended."""
    lines = [
        piece for piece in damaged if piece.endswith(b"\n") and not _NEVER_WRITTEN.search(piece)
    ]
    # Noise has line breaks of its own, with a few printable bytes between some of them.
    lines = [line for line in lines if len(line) > _SHORTEST_RECORD]
    rest = sum(map(len, damaged)) - sum(map(len, lines))
    return len(lines) + (max(1, round(rest / mean_size)) if rest else 0)


def _pieces(line: bytes) -> Iterator[_Whole | bytes]:
    if not line.endswith(b"\n") and not _NEVER_WRITTEN.search(line):
        return  # Cut off in a call that never returned, or in one whose writer counted the drop.
    if record := wire.decode(line):
        yield _Whole(record, len(line), wire.place_of(line))
        return
    # Where line breaks have gone, whole records share a line with the damage.
    for piece in filter(None, _START.split(line)):
        start = piece[: _end_of_json(piece)]
        if record := wire.decode(start):
            yield _Whole(record, len(start) + 1, wire.place_of(start + b"\n"))
        # The byte after a record was its line break, and held nothing.
        if rest := piece[len(start) + 1 :] if record else piece:
            yield rest


def _end_of_json(piece: bytes) -> int:
    try:
        return _DECODER.raw_decode(piece.decode("latin-1"))[1]
    except (ValueError, RecursionError):
        return 0
