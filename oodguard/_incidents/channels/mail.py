"""E-mail, through an SMTP server."""

import smtplib
import ssl
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from email.message import EmailMessage
from email.utils import format_datetime

from oodguard._core.settings.alerts import EmailChannel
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
        try:
            with closing(self._connect()) as server:
                self._log_in(server)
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

    def _log_in(self, server: smtplib.SMTP) -> None:
        if self.channel.security == "starttls":
            server.starttls(context=ssl.create_default_context())
        server.ehlo_or_helo_if_needed()
        if self.channel.username:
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


def _error_for(code: int, said: bytes | str) -> DeliveryError:
    text = said.decode(errors="replace") if isinstance(said, bytes) else said
    return (RefusedError if code >= 500 else TryLaterError)(f"SMTP {code} {clip(text, 200)}")
