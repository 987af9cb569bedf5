"""Whether two replies give the same answer, with free text judged by its meaning."""

import re
from collections.abc import Callable

from rapidfuzz import fuzz, utils

from oodguard._core.vectors import Embedder, Vectors
from oodguard._evals.probes.stability.formulas import same_formula
from oodguard._evals.targets.calls import CALLS, json_object
from oodguard._scoring.text.answers import same_answer

Same = Callable[[str, str], bool]

# A rule of thumb for a paraphrase, not fitted.
_SAME_MEANING = 0.8
# A sentence or two, in which one number or negation is the answer. In more it may be an aside.
_SHORT = 200
# The default embedding model reads no more of a text.
_LONGEST_COMPARED = 2_000
# A trace's answers are compared with each other, so only the latest vectors are used again.
_MOST_REMEMBERED = 1_000
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)*")
_CLOSING_NUMBER = re.compile(
    r"(?<![^\s$*(\u3000-\u9fff\uff1a])(-?\d+(?:[.,]\d+)*)[^\d{}^\\\n]{0,30}$"
)
_NEGATION = re.compile(
    r"\b(?:no|not|never|cannot|none|unable|nicht|kein(?:e[mnrs]?)?|pas|não|non|не|нет)\b|n['’]t\b"
    r"|[不没沒无無]|ない|ません",
    re.IGNORECASE,
)
_ITEM = re.compile(r"[^\s,;]+")
# Fewer words may be a name or a phrase, not a list.
_LEAST_ITEMS = 4
_TERM = re.compile(r"[^\W\d_]{3,}")
_CODE = re.compile(r"[=<>*/\\_{}\[\]|;]|\s-|\bSELECT\b")
_COMMAND = re.compile(r"\\[a-zA-Z]+")
_LAYOUT = re.compile(r"\s|\\(?:left|right|[,!;])|(?<=\\)[dt](?=frac)")


class Agreement:
    """Says whether two answers agree. Prose is compared by embedding, or with none by words.

    `embedder` is a function, so that the model is loaded only if there is prose to compare.

    >>> same = Agreement()
    >>> same("$1,250", "1250"), same("x^2 + 1", "x^2+1"), same("x^2 + 1", "x^2 - 1")
    (True, True, False)
    """

    def __init__(self, embedder: Callable[[], Embedder] | None = None) -> None:
        self._embedder = embedder
        self._vectors: dict[str, Vectors] = {}

    def __call__(self, first: str, second: str) -> bool:
        if first.startswith(CALLS) or second.startswith(CALLS):
            calls = [json_object(f'{{"": {each.removeprefix(CALLS)}}}') for each in (first, second)]
            return first == second or (all(calls) and self._same_values(*calls))
        if (same := same_answer(first, second)) is not None:
            return same
        if (same := same_formula(first, second)) is not None:
            return same
        if (same := _as_worked_numbers(first, second)) is not None:
            return same
        if not (is_prose(first) or is_prose(second)):
            return _LAYOUT.sub("", first).casefold() == _LAYOUT.sub("", second).casefold()
        if max(len(first), len(second)) <= _SHORT and contradict(first, second):
            return False
        return self.likeness(first, second) >= _SAME_MEANING

    def likeness(self, first: str, second: str) -> float:
        """Of prose: a cosine, or with no embedder the share of like words."""
        first, second = first[:_LONGEST_COMPARED], second[:_LONGEST_COMPARED]
        if not self._embedder:
            return fuzz.token_sort_ratio(first, second, processor=utils.default_process) / 100
        one, other = (self._vector(text, self._embedder()) for text in (first, second))
        return float(one @ other)

    def _same_values(self, one: object, other: object) -> bool:
        """Of tool calls. An argument in prose, such as a search, may be put in other words."""
        if isinstance(one, dict) and isinstance(other, dict):
            same_keys = one.keys() == other.keys()
            return same_keys and all(self._same_values(one[key], other[key]) for key in one)
        if isinstance(one, list) and isinstance(other, list):
            return len(one) == len(other) and all(map(self._same_values, one, other))
        if isinstance(one, str) and isinstance(other, str) and _is_sentence(one, other):
            return self(one, other)
        return one == other

    def _vector(self, text: str, embedder: Embedder) -> Vectors:
        if text not in self._vectors:
            if len(self._vectors) >= _MOST_REMEMBERED:
                self._vectors.clear()
            self._vectors[text] = embedder.embed([text])[0]
        return self._vectors[text]


def same_list(answer: str, expected: str) -> bool | None:
    """Compares lists item by item, as an embedding would miss their order. None if not lists.

    >>> same_list("ant, cat, bee, dog", "ant bee cat dog")
    False
    """
    given, wanted = (_ITEM.findall(text.casefold()) for text in (answer, expected))
    capitalized = expected[0].isupper() and not expected.istitle()
    is_sentence = capitalized or expected.rstrip().endswith((".", "!", "?"))
    if is_sentence or len(wanted) < _LEAST_ITEMS:
        return None
    items = set(wanted)
    return given == wanted if sum(each in items for each in given) > 0.75 * len(given) else None


def _as_worked_numbers(first: str, second: str) -> bool | None:
    """Compares worked replies by the number that they end on. None if that does not apply."""
    short, long = sorted((first.strip(), second.strip()), key=len)
    ending = _CLOSING_NUMBER.search(long[-_SHORT:])
    if not ending or not ("=" in long or is_prose(long)):
        return None
    if _NUMBER.fullmatch(short.strip("$.")):
        return same_answer(short, ending[1])
    other = _CLOSING_NUMBER.search(short[-_SHORT:])
    worked = "=" in short and "=" in long
    return False if worked and other and not same_answer(other[1], ending[1]) else None


def is_prose(text: str) -> bool:
    """False for formulas, codes and rows of letters, where one changed sign matters."""
    start = _COMMAND.sub("", text[:_LONGEST_COMPARED])
    unspaced_script = sum(letter.isalpha() and not letter.isascii() for letter in start) > 10
    return unspaced_script or len(_TERM.findall(start)) >= 3


def _is_sentence(*texts: str) -> bool:
    """A name, a path or a query is not, and one sign in those changes what a tool does."""
    return all(" " in text and is_prose(text) and not _CODE.search(text) for text in texts)


def contradict(first: str, second: str) -> bool:
    """Whether they differ in a number or a negation, which an embedding would hardly notice."""
    one, other = (
        {number.replace(",", "").removesuffix(".00") for number in _NUMBER.findall(text)}
        for text in (first, second)
    )
    denied = bool(_NEGATION.search(first)) != bool(_NEGATION.search(second))
    return denied or bool(one - other and other - one)
