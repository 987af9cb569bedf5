"""Columns that are compressed with Zstandard, each value on its own.

No value leans on another, or on a dictionary of users' text, so deleting a row deletes all of it.
"""

import json
import threading
from typing import Any

import sqlalchemy as sa
import zstandard
from pydantic_core import PydanticSerializationError, from_json, to_json

from oodguard._core.store.damage import GarbledError

# In the place of the four bytes with which every frame starts. Another dictionary needs another.
_FORMAT = b"\x01"
# Zstandard's default. On reasoning of 1 kB, level 6 saves 4% more and takes twice as long.
_LEVEL = 3


class Codec(threading.local):
    """Each thread has its own, since Zstandard's contexts cannot be shared."""

    def __init__(self, common: bytes = b"") -> None:
        """`common` is what most values have in them. Once released it must never change."""
        primer = zstandard.ZstdCompressionDict(common) if common else None
        self._compress = zstandard.ZstdCompressor(
            _LEVEL, primer, write_checksum=True, write_dict_id=False
        ).compress
        self._decompress = zstandard.ZstdDecompressor(primer).decompress

    def pack(self, data: bytes) -> bytes:
        return _FORMAT + self._compress(data).removeprefix(zstandard.FRAME_HEADER)

    def unpack(self, packed: bytes) -> bytes:
        try:
            return self._decompress(zstandard.FRAME_HEADER + packed[len(_FORMAT) :])
        except (zstandard.ZstdError, MemoryError, TypeError):  # It may state any size or type.
            raise GarbledError from None


_PROSE = Codec()


class PackedText(sa.TypeDecorator[str]):
    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else _PROSE.pack(value.encode())

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else _PROSE.unpack(value).decode()


class PackedJson(sa.TypeDecorator[Any]):
    impl = sa.LargeBinary
    cache_ok = True

    def __init__(self, codec: Codec = _PROSE) -> None:
        super().__init__()
        self.codec = codec

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else self.codec.pack(_as_json(value))

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> Any:
        return None if value is None else from_json(self.codec.unpack(value), cache_strings="keys")


def _as_json(value: Any) -> bytes:
    try:
        return to_json(value)
    except PydanticSerializationError:  # Half a surrogate pair, which a JSON column could hold.
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")
