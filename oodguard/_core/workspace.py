"""One data folder, opened: what every use case works on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import TYPE_CHECKING, Protocol, Self

from sqlalchemy import Connection

from oodguard._core.settings.settings import Settings
from oodguard._core.store.database import Database
from oodguard._trace.records import Trace
from oodguard._trace.verdicts import Feedback

if TYPE_CHECKING:  # They need numpy, which most commands do not.
    from oodguard._core.scored import RiskPredictor, Scored
    from oodguard._core.vectors import Embedder

DATABASE_FILE = "oodguard.db"


class Hooks(Protocol):
    """All that a feature asks of those that are built on it. `_wiring` answers.

    Whatever takes a connection runs in the caller's transaction.
    """

    def load_embedder(self, settings: Settings) -> Embedder: ...

    def load_matching(self, settings: Settings, fingerprint: str) -> Embedder | None:
        """The configured model in that fingerprint's precision, if it has a choice of them."""

    def on_admitted(self, connection: Connection, app: str, by_key: Mapping[int, Trace]) -> None:
        """New traces have been stored. It may lock the app."""

    def on_feedback(
        self, workspace: Workspace, connection: Connection, given: Sequence[Feedback]
    ) -> None:
        """These verdicts and scores have come. It may lock their apps."""

    def on_scored(self, connection: Connection, app: str, by_key: Mapping[int, Scored]) -> None:
        """Their assessments have been stored, under the app's lock."""

    def risk_model(self, connection: Connection, app: str, baseline: int) -> RiskPredictor | None:
        """The one in force for that version of the app's baseline."""


@dataclass(slots=True)
class _Shared:
    """What the versions of a workspace, which differ in their settings, have in common."""

    database: Database | None = None
    embedder: Embedder | None = None
    newest: Workspace | None = None
    # Apart, since a model may take minutes to come.
    opening: Lock = field(default_factory=Lock)
    loading: Lock = field(default_factory=Lock)


class Workspace:
    """Safe to share among threads. The database and the model are opened on first use.

    Its settings never change. Whatever runs for long takes `current()` for each step or request.
    """

    def __init__(self, settings: Settings, hooks: Hooks, shared: _Shared | None = None) -> None:
        self.settings = settings
        self.hooks = hooks
        self._shared = shared or _Shared()

    def current(self) -> Workspace:
        return self._shared.newest or self

    def change_settings(self, settings: Settings) -> None:
        """For those who call `current` from now on. Work in hand keeps what it began with."""
        self._shared.newest = Workspace(settings, self.hooks, self._shared)

    @property
    def database(self) -> Database:
        if self._shared.database is None:
            with self._shared.opening:
                url = self.settings.database_url
                place = url.get_secret_value() if url else self.settings.home / DATABASE_FILE
                self._shared.database = self._shared.database or Database(place)
        return self._shared.database

    @property
    def embedder(self) -> Embedder:
        """For new baselines. Whatever is stored with a fingerprint takes `embedder_matching`."""
        if self._shared.embedder is None:
            with self._shared.loading:
                loaded = self._shared.embedder or self.hooks.load_embedder(self.settings)
                self._shared.embedder = loaded
        return self._shared.embedder

    @embedder.setter
    def embedder(self, embedder: Embedder) -> None:
        self._shared.embedder = embedder

    def embedder_matching(self, fingerprint: str) -> Embedder:
        """The configured model, in the precision of those vectors. It may be another model."""
        if (loaded := self._shared.embedder) and loaded.fingerprint == fingerprint:
            return loaded
        return self.hooks.load_matching(self.settings, fingerprint) or self.embedder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shared.database:
            self._shared.database.close()
