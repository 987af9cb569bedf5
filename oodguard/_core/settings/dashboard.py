"""Settings for the dashboard."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from oodguard._core.settings.section import Section
from oodguard._core.settings.server import ServerSettings, is_loopback
from oodguard._trace.errors import InputError

_Entry = Annotated[str, Field(pattern=r"^([^@\s]+@[^@\s*]+|(group|sub):.+)$")]


class OidcSettings(Section):
    issuer: str
    """The provider's address, without `/.well-known/openid-configuration`."""
    client_id: str = Field(min_length=1)
    """oodguard's client id, as registered with the provider."""
    client_secret: SecretStr
    """The secret for `client_id`."""
    scope: str = Field("openid email profile", pattern=r"\bopenid\b")
    """The OAuth scopes to request, with spaces between."""
    viewers: tuple[_Entry, ...] = ()
    """Who may read. Each is `ana@example.com`, `*@example.com`, `group:NAME` or `sub:ID`."""
    reviewers: tuple[_Entry, ...] = ()
    """Who may also give verdicts and handle incidents, written as for `viewers`."""
    admins: tuple[_Entry, ...] = ()
    """Who may also change baselines, written as for `viewers`."""

    @field_validator("issuer")
    @classmethod
    def _over_tls(cls, issuer: str) -> str:
        parts = urlsplit(issuer)
        host = parts.hostname or ""
        if not (
            host and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host)))
        ):
            raise ValueError("must be an https:// address")
        return issuer

    @model_validator(mode="after")
    def _allows_someone(self) -> Self:
        if not (self.viewers or self.reviewers or self.admins):
            raise ValueError("list who may sign in under viewers, reviewers or admins")
        return self


class DashboardSettings(Section):
    host: str | None = Field(None, min_length=1)
    """The address to listen on; by default the API's. Any but loopback needs a login."""
    port: int | None = Field(None, ge=0, le=65535)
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
