"""The `file` source: a file or standard input, read once to its end."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

from oodguard._core.batches import batches, size_of
from oodguard._ingest.files.opening import STDIN
from oodguard._ingest.files.sniffing import records_in
from oodguard._ingest.protocols import BadRow, Batch
from oodguard._ingest.rows.layout import find
from oodguard._ingest.rows.names import FieldMap
from oodguard._ingest.rows.notes import listed
from oodguard._ingest.rows.pairing import Unpaired
from oodguard._ingest.rows.reader import RowReader
from oodguard._ingest.rows.record import BATCH_ROWS, Record, in_chunks
from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace


class FileSource:
    """Has no position: `ingest` knows a file's rows by their content, whatever it is called."""

    def __init__(self, path: str, map: dict[str, str] | None = None) -> None:  # noqa: A002
        self.path = str(Path(path).expanduser())
        self.field_map = FieldMap.of(map)

    def read(self, position: str | None = None) -> Iterator[Batch]:
        return read_files([self.path], self.field_map)


def read_files(paths: Iterable[str], field_map: FieldMap) -> Iterator[Batch]:
    unpaired = Unpaired()
    for path in paths:
        yield from file_batches(path, field_map, unpaired)
    yield from leftovers(unpaired)


def leftovers(unpaired: Unpaired) -> Iterator[Batch]:
    for rows in batches(unpaired.leftovers(), BATCH_ROWS, _size):
        yield Batch(rows=rows)


def _size(row: Trace | BadRow) -> int:
    return size_of(row) if isinstance(row, Trace) else len(row.text)


def source_name(path: str) -> str:
    return "standard input" if path == STDIN else path


def file_batches(path: str, field_map: FieldMap, unpaired: Unpaired) -> Iterator[Batch]:
    """Raises `InputError` if the file cannot be read, or if nothing at its head can."""
    name = source_name(path)
    try:
        yield from _File(path, field_map, unpaired).batches()
    except InputError as error:
        raise InputError(f"Cannot read {name}: {error}") from None


class _File:
    def __init__(self, path: str, field_map: FieldMap, unpaired: Unpaired) -> None:
        self._path = path
        self._chunk: list[Record] = []
        self._reader = RowReader(field_map, unpaired, self._records_again)

    def batches(self) -> Iterator[Batch]:
        name = source_name(self._path)
        for number, chunk in enumerate(in_chunks(self._records())):
            self._chunk = chunk
            rows = [row for record in chunk for row in self._reader.rows(record, name)]
            if number == 0:
                self._check_head(rows)
            yield Batch(rows=rows, notes=self._reader.new_notes(name))
        if not self._chunk:
            yield Batch(notes=[f"{name}: it has no rows"])

    def _records(self) -> Iterator[Record]:
        reader = self._reader
        return records_in(self._path, reader.field_map, reader.finder.is_row, reader.notes.add)

    def _records_again(self) -> Iterator[Record]:
        """A pipe cannot be read twice, so there only the rows at hand are looked through."""
        if self._path == STDIN or not Path(self._path).is_file():
            yield from self._chunk
            return
        with suppress(InputError):  # The first reading will come to it in its turn.
            yield from self._records()

    def _check_head(self, rows: list[Trace | BadRow]) -> None:
        """Stops at what is a mistake about the file, and not a flaw in some of its rows."""
        bad = [row for row in rows if isinstance(row, BadRow)]
        if bad and not self._reader.understood:
            [(kind, _)] = Counter(row.reason[:16] for row in bad).most_common(1)
            first = next(row for row in bad if row.reason.startswith(kind))
            raise InputError(f"line {first.line}: {first.reason}")
        if not self._reader.field_map.columns:
            return
        finder = self._reader.finder
        outer = (each.value for each in self._chunk if finder.is_row(each.value))
        records = [{**each, **(finder.call_in(each) or {})} for each in outer]
        for name, column in self._reader.field_map.columns.items():
            if column and records and not any(_has(record, column) for record in records):
                problem = f"there is no column {column!r} to read {name} from"
                if len(self._chunk) < BATCH_ROWS:
                    columns = dict.fromkeys(chain.from_iterable(records))
                    raise InputError(f"{problem}. The columns are {listed(columns)}")
                self._reader.notes.add(f"{problem} in the first {BATCH_ROWS:,} rows")


def _has(record: Mapping[str, object], column: str) -> bool:
    with suppress(KeyError):
        find(record, column)
        return True
    return False
