"""Settings for the HTTP API."""

from ipaddress import ip_address

from pydantic import Field

from oodguard._core.settings.section import Section


class ServerSettings(Section):
    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on. Any but loopback needs an API token."""
    # Not OTLP's own 4318, which a collector on the same host may hold.
    port: int = Field(8318, ge=0, le=65535)
    """The API's port, also for OTLP. 0 takes a free port."""
    allow_anonymous: bool = False
    """Accept requests without a token, on loopback only. For a proxy that does its own login."""
    max_body_bytes: int = Field(32 * 2**20, ge=1024)
    """The largest request body, as sent and once inflated. An OTLP export may be 32 times it."""
    max_requests: int = Field(128, ge=1)
    """The most requests of one token scope that are served at once. More are told to retry."""
    max_apps: int = Field(100, ge=0)
    """Once there are this many apps, a request cannot make another. A command still can."""

    @property
    def max_export_bytes(self) -> int:
        """By default 2 MiB for each span of an exporter's usual batch of 512."""
        return 32 * self.max_body_bytes

    @property
    def max_span_bytes(self) -> int:
        """By default 64 MiB, which is the most that OpenTelemetry's Python exporter sends."""
        return 2 * self.max_body_bytes

    @property
    def on_loopback(self) -> bool:
        return is_loopback(self.host)

    @property
    def url(self) -> str:
        """Where a client on the same host reaches the server."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


def is_loopback(host: str) -> bool:
    """Names are not looked up: what a name means may be for a stranger's DNS to say."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
