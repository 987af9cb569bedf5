"""Making, finding and revoking API tokens."""

import hashlib
import re
import secrets
from collections.abc import Collection
from datetime import UTC, datetime

from oodguard._admin.store import tokens
from oodguard._admin.store.tokens import Token
from oodguard._core.settings.access import Scope
from oodguard._core.storable import storable_text
from oodguard._core.workspace import Workspace
from oodguard._trace.errors import ConflictError, InputError, NotFoundError

# A fixed start lets secret scanners and redaction know a token when they see one.
PREFIX = "oodg_"
_NAME = re.compile(r"\w[\w.@-]{0,63}")


def create_token(workspace: Workspace, name: str, scopes: Collection[Scope]) -> tuple[Token, str]:
    """The token and its secret, which cannot be had again."""
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name[:80]!r} cannot name a token. Use up to 64 letters, digits and '_.@-', "
            "starting with a letter or digit."
        )
    token = Token(name, [scope.value for scope in Scope if scope in scopes], datetime.now(UTC))
    secret = PREFIX + secrets.token_urlsafe(32)
    with workspace.database.write() as connection:
        if not tokens.add(connection, token, _digest(secret)):
            raise ConflictError(
                f"A token named '{name}' exists. Choose another name, or first run: "
                f"oodguard token revoke {name}"
            )
    return token, secret


def list_tokens(workspace: Workspace) -> list[Token]:
    with workspace.database.read() as connection:
        return tokens.every(connection)


def revoke_token(workspace: Workspace, name: str) -> Token:
    with workspace.database.write() as connection:
        revoked = tokens.revoke(connection, storable_text(name), datetime.now(UTC))
    if revoked is None:
        # The name is not quoted, in case it was the secret that was pasted.
        raise NotFoundError("No active token has that name. `oodguard token list` shows the names.")
    return revoked


def find_token(workspace: Workspace, secret: str) -> Token | None:
    """Never cached, so that a revocation holds at once in every process."""
    with workspace.database.read() as connection:
        return tokens.find_active(connection, _digest(secret))


def tokens_in_use(workspace: Workspace) -> bool:
    """Revoked ones count, so that revoking the last token does not open the server."""
    with workspace.database.read() as connection:
        return tokens.any_made(connection)


def check_exposure(workspace: Workspace) -> None:
    """Raises if the server must not start where it is set to listen."""
    server = workspace.settings.server
    active = any(token.revoked_at is None for token in list_tokens(workspace))
    if server.on_loopback:
        return
    if server.allow_anonymous:
        raise InputError(
            f"server.allow_anonymous is for loopback only, and server.host is {server.host}. "
            "Remove it, and give each client a token from `oodguard token create NAME`."
        )
    if not active:
        raise InputError(
            f"Other machines could reach the API on {server.host}, and there is no active API "
            "token. Make one with `oodguard token create NAME`, or listen on 127.0.0.1."
        )


def _digest(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow or salted hash would add only latency.
    return hashlib.sha256(secret.encode()).hexdigest()
