"""Signing in and out, and finding who holds a session."""

import getpass
import hashlib
import logging
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from oodguard._admin.accounts import LOCKED_FOR, MOST_FAILURES, check_password, list_accounts
from oodguard._admin.activity import log_action
from oodguard._admin.store import accounts
from oodguard._admin.store.accounts import Session
from oodguard._core.settings.access import Role
from oodguard._core.settings.server import OidcSettings
from oodguard._core.settings.settings import Settings
from oodguard._core.storable import storable_text
from oodguard._core.workspace import Workspace
from oodguard._trace.errors import InputError, OodguardError

log = logging.getLogger(__name__)

VERIFIED_BY = ("email_verified", "xms_edov")
"""The claims that vouch for an address. Entra ID has only the second, where it is turned on."""


class NotAllowedError(OodguardError):
    """The person is not signed in, or has too low a role."""


@dataclass(frozen=True, slots=True)
class Person:
    name: str
    role: Role
    signed_in: bool = True
    """False on a dashboard that asks for no login."""


def check_login(workspace: Workspace) -> None:
    """Raises if others could reach the dashboard and nobody could sign in."""
    settings = workspace.settings
    if (reach := _exposure(settings)) and not (settings.dashboard.oidc or list_accounts(workspace)):
        raise InputError(
            f"Other machines could reach the dashboard {reach}, and it has no login. Make an "
            "account with `oodguard account add NAME --role admin`, or set dashboard.oidc. To run "
            "without the dashboard: `oodguard serve --only api --only worker`."
        )


def identify(workspace: Workspace, secret: str | None) -> Person | None:
    """Never cached, so that a changed role or an ended session holds from the next click."""
    settings, oidc = workspace.settings, workspace.settings.dashboard.oidc
    with workspace.database.read() as connection:
        if not (oidc or _exposure(settings) or accounts.any_made(connection)):
            return Person(_local_user(), Role.ADMIN, signed_in=False)
        session = accounts.find_session(connection, _digest(secret or ""), datetime.now(UTC))
        if session is None:
            return None
        if session.issuer is None:
            account = accounts.find(connection, session.name)
            return Person(account.name, Role(account.role)) if account else None
    role = (
        _listed_role(oidc, session.identities) if oidc and oidc.issuer == session.issuer else None
    )
    return Person(session.name, role) if role else None


def sign_in(workspace: Workspace, name: str, password: str) -> str:
    """Returns the new session's secret."""
    account = check_password(workspace, name, password, datetime.now(UTC))
    if account is None:
        raise NotAllowedError(
            f"The name or the password is wrong. After {MOST_FAILURES} failures, an account is "
            f"locked for {LOCKED_FOR // timedelta(minutes=1)} minutes."
        )
    return _start_session(workspace, account.name, None, [])


def sign_in_by_claims(workspace: Workspace, claims: Mapping[str, Any]) -> str:
    """`claims` come from an ID token that has been verified, and from UserInfo."""
    oidc = workspace.settings.dashboard.oidc
    assert oidc, "only a configured provider gives claims"
    identities, name = _vouched_for(claims)
    # Only the groups that matter are kept: some people are in hundreds.
    listed = {_normal(entry) for entry in (*oidc.viewers, *oidc.reviewers, *oidc.admins)}
    if not (kept := sorted(identities & listed)):
        log.warning(
            "Refused %r, who is not on dashboard.oidc's lists. The provider vouched for %.500r.",
            name,
            sorted(identities),
        )
        log_action(workspace, "dashboard", name, "sign_in.refused", issuer=oidc.issuer)
        raise NotAllowedError(
            f"{name} is not on this dashboard's allow-list. An e-mail address counts only if the "
            "provider has verified it. Ask an admin to add you under dashboard.oidc."
        )
    return _start_session(workspace, name, oidc.issuer, kept)


def sign_out(workspace: Workspace, secret: str) -> None:
    with workspace.database.write() as connection:
        accounts.end_session(connection, _digest(secret))


def _vouched_for(claims: Mapping[str, Any]) -> tuple[set[str], str]:
    """The allow-list entries that would match, and a name that nobody else can choose."""
    name = f"sub:{claims['sub']}"
    identities = {name}
    for kind in ("group", "role"):
        given = claims.get(f"{kind}s") or []
        identities |= {f"{kind}:{each}" for each in (given if isinstance(given, list) else [given])}
    email = claims.get("email")
    verified = next((claims[each] for each in VERIFIED_BY if each in claims), False)
    if isinstance(email, str) and verified in (True, "true", "1"):
        name = email.lower()
        if name.count("@") == 1 and ":" not in name:
            identities |= {name, f"*@{name.partition('@')[2]}"}
    return identities, storable_text(name)[:200]


def _listed_role(oidc: OidcSettings, identities: Collection[str]) -> Role | None:
    lists = {Role.ADMIN: oidc.admins, Role.REVIEWER: oidc.reviewers, Role.VIEWER: oidc.viewers}
    for role, entries in lists.items():
        if any(_normal(entry) in identities for entry in entries):
            return role
    return None


def _normal(entry: str) -> str:
    return entry if entry.startswith(("group:", "role:", "sub:")) else entry.lower()


def _start_session(
    workspace: Workspace, name: str, issuer: str | None, identities: list[str]
) -> str:
    secret, now = secrets.token_urlsafe(32), datetime.now(UTC)
    ends = now + timedelta(hours=workspace.settings.dashboard.session_hours)
    with workspace.database.write() as connection:
        accounts.start_session(
            connection, Session(_digest(secret), name, issuer, identities, ends), now
        )
    log.info("%r signed in to the dashboard.", name)
    log_action(workspace, "dashboard", name, "sign_in", issuer=issuer)
    return secret


def _exposure(settings: Settings) -> str | None:
    address = settings.dashboard.address(settings.server)
    if not address.on_loopback:
        return f"on {address.host}"
    return f"at {settings.public_url}" if settings.public_url else None


def _local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "local"


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
