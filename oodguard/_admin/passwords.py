"""Slow, salted password hashes."""

import hashlib
import hmac
import secrets
import threading
import unicodedata

from oodguard._trace.errors import InputError

SHORTEST, LONGEST = 12, 1_024

# One of OWASP's equally strong settings for scrypt, and one that needs only 32 MiB.
_COST = (2**15, 8, 3)
# A flood of sign-ins waits here, and so cannot take all the memory.
_turns = threading.Semaphore(2)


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
