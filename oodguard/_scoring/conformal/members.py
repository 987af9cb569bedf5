"""The members of a stored baseline. They stay deflated, since scoring reads none of them."""

import io
import struct
import uuid
import zipfile
from collections import deque
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple, overload

from oodguard._core.batches import Pool
from oodguard._core.cache import Cache, bytes_of
from oodguard._core.parts import PartFile
from oodguard._trace.memo import holds_users_text
from oodguard._trace.records import Trace

# In a zip's local header: the lengths of the name and of the extra field, which the data follows.
_LOCAL_HEADER = struct.Struct("<26xHH")

# For a few baselines, whose members a probe, a review or a chart is picking from.
_inflated = holds_users_text(Cache[uuid.UUID, list[bytes]](32 * 10**6))
_parts = holds_users_text(Cache[uuid.UUID, PartFile](32 * 10**6))


class _Entry(NamedTuple):
    """One file of a zip, as it lies there."""

    info: zipfile.ZipInfo
    packed: bytes

    @classmethod
    def of(cls, info: zipfile.ZipInfo, archive: bytes) -> "_Entry":
        # Only for these methods does zipfile hold to the size that an entry states.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile
        lengths = _LOCAL_HEADER.unpack_from(archive, info.header_offset)
        start = info.header_offset + _LOCAL_HEADER.size + sum(lengths)
        return cls(info, archive[start : start + info.compress_size])

    def open(self) -> IO[bytes]:
        return io.BufferedReader(zipfile.ZipExtFile(io.BytesIO(self.packed), "r", self.info))


class Members(Sequence[Trace]):
    """They can be read in order in bounded memory. Picking one inflates them all, for a while."""

    def __init__(self, archive: zipfile.ZipFile, data: bytes) -> None:
        """`data` is the archive's."""
        names = {"members.jsonl"} | {"parts"} & {*archive.namelist()}
        self._entries = {name: _Entry.of(archive.getinfo(name), data) for name in names}
        self._key, self._count = uuid.uuid4(), -1

    def __len__(self) -> int:
        if self._count < 0:
            self._count = sum(1 for _ in self._entries["members.jsonl"].open())
        return self._count

    def __iter__(self) -> Iterator[Trace]:
        pool = Pool()  # So that a list of them takes no more room than they did when fitted.
        for member in map(self._part_file().trace_of, self._entries["members.jsonl"].open()):
            yield member if pool.is_full else pool.add(member)

    @overload
    def __getitem__(self, row: int) -> Trace: ...
    @overload
    def __getitem__(self, row: slice) -> Sequence[Trace]: ...
    def __getitem__(self, row: int | slice) -> Trace | Sequence[Trace]:
        if not (lines := _inflated.get(self._key)):
            lines = self._entries["members.jsonl"].open().readlines()
            _inflated.put(self._key, lines, bytes_of(lines))
        read = self._part_file().trace_of
        return [*map(read, lines[row])] if isinstance(row, slice) else read(lines[row])

    def check(self) -> None:
        """Raises if their bytes do not match their checksums."""
        for entry in self._entries.values():
            deque(entry.open(), maxlen=0)

    def _part_file(self) -> PartFile:
        if found := _parts.get(self._key):
            return found
        shared = entry.open().read() if (entry := self._entries.get("parts")) else b""
        # The items that it reads it keeps as objects too, which are some times larger.
        return _parts.put(self._key, PartFile(io.BytesIO(shared)), 4 * len(shared))
