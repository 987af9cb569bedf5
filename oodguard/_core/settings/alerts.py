"""Settings for where alerts go."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from oodguard._core.settings.section import Section

Severity = Literal["page", "ticket", "report"]


def _http_url(secret: SecretStr) -> SecretStr:
    url = urlsplit(secret.get_secret_value())
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("must be a URL that starts with https:// or http://")
    return secret


SecretUrl = Annotated[SecretStr, AfterValidator(_http_url)]
Address = Annotated[str, Field(pattern=r"^[^\r\n]+@[^\r\n]+$")]


class Channel(Section):
    severities: tuple[Severity, ...] = ("page", "ticket", "report")
    """What is sent to it: `page` and `ticket` incidents, and the weekly `report`."""
    apps: tuple[str, ...] = ()
    """The apps whose alerts are sent to it. By default, all."""
    include_text: bool = False
    """Whether alerts may quote prompts and their keywords."""
    include_tags: tuple[str, ...] = ()
    """The tags whose values alerts may carry, such as `region`. Any other is only named."""


class SlackChannel(Channel):
    type: Literal["slack"]
    url: SecretUrl
    """The URL of a Slack incoming webhook."""


class AppriseChannel(Channel):
    type: Literal["apprise"]
    url: SecretStr
    """An Apprise URL, as in `discord://WEBHOOK_ID/WEBHOOK_TOKEN`."""


class EmailChannel(Channel):
    type: Literal["email"]
    host: str
    """The SMTP server."""
    port: int = Field(587, ge=1, le=65535)
    """The SMTP server's port."""
    security: Literal["starttls", "tls", "none"] = "starttls"
    """How the connection is encrypted. The server's certificate is always checked."""
    username: str | None = None
    """The login for the SMTP server, if it needs one."""
    password: SecretStr = SecretStr("")
    """The password for `username`."""
    sender: Address
    """The From address."""
    to: tuple[Address, ...] = Field(min_length=1)
    """The recipients."""

    @model_validator(mode="after")
    def _suits_its_port(self) -> Self:
        if self.port == 465 and self.security != "tls":  # Each side would wait for the other.
            raise ValueError('port 465 needs security = "tls"')
        return self


class PagerDutyChannel(Channel):
    type: Literal["pagerduty"]
    severities: tuple[Literal["page", "ticket"], ...] = ("page",)
    """Which incidents are sent to it: `page`, `ticket` or both."""
    routing_key: SecretStr
    """The integration key of an Events API v2 integration."""
    url: SecretUrl = SecretStr("https://events.pagerduty.com/v2/enqueue")
    """The Events API. Accounts in the EU region use `events.eu.pagerduty.com`."""


class AlertmanagerChannel(Channel):
    type: Literal["alertmanager"]
    severities: tuple[Literal["page", "ticket"], ...] = ("page", "ticket")
    """Which incidents are sent to it: `page`, `ticket` or both."""
    urls: tuple[SecretUrl, ...] = Field(min_length=1)
    """The URL of every replica, as in `http://alertmanager:9093`."""


class WebhookChannel(Channel):
    type: Literal["webhook"]
    url: SecretUrl
    """Where alerts are posted."""
    secret: SecretStr = Field(min_length=16)
    """The key that signs each request, of 16 characters or more."""


AnyChannel = (
    SlackChannel
    | EmailChannel
    | PagerDutyChannel
    | AlertmanagerChannel
    | WebhookChannel
    | AppriseChannel
)


class AlertSettings(Section):
    channels: dict[str, Annotated[AnyChannel, Field(discriminator="type")]] = Field(
        default_factory=dict
    )
    heartbeat_url: SecretUrl | None = None
    """A dead man's switch, fetched every minute while the worker is healthy."""
