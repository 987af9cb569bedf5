"""One data folder, opened: what every use case works on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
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


class Workspace:
    """Safe to share among threads. The database and the model are opened on first use.

    Its settings never change. Whatever runs for long takes `current()` for each step or request.
    """

    # The versions of a workspace differ in their settings, and share one `__dict__` for all else.
    __slots__ = ("__dict__", "settings")

    def __init__(self, settings: Settings, hooks: Hooks) -> None:
        self.settings = settings
        self.hooks = hooks
        self._newest: Workspace | None = None

    def current(self) -> Workspace:
        return self._newest or self

    def change_settings(self, settings: Settings) -> None:
        """For those who call `current` from now on. Work in hand keeps what it began with."""
        newest = object.__new__(Workspace)
        newest.__dict__, newest.settings = self.__dict__, settings
        self._newest = newest

    @cached_property
    def database(self) -> Database:
        url = self.settings.database_url
        return Database(url.get_secret_value() if url else self.settings.home / DATABASE_FILE)

    @cached_property
    def embedder(self) -> Embedder:
        """For new baselines. Whatever is stored with a fingerprint takes `embedder_matching`."""
        return self.hooks.load_embedder(self.settings)

    def embedder_matching(self, fingerprint: str) -> Embedder:
        """The configured model, in the precision of those vectors. It may be another model."""
        if "embedder" in vars(self) and self.embedder.fingerprint == fingerprint:
            return self.embedder
        return self.hooks.load_matching(self.settings, fingerprint) or self.embedder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "database" in vars(self):
            self.database.close()
