"""Settings for the parts of `serve`: the HTTP API, the worker and the dashboard."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from oodguard._core.settings.section import RESTART, SettingsTable
from oodguard._trace.errors import InputError

_Entry = Annotated[str, Field(pattern=r"^([^@\s]+@[^@\s*]+|(group|role|sub):.+)$")]


class ServerSettings(SettingsTable):
    host: Annotated[str, RESTART] = Field("127.0.0.1", min_length=1)
    """The address to listen on. Any but loopback needs an API token."""
    # Not OTLP's own 4318, which a collector on the same host may hold.
    port: Annotated[int, RESTART] = Field(8318, ge=0, le=65535)
    """The API's port, also for OTLP. 0 takes a free port."""
    allow_anonymous: bool = False
    """Accept requests without a token, on loopback only. For a proxy that does its own login."""
    max_body_bytes: int = Field(32 * 2**20, ge=1024)
    """The largest request body, as sent and once inflated. An OTLP export may be 32 times it."""
    max_requests: int = Field(128, ge=1)
    """The most requests of one token scope that are served at once. More are told to retry."""
    max_apps: int = Field(200, ge=0)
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


def http_parts(url: str) -> SplitResult:
    with suppress(ValueError):  # Its message quotes a part of the URL, which may be a password.
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise ValueError("must be a URL that starts with https:// or http://")


def require_tls(url: str) -> None:
    parts = http_parts(url)
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise ValueError("must be an https:// address")


def is_loopback(host: str) -> bool:
    """Names are not looked up: what a name means may be for a stranger's DNS to say."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class WorkerSettings(SettingsTable):
    batch_size: int = Field(256, ge=1, le=4096)
    """How many traces are scored and stored at a time. A GPU gains from more."""


class OidcSettings(SettingsTable):
    issuer: str
    """The provider's address, without `/.well-known/openid-configuration`."""
    client_id: str = Field(min_length=1)
    """oodguard's client id, as registered with the provider."""
    client_secret: SecretStr
    """The secret for `client_id`."""
    scope: str = Field("openid email profile", pattern=r"\bopenid\b")
    """The OAuth scopes to request, with spaces between."""
    viewers: tuple[_Entry, ...] = ()
    """Who may read. As `ana@example.com`, `*@example.com`, `group:X`, `role:X` or `sub:ID`."""
    reviewers: tuple[_Entry, ...] = ()
    """Who may also give verdicts and handle incidents, written as for `viewers`."""
    admins: tuple[_Entry, ...] = ()
    """Who may also change baselines, written as for `viewers`."""

    @field_validator("issuer")
    @classmethod
    def _over_tls(cls, issuer: str) -> str:
        require_tls(issuer)
        return issuer

    @model_validator(mode="after")
    def _allows_someone(self) -> Self:
        if not (self.viewers or self.reviewers or self.admins):
            raise ValueError("list who may sign in under viewers, reviewers or admins")
        return self


class DashboardSettings(SettingsTable):
    host: Annotated[str | None, RESTART] = Field(None, min_length=1)
    """The address to listen on; by default the API's. Any but loopback needs a login."""
    port: Annotated[int | None, RESTART] = Field(None, ge=0, le=65535)
    """The port to listen on; by default the one after the API's. 0 takes a free port."""
    session_hours: float = Field(24, gt=0, le=24 * 90)
    """How long a sign-in lasts."""
    oidc: OidcSettings | None = None
    """A table of `issuer`, `client_id`, `client_secret`, `viewers`, `reviewers` and `admins`."""

    def address(self, api: ServerSettings) -> ServerSettings:
        port = api.port and api.port + 1 if self.port is None else self.port
        if port > 65535:
            raise InputError("No port comes after the API's. Set dashboard.port.")
        return ServerSettings(host=self.host or api.host, port=port)
