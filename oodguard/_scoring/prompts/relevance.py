"""How near a call's passages come to its question, by the embedding model.

Words pick the two likeliest stretches, and only those are embedded, however much was retrieved.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from oodguard._scoring.conformal.units import text_digest
from oodguard._scoring.prompts.questions import Embed
from oodguard._scoring.prompts.slots import SEARCHED
from oodguard._scoring.prompts.templates import Parts
from oodguard._scoring.text.stems import stems
from oodguard._scoring.text.words import both_ends, sentences

# In characters: a few sentences. The two cost about as much to embed as one long prompt.
_STRETCH, _PICKED = 400, 2
_STEP = 2_048
# Tags, headings in capitals, JSON's keys, and marks. A new wrapper must not pass for bad passages.
_MARKUP = re.compile(r'</?\w{1,40}>|#{2,6} [A-Z ]{1,40}\b|"\w{1,40}":|[#{}\[\]"*`|]+')


def relevances(calls: Sequence[Parts], embed: Embed) -> list[float | None]:
    """The highest cosine of a stretch with the question, alone or with the turns before it."""
    texts = [_compared(each) if each.passages else ([], []) for each in calls]
    if not (every := [*chain.from_iterable(chain(*texts))]):
        return [None] * len(calls)
    vectors, found = iter(embed(every)), list[float | None]()
    for questions, picked in texts:
        asked, near = ([*islice(vectors, len(each))] for each in (questions, picked))
        found.append(max((float(a @ b) for a in asked for b in near), default=None))
    return found


def usual_relevances(calls: Sequence[Parts], embed: Embed) -> dict[str, float]:
    """By `relevance_key`. A part at a time, since each call has several vectors."""
    distinct = {relevance_key(each): each for each in calls if each.passages}
    having = [*distinct.values()]
    steps = (having[start : start + _STEP] for start in range(0, len(having), _STEP))
    found = chain.from_iterable(relevances(step, embed) for step in steps)
    return {key: cosine or 0.0 for key, cosine in zip(distinct, found, strict=True)}


def relevance_key(parts: Parts) -> str:
    """Equal for calls that have the same relevance."""
    return text_digest("\0".join([parts.core, parts.conversation, *(parts.passages or ())]))


def passage_sentences(passages: Sequence[str]) -> list[str]:
    """Of as many passages as are searched. A long sentence comes in parts."""
    return [
        sentence[start : start + _STRETCH]
        for sentence in sentences("\n".join(passages)[:SEARCHED])
        for start in range(0, len(sentence), _STRETCH)
    ]


def stretches(pieces: Sequence[str]) -> Iterator[str]:
    stretch = ""
    for piece in pieces:
        if len(stretch) + len(piece) > _STRETCH:
            yield stretch
            stretch = ""
        stretch += piece
    yield stretch


def _compared(parts: Parts) -> tuple[list[str], list[str]]:
    asked = (parts.core, parts.conversation or parts.core)
    questions = [*dict.fromkeys(_MARKUP.sub(" ", both_ends(each)) for each in asked)]
    words = [*map(stems, questions)]

    def shared_words(stretch: str) -> int:
        own = stems(stretch)
        return sum(len(own & each) for each in words)

    distinct = dict.fromkeys(stretches(passage_sentences(parts.passages or ())))
    return questions, sorted(distinct, key=shared_words, reverse=True)[:_PICKED]
