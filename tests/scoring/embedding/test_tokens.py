import random

from tokenizers import Tokenizer

from oodguard._scoring.embedding.default_model import TOKENIZER_FILE, pinned_file
from oodguard._scoring.embedding.tokens import TokenReader, both_ends

PIECES = [
    *(" ", "  ", "\n", "\t", "\xa0", "\u200b", "\x00", "\u0301", "\u0323", "\ufffd", "😀"),
    *("[SEP]", "[MASK", "]", "##", "'s", "1,200.5", "ΟΔΟΣ", "İ", "café", "北京", "한국", "x" * 60),
]


def test_words_that_are_read_apart_give_the_tokenizers_own_ids():
    definition = pinned_file(TOKENIZER_FILE).read_text("utf-8")
    reader, tokenizer = TokenReader(definition, 16), Tokenizer.from_str(definition)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    rng = random.Random(0)
    for _ in range(1_000):
        text = "".join(rng.choices([*PIECES, *" " * 8], k=rng.randrange(9)))
        assert reader.read(text) == both_ends(list(tokenizer.encode(text).ids), 16), text
