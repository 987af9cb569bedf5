"""Counts responses into the database, where `/metrics` and `doctor` see those of every process."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oodguard._admin.store import responses
from oodguard._core.store import heartbeats
from oodguard._core.workspace import Workspace
from oodguard._trace.errors import OodguardError

# Fresher than a usual scrape interval, without a write for each request.
_SAVE_SECONDS = 5


class ResponseCounter:
    """Only the event loop touches the counts, so they need no lock."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._unsaved: Counter[tuple[str, int]] = Counter()

    def middleware(self, app: ASGIApp) -> ASGIApp:
        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            async def count_and_send(message: Message) -> None:
                if message["type"] == "http.response.start":
                    self._count(scope, message["status"])
                await send(message)

            try:
                await app(scope, receive, count_and_send)
            except Exception:
                self._count(scope, 500)
                raise

        return counted

    @asynccontextmanager
    async def saving(self, _api: object) -> AsyncIterator[None]:
        """The API's lifespan. Each save is also its heartbeat."""
        stop = asyncio.Event()

        async def save_until_stopped() -> None:
            while not stop.is_set():
                await self._save()
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), _SAVE_SECONDS)
            if self._unsaved:
                await self._save()

        saver = asyncio.create_task(save_until_stopped())
        yield
        stop.set()
        await saver
        with suppress(OodguardError), self._workspace.database.write() as connection:
            heartbeats.record_stop(connection, "api")

    def _count(self, scope: Scope, status: int) -> None:
        # The route's pattern, never the path that was asked for, which anyone can make up.
        self._unsaved[getattr(scope.get("route"), "path", "other"), status] += 1

    async def _save(self) -> None:
        counts = self._unsaved.copy()
        with suppress(OodguardError):
            await asyncio.to_thread(self._write, counts)
            self._unsaved -= counts

    def _write(self, counts: Counter[tuple[str, int]]) -> None:
        now = datetime.now(UTC)
        with self._workspace.database.write() as connection:
            responses.add(connection, counts, now)
            heartbeats.record(connection, heartbeats.Heartbeat("api", now))
