"""Joining the pieces into which a container's runtime cuts a long line of output."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from oodguard._ingest.rows.record import LONGEST_ROW, Record

_CRI = re.compile(r"(\d{4}-\S{15,40}) (stdout|stderr) ([FP]) ")
_DOCKER = {"log", "stream", "time"}
# Docker cuts at 16 KiB, and a character takes up to 4 bytes.
_SHORTEST_PIECE = 4096


class _Partial(str):
    """What Kubernetes marks as going on. It may be of any length."""

    __slots__ = ()


def cri_record(line: str, number: int | None) -> Record | None:
    """A line of Kubernetes' logs, in the form of Docker's."""
    if not (found := _CRI.match(line)):
        return None
    said = line[found.end() :].rstrip("\r\n")
    said = f"{said}\n" if found[3] == "F" else _Partial(said)
    return Record({"log": said, "stream": found[2], "time": found[1]}, number)


class Pieces:
    """The lines that have begun, by stream. Only the last piece of one ends with a newline."""

    def __init__(self) -> None:
        self._begun: dict[str, list[Record]] = {}
        self._sizes = Counter[str]()

    def __bool__(self) -> bool:
        return bool(self._begun)

    def whole(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            entry = record.value
            if not (type(entry) is dict and entry.keys() >= _DOCKER and _is_output(entry)):
                yield record
                continue
            said, stream = entry["log"], entry["stream"]
            self._begun.setdefault(stream, []).append(record)
            self._sizes[stream] += len(said)
            is_cut = len(said) >= _SHORTEST_PIECE and not said.endswith("\n")
            if not (is_cut or isinstance(said, _Partial)) or self._sizes[stream] > LONGEST_ROW:
                yield self._take(stream)

    def leftovers(self) -> list[Record]:
        return [self._take(stream) for stream in [*self._begun]]

    def _take(self, stream: str) -> Record:
        del self._sizes[stream]
        first, *rest = pieces = self._begun.pop(stream)
        said = "".join(["", *(each.value["log"] for each in pieces)])
        return replace(first, value=first.value | {"log": said}, text=None if rest else first.text)


def joined(records: Iterable[Record]) -> Iterator[Record]:
    pieces = Pieces()
    yield from pieces.whole(records)
    yield from pieces.leftovers()


def _is_output(entry: dict[str, object]) -> bool:
    return isinstance(entry["log"], str) and entry["stream"] in ("stdout", "stderr")
