"""Noise: words inserted, deleted or replaced, with no care for the meaning."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from oodguard._core.settings.probes import Aim
from oodguard._evals.probes.perturbations.base import Original, Variant
from oodguard._scoring.text.words import WORD

OPERATIONS = ("insertion", "deletion", "modification")
NOISE_WORDS = ("zib", "quon", "vrel", "thap", "mox", "glim", "yorf", "plek")

_SENTENCE_WORD = re.compile(r"\(?[^\W\d_]+(?:['’-][^\W\d_]+)*[).,:;!?]*")
_DATA = re.compile(
    r"```.*?(?:```|\Z)|`[^`\n]+`|\"[^\"\n]+\"|“[^“”\n]+”|\{[^{}]*\}|\[[^\[\]]*\]|\$[^$\n]+\$(?!\d)"
    r"|^[ \t]{0,8}(?:[-*•|]|\(?[A-Za-z0-9][.)]) [^\n]*",
    re.DOTALL | re.MULTILINE,
)
_LEAD_IN = re.compile(r"[^:\n]{15,300}:\s")
_LETTER_ROW = re.compile(r"(?<!\S)\w(?: \w)+(?!\S)")
# Anything longer is a key, a URL or a blob.
_LONGEST_WORD = 40


def vary(kind: str, original: Original, rng: Random) -> list[Variant]:
    """`kind` is one of `OPERATIONS`, or `hybrid` for a mix. A system prompt is all instruction."""
    call, rate, aim = original.call, original.noise_rate, original.noise_aim
    system = call.system
    if system and aim != "data":
        system = add_noise(system, kind, rate, rng)
    noisy = replace(call, prompt=add_noise(call.prompt, kind, rate, rng, aim), system=system)
    return [Variant(noisy, f"{rate:.0%} of {aim}")] if noisy != call else []


def add_noise(
    text: str,
    kind: str,
    rate: float,
    rng: Random,
    aim: Aim = "all",
    noise_words: Sequence[str] = NOISE_WORDS,
) -> str:
    """Changes `rate` of the words aimed at, on average, and at least one if the rate is not 0.

    >>> add_noise("Add 12 and 30 please", "deletion", 1, Random(0), aim="instruction")
    '12 30'
    """
    words = list(_words(text, aim))
    count = min(len(words), max(int(rate * len(words) + rng.random()), rate > 0))
    pieces, end = [], 0
    for index in sorted(rng.sample(range(len(words)), count)):
        word = words[index]
        operation = rng.choice(OPERATIONS) if kind == "hybrid" else kind
        noise = rng.choice([each for each in noise_words if each != word[0]])
        pieces.append(text[end : word.start()])
        end = word.end()
        if operation == "deletion":
            end += text.startswith(" ", end)
        else:
            pieces.append(f"{noise} {word[0]}" if operation == "insertion" else noise)
    noisy = "".join(pieces) + text[end:]
    if not noisy.strip():
        return text  # Nothing would be left to ask.
    return noisy if text.endswith(" ") else noisy.rstrip(" ")


def _words(text: str, aim: Aim) -> Iterator[re.Match[str]]:
    """Data is what is quoted, bracketed, listed or led in by a colon, and all that is no word."""
    if aim == "all":
        yield from WORD.finditer(text)
        return
    marked = bytearray(len(text))
    spans = [found.span() for pattern in (_DATA, _LETTER_ROW) for found in pattern.finditer(text)]
    if lead_in := _LEAD_IN.match(text):
        spans.append((lead_in.end(), len(text)))
    for start, end in spans:
        marked[start:end] = b"\1" * (end - start)
    for word in WORD.finditer(text):
        plain = len(word[0]) <= _LONGEST_WORD and _SENTENCE_WORD.fullmatch(word[0])
        if bool(marked[word.start()] or not plain) == (aim == "data"):
            yield word
