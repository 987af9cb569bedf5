"""Text to token ids. A text that is longer than the model reads keeps its two ends."""

import json
import re
from typing import Any

from tokenizers import Tokenizer

# No more than this many characters are tokenized for each token that the model can read.
_CHARACTERS_PER_TOKEN = 32
_SURROGATE = re.compile("[\ud800-\udfff]")


def readable(text: str, max_tokens: int) -> str:
    """The text without lone surrogates, which tokenizers refuse, and without a huge middle."""
    end = max_tokens * _CHARACTERS_PER_TOKEN // 2
    if len(text) > 2 * end:
        text = text.strip()  # Padding must not push the words out of both ends.
    if len(text) > 2 * end:
        text = f"{text[:end]} {text[-end:]}"
    return _SURROGATE.sub("\ufffd", text)


def both_ends(ids: list[int], max_tokens: int) -> list[int]:
    """The start holds the instruction and the end the question, so the middle goes.

    >>> both_ends([1, 2, 3, 4, 5, 6, 7], 4)
    [1, 2, 6, 7]
    """
    if len(ids) <= max_tokens:
        return ids
    head = max_tokens // 2
    return ids[:head] + ids[head - max_tokens :]


class TokenReader:
    def __init__(self, definition: str, max_tokens: int, prefix: str = "") -> None:
        """`definition` is the content of a tokenizer.json. `prefix` goes before every text."""
        plain = json.loads(definition) | {"truncation": None, "padding": None}
        tokenizer: Any = Tokenizer.from_str(json.dumps(plain))
        # From tokenizers 1.0, only a compiled tokenizer encodes.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self._max_tokens = max_tokens
        self._prefix = prefix

    def read(self, text: str) -> list[int]:
        ids = self._tokenizer.encode(self._prefix + readable(text, self._max_tokens)).ids
        return both_ends(list(ids), self._max_tokens)
