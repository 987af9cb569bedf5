"""Finds where a program pastes retrieved passages into its prompt or its system message.

They stand between two pieces of the template, or between one and the question. A long text in such
a place is taken for passages only if it changes from call to call and is about what was asked.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, mode
from typing import NamedTuple, Self

from oodguard._scoring.prompts.slots import LABEL, SEARCHED, plain
from oodguard._scoring.text.stems import stems
from oodguard._scoring.text.words import both_ends, sentences, word_count

Span = tuple[int, int]

# Enough texts to tell a template from chance, and enough characters of each to show its layout.
_SAMPLE, _READ = 200, 20_000
# With fewer calls, a usual one's passages cannot be told from an odd one's.
LEAST_CALLS = 10
# In characters: about two sentences, which is the least that is worth retrieving.
_LONG = 200
# In characters, as for a slot. A longer text is more than a question.
_LONGEST_QUESTION = 600
# Template text stands in this share of the long texts, which leaves room for a second template.
_SHARE = 0.4
# Each is one more search of every prompt.
_MOST_TEMPLATES = 3
# What "nearly all" must allow for: a passage may hold a label, and a user may paste a page.
_NEARLY_ALL = 0.9
# Halfway between passages that say nothing of the question, and those that always do.
_ABOUT_IT = 0.75
# Fewer words are what an empty list prints as, such as "No documents found."
_LEAST_WORDS = 5
# A longer notice is learned if it is this common. A rarer one hardly moves what is usual.
_EMPTY_SHARE, _LEAST_EMPTY = 0.03, 3

_TAG = r"</?[A-Za-z][^<>\n]{0,200}>"
# A tag, a sentence's opening up to a colon, or the one word before a colon, as in JSON too.
_MARKERS = [*map(re.compile, (_TAG, r"^[^:：]{1,120}[:：]", r'"?\b\w{1,30}"?[:：]'))]
_BETWEEN_PASSAGES = re.compile(
    rf"\n[ \t\r]*\n|{_TAG}|^ ?(?:\[\d+\]|\d+[.)] |\w{{1,20}} [#\[]?\d+\]?:|[-=#*]{{3,}})", re.M
)
_ASKS = re.compile(
    r"[?？؟]|^(?:wh(?:at|o|en|ere|y|ich)|how|can|could|do|does|is|are|should|tell)\b", re.I
)
_OF_A_USER = re.compile(
    "question|query|user|human|customer|request|frage|pregunta|pergunta|вопрос|问题|質問", re.I
)


@dataclass(frozen=True, slots=True)
class Sample:
    text: str
    """A prompt or a system message."""
    said: str
    """The rest of the call that its passages would be about."""


@dataclass(frozen=True, slots=True)
class Layout:
    """Where one template has its passages."""

    opening: str
    """The template's text before them. Empty for the start, as `closing` is for the end."""
    closing: str
    gap: str = ""
    """The line breaks that part them from a question which stands between the same two."""
    question_first: bool = False
    fixed: tuple[str, ...] = ()
    """The template's text around the question, longest first."""
    bare: int = 0
    """The length that a text seldom passes without its passages."""
    nothing: tuple[str, ...] = ()
    """What the program writes in their place when its search finds none."""

    @classmethod
    def learn(cls, samples: Sequence[Sample], *, with_question: bool) -> list[Self]:
        """One for each template that has passages. From one call of each unit."""
        long = [each for each in samples if len(each.text) > _LONG]
        left = [replace(each, text=both_ends(each.text, _READ)) for each in _some(long)]
        found: list[Self] = []
        while len(found) < _MOST_TEMPLATES and (layout := cls._commonest(left, with_question)):
            found.append(layout._with_nothing(samples))
            left = [each for each in left if not layout._span(each.text)]
        return found

    def apart(self, text: str) -> tuple[str, tuple[str, ...]] | None:
        """The rest of the text, and its passages. None where this is not its template.

        The opening and the closing go too, since some programs leave them out with the passages.

        >>> Layout("Use:", "Q:").apart("Hi. Use: [1] Cats sleep a lot.\\n[2] Dogs do not. Q: Why?")
        ('Hi.\\nWhy?', ('Cats sleep a lot.', 'Dogs do not.'))
        """
        if not (span := self._span(text)):
            return None
        before, after = text[: span[0]], text[span[1] :]
        before = "".join(before.split(self.opening, 1)) if self.opening else before
        after = "".join(after.rsplit(self.closing, 1)) if self.closing else after
        passages = _one_by_one(text[slice(*span)])
        rest = f"{before.rstrip()}\n{after.lstrip()}".strip()
        return rest, () if passages == self.nothing else passages

    def _span(self, text: str) -> Span | None:
        if (start := text.find(self.opening)) < 0:
            return None
        start += len(self.opening)
        if (end := text.rfind(self.closing, start)) < 0:
            return None
        if not self.gap:
            return start, end
        between = text[start:end]
        if self.question_first:
            at = between.find(self.gap, len(between) - len(between.lstrip()))
            return (start + at if at >= 0 else end), end
        return start, start + max(between.rstrip().rfind(self.gap), 0)

    def unwrapped(self, core: str) -> str:
        """Labels that come and go with the passages are too short to be learned as a template."""
        bare = core.strip()
        for _ in self.fixed:
            if label := next(filter(bare.startswith, self.fixed), ""):
                bare = bare.removeprefix(label).lstrip()
            elif label := next(filter(bare.endswith, self.fixed), ""):
                bare = bare.removesuffix(label).rstrip()
            else:
                break
        return bare or core

    def _with_nothing(self, samples: Sequence[Sample]) -> Self:
        """That is one short text, which many calls have and nothing else."""
        found = [cut[1] for each in _some(samples) if (cut := self.apart(each.text))]
        short = Counter(own for own in found if 0 < sum(map(len, own)) < _LONG)
        for commonest, count in short.most_common(1):
            if count >= max(_LEAST_EMPTY, _EMPTY_SHARE * len(found)):
                return replace(self, nothing=commonest)
        return self

    @classmethod
    def _commonest(cls, samples: Sequence[Sample], with_question: bool) -> Self | None:
        if len({each.text for each in samples}) < LEAST_CALLS:
            return None
        fixed = _fixed_pieces([each.text for each in samples])
        # A long template makes a text long even where the search has found nothing.
        places = {each: at for each in samples if (at := _around_long_text(each.text, fixed))}
        if not places:
            return None
        marked = cls(*mode(places.values()))
        own = [each for each in places if marked._span(each.text)]
        gaps = [(gap, first) for gap in ("\n\n", "\n") for first in (False, True)]
        unmarked = [replace(marked, gap=gap, question_first=first) for gap, first in gaps]
        for layout in (marked, *unmarked) if with_question else (marked,):
            spans = [(each.text, layout._span(each.text) or (0, 0)) for each in own]
            rests = [f"{text[:start]}\n{text[end:]}" for text, (start, end) in spans]
            passages = [" ".join(_one_by_one(text[start:end])) for text, (start, end) in spans]
            around = [x for x in fixed if sum(x in rest for rest in rests) >= _SHARE * len(rests)]
            asked = [_Asked.among(rest, around) for rest in rests]
            if with_question and not _are_questions(asked, passages, marked=layout is marked):
                continue
            said = [f"{a.text} {each.said}" for a, each in zip(asked, own, strict=True)]
            if _are_retrieved(passages, said):
                bare = sorted(map(len, rests))[int(_NEARLY_ALL * len(rests))] + _LONG
                return replace(layout, fixed=tuple(around), bare=bare)
        return None


def without(text: str, passages: Sequence[str]) -> str:
    """For passages that are known, and pasted in the same order where no layout expects them.

    >>> without("Use: 1. " + "a" * 50 + " 2. " + "b" * 50 + " Why?", ["a" * 50, "b" * 50])
    'Use: 1.  Why?'
    """
    kept: list[str] = []
    position = searched = 0
    # A short one may stand in the question by chance.
    for passage in (bare for each in passages if len(bare := each.strip()) > _LONG / 5):
        if (at := text.find(passage, position)) >= 0:
            between, position = text[position:at], at + len(passage)
            if not kept or word_count(_BETWEEN_PASSAGES.sub("", between)) >= _LEAST_WORDS:
                kept.append(between)
        elif (searched := searched + len(text)) > 100 * SEARCHED:
            break
    return "".join(kept) + text[position:]


def _some(samples: Sequence[Sample]) -> Sequence[Sample]:
    return samples[:: len(samples) // _SAMPLE + 1]


def _one_by_one(pasted: str) -> tuple[str, ...]:
    """Without their numbers and tags. One of several paragraphs comes as those."""
    pieces = _BETWEEN_PASSAGES.split(pasted.strip()[: 2 * SEARCHED])
    passages = tuple(filter(None, map(str.strip, pieces)))
    return passages if word_count(" ".join(passages[:100])) >= _LEAST_WORDS else ()


def _fixed_pieces(texts: Sequence[str]) -> list[str]:
    """Sentences, labels and tags that many texts have, and have once. Longest first.

    What stands before each passage, such as `[2]`, is repeated, and so counts as part of them.
    """
    counts = Counter(piece for text in texts for piece in set(_pieces(text)))
    common = [piece for piece, count in counts.items() if piece and count >= _SHARE * len(texts)]
    plains = [*map(plain, texts)]

    def stands_once(piece: str) -> bool:
        sought = plain(piece)
        return sum(text.count(sought) > 1 for text in plains) <= (1 - _NEARLY_ALL) * counts[piece]

    return sorted(filter(stands_once, common), key=lambda piece: (-len(piece), piece))


def _pieces(text: str) -> Iterator[str]:
    for sentence in map(str.strip, sentences(text)):
        yield sentence
        for marker in _MARKERS:
            yield from marker.findall(sentence)


def _own_texts(text: str, fixed: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """What stands between the fixed pieces, each with the piece before it and the one after."""
    before, position = "", 0
    for at, _, piece in sorted((text.find(piece), -len(piece), piece) for piece in fixed):
        if at >= position:
            yield before, text[position:at].strip(), piece
            before, position = piece, at + len(piece)
    yield before, text[position:].strip(), ""


def _around_long_text(text: str, fixed: Sequence[str]) -> tuple[str, str] | None:
    """A passage that many calls get is a fixed piece too, so there may be several long texts."""
    own = [*_own_texts(text, fixed)]
    # A question may be long, but is far shorter than its passages.
    least = max(_LONG, *(len(between) / 3 for _, between, _ in own))
    long = [each for each in own if len(each[1]) >= least]
    return (long[0][0], long[-1][2]) if long else None


class _Asked(NamedTuple):
    """The longest text of its own that a prompt has beside its passages."""

    label: str
    text: str
    alone: bool
    """Whether it outweighs the others, as it does a name or a date, and not a puzzle's options."""

    @classmethod
    def among(cls, text: str, fixed: Sequence[str]) -> Self:
        own = [*_own_texts(text, fixed)]
        label, longest, _ = max(own, key=lambda each: len(each[1]))
        return cls(label, longest, 2 * len(longest) > sum(len(each[1]) for each in own))


def _are_questions(asked: Sequence[_Asked], passages: Sequence[str], *, marked: bool) -> bool:
    """Any user's text has a last line, so with no marker beside it that must plainly ask."""
    texts = [each.text for each in asked]
    if len(set(texts)) < LEAST_CALLS or 3 * median(map(len, texts)) > median(map(len, passages)):
        return False
    if marked:
        return fmean(bool(_ASKS.search(a.text) or _OF_A_USER.search(a.label)) for a in asked) > 0.5
    # The last of some worked examples has the same label as the others.
    labels = (label.group() if (label := LABEL.match(text)) else "" for text in texts)
    examples = (bool(label) and label in x for label, x in zip(labels, passages, strict=True))
    return (
        fmean(len(text) <= _LONGEST_QUESTION for text in texts) >= _NEARLY_ALL
        and fmean(each.alone and bool(_ASKS.search(each.text)) for each in asked) > 0.5
        and fmean(examples) < 0.5
    )


def _are_retrieved(passages: Sequence[str], said: Sequence[str]) -> bool:
    """Whether they vary, and have more of their own call's words than another's passages do."""
    # A few-shot prefix for each task comes back unchanged for many calls.
    if len(set(passages)) < max(LEAST_CALLS, len(passages) / 4):
        return False
    found = [*map(stems, passages)]
    # Far down the log, since neighbours in it are often on one topic.
    others = found[len(found) // 2 :] + found[: len(found) // 2]
    leads = [
        len(words & own) - len(words & other)
        for words, own, other in zip(map(stems, said), found, others, strict=True)
    ]
    return fmean((lead > 0) + (lead == 0) / 2 for lead in leads) >= _ABOUT_IT
