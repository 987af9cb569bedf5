"""Text to token ids. A text that is longer than the model reads keeps its two ends."""

import json
import re
from functools import lru_cache
from typing import Any

from tokenizers import Tokenizer

from oodguard._trace.memo import holds_users_text

# No more than this many characters are tokenized for each token that the model can read.
_CHARACTERS_PER_TOKEN = 32
# With this many words and none longer, the ids of recent words take some megabytes.
_REMEMBERED_WORDS, _LONGEST_REMEMBERED = 50_000, 32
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
        self._marks = self._encode("")
        self._by_word = len(self._marks) == 2 and _reads_words_apart(plain)
        self._recall = holds_users_text(lru_cache(_REMEMBERED_WORDS)(self._of_word))

    def read(self, text: str) -> list[int]:
        text = self._prefix + readable(text, self._max_tokens)
        if not self._by_word:
            return both_ends(self._encode(text), self._max_tokens)
        # Most words have come before, and to look one up takes a tenth of the tokenizer's time.
        first, last = self._marks
        ids = [first]
        for word in text.split(" "):
            ids += self._recall(word) if len(word) <= _LONGEST_REMEMBERED else self._of_word(word)
        return both_ends([*ids, last], self._max_tokens)

    def _of_word(self, word: str) -> list[int]:
        return self._encode(word)[1:-1]

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids)


def _reads_words_apart(definition: dict[str, Any]) -> bool:
    """Whether it is BERT's, in which nothing before a space bears on the tokens after it."""
    steps = [(definition.get(step) or {}).get("type") for step in ("normalizer", "pre_tokenizer")]
    spaced = any(" " in token["content"] for token in definition.get("added_tokens", ()))
    return steps == ["BertNormalizer", "BertPreTokenizer"] and not spaced
