"""Settings for the HTTP API."""

from oodguard._settings.section import Section


class ServerSettings(Section):
    host: str = "127.0.0.1"
    """The address to listen on."""
