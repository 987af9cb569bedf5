"""Bounds on the work in hand, so that overload is a retryable refusal and not growing memory."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from oodguard._trace.errors import UnavailableError

# The work holds the GIL or the database's write lock, so more at once would only add memory.
TURNS = 4
# Half of an OTLP exporter's default timeout, so that it gets a refusal and retries.
PATIENCE_SECONDS = 5.0

Hold = Callable[[int], None]


class Bulkhead:
    """The requests of one kind. Each kind has its own, so that stuck writes never stall checks.

    Only the event loop touches a bulkhead, so its counts need no lock.
    """

    def __init__(self, *, max_requests: int, max_bytes: int) -> None:
        self._requests_left = max_requests
        self._bytes_left = max_bytes
        self._turns = asyncio.Semaphore(TURNS)

    @contextmanager
    def place(self) -> Iterator[Hold]:
        """Room for one request, which says how many bytes it holds as they arrive."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if size - held > self._bytes_left:
                raise _overloaded()
            self._bytes_left -= size - held
            held = size

        if not self._requests_left:
            raise _overloaded()
        self._requests_left -= 1
        try:
            yield hold
        finally:
            self._requests_left += 1
            self._bytes_left += held

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Leave to use a thread and a database connection."""
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._turns.acquire()
        except TimeoutError:
            raise _overloaded() from None
        try:
            yield
        finally:
            self._turns.release()


def _overloaded() -> UnavailableError:
    return UnavailableError("The server is overloaded or its database is slow. Retry shortly.")
