"""The surface of a text: what kinds of character it has, and in what order."""

import re
import unicodedata

_RUN = re.compile(r"(?<=a)a+|(?<=A)A+|(?<=0)0+")
_OTHER_RUN = re.compile(r"([^\x00-\x7f])\1+")
_FIRST_OF_SCRIPT = {"CJK": "字", "HIRAGANA": "あ", "KATAKANA": "あ", "HANGUL": "가"}


class _Kinds(dict[int, str]):
    """A table for `str.translate`, filled as characters are met."""

    def __missing__(self, point: int) -> str:
        kind = _kind(chr(point))
        if len(self) < 100_000:
            self[point] = kind
        return kind


def _kind(character: str) -> str:
    category = unicodedata.category(character)
    if character.isascii():
        return {"Lu": "A", "Ll": "a", "Nd": "0"}.get(category, character)
    if category[0] in "LM" or category == "Nd":
        script = script_of(character)
        if script == "LATIN":
            return "é"
        # One letter stands for each block of 128, which is about one for each alphabet.
        return _FIRST_OF_SCRIPT.get(script) or _first_letter(ord(character) & ~127) or character
    return "☺" if category == "So" and character > "\u25ff" else character


def _first_letter(block: int) -> str:
    return next(filter(str.isalpha, map(chr, range(block, block + 128))), "")


def script_of(letter: str) -> str:
    """
    >>> script_of("я")
    'CYRILLIC'
    """
    return unicodedata.name(letter, "UNKNOWN").partition(" ")[0]


_KINDS = _Kinds()


def kinds(text: str) -> str:
    """Each letter and digit replaced by one that stands for its kind. Marks and spaces stay.

    >>> kinds('Zoë has {"n": 12}')
    'Aaé aaa {"a": 00}'
    """
    return text.translate(_KINDS)


def outline(of_kinds: str) -> str:
    """With each run of one kind of letter or digit as one character.

    >>> outline(kinds("Ann has 120 eggs."))
    'Aa a 0 a.'
    """
    short = _RUN.sub("", of_kinds)
    return short if short.isascii() else _OTHER_RUN.sub(r"\1", short)


def shares(text: str) -> dict[str, float]:
    """The share of its characters that are capitals, digits, symbols, and so on."""
    plain = kinds(text.encode("ascii", "ignore").decode())
    lower, upper, digits, spaces, lines = map(plain.count, "aA0 \n")
    size = max(len(text), 1)
    return {
        "upper_share": (upper if len(plain) == len(text) else sum(map(str.isupper, text))) / size,
        "digit_share": digits / size,
        "symbol_share": (len(plain) - lower - upper - digits - spaces - lines) / size,
        "space_share": spaces / size,
        "line_share": lines / size,
        "non_ascii_share": (len(text) - len(plain)) / size,
    }
