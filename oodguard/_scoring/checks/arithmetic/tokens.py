"""One side of an equation, cut into numbers, operators and words."""

import re
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache

from oodguard._scoring.text.units import UNITS, Unit
from oodguard._trace.memo import holds_users_text

Number = int | Fraction

NUMBER, WORD, GRAMMAR, UNKNOWN = "n", "w", "g", "?"
BAR = "|"
"""A slash with no space around it, which may bind more tightly than other division."""

_TOKEN = re.compile(
    r"""
    (?=\S) (?:
      (?P<odd>
          \d+(?::\d+)+ | \d+(?:\.\d+){2,} | \d{1,2}/\d{1,2}/\d{4} | 0\d+  # Times, versions, dates.
        | \d{4}-\d\d-\d\d | \d+,\d\d?(?!\d)                               # Dates; pairs.
        | [\d.]{31,} | \d+%\ ?\d                                          # Too long; a modulo.
        | \d+,\d{4,} | (?<=[a-z)])\.\d+ | (?:(?<=[a-z])|(?<=\ {3}))[-*](?=\ )  # Lost line breaks.
      )
    | (?P<number> (?:(?P<currency>[$€£¥₹])\ ?)?
        (?: (?<!/)(?P<whole>\d{1,9})\ (?:and\ |\ )?
            (?P<over>\d{1,3})/(?P<under>[1-9]\d{0,2})(?![.,/]?\d)
          | (?P<digits> (?:\d{1,3}(?:(?:,|,\ (?=0)|\ )\d{3}(?!\d)){1,9}|\d+)(?:\.\d+)? | \.\d+ ) )
        (?P<percent>\ ?%|\ percent\b)? )
    | (?P<word>
          [rR]\ ?\d+\b                                # A remainder.
        | /\ ?(?![A-Z]{2})[^\W\d_]{2,}                # The rest of a rate.
        | (?<=[a-z]{2})/[a-z]\b
        | \([^\W\d_]{3}[^\d()+*]*\)                   # An aside.
        | [^\W\d_]+(?:['-][^\W\d_]+)*'?
      )
    | (?P<mark> [-+*/^()] )
    | [^\s$€£"`] )
    """,
    re.VERBOSE,
)
# A Greek letter, a name with a subscript, or the ends of a line segment.
_SYMBOL = re.compile("(?!μ[mgls]$)[α-ωΑ-Ω][a-zA-Z]*|.*[₀-₉]|(?!TV|PC|CD|DVD|USD|EUR|GBP)[A-Z]{2,3}")
_OPERATIVE_IDEOGRAPH = re.compile(
    "[半倍折余餘成方点點又万萬亿億千百加减減乘除割만천억]|分之|あまり"
)
_FIRST_IDEOGRAPH = "\u2e80"
PREPOSITIONS = frozenset(
    ["of", "in", "for", "to", "from", "at", "on", "by", "with", "after", "before", "than"]
)
# These end a unit: in "5 apples so the rest + 3", what is added to 3 is not 5.
_GRAMMAR = frozenset(
    [
        "is",
        "are",
        "was",
        "were",
        "be",
        "has",
        "have",
        "had",
        "so",
        "then",
        "thus",
        "and",
        "or",
        "but",
        "that",
        "which",
        "if",
        "when",
        "while",
        "because",
        "since",
        "we",
        "he",
        "she",
        "it",
        "they",
        "there",
        "the",
        "gives",
        "get",
        "means",
        "equals",
        "costs",
        "will",
        "would",
    ]
)
# These do arithmetic of their own, or stand for an amount.
_OPERATIVE = frozenset(
    [
        "half",
        "halves",
        "twice",
        "thrice",
        "double",
        "triple",
        "third",
        "thirds",
        "fourth",
        "fifth",
        "times",
        "plus",
        "minus",
        "divided",
        "multiplied",
        "sqrt",
        "root",
        "squared",
        "cubed",
        "factorial",
        "choose",
        "log",
        "ln",
        "sin",
        "cos",
        "tan",
        "cot",
        "arcsin",
        "arccos",
        "arctan",
        "exp",
        "gcd",
        "lcm",
        "xor",
        "pi",
        "mod",
        "modulo",
        "negative",
        "am",
        "pm",
        "o'clock",
    ]
)


@dataclass(slots=True)
class Token:
    kind: str
    """NUMBER, WORD, GRAMMAR, UNKNOWN, BAR, or the operator or bracket itself."""
    text: str
    value: Number = 0
    decimals: int | None = None
    """None for a fraction."""
    percent: bool = False
    units: list[Unit] = field(default_factory=list)
    unit_word: str = ""
    noun: str = field(default="", compare=False)
    """The word that follows a number."""
    tight: bool = field(default=False, compare=False)
    """Whether an operator has no space on either side."""

    @property
    def size(self) -> Fraction:
        """What its units multiply it by, to give the smallest of their kind."""
        size = Fraction(1)
        for unit in self.units:
            size *= unit.size
        return size


def tokenize(text: str) -> list[Token]:
    """Whatever may change a value in a way that is not understood is UNKNOWN.

    >>> "".join(token.kind for token in tokenize("so 20% of $1,200 + 2(3/4) eggs - 5x"))
    'gn*n+n*(n|n)w-n?'
    """
    tokens: list[Token] = []
    last, end = Token(GRAMMAR, ""), -1
    for found in _TOKEN.finditer(text):
        written, joined, end = found[0], found.start() == end, found.end()
        match found.lastgroup:
            case "number":
                token = _number(found)
            case "word":
                token = _word(written, last, joined, text[end : end + 5])
                if last.kind == NUMBER and written.isalpha():
                    last.noun = token.text
            case "mark":
                tight = joined and text[end : end + 1].isdigit()
                token = Token(BAR if tight and written == "/" else written, written, tight=tight)
            case _:
                token = Token(UNKNOWN, written)
        if joined and token.kind in (NUMBER, "("):
            if last.kind in (NUMBER, ")") and last.kind != token.kind:
                tokens.append(Token("*", "*"))
            elif last.kind == WORD and last.text[-1] < _FIRST_IDEOGRAPH:
                token.kind = UNKNOWN  # A function, as in f(3), or a name, as in CO2.
        if token.text == "of" and _is_share(tokens):
            token = Token("*", "of")
        tokens.append(last := token)
    return tokens


def _number(found: re.Match[str]) -> Token:
    token = Token(NUMBER, found[0], percent=bool(found["percent"]))
    if digits := found["digits"]:
        whole, _, decimals = digits.replace(",", "").replace(" ", "").partition(".")
        token.decimals = len(decimals)
        token.value = (
            Fraction(int(whole + decimals), 10 ** len(decimals)) if decimals else int(whole)
        )
    else:
        token.value = int(found["whole"]) + Fraction(int(found["over"]), int(found["under"]))
    if found["currency"] in UNITS:
        token.units.append(UNITS[found["currency"]])
    return token


def _word(written: str, last: Token, joined: bool, following: str) -> Token:
    word = written.lower()
    joined = joined and word[0] < _FIRST_IDEOGRAPH  # "3个" is a count, where "3x" is a product.
    unit = UNITS.get(word) if last.kind == NUMBER else None
    if unit and (len(word) > 1 or not joined or (word == "k" and last.units)):
        last.units.append(unit)
        last.unit_word = word
    elif (
        _is_algebra(written)
        or following[:1] == "^"
        or (joined and last.kind in (NUMBER, ")") and word[0] != "/")
    ):
        return Token(UNKNOWN, word)
    elif word in PREPOSITIONS and following[1:2] == "-" and following[2:3].isdigit():
        return Token(GRAMMAR, word)  # "6 after -14" subtracts nothing.
    elif len(word) == 1 and word.isascii():
        is_article = word == "a" and following[1:3].isalpha()
        return Token(WORD if is_article else UNKNOWN, word)
    return Token(GRAMMAR if word in _GRAMMAR else WORD, word)


@holds_users_text
@lru_cache(maxsize=4096)
def _is_algebra(written: str) -> bool:
    if _OPERATIVE_IDEOGRAPH.search(written):
        return True
    return written.lower() in _OPERATIVE or bool(_SYMBOL.fullmatch(written))


def _is_share(tokens: list[Token]) -> bool:
    """Whether they end in a percentage or a fraction, after which "of" multiplies."""
    ending = "".join(token.kind for token in tokens[-4:])
    return ending.endswith(("n|n", "n|n)")) or (
        ending.endswith(NUMBER) and (tokens[-1].percent or tokens[-1].value < 1)
    )
