"""Finds a secret where it is repeated without the name that gave it away."""

import html
import json
import re
import string
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

# Anything shorter is in most texts by chance.
_SHORTEST = 4
# A secret this long that is no word is not part of another word by chance.
_UNMISTAKABLE = 8
# Everybody knows these, and to strike them from a whole text would only garble it.
_DEFAULTS = frozenset(
    """password passwd pass secret admin root user test guest example default postgres mysql
    string text true false none null required
    """.split()  # noqa: SIM905
)
# Part of a longer word, or of a longer number such as a date or an amount.
_JOINED_BEFORE = re.compile(r"(?<=[0-9a-z])(?<!\\[nrt])|(?<=[0-9][./-])(?=[0-9])")
_JOINED_AFTER = re.compile(r"[0-9a-z]|(?<=[0-9])[./-][0-9]")
# `str.lower` would change the length of some texts.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def lowered(text: str) -> str:
    return text.translate(_LOWER)


def spellings(secret: str) -> set[str]:
    """In lower case: as it stands, in JSON, HTML and a URL, and less a sentence's end.

    >>> sorted(spellings("p@ss!"))
    ['p%40ss', 'p%40ss%21', 'p@ss', 'p@ss!']
    """
    plain = {secret, unquote(secret), secret.rstrip("!?:"), re.sub(r"\\(\W)", r"\1", secret)}
    return {
        lowered(spelling)
        for each in plain
        if len(each) >= _SHORTEST and each.lower() not in _DEFAULTS
        for spelling in (
            each,
            json.dumps(each)[1:-1],
            html.escape(each, quote=False),
            quote(each, safe="", errors="replace"),
        )
    }


def echoes(text: str, labels: Mapping[str, str]) -> Iterator[tuple[int, int, str]]:
    """The ends of each place where one of the secrets stands, with that secret's label."""
    text = lowered(text) if labels else text
    for secret, label in labels.items():
        anywhere = len(secret) >= _UNMISTAKABLE and not (secret.isalpha() or secret.isdigit())
        end = 0
        while (start := text.find(secret, end)) >= 0:
            end = start + len(secret)
            if anywhere or not (
                _JOINED_BEFORE.match(text, start) or _JOINED_AFTER.match(text, end)
            ):
                yield start, end, label
