"""What a text speaks of, as stems that two mentions of a thing share. It knows no language."""

import re
import unicodedata
from functools import lru_cache

from oodguard._scoring.text.words import both_ends
from oodguard._trace.memo import holds_users_text

_LONGEST_READ = 50_000
# Enough letters to tell most words apart, and few enough to join their endings in any language.
_STEM = 6

_HAN = "\u3400-\u9fff"
_KATAKANA = "\u30a1-\u30ff"
_THAI_TO_KHMER = "\u0e00-\u0e4f\u0e80-\u0ecf\u1000-\u103f\u1780-\u17df"
_HIRAGANA = "\u3040-\u309f"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0970-\u0dff"
_LETTER = rf"[^\W\d_{_HAN}{_KATAKANA}{_THAI_TO_KHMER}{_HIRAGANA}]"
# Hiragana is left out, since it mostly spells grammar.
_UNSPACED = re.compile(rf"([{_HAN}]+)|[{_KATAKANA}]+|[{_THAI_TO_KHMER}]+")
_NUMBER = r"\d{1,30}(?:[.,]\d{1,30}){0,9}"
_PIECE = re.compile(rf"{_LETTER}(?:{_LETTER}|[{_MARKS}]){{0,40}}|{_NUMBER}")
_ASCII_PIECE = re.compile(rf"[A-Z]?[a-z]{{1,40}}|[A-Z]{{1,40}}(?![a-z])|{_NUMBER}", re.ASCII)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_THOUSANDS = re.compile(r"(?<!^0)[.,](?=\d{3}(?!\d))")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")

# Each leaves at least three letters, or two Korean syllables.
_AFFIXES = re.compile(
    r"""(?<=[a-z]{3})(?:ing|ed|en|ern?){0,2}(?<!s)s?$|(?<=child)ren$
    |(?<=[а-я]{3})(?:[ая]ми|[ое]го|[ое]му|[аяоеиы][мхв])$
    |^[وفبك]?ال(?=...)|^لل(?=...)|(?<=...)(?:ات|ون|ين|ة)$
    |(?<=[가-힣]{2}).+
    """,
    re.VERBOSE,
)
_LAST_VOWELS = re.compile(
    r"(?<=...)(?:(?<=(.))\1)?[aeiouyаеиоуыьэюяαεηιουωσ\u0900-\u0903\u093e-\u094c]*$"
)

_NUMERALS = {
    word: str(value)
    for value, word in enumerate(
        """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
        fifteen sixteen seventeen eighteen nineteen twenty""".split()  # noqa: SIM905
    )
}
# The grammar of other languages is told by how many texts hold it.
_GRAMMAR = frozenset(
    """about after all also am an and any are as at be because been before being both but by can
    could did do does each for from get gets got had has have he her here him his how if in into
    is it its just ll many may me more most much must my no none nor not now null of on only or
    other our out over re she should so some such than that the their them then there these they
    this those to too true false up us user users ve very was we were what when where which while
    who why will with would yes you your""".split()  # noqa: SIM905
)


def stems(text: str) -> set[str]:
    """Numbers, words without their endings, and short runs of a script that has no spaces.

    >>> sorted(stems("Two allergies, and 1,200.50 in savings")), sorted(stems("他在北京"))
    (['1200.5', '2', 'allerg', 'sav'], ['他在', '北京', '在北'])
    """
    text = both_ends(text, _LONGEST_READ)
    if text.isascii():
        return {*map(_stem, set(_ASCII_PIECE.findall(text)))} - {""}
    text = _CAMEL_HUMP.sub(" ", both_ends(unicodedata.normalize("NFKC", text), _LONGEST_READ))
    found = {*map(_stem, set(_PIECE.findall(text)))} - {""}
    for match in _UNSPACED.finditer(text):
        run, size = match[0], 2 if match[1] else 4
        found.update(run[start : start + size] for start in range(max(len(run) - size, 0) + 1))
    return found


def script(stem: str) -> str:
    """Such as LATIN, CJK or DIGIT."""
    return unicodedata.name(stem[0], "").partition(" ")[0]


@holds_users_text
@lru_cache(maxsize=50_000)  # Each piece is short.
def _stem(piece: str) -> str:
    """Empty for a word that speaks of nothing."""
    if piece[0].isdecimal():
        return _number(piece)
    word = piece.casefold()
    if word in _NUMERALS:
        return _NUMERALS[word]
    if word in _GRAMMAR or len(word) < 2:
        return ""
    word = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", word)))
    return _LAST_VOWELS.sub("", _AFFIXES.sub("", word), count=1)[:_STEM]


def _number(written: str) -> str:
    digits = "".join(str(unicodedata.decimal(each, each)) for each in _THOUSANDS.sub("", written))
    whole, _, fraction = digits.replace(",", ".").partition(".")
    return f"{int(whole)}.{fraction}".rstrip("0").rstrip(".")
