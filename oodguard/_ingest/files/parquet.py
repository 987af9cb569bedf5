"""The rows of a Parquet file."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from oodguard._core.batches import BATCH_BYTES
from oodguard._ingest.files.opening import Peeked
from oodguard._ingest.rows.record import (
    ALWAYS_INFLATED,
    LONGEST_ROW,
    MOST_INFLATION,
    TOO_LONG,
    Record,
    unparsed,
)
from oodguard._trace.errors import InputError

MAGIC = b"PAR1"
# What a batch may take in memory if each of its rows is as large as the whole row group.
_LARGEST_BATCH_BYTES = 2**27


def read_parquet(path: str, stream: Peeked) -> Iterator[Record]:
    """Rows are numbered from 1, in place of lines."""
    import pyarrow
    import pyarrow.parquet

    with ExitStack() as stack:
        file: Any = stack.enter_context(Path(path).open("rb")) if Path(path).is_file() else None
        if file is None or file.read(len(MAGIC)) != MAGIC:
            # Its index is at its end, which a pipe or gzip cannot jump to.
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
        try:
            parquet = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            batches = parquet.iter_batches(_rows_at_once(parquet.metadata), use_threads=False)
            rows = (row for batch in batches for row in _as_python(batch))
            yield from _records(rows, os.fstat(file.fileno()).st_size)
        except (pyarrow.ArrowException, ValueError, OverflowError, KeyError) as error:
            raise InputError(f"its Parquet data is damaged or unfinished ({error})") from None


def _records(rows: Iterator[dict[str, Any]], file_bytes: int) -> Iterator[Record]:
    # A dictionary lets a tiny file repeat one huge value for ever.
    spare = max(ALWAYS_INFLATED, MOST_INFLATION * file_bytes)
    for number, row in enumerate(rows, start=1):
        record = Record(row, number)
        if (size := record.size) <= LONGEST_ROW:
            yield record
        elif (spare := spare - size) < 0:
            raise InputError(f"{TOO_LONG}, again and again.")
        else:
            yield unparsed(str(row)[:1000], number, TOO_LONG)


def _rows_at_once(metadata: Any) -> int:
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    widest = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
    if widest > 4 * LONGEST_ROW:
        raise InputError(f"{TOO_LONG}.")
    # Few even when rows look small: a value repeated through a dictionary is counted only once.
    largest = max((group.total_byte_size for group in groups), default=0)
    fitting = min(BATCH_BYTES // (widest + 1), _LARGEST_BATCH_BYTES // (largest + 1))
    return int(min(32, fitting + 1))


def _as_python(batch: Any) -> list[dict[str, Any]]:
    import pyarrow

    # Python's times stop at microseconds.
    schema = pyarrow.schema(
        each.with_type(pyarrow.timestamp("us", "UTC"))
        if pyarrow.types.is_timestamp(each.type)
        else each
        for each in batch.schema
    )
    return list(batch.cast(schema, safe=False).to_pylist(maps_as_pydicts="lossy"))
