"""Bounds on the work in hand, so that overload is a retryable refusal and not growing memory."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from oodguard._core.settings.server import ServerSettings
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

    def __init__(self) -> None:
        self._requests = self._bytes = 0
        self._turns = asyncio.Semaphore(TURNS)

    @contextmanager
    def place(self, limits: ServerSettings) -> Iterator[Hold]:
        """Room for one request, which says how many bytes it holds as they arrive."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if self._bytes + size - held > 2 * limits.max_body_bytes:
                raise _overloaded()
            self._bytes += size - held
            held = size

        if self._requests >= limits.max_requests:
            raise _overloaded()
        self._requests += 1
        try:
            yield hold
        finally:
            self._requests -= 1
            self._bytes -= held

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
