"""Settings for where alerts go, and when the weekly report does."""

from typing import Annotated, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from oodguard._core.settings.section import SettingsTable
from oodguard._core.settings.server import http_parts, is_loopback, require_tls

Severity = Literal["page", "ticket", "report"]
Address = Annotated[str, Field(pattern=r"^[^\r\n]+@[^\r\n]+$")]

Day = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
DAYS: tuple[Day, ...] = get_args(Day)


def _http_url(secret: SecretStr) -> SecretStr:
    http_parts(secret.get_secret_value())
    return secret


SecretUrl = Annotated[SecretStr, AfterValidator(_http_url)]


class Channel(SettingsTable):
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


class OAuthClient(SettingsTable):
    token_url: SecretUrl
    """The provider's token endpoint."""
    client_id: str = Field(min_length=1)
    """oodguard's client id, as registered with the provider."""
    client_secret: SecretStr
    """The secret for `client_id`."""
    scope: str | None = None
    """For Exchange Online, `https://outlook.office365.com/.default`."""
    refresh_token: SecretStr | None = None
    """Where the provider gives a client no mailbox of its own, as with Gmail."""

    @field_validator("token_url")
    @classmethod
    def _over_tls(cls, url: SecretStr) -> SecretStr:
        require_tls(url.get_secret_value())
        return url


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
    oauth: OAuthClient | None = None
    """Logs in with a token (XOAUTH2) in place of `password`, as `username` or else `sender`."""
    sender: Address
    """The From address."""
    to: tuple[Address, ...] = Field(min_length=1)
    """The recipients."""

    @model_validator(mode="after")
    def _suits_its_port(self) -> Self:
        if self.port == 465 and self.security != "tls":  # Each side would wait for the other.
            raise ValueError('port 465 needs security = "tls"')
        if self.oauth and self.security == "none" and not is_loopback(self.host):
            raise ValueError('oauth would send its token in the clear: set security = "starttls"')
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


class AlertSettings(SettingsTable):
    channels: dict[str, Annotated[AnyChannel, Field(discriminator="type")]] = Field(
        default_factory=dict
    )
    heartbeat_url: SecretUrl | None = None
    """A dead man's switch, fetched every minute while the worker is healthy."""


def _full_name(day: object) -> object:
    return next((name for name in DAYS if str(day).lower() in (name, name[:3])), day)


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("must be an IANA time zone, such as Europe/Berlin or UTC") from None
    return name


class ReportSettings(SettingsTable):
    enabled: bool = True
    """Whether the worker writes and sends a report for each app every week."""
    day: Annotated[Day, BeforeValidator(_full_name)] = "monday"
    """The day on which the report is sent. It covers the seven days before."""
    hour: int = Field(9, ge=0, le=23)
    """The hour at which the report is sent, from 0 to 23."""
    timezone: Annotated[str, AfterValidator(_known_zone)] = "UTC"
    """The IANA time zone of the schedule, and of every day and time in a report."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)
