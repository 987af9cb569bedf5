"""Joining the pieces into which a container's runtime cuts a long line of output."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from oodguard._ingest.rows.record import LONGEST_ROW, Record

_CRI = re.compile(r"(\d{4}-\S{15,40}) (stdout|stderr) ([FP]) ")
_DOCKER = {"log", "stream", "time"}
# Docker cuts at 16 KiB, and a character takes up to 4 bytes.
_SHORTEST_PIECE = 4096


def cri_record(line: str, number: int | None) -> Record | None:
    """A line of Kubernetes' logs, in the form of Docker's."""
    if not (found := _CRI.match(line)):
        return None
    said = line[found.end() :].rstrip("\r\n") + "\n" * (found[3] == "F")
    return Record({"log": said, "stream": found[2], "time": found[1]}, number)


def joined(records: Iterable[Record]) -> Iterator[Record]:
    """Only the last piece of a line ends with a newline."""
    begun: dict[object, list[Record]] = {}
    for record in records:
        entry = record.value
        if not (type(entry) is dict and entry.keys() >= _DOCKER and _is_output(entry)):
            yield record
            continue
        pieces = begun.setdefault(entry["stream"], [])
        pieces.append(record)
        goes_on = not entry["log"].endswith("\n") and len(entry["log"]) >= _SHORTEST_PIECE
        if not goes_on or sum(len(each.value["log"]) for each in pieces) > LONGEST_ROW:
            yield _whole(begun.pop(entry["stream"]))
    yield from map(_whole, begun.values())


def _is_output(entry: dict[str, object]) -> bool:
    return isinstance(entry["log"], str) and entry["stream"] in ("stdout", "stderr")


def _whole(pieces: list[Record]) -> Record:
    if len(pieces) == 1:
        return pieces[0]
    said = "".join(each.value["log"] for each in pieces)
    return replace(pieces[0], value=pieces[0].value | {"log": said}, text=None)
