"""Finds where a program puts the user's question among the documents of a long prompt.

A slot is known by a cue that marks one short text in many prompts: a label, the template's line
before or after it, a line of its own among paragraphs, or a question mark.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from oodguard._scoring.text import words as text

# Characters: the most that are searched in a prompt, and the most in a slot.
SEARCHED, _LONGEST = 400_000, 600
# Enough prompts to tell a cue from chance.
_SAMPLE = 200
# A cue marks exactly one text in this share of prompts, and template text stands in as many.
# It leaves room for a few templates, and for users who omit their question marks.
_SHARE = 0.25
# With fewer different texts, there is no telling what a usual one is like.
_LEAST_TEXTS = 10
# Typically. Names, dates and ids have fewer.
_LEAST_WORDS = 4
# Both bound the cost of embedding. A cue that marks more texts in one prompt says nothing there.
_MOST_SLOTS, _MOST_RIVALS = 3, 4

LABEL = re.compile(r"[^:：>]{1,40}(?::\s|：|>)")
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True, eq=False)
class Slots:
    cues: list[str]
    template: frozenset[str]
    """Lines that many prompts have. They are cues, and never the question."""

    @classmethod
    def learn(cls, prompts: Sequence[str]) -> Self:
        """From one prompt of each unit."""
        sample = [[*_lines(prompt)] for prompt in prompts[:: len(prompts) // _SAMPLE + 1]]
        least = max(_LEAST_TEXTS, _SHARE * len(sample))
        counts = Counter(line for lines in sample for line in {plain(x) for x, _ in lines})
        template = frozenset(line for line, count in counts.items() if count >= least)
        lone = defaultdict[str, dict[int, str]](dict)
        for row, lines in enumerate(sample):
            for cue, (first, *rivals) in _by_cue(lines, template).items():
                if not rivals:
                    lone[cue][row] = first
        cues: list[str] = []
        # Those that often ask go first, so that titles and summaries do not use up the slots.
        for cue in sorted(lone, key=lambda cue: -sum(1 + asks(x) for x in lone[cue].values())):
            texts = lone[cue].items()
            new = [own for row, own in texts if all(lone[c].get(row) != own for c in cues)]
            if len(cues) < _MOST_SLOTS and len(new) >= least and _are_sentences(new):
                cues.append(cue)
        return cls(cues, template)

    def find(self, prompt: str) -> list[list[str]]:
        """For each slot, the texts that may be the one in it."""
        marked = _by_cue([*_lines(prompt)], self.template) if self.cues else {}
        found = (marked.get(cue, []) for cue in self.cues)
        return [texts if len(texts) <= _MOST_RIVALS else [] for texts in found]


def asks(sentence: str) -> bool:
    return any(mark in sentence[-3:] for mark in "?？؟")


def _lines(prompt: str) -> Iterator[tuple[str, bool]]:
    """Each with whether it is whole. A long line comes as its sentences."""
    for line in filter(None, map(str.strip, text.both_ends(prompt, SEARCHED).splitlines())):
        if len(line) <= _LONGEST:
            yield line, True
        else:
            yield from ((each.strip()[:_LONGEST], False) for each in text.sentences(line))


def _by_cue(lines: Sequence[tuple[str, bool]], template: frozenset[str]) -> dict[str, list[str]]:
    """The surer cues of a line come first, and so win where several mark the same texts."""
    fixed = {row: bare for row, (x, _) in enumerate(lines) if (bare := plain(x)) in template}
    marked = defaultdict[str, list[str]](list)
    for row, (line, whole) in enumerate(lines):
        label = found.group() if (found := LABEL.match(line)) else ""
        if row in fixed or not (said := line.removeprefix(label).strip()):
            continue
        # A heading marks the whole paragraph beside it, and not that paragraph's nearest sentence.
        before, after = (
            fixed[near] if near in fixed and (whole or not lines[near][1]) else ""
            for near in (row - 1, row + 1)
        )
        cues = {
            f"label {plain(label)}": label,
            f"after {before}": before,
            f"before {after}": after,
            "line": whole,
            "question": asks(line),
        }
        for cue in filter(cues.get, cues):
            marked[cue].append(said)
    return marked


def plain(line: str) -> str:
    """Template text may hold a date or a count."""
    return _DIGITS.sub("0", line)


def _are_sentences(texts: Sequence[str]) -> bool:
    words = sorted(map(text.word_count, texts))
    return len(set(texts)) >= _LEAST_TEXTS and words[len(words) // 2] >= _LEAST_WORDS
