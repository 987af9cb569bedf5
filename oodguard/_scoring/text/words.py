"""How scoring reads a text: in bounded time, and in any script."""

import re

# In characters. It bounds the time, and a text's form has shown itself long before.
READ_LIMIT = 4_000
_BYTES_A_TOKEN = 4

# Scripts written without spaces (Thai to Khmer, kana, Han), in which a character stands for a word.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# Combining accents and Indic vowel signs belong to their word, though `\w` leaves them out.
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"
NO_WORD_BEFORE = rf"(?<![^\W{UNSPACED}])"
"""For patterns: like `\\b` before a number, which in Chinese follows its word with no space."""
_LETTER = rf"[^\W\d_{UNSPACED}]"
_NUMBER = r"\d+(?:[.,]\d+)*"
# Bounded, since `re` keeps a frame for each repeat. Before 3.11.5 it misreads a possessive group.
_LETTERS = rf"{_LETTER}(?:[^\W_{UNSPACED}]+|[{_MARKS}]|'(?={_LETTER})){{0,1000}}"
_TOKEN = re.compile(rf"{_LETTERS}|{_NUMBER}|\S")
WORD = re.compile(rf"[^\s{UNSPACED}]+|\S")
_ANY_UNSPACED = re.compile(f"[{UNSPACED}]")
# Whitespace stays with the sentence before it, so that the pieces join up to the text again.
_SENTENCE = re.compile(r".*?(?:[\n。？！]|[.?!](?=\s)|\Z)\s*", re.DOTALL)


def both_ends(text: str, limit: int = READ_LIMIT) -> str:
    """The text, or its start and its end where it is longer than `limit`.

    >>> both_ends("one two three four five", 8)
    'one five'
    """
    if len(text) <= limit:
        return text
    head, tail = text[: limit // 2], text[-limit // 2 :]
    return f"{head.rsplit(' ', 1)[0]} {tail.split(' ', 1)[-1]}"


def tokens(text: str) -> list[str]:
    """Words, numbers and single marks, as they are written.

    >>> tokens("Ann's 1,200 eggs [F1]?")
    ["Ann's", '1,200', 'eggs', '[', 'F1', ']', '?']
    """
    return _TOKEN.findall(text.replace("’", "'"))


def terms(written: list[str]) -> list[str]:
    """The words among the tokens, in lower case, with every number as "0"."""
    return ["0" if token[0].isdigit() else token.lower() for token in written if token[0].isalnum()]


def words(text: str) -> list[str]:
    """A quicker and rougher cut than `tokens`: at whitespace, where the script has any."""
    return text.split() if text.isascii() or not _ANY_UNSPACED.search(text) else WORD.findall(text)


def word_count(text: str) -> float:
    """The one measure of length in words. Estimated from both ends of a very long text.

    >>> word_count("Two and two"), word_count("二加二 is 4")
    (3.0, 5.0)
    """
    read = both_ends(text, 10 * READ_LIMIT)
    return len(words(read)) * len(text) / max(len(read), 1)


def estimated_tokens(*texts: str | None) -> int:
    """With no tokenizer. Outside ASCII a token is fewer characters, and about as many bytes."""
    size = sum(len(text.encode(errors="replace")) for text in texts if text)
    return -(-size // _BYTES_A_TOKEN)


def sentences(text: str) -> list[str]:
    """Sentences and lines, each with the whitespace that follows it.

    >>> sentences("It costs 1.50. Why?\\nSay")
    ['It costs 1.50. ', 'Why?\\n', 'Say']
    """
    return _SENTENCE.findall(text)[:-1]


def quoted(parts: list[str], most: int = 4) -> str:
    """A few pieces of a user's text, short and printable, for a reason's message."""
    return ", ".join(
        repr(part if len(part) <= 40 else part[:39] + "…")
        for part in [*dict.fromkeys(parts)][:most]
    )


def span(low: float, high: float, spec: str = ",.0f") -> str:
    """
    >>> span(20, 1950), span(0, 0.001, ".0%")
    ('20 to 1,950', '0%')
    """
    return " to ".join(dict.fromkeys((format(low, spec), format(high, spec))))


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"
