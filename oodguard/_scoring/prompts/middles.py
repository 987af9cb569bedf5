"""Reads the middle of a long prompt, of which the embedding model sees only the two ends.

Embedding all of it would cost without bound, and one sentence would vanish in the mean. So the
user's question, and a few sentences that rare words pick out, are each embedded alone.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from oodguard._core.vectors import Vectors
from oodguard._scoring.conformal.units import Labels, text_digest
from oodguard._scoring.prompts.nearest import Index
from oodguard._scoring.prompts.questions import Embed, Question, Questions
from oodguard._scoring.prompts.slots import SEARCHED, asks
from oodguard._scoring.prompts.templates import Parts
from oodguard._scoring.text import words as text

# In estimated tokens, and under the model's 256 and 128, since code has more tokens than prose.
_LONG, _END = 200, 75
# Characters in one passage. In a longer one, an odd clause would vanish.
_LONGEST = 240
# A shorter sentence, such as a heading, is too little to have a topic.
_LEAST_TERMS = 4
# Of questions, and again of other sentences. Together they cost about as much as the two ends.
_PICKED = 2
# Characters on each side of a passage: about a sentence, which is enough to show its subject.
_AROUND = 120
# With fewer long prompts, there is no telling what a usual middle is like.
_LEAST_UNITS = 10
# A passage that is this near to anything usual is not odd at all.
_RELATED = 0.5

ODD_QUESTION, STRAY_QUESTION, ODD_PASSAGE = "odd_question", "stray_question", "odd_passage"


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    distance: float


Middle = dict[str, Passage]
"""By signal, the oddest text. Empty for a prompt that the model reads whole."""


def is_long(core: str) -> bool:
    return len(core) > _LONG and text.estimated_tokens(core[: 8 * _LONG]) > _LONG


@dataclass(frozen=True, eq=False)
class Middles:
    """What the fit part's long prompts have between their ends."""

    questions: Questions
    units: int
    terms: dict[str, int]
    """In how many units' middles each term stands."""
    passages: Index
    remembered: dict[str, Middle]
    """For the baseline's own prompts, by digest, so that they are scored again with no model."""

    @classmethod
    def fit(
        cls, parts: Sequence[Parts], vectors: Vectors, index: Index, embed: Embed
    ) -> Self | None:
        """The parts and vectors are those of the index's rows, and then those held out."""
        prompts, cores = [each.whole for each in parts], [each.core for each in parts]
        size = len(index.vectors)
        long = [row for row in range(size) if is_long(cores[row])]
        by_unit = defaultdict[int, list[str]](list)
        for row in long:
            by_unit[int(index.units[row])].append(cores[row])
        if len(by_unit) < _LEAST_UNITS:
            return None
        terms = Counter[str]()
        for own in by_unit.values():
            terms.update(set[str]().union(*(t for core in own for t in _sentences(core).values())))
        picked = [_pick(cores[row], terms, len(by_unit), own=True) for row in long]
        if not any(picked):
            return None
        owners = np.repeat(long, [*map(len, picked)])
        embedded = embed([*chain(*picked)])
        passages = Index.build(embedded, index.units[owners])
        own_prompts, own_units = [prompts[row] for row in long], index.units[long]
        questions = Questions.fit(own_prompts, own_units, embed)
        fitted = cls(questions, len(by_unit), dict(sorted(terms.items())), passages, {})
        around = embed(_surroundings([cores[row] for row in long], picked))
        distances = fitted._distances(embedded, (around, vectors[owners]), index, passages.units)
        middles = [
            *_joined(questions.read(own_prompts, embed, own_units), picked, distances),
            *fitted.read(parts[size:], vectors[size:], index, embed),
        ]
        for row, middle in zip([*long, *range(size, len(cores))], middles, strict=True):
            if middle:
                fitted.remembered[text_digest(prompts[row])] = middle
        passages.shrink()
        return fitted

    def read(
        self, parts: Sequence[Parts], vectors: Vectors, index: Index, embed: Embed
    ) -> list[Middle]:
        cores = [each.core for each in parts]
        long = [each.whole if is_long(each.core) else "" for each in parts]
        if not any(long):
            return [{} for _ in cores]
        picked = [_pick(core, self.terms, self.units, own=False) for core in cores]
        owners = np.arange(len(cores)).repeat([*map(len, picked)])
        own = embed(_surroundings(cores, picked)), vectors[owners]
        distances = self._distances(embed([*chain(*picked)]), own, index)
        return _joined(self.questions.read(long, embed), picked, distances)

    def recall(self, prompt: str) -> Middle:
        """Empty unless it is one of the baseline's own prompts."""
        return self.remembered.get(text_digest(prompt), {})

    def _distances(
        self, passages: Vectors, own: Sequence[Vectors], index: Index, without: Labels | None = None
    ) -> list[float]:
        """By cosine, to the nearest of its surroundings, its prompt and the baseline."""
        nearest = [each.nearest(passages, 1, without)[1][:, 0] for each in (self.passages, index)]
        nearest += [np.vecdot(passages, each) for each in own]
        distances: list[float] = (1 - np.max(nearest, axis=0)).tolist()
        return distances


def _pick(core: str, counts: dict[str, int], units: int, *, own: bool) -> list[str]:
    """The sentences whose terms are most foreign both to the baseline and to their own prompt."""
    if not is_long(core):
        return []
    sentences = _sentences(core)
    uses = Counter(chain(*sentences.values()))
    foreign = {
        term: math.log((units + 1) / (counts.get(term, own) - own + 1)) / used
        for term, used in uses.items()
    }

    def foreignness(sentence: str) -> float:
        terms = sentences[sentence]
        return math.fsum(map(foreign.__getitem__, terms)) / (len(terms) + _LEAST_TERMS)

    ranked = sorted(sentences, key=foreignness, reverse=True)
    questions = [*filter(asks, ranked)][:_PICKED]
    return questions + [sentence for sentence in ranked if not asks(sentence)][:_PICKED]


def _surroundings(cores: Sequence[str], picked: Sequence[Sequence[str]]) -> list[str]:
    return [
        before[-_AROUND:] + after[:_AROUND]
        for core, own in zip(cores, picked, strict=True)
        for before, _, after in map(core.partition, own)
    ]


def _sentences(core: str) -> dict[str, set[str]]:
    """Those that reach into the middle and are mostly words, each with its terms."""
    core = text.both_ends(core, SEARCHED)
    end = _END * len(core) / max(text.estimated_tokens(core), 1)
    found, position = {}, 0
    for piece in _pieces(core):
        start, position = position, position + len(piece)
        if position > end and start < len(core) - end and (sentence := piece.strip()) not in found:
            tokens = text.tokens(sentence)
            terms = [term for term in text.terms(tokens) if term != "0"]
            if len(terms) >= max(_LEAST_TERMS, len(tokens) / 2):
                found[sentence] = set(terms)
    return found


def _pieces(core: str) -> Iterator[str]:
    """Sentences, of which a long one is cut into equal parts."""
    for sentence in text.sentences(core):
        step = math.ceil(len(sentence) / math.ceil(len(sentence) / _LONGEST))
        for start in range(0, len(sentence), step):
            yield sentence[start : start + step]


def _joined(
    questions: Sequence[Question | None], picked: Sequence[Sequence[str]], distances: list[float]
) -> list[Middle]:
    """Stray questions have a signal of their own: documents hold far fewer of them."""
    rest, middles = iter(distances), []
    for question, sentences in zip(questions, picked, strict=True):
        middle = {ODD_QUESTION: Passage(*question)} if question else {}
        if sentences:
            middle |= dict.fromkeys((STRAY_QUESTION, ODD_PASSAGE), Passage(sentences[0], _RELATED))
        for sentence, distance in zip(sentences, rest, strict=False):
            code = STRAY_QUESTION if asks(sentence) else ODD_PASSAGE
            if distance > middle[code].distance:
                middle[code] = Passage(sentence, distance)
        middles.append(middle)
    return middles
