"""Local accounts: making and changing them, and checking a password."""

import hashlib
import hmac
import logging
import re
import secrets
import threading
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from oodguard._admin.activity import log_action
from oodguard._admin.store import accounts
from oodguard._admin.store.accounts import Account
from oodguard._core.settings.access import Role
from oodguard._core.workspace import Workspace
from oodguard._trace.errors import ConflictError, InputError, NotFoundError

# Length is the only rule. The upper end bounds what is hashed, and refuses no passphrase.
SHORTEST, LONGEST = 12, 1_024

# One of OWASP's equally strong settings for scrypt, and one that needs only 32 MiB.
_COST = (2**15, 8, 3)
# A flood of sign-ins waits here, and so cannot take all the memory.
_turns = threading.Semaphore(2)

log = logging.getLogger(__name__)

# Twenty guesses an hour, and a person who mistypes is not kept out for long.
MOST_FAILURES = 5
LOCKED_FOR = timedelta(minutes=15)

_NAME = re.compile(r"\w[\w.@+-]{0,99}")


def hash_password(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise InputError(f"A password needs {SHORTEST} to {LONGEST:,} characters.")
    salt = secrets.token_bytes(16)
    return "$".join(["scrypt", *map(str, _COST), salt.hex(), _derive(password, salt, *_COST)])


def matches(password: str, stored: str | None) -> bool:
    """With no hash it takes as long, so that timing does not tell which names exist."""
    if stored is None:
        _derive(password, b"", *_COST)
        return False
    _, n, r, p, salt, expected = stored.split("$")
    derived = _derive(password, bytes.fromhex(salt), int(n), int(r), int(p))
    return hmac.compare_digest(derived, expected)


def _derive(password: str, salt: bytes, n: int, r: int, p: int) -> str:
    # Keyboards differ in how they compose an accented letter.
    typed = unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
    with _turns:
        return hashlib.scrypt(typed, salt=salt, n=n, r=r, p=p, maxmem=256 * n * r, dklen=32).hex()


def add_account(workspace: Workspace, name: str, role: Role, password: str) -> Account:
    if not (key := _key(name)):
        raise InputError(
            f"{name[:120]!r} cannot name an account. Use up to 100 letters, digits and '_.@+-', "
            "starting with a letter or digit."
        )
    account = Account(key, role.value, hash_password(password), datetime.now(UTC))
    with workspace.database.write() as connection:
        if not accounts.add(connection, account):
            raise ConflictError(
                f"The account '{key}' exists. Change it with `oodguard account role` or "
                "`oodguard account password`."
            )
    return account


def list_accounts(workspace: Workspace) -> list[Account]:
    with workspace.database.read() as connection:
        return accounts.every(connection)


def set_role(workspace: Workspace, name: str, role: Role) -> Account:
    return _change(workspace, name, lambda account: replace(account, role=role.value))


def set_password(workspace: Workspace, name: str, password: str) -> Account:
    hashed = hash_password(password)
    return _change(workspace, name, lambda old: replace(_unlocked(old), password_hash=hashed))


def unlock(workspace: Workspace, name: str) -> Account:
    return _change(workspace, name, _unlocked)


def remove_account(workspace: Workspace, name: str) -> Account:
    return _change(workspace, name, lambda account: replace(account, password_hash=None))


def check_password(workspace: Workspace, name: str, password: str, now: datetime) -> Account | None:
    """None for a wrong name, a wrong password and a locked account alike."""
    account = _take_attempt(workspace, _key(name), now)
    if matches(password, account.password_hash if account else None) and account:
        unlock(workspace, account.name)
        return account
    if account:  # An unknown name may be a mistyped password, and would let anyone fill the log.
        locked = account.locked_until is not None
        log_action(workspace, "dashboard", account.name, "sign_in.refused", locked=locked)
    if account and account.locked_until:
        log.warning("Locked the account '%s' after %d failures.", account.name, MOST_FAILURES)
    return None


def _take_attempt(workspace: Workspace, name: str, now: datetime) -> Account | None:
    """Counts a failure before the slow hash, so that guesses made at once count too."""
    with workspace.database.write() as connection:
        account = accounts.find(connection, name, lock=True)
        if account is None or (account.locked_until and now < account.locked_until):
            return None
        failures = 1 if account.locked_until else account.failures + 1
        until = now + LOCKED_FOR if failures >= MOST_FAILURES else None
        account = replace(account, failures=failures, locked_until=until)
        accounts.update(connection, account)
    return account


def _change(workspace: Workspace, name: str, change: Callable[[Account], Account]) -> Account:
    with workspace.database.write() as connection:
        old = accounts.find(connection, _key(name), lock=True)
        if old is None:
            raise NotFoundError(f"There is no account {name[:120]!r}. See `oodguard account list`.")
        new = change(old)
        accounts.update(connection, new)
        if new.password_hash != old.password_hash:
            accounts.end_sessions_of(connection, new.name)
    return new


def _unlocked(account: Account) -> Account:
    return replace(account, failures=0, locked_until=None)


def _key(name: str) -> str:
    """Empty for what cannot be a name. Case is ignored, as phones capitalise."""
    key = name.strip().lower()
    return key if _NAME.fullmatch(key) else ""
