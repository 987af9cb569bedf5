"""E-mail, through an SMTP server."""

import json
import smtplib
import ssl
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from email.message import EmailMessage
from email.utils import format_datetime, parseaddr
from urllib.parse import urlencode

from oodguard._core.settings.alerts import EmailChannel, OAuthClient
from oodguard._incidents.channels import http
from oodguard._incidents.channels.alert import Alert
from oodguard._incidents.channels.notifier import (
    TIMEOUT_SECONDS,
    DeliveryError,
    Notifier,
    PartlySentError,
    RefusedError,
    TryLaterError,
    clip,
)


@dataclass(frozen=True)
class Mail(Notifier):
    channel: EmailChannel

    def send(self, alert: Alert, now: datetime) -> None:
        message = self._compose(alert, now)
        token = _access_token(self.channel.oauth) if self.channel.oauth else None
        try:
            with closing(self._connect()) as server:
                self._log_in(server, token)
                refused = server.send_message(message)
                with suppress(OSError):
                    server.quit()
        except smtplib.SMTPRecipientsRefused as error:
            raise _error_for(*min(error.recipients.values())) from None
        except smtplib.SMTPResponseException as error:
            raise _error_for(error.smtp_code, error.smtp_error) from None
        except (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError) as error:
            raise TryLaterError(f"the connection was dropped: {error}") from None
        except (smtplib.SMTPNotSupportedError, ssl.SSLError) as error:
            raise RefusedError(f"{error} Check the channel's port and security.") from None
        except UnicodeError:
            raise RefusedError("its host, username and password must be valid ASCII") from None
        except OSError as error:
            raise TryLaterError(f"the connection failed: {error}") from None
        if refused:
            deferred = any(code < 500 for code, _ in refused.values())
            kind = PartlySentError if deferred else RefusedError
            raise kind(f"it reached every recipient but {', '.join(refused)}")

    def _connect(self) -> smtplib.SMTP:
        host, port = self.channel.host, self.channel.port
        if self.channel.security == "tls":
            context = ssl.create_default_context()
            return smtplib.SMTP_SSL(host, port, timeout=TIMEOUT_SECONDS, context=context)
        return smtplib.SMTP(host, port, timeout=TIMEOUT_SECONDS)

    def _log_in(self, server: smtplib.SMTP, token: str | None) -> None:
        if self.channel.security == "starttls":
            server.starttls(context=ssl.create_default_context())
        server.ehlo_or_helo_if_needed()
        if token:
            mailbox = self.channel.username or parseaddr(self.channel.sender)[1]
            login = f"user={mailbox}\x01auth=Bearer {token}\x01\x01"
            # A challenge is the server's refusal, and it gives the reason after an empty line.
            server.auth("XOAUTH2", lambda challenge=None: "" if challenge else login)
        elif self.channel.username:
            server.login(self.channel.username, self.channel.password.get_secret_value())

    def _compose(self, alert: Alert, now: datetime) -> EmailMessage:
        message = EmailMessage()
        message["Subject"] = clip(alert.headline, 200)
        message["From"] = self.channel.sender
        message["To"] = ", ".join(self.channel.to)
        message["Date"] = format_datetime(now)
        message["Message-ID"] = f"<{alert.message_id}@oodguard.invalid>"
        # A shared reference puts all news of one incident in one thread.
        message["References"] = f"<{replace(alert, event='').message_id}@oodguard.invalid>"
        message["Auto-Submitted"] = "auto-generated"
        body = "\n\n".join(filter(None, (alert.summary, alert.details_text(), alert.link)))
        message.set_content(body, cte="quoted-printable")
        if alert.content.html:
            message.add_alternative(alert.content.html, subtype="html", cte="quoted-printable")
        return message


def _access_token(client: OAuthClient) -> str:
    """One for each message, since alerts are too rare for a kept one to be still good."""
    refresh = client.refresh_token and client.refresh_token.get_secret_value()
    form = {
        "grant_type": "refresh_token" if refresh else "client_credentials",
        "refresh_token": refresh,
        "client_id": client.client_id,
        "client_secret": client.client_secret.get_secret_value(),
        "scope": client.scope,
    }
    body = urlencode({name: value for name, value in form.items() if value})
    headers = {"content-type": "application/x-www-form-urlencoded"}
    try:
        with http.exchange("POST", client.token_url, body, headers) as response:
            return str(json.loads(response.read())["access_token"])
    except DeliveryError as error:
        error.args = (f"oauth.token_url gave no token: {error}",)
        raise
    except (ValueError, LookupError, TypeError):
        raise RefusedError("oauth.token_url gave no token. Is it the token endpoint?") from None


def _error_for(code: int, said: bytes | str) -> DeliveryError:
    text = said.decode(errors="replace") if isinstance(said, bytes) else said
    return (RefusedError if code >= 500 else TryLaterError)(f"SMTP {code} {clip(text, 200)}")
