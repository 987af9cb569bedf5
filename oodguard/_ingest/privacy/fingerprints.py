"""Knowing a secret again in later text, without having kept it."""

import hashlib
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodguard._ingest.privacy.echoes import lowered

# Characters that may be digested for each one of a text, and for any text. By chance one window
# in 65,536 has a secret's checksum, but a text may be full of its anagrams.
_DIGESTED_FOR_EACH, _DIGESTED_FOR_ANY = 4, 10_000


class Fingerprint(NamedTuple):
    """Of one spelling of a secret. The checksum says which windows are worth a digest."""

    length: int
    checksum: int
    digest: str
    label: str


class Fingerprinter:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._weights = np.frombuffer(hashlib.shake_256(key).digest(512), "<u2")

    def of(self, secrets: Iterable[tuple[str, str]]) -> set[Fingerprint]:
        """Of spellings, each with its label."""
        return {
            Fingerprint(len(each), int(self._sums(each)[-1]), self._digest(each), label)
            for each, label in secrets
        }

    def found(self, text: str, wanted: Collection[Fingerprint]) -> set[tuple[str, str]] | None:
        """Those that stand in the text, spelt out. None if it would take too long to tell.

        >>> printer = Fingerprinter(b"key")
        >>> printer.found("Is Tulip7 right?", printer.of([("tulip7", "credential")]))
        {('tulip7', 'credential')}
        """
        text, found = lowered(text), set[tuple[str, str]]()
        sums, room = self._sums(text), _DIGESTED_FOR_EACH * len(text) + _DIGESTED_FOR_ANY
        for length, checksum, digest, label in wanted:
            for start in np.flatnonzero(sums[length:] - sums[:-length] == checksum):
                if self._digest(window := text[start : start + length]) == digest:
                    found.add((window, label))
                    break
                if (room := room - length) < 0:
                    return None
        return found

    def _sums(self, text: str) -> NDArray[np.uint16]:
        """The checksum of each of its beginnings, the empty one too."""
        codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint8)[::4]
        sums = np.zeros(len(text) + 1, np.uint16)
        np.cumsum(self._weights[codes], dtype=np.uint16, out=sums[1:])
        return sums

    def _digest(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        return hashlib.blake2b(data, key=self._key, digest_size=8).hexdigest()
