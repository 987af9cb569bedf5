"""Settings for the HTTP API and the worker."""

from oodguard._settings.section import Section


class ServerSettings(Section):
    host: str = "127.0.0.1"
    """The address to listen on."""


class WorkerSettings(Section):
    batch_size: int = 256
    """Traces scored in one transaction."""
