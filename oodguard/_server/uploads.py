"""A request's body as it was sent: in memory, or past a size in a file that has no name."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from tempfile import SpooledTemporaryFile

from oodguard._server.bodies import CHUNK_BYTES, inflating
from oodguard._trace.errors import UnavailableError


@dataclass(frozen=True, slots=True)
class Upload:
    file: SpooledTemporaryFile[bytes]
    encoding: str
    folder: str | None
    """Where scratch files go. None is the system's place for them."""

    def add_on_disk(self, chunk: bytes) -> None:
        self.file.rollover()
        self.file.write(chunk)

    def inflated(self) -> Iterator[bytes]:
        self.file.seek(0)
        return inflating(iter(partial(self.file.read, CHUNK_BYTES), b""), self.encoding)


@contextmanager
def on_scratch_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(
            f"A large export needs scratch space in the data folder: {error.strerror}."
        ) from None
