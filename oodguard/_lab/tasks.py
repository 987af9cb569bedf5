"""DataAlchemy's tasks (Zhao et al., arXiv 2508.01191): chains of transformations on letters."""

import codecs
import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from random import Random
from typing import Literal

Chain = tuple[str, ...]
Kind = Literal["none", "task", "length", "format"]

TRANSFORMATIONS: Mapping[str, Callable[[str], str]] = {
    "[F1]": lambda word: codecs.encode(word, "rot13"),
    "[F2]": lambda word: word[1:] + word[:1],
    "[F3]": lambda word: word[::-1],
}

# ROT-13 swaps these two, so leaving both out keeps them from every step of the training data.
UNSEEN_LETTERS = "MZ"
TRAINED_LETTERS = "".join(each for each in string.ascii_uppercase if each not in UNSEEN_LETTERS)
# Letters in a word, as in the paper.
TRAINED_LENGTH = 4
TRAINED_CHAINS: tuple[Chain, ...] = (("[F1]", "[F1]"), ("[F1]", "[F2]"), ("[F2]", "[F1]"))
_TRAINED_STEPS = ("[F1]", "[F2]")


@dataclass(frozen=True, slots=True)
class Problem:
    """A word and what to do to it.

    >>> problem = Problem("APPL", ("[F1]", "[F2]"))
    >>> problem.prompt, problem.reasoning, problem.answer
    ('A P P L [F1] [F2]', 'N C C Y [F2]', 'C C Y N')
    """

    word: str
    chain: Chain

    @property
    def prompt(self) -> str:
        return self._after(0)

    @property
    def reasoning(self) -> str:
        """The word after each step but the last, with the steps that remain."""
        return " ".join(self._after(done) for done in range(1, len(self.chain)))

    @property
    def answer(self) -> str:
        return self._after(len(self.chain))

    @property
    def complexity(self) -> int:
        """TGC with unit weights: unseen letters, unseen transformations, an unseen composition.

        >>> Problem("APPL", ("[F2]", "[F2]")).complexity, Problem("MAZE", ("[F3]",)).complexity
        (1, 4)
        """
        return (
            sum(letter not in TRAINED_LETTERS for letter in self.word)
            + sum(step not in _TRAINED_STEPS for step in self.chain)
            + (self.chain not in TRAINED_CHAINS)
        )

    def _after(self, done: int) -> str:
        word = self.word
        for step in self.chain[:done]:
            word = TRANSFORMATIONS[step](word)
        return " ".join((*word, *self.chain[done:]))


@dataclass(frozen=True, slots=True)
class Distribution:
    """A source of problems, told by how it differs from the training data."""

    name: str
    kind: Kind
    chains: tuple[Chain, ...] = TRAINED_CHAINS
    length: int = TRAINED_LENGTH
    unseen_letters: int = 0

    def draw(self, rng: Random) -> Problem:
        letters = rng.choices(TRAINED_LETTERS, k=self.length)
        for place in rng.sample(range(self.length), self.unseen_letters):
            letters[place] = rng.choice(UNSEEN_LETTERS)
        return Problem("".join(letters), rng.choice(self.chains))

    def problems(self, count: int, rng: Random) -> list[Problem]:
        return [self.draw(rng) for _ in range(count)]


USUAL = Distribution("in distribution", "none")
NEW_COMPOSITION = Distribution("unseen composition", "task", chains=(("[F2]", "[F2]"),))
SHIFTS = (
    USUAL,
    NEW_COMPOSITION,
    Distribution("unseen transformation", "task", chains=(("[F1]", "[F3]"), ("[F3]", "[F1]"))),
    Distribution("unseen letters", "task", unseen_letters=2),
    *(Distribution(f"{length} letters", "length", length=length) for length in (2, 3, 5, 6)),
    Distribution("1 step", "length", chains=tuple(product(_TRAINED_STEPS, repeat=1))),
    Distribution("3 steps", "length", chains=tuple(product(_TRAINED_STEPS, repeat=3))),
)
