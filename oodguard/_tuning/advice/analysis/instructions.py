"""The text by which a prompt asks for its mode or persona, so that the question can be seen alone.

Left in, it hides the pairs, and makes one mode's easy prompts as long as another's hard ones.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from rapidfuzz.distance import Prefix

from oodguard._scoring.text.words import both_ends, sentences, tokens

# Characters. It bounds the time, and instructions stand at a prompt's ends.
_LONGEST_READ = 20_000
# So many prompts must share a text, and so many must lack it where chance would have put it.
_LEAST_PROMPTS = 8
# What is set aside is no mere instruction if different questions become the same without it.
_LEAST_TOLD_APART = 0.98
# A bare number or name could be left of two different questions.
_LEAST_TOKENS = 3
_PART_OF_A_WORD = re.compile(r"[^\W\u0e00-\uffff]*")


@dataclass(frozen=True, slots=True)
class Instructions:
    starts: tuple[str, ...] = ()
    """Longest first, as are the ends."""
    ends: tuple[str, ...] = ()
    inner: frozenset[str] = frozenset()
    """Sentences, such as those of worked examples, that some mode or persona never has."""

    @classmethod
    def learn(cls, prompts: Iterable[tuple[Hashable, str]]) -> Self:
        """From prompts, each with its mode and persona. Empty where all are worded alike."""
        by_choice: defaultdict[Hashable, set[str]] = defaultdict(set)
        for choice, prompt in prompts:
            by_choice[choice].add(both_ends(prompt, _LONGEST_READ))
        groups = [list(group) for group in by_choice.values() if len(group) >= _LEAST_PROMPTS]
        starts = {_shared_start(group) for group in groups}
        ends = {_shared_start([text[::-1] for text in group])[::-1] for group in groups}
        outer = cls(_longest_first(starts), _longest_first(ends))
        inner = _withheld([[outer.without(text) for text in group] for group in groups])
        own_start = _some_lack(groups, starts, str.startswith)
        if not (inner or own_start or _some_lack(groups, ends, str.endswith)):
            return cls()
        found = cls(outer.starts, outer.ends, inner)
        told_apart = sum(len(set(map(found.without, group))) for group in groups)
        return found if told_apart >= _LEAST_TOLD_APART * sum(map(len, groups)) else cls()

    def __bool__(self) -> bool:
        return bool(self.starts or self.ends or self.inner)

    def without(self, prompt: str) -> str:
        """It depends on the prompt alone, so equal prompts stay equal."""
        prompt = self._trimmed(prompt)
        if not self.inner or len(prompt) > _LONGEST_READ:
            return prompt
        kept = (each for each in sentences(prompt) if each.strip() not in self.inner)
        # One mode's start, such as "Q:", may stand behind another's worked examples.
        return self._trimmed("".join(kept))

    def question(self, prompt: str) -> str:
        """As `without`, unless too little is left to know a question by."""
        if not self:
            return prompt
        rest = self.without(prompt)
        return rest if len(tokens(rest[:200])) >= _LEAST_TOKENS else prompt

    def _trimmed(self, text: str) -> str:
        text = text.removeprefix(next(filter(text.startswith, self.starts), ""))
        return text.removesuffix(next(filter(text.endswith, self.ends), ""))


def _some_lack(
    groups: Sequence[Sequence[str]], parts: Iterable[str], has: Callable[[str, str], bool]
) -> bool:
    """Whether most prompts of some group lack one of the parts."""
    return any(
        2 * sum(has(t, part) for t in group) < len(group) for part in parts for group in groups
    )


def _shared_start(texts: Sequence[str]) -> str:
    """Not ending inside a word, in the scripts that mark where words end."""
    start = min(texts)[: Prefix.similarity(min(texts), max(texts))]
    cut = _PART_OF_A_WORD.match(start[::-1])
    return start[: len(start) - (cut.end() if cut else 0)]


def _longest_first(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(filter(None, texts), key=lambda text: (-len(text), text)))


def _withheld(groups: Sequence[Sequence[str]]) -> frozenset[str]:
    counts = [
        Counter(part for text in group for part in {each.strip() for each in sentences(text)})
        for group in groups
    ]
    shares: defaultdict[str, float] = defaultdict(float)
    for group, counted in zip(groups, counts, strict=True):
        for part, count in counted.items():
            if count >= _LEAST_PROMPTS:
                shares[part] = max(shares[part], count / len(group))
    return frozenset(
        part
        for part, share in shares.items()
        for group, counted in zip(groups, counts, strict=True)
        if part not in counted and share * len(group) >= _LEAST_PROMPTS
    )
