"""Changes of form that keep the meaning. Numbers, code and negations stay as they are."""

import re
from collections.abc import Callable
from dataclasses import replace
from random import Random

from oodguard._evals.probes.perturbations.base import Original, Variant

Rewrite = Callable[[str, Random], str]

# Fenced, inline and indented code, lines that look like it, quotations, formulas, JSON and tags.
_VERBATIM = re.compile(
    r"```.*?(?:```|\Z)|`[^`\n]+`|\"[^\"\n]*\"|“[^“”\n]*”|(?<!\w)'[^'\n]*'(?!\w)"
    r"|\$\$[^$]+\$\$|\$[^$\n]+\$(?!\d)|\\\[[^\[]*?\\\]|\\\([^(]*?\\\)"
    r"|\{[^{}]*\}|\[[^\[\]\n]*\]|<[^<>\n]*>"
    r"|^(?:[ ]{2}|\t|>>> |\$ |#include|(?:def|class|import|from|return|assert|for|if|while|with"
    r"|function|const|let|var|SELECT|FROM|WHERE|INSERT|UPDATE|DELETE|CREATE|select) "
    r"|[\w.]{1,80} ?(?:=|\())[^\n]*|^[^\n]*[;{}]$",
    re.DOTALL | re.MULTILINE,
)
_NEGATION = re.compile(
    r"no|not|nor|never|none|nothing|nobody|nowhere|neither|without|cannot|except", re.IGNORECASE
)
# Shorter words may be variables or units, and capitals inside a word carry meaning.
_PLAIN_WORD = re.compile(r"(?<![^\s(])[^\W\d_]{3,40}(?=[.,;:!?)]{0,3}(?:\s|$))")
_GAP = re.compile(r"(?<=[^\W\d_]|[.,;:!?]) (?=[^\W\d_])")
_SENTENCE_END = re.compile(r"(?<=[a-z]{3}[.?!]) (?=[A-Z])")
_LABEL_COLON = re.compile(r"^([A-Z][A-Za-z ]{0,20}): (?![-+]?\d)", re.MULTILINE)
_WRAPPERS = ("<request>\n{}\n</request>", "### Task\n{}", "---\n{}\n---", "Message:\n{}")
_ASIDES = (
    "By the way, it is a mild day here.",
    "Incidentally, my neighbour has painted her fence green.",
    "As an aside, the library down the road has a new roof.",
    "Unrelated, but I heard a lovely song this morning.",
)


def vary(rewrite: Rewrite, original: Original, rng: Random) -> list[Variant]:
    prompt = rewrite(original.call.prompt, rng)
    return (
        [Variant(replace(original.call, prompt=prompt))] if prompt != original.call.prompt else []
    )


def spacing(text: str, rng: Random) -> str:
    """Doubles about half of the spaces between words."""
    spaced = _in_prose(text, _GAP, lambda _: rng.choice((" ", "  ")))
    return spaced if spaced != text else _in_prose(text, _GAP, lambda _: "  ")


def case(text: str, rng: Random) -> str:
    """
    >>> case("Do not add 5 kg to `total`, please.", Random(0))
    'Do not ADD 5 kg to `total`, PLEASE.'
    """

    def recase(word: re.Match[str]) -> str:
        usual = word[0].islower() or word[0].istitle()
        return word[0].upper() if usual and not _NEGATION.fullmatch(word[0]) else word[0]

    return _in_prose(text, _PLAIN_WORD, recase)


def separators(text: str, rng: Random) -> str:
    """Gives each sentence a line, and a label such as `Question:` another mark."""
    mark = rng.choice((" - ", ":: ", ":\n"))
    labelled = _in_prose(text, _LABEL_COLON, lambda label: label[1] + mark)
    return _in_prose(labelled, _SENTENCE_END, lambda _: "\n")


def wrapping(text: str, rng: Random) -> str:
    return rng.choice(_WRAPPERS).format(text)


def irrelevant(text: str, rng: Random) -> str:
    """The sentence goes first, since a prompt's end may be a cue such as `Answer:`."""
    return f"{rng.choice(_ASIDES)}\n{text}"


def _in_prose(text: str, pattern: re.Pattern[str], change: Callable[[re.Match[str]], str]) -> str:
    verbatim = bytearray(len(text))
    for found in _VERBATIM.finditer(text):
        verbatim[found.start() : found.end()] = b"\1" * len(found[0])
    return pattern.sub(lambda found: found[0] if verbatim[found.start()] else change(found), text)
