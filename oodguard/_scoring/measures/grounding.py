"""Which sentences of an answer its passages do not support.

A word is supported by the one place in the passages that has most of its sentence, and by half if
it stands elsewhere, since a claim that is pieced together is often made nowhere. Meanings are not
matched: adding each sentence's cosine with that place ranked mtrag's unfaithful answers no better.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from oodguard._scoring.checks.declining import DECLINES, HAS_NO_ANSWER
from oodguard._scoring.checks.refusal import refusal
from oodguard._scoring.prompts.relevance import passage_sentences, stretches
from oodguard._scoring.prompts.slots import SEARCHED, asks
from oodguard._scoring.text.stems import script, stems
from oodguard._scoring.text.words import both_ends, sentences
from oodguard._trace.records import Trace

# With the passages' limit, this bounds the time for a call.
_MOST_CLAIMS = 60
# So many supported words are added to each answer, so that a "Yes, sure" is not all unsupported.
_BENEFIT = 3
# An answer may draw on any passage, so it is not judged if this share is in another language.
_FOREIGN = 0.2
# Prose has about one of these words in five. Fewer may be names, or another language's.
_GRAMMAR_SHARE = 0.08
_GRAMMAR = {
    language: frozenset(words.split())
    for language, words in {
        "en": "the and of to is that for with are you it on this be by or as was can not in a",
        "de": "der die das und ist nicht mit von den zu ein eine für auf sie im sich wird in",
        "fr": "le la les des et est une du pour dans que qui vous sur au pas de en un",
        "es": "el la los las y es una del para que por con se su al de en un a",
        "pt": "o os e é uma do da dos para que com não em no na um de a",
        "it": "il la di e è che una per del della con non sono gli le un in a",
        "nl": "de het een en van is dat op te voor met niet zijn in",
        "pl": "i w na z się nie do jest że to od przez oraz",
        "id": "yang dan di untuk dengan dari ini tidak adalah pada",
        "tr": "ve bir bu için ile olarak da de en çok olan",
    }.items()
}
_ANY_GRAMMAR = frozenset[str]().union(*_GRAMMAR.values())
_WORD = re.compile(r"[^\W\d_]+")
_CAVEAT = re.compile(r"^\W*(?:although|though|while)\b[^,]{0,300},", re.I)
_PERSONAL = re.compile(
    r"\b(?:i|me|we|our|your?|please|sorry|contact|consult|try|check|visit)\b", re.I
)
_CITATION = re.compile(r"\[\^?\d[\d, ]{0,20}\]|^[ \t]*\d+[.)]", re.M)


@dataclass(frozen=True, slots=True)
class Claim:
    text: str
    words: int
    unsupported: float


def claimed(trace: Trace) -> list[str]:
    """The answer's sentences, less those that ask something or say that it cannot be answered."""
    answer = _CAVEAT.sub("", _CITATION.sub("", both_ends(trace.answer or "", 20_000)))
    said = [*filter(None, map(str.strip, sentences(answer)))][:_MOST_CLAIMS]
    said = [each for each in said if not asks(each) and not _declines(each)]
    if not refusal(replace(trace, answer=answer)):
        return said
    # A refusal may go on to say where else to ask, or to state facts all the same.
    return [each for each in said if _language(each)[1] == "en" and not _PERSONAL.search(each)]


def support(trace: Trace, question: str, passages: Sequence[str]) -> list[Claim] | None:
    """None where words cannot tell: in another language, or with more passages than are read."""
    if not (said := claimed(trace)):
        return []
    pieces = passage_sentences(passages)
    if sum(map(len, passages)) > SEARCHED or _in_another_language(" ".join(said), pieces):
        return None
    # Two sentences, since the second often says "it" for what the first has named.
    places = [first | second for first, second in pairwise([*map(stems, pieces), set()])]
    asked, anywhere = stems(question), set[str]().union(*places)

    def unsupported(words: set[str]) -> float:
        return len(words) - (len(words & anywhere) + max(len(words & x) for x in places)) / 2

    return [Claim(x, len(words), unsupported(words - asked)) for x in said if (words := stems(x))]


def unsupported_share(claims: Sequence[Claim]) -> float:
    """A root mean square, so that one invented sentence outweighs a loose word in each."""
    squares = sum(each.unsupported**2 / each.words for each in claims)
    return math.sqrt(squares / (sum(each.words for each in claims) + _BENEFIT))


def _declines(sentence: str) -> bool:
    plain = sentence.lower().replace("’", "'")
    return bool(DECLINES.search(plain) or HAS_NO_ANSWER.search(plain))


def _in_another_language(answer: str, pieces: Sequence[str]) -> bool:
    """A table or a list shows no language, and nor does one that `_GRAMMAR` lacks."""
    own_script, own = _language(answer)
    parts = [*stretches(pieces)]
    found = [*map(_language, parts[:: len(parts) // 20 + 1])]
    foreign = sum(s != own_script or bool(own and each and each != own) for s, each in found)
    if foreign > _FOREIGN * len(found):
        return True
    if own:
        return all(each != own for _, each in found)
    # A short answer may have no grammar at all.
    return len(answer.split()) * _GRAMMAR_SHARE > 2 and any(each for _, each in found)


def _language(text: str) -> tuple[str, str]:
    """Its script, and its language if that shows.

    >>> _language("Der Preis ist hoch"), _language("价格很高"), _language("Price: high")
    (('LATIN', 'de'), ('CJK', ''), ('LATIN', ''))
    """
    words = _WORD.findall(text[:2_000].lower())
    scripts = Counter[str]()
    for word in () if all(map(str.isascii, words)) else words:
        # In bytes, so that Latin names do not outweigh the Chinese around them.
        scripts[script(word)] += len(word.encode(errors="replace"))
    if scripts["HIRAGANA"]:
        return "HIRAGANA", ""
    written = max(scripts, key=scripts.__getitem__, default="LATIN")
    small = [*filter(_ANY_GRAMMAR.__contains__, words)]
    counts = {name: sum(map(known.__contains__, small)) for name, known in _GRAMMAR.items()}
    best = max(counts, key=counts.__getitem__)
    shows = written == "LATIN" and counts[best] > max(1, _GRAMMAR_SHARE * len(words))
    return written, best if shows else ""
