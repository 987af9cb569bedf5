"""The words that tell sets of texts apart."""

import math
from collections import Counter
from collections.abc import Sequence

from oodguard._scoring.text.words import both_ends, terms, tokens

_MOST_TEXTS = 1_000


def keywords(
    groups: Sequence[Sequence[str]], background: Sequence[str] = (), *, count: int = 5
) -> list[tuple[str, ...]]:
    """For each group of texts, the words common in it and rare in the others and the background.

    >>> keywords([["book a flight", "a late flight"], ["a card fee", "a lost card"]], count=1)
    [('flight',), ('card',)]
    """
    # Imported here because scikit-learn takes a second to load, and scoring does not need it.
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    tallies = [_tally(texts) for texts in (*groups, background)]
    everywhere: Counter[str] = Counter()
    for tally, _ in tallies:
        everywhere.update(tally)
    total = sum(size for _, size in tallies)

    def best(tally: Counter[str], size: int) -> tuple[str, ...]:
        def weight(word: str) -> float:
            inside = tally[word] / size
            outside = (everywhere[word] - tally[word] + 0.5) / (total - size + 1)
            return inside * math.log(inside / outside) if total > size else inside

        telling = [word for word in tally if word not in ENGLISH_STOP_WORDS and weight(word) > 0]
        return tuple(sorted(telling, key=lambda word: (-weight(word), word))[:count])

    return [best(tally, size) for tally, size in tallies[:-1]]


def _tally(texts: Sequence[str]) -> tuple[Counter[str], int]:
    """In how many of an even sample of the texts each word stands, and the sample's size."""
    sample = texts[:: len(texts) // _MOST_TEXTS + 1]
    tally: Counter[str] = Counter()
    for text in sample:
        read = terms(tokens(both_ends(text, 1_000)))
        words = {word.partition("'")[0] for word in read if not word.endswith("n't")}
        tally.update(word for word in words if 1 < len(word) <= 30 or word >= "\u3400")
    return tally, len(sample)
