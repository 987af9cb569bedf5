"""Finds a secret where it is repeated without the name that gave it away."""

import json
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

# Anything shorter is in most texts by chance.
_SHORTEST = 4
# A secret this long that is no word is not part of another word by chance.
_UNMISTAKABLE = 8
# Everybody knows these, and to strike them from a whole text would only garble it.
_DEFAULTS = frozenset(
    """password passwd pass secret admin root user test guest example default postgres mysql
    """.split()  # noqa: SIM905
)
_LETTER_BEFORE = re.compile(r"(?<=[0-9A-Za-z])(?<!\\[nrt])")
_LETTER_AFTER = re.compile(r"[0-9A-Za-z]")


def spellings(secret: str) -> set[str]:
    """As it stands, in JSON and in a URL, and without what may have been a sentence's end.

    >>> sorted(spellings("p@ss!"))
    ['p%40ss', 'p%40ss%21', 'p@ss', 'p@ss!']
    """
    plain = {secret, unquote(secret), secret.rstrip("!?:"), re.sub(r"\\(\W)", r"\1", secret)}
    return {
        spelling
        for each in plain
        if len(each) >= _SHORTEST and each.lower() not in _DEFAULTS
        for spelling in (each, json.dumps(each)[1:-1], quote(each, safe="", errors="replace"))
    }


def echoes(text: str, labels: Mapping[str, str]) -> Iterator[tuple[int, int, str]]:
    """The ends of each place where one of the secrets stands, with that secret's label."""
    for secret, label in labels.items():
        anywhere = len(secret) >= _UNMISTAKABLE and not (secret.isalpha() or secret.isdigit())
        end = 0
        while (start := text.find(secret, end)) >= 0:
            end = start + len(secret)
            if anywhere or not (
                _LETTER_BEFORE.match(text, start) or _LETTER_AFTER.match(text, end)
            ):
                yield start, end, label
