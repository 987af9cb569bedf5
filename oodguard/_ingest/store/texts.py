"""A trace's long texts: what repeats of them is in `parts`, and the rest is compressed in its row.

The row's `texts` has each such field as a list of pieces. A piece is a string, or the place of a
root in the row's `shares`. The field's own column is left empty, so SQL sees that it is there.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain, groupby
from typing import Any, NamedTuple

import sqlalchemy as sa

from oodguard._core.parts import Part, children, chunks, item_part, split_text
from oodguard._ingest.store import parts
from oodguard._trace.memo import Recent
from oodguard._trace.records import FIELDS, TEXT_FIELDS

Row = dict[str, Any]
Packed = Mapping[str, Any]

_STRINGS = [name for name in TEXT_FIELDS if not FIELDS[name].container]
# Reasoning is the longest text and the least likely to come again, so it is not looked through.
_MAY_REPEAT = [name for name in _STRINGS if name != "reasoning"]
_ROLES = {"prompt": "user", "answer": "assistant"}
# A shorter text gains nothing by compression, and costs about as much as a reference to it.
_SHORTEST = 100
# A part has its own row and index entry, about 100 bytes, and is compressed apart from its trace.
_SHORTEST_MESSAGE = 300
# So a chunk costs about two copies of itself. It is shared once those have been paid for,
_LEAST_TIMES = 3
# and a short run once its copies have come to this many characters.
_LEAST_REPEATED = 2_000

# By hash, so it holds no text. It only steers: what it forgets is stored again in a few rows.
_times_seen = Recent[int]()


class _Piece(NamedTuple):
    text: str
    root: bytes | None = None


def pack(connection: sa.Connection, app: str, rows: list[Row], found: dict[bytes, Part]) -> None:
    """Moves the rows' long texts to `texts` and `shares`, and adds the parts to those `found`."""
    key = cache(partial(parts.app_key, connection, app))
    long = (row[name] for row in rows for name in _MAY_REPEAT if _is_long(row.get(name)))
    pieces = {
        text: [
            _Piece(run, split_text(run, found, key()) if repeats else None) for run, repeats in runs
        ]
        for text, runs in _runs(app, Counter(long))
    }
    fields = [dict(_fields(row, pieces, found, key)) for row in rows]
    roots = {piece.root for each in fields for piece in chain(*each.values()) if piece.root}
    usable = parts.usable(connection, app, roots) if roots else ()
    for row, its in zip(rows, fields, strict=True):
        _move(row, its, usable)


def unpack(
    connection: sa.Connection,
    rows: Sequence[tuple[Packed | None, bytes | None]],
    names: Collection[str] = TEXT_FIELDS,
) -> Iterator[Row]:
    """From each row's `texts` and `shares`, those of the named fields that were packed."""

    def rooted(packed: Packed | None, shares: bytes | None) -> Row:
        if not packed:
            return {}
        roots = children(shares or b"")
        return {
            name: [roots[piece] if isinstance(piece, int) else piece for piece in pieces]
            for name, pieces in packed.items()
            if name in names
        }

    fields = [rooted(*row) for row in rows]
    every = (piece for each in fields for pieces in each.values() for piece in pieces)
    shared = parts.texts(connection, {piece for piece in every if isinstance(piece, bytes)})
    for each in fields:
        yield {
            name: "".join([shared[x] if isinstance(x, bytes) else x for x in pieces])
            if name in _STRINGS
            else tuple(pieces)
            for name, pieces in each.items()
        }


def _is_long(text: str | None) -> bool:
    return len(text or "") >= _SHORTEST


def _runs(app: str, batch: Counter[str]) -> Iterator[tuple[str, list[tuple[str, bool]]]]:
    """Each text in stretches, with whether each repeats enough to be shared."""
    chunked, in_batch = {}, Counter[str]()
    for text, times in batch.items():
        if _repeats(text, _count((app, text), times)):
            yield text, [(text, True)]
        else:
            chunked[text] = chunks(text)
            for chunk in set(chunked[text]):
                in_batch[chunk] += times
    seen = {chunk: _count((app, chunk, "chunk"), times) for chunk, times in in_batch.items()}
    for text, its in chunked.items():
        runs = ([*run] for _, run in groupby(its, lambda chunk: seen[chunk] >= _LEAST_TIMES))
        yield text, [(x := "".join(run), _repeats(x, min(seen[c] for c in run))) for run in runs]


def _count(what: tuple[str, ...], times: int) -> int:
    times += _times_seen.get(mark := hash(what)) or 0
    _times_seen.put(mark, times, 0)
    return times


def _repeats(text: str, times: int) -> bool:
    return times >= _LEAST_TIMES and _is_long(text) and (times - 1) * len(text) >= _LEAST_REPEATED


def _fields(
    row: Row,
    pieces: Mapping[str, list[_Piece]],
    found: dict[bytes, Part],
    key: Callable[[], bytes],
) -> Iterator[tuple[str, list[_Piece]]]:
    for name in _STRINGS:
        if not _is_long(text := row.get(name, "")):
            continue
        its = pieces.get(text) or [_Piece(text)]
        is_own = not any(piece.root for piece in its)
        if found and is_own and name in _ROLES and len(text) >= _SHORTEST_MESSAGE:
            # As the next call's history will have it. A chat that has begun is likely to go on.
            digest, part = item_part({"role": _ROLES[name], "content": text}, key())
            is_bare = name == "prompt" or not row.get("tool_calls")
            if digest in found or (row.get("history") and is_bare):
                found[digest], its = part, [_Piece(text, digest)]
        yield name, its


def _move(row: Row, fields: Mapping[str, Iterable[_Piece]], usable: Collection[bytes]) -> None:
    packed: Row = {}
    roots: list[bytes] = []
    for name, pieces in fields.items():
        row[name], packed[name] = "", []
        for text, root in pieces:
            if root and root in usable:
                packed[name].append(len(roots))
                roots.append(root)
            else:
                packed[name].append(text)
    if row.get("tool_calls"):
        packed["tool_calls"] = row.pop("tool_calls")
    if packed:
        row["texts"] = packed
    if roots:
        row["shares"] = b"".join(roots)
