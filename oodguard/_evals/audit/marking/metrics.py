"""How near a text is to its reference: exact match, edit distance and BLEU."""

import re
from dataclasses import dataclass
from functools import cache

from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics.bleu import BLEU

from oodguard._scoring.text.words import UNSPACED

# Edit distance takes quadratic time.
LONGEST_COMPARED = 20_000

_UNSPACED_SCRIPT = re.compile(f"[{UNSPACED}]")


@dataclass(frozen=True, slots=True)
class Likeness:
    """Each from 0 to 1."""

    exact_match: float
    edit_distance: float
    """Levenshtein's, in characters, over the length of the longer text. 0 is best."""
    bleu: float


def likeness(text: str, reference: str) -> Likeness:
    """Compares a text with its reference. Runs of white space count as one space.

    >>> likeness("C C  Y N", "C C Y N")
    Likeness(exact_match=1.0, edit_distance=0.0, bleu=1.0)
    """
    text, reference = " ".join(text.split()), " ".join(reference.split())
    if text == reference:
        return Likeness(1.0, 0.0, 1.0)
    text, reference = text[:LONGEST_COMPARED], reference[:LONGEST_COMPARED]
    bleu = _bleu("char" if _UNSPACED_SCRIPT.search(reference) else "13a")
    return Likeness(
        exact_match=0.0,
        edit_distance=Levenshtein.normalized_distance(text, reference),
        bleu=min(bleu.sentence_score(text, [reference]).score / 100, 1.0),
    )


@cache
def _bleu(tokenizer: str) -> BLEU:
    return BLEU(tokenize=tokenizer, effective_order=True)
