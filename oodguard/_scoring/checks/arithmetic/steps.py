"""Finds the equations in a text that have only numbers on both sides."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from operator import add, mul, sub, truediv

from oodguard._scoring.checks.arithmetic.notation import plain
from oodguard._scoring.checks.arithmetic.tokens import (
    BAR,
    NUMBER,
    PREPOSITIONS,
    UNKNOWN,
    WORD,
    Token,
    tokenize,
)

# These two bound the time on a runaway reply.
_MOST_STEPS = 1_000
_LONGEST_SIDE = 200

_SIGNS = ("=", "＝", "≈")
_EQUALS = re.compile(
    r"=(?<![=<>!+*/:-]=)(?![=>])|[＝≈]|\\approx\b"
    r"|is(?<=[\d)] is)(?: equal to)?(?= [-$]?\d)|equals(?= [-$]?\d)"
)
_STARTS_WITH_NUMBER = re.compile(r"[\s$€£¥₹*(.\\−-]{0,8}(?:\d|[dt]?frac|boxed|left|[½¼¾⅓⅔])")
_BREAK = (
    r"\n|(?:[:;!?]|(?<!\.)\.)(?:\s|(?<=[.:])(?=[A-Z]))|(?<=[a-z]):"
    r"|,\s(?!(?<=\d,\s)\d{3}\b)|[=＝≈。，：；？→]|\\\\|<<|>>"
)
_LAST_CLAUSE = re.compile(rf".*(?:{_BREAK})(?<!\d!\s)", re.DOTALL)
_FIRST_BREAK = re.compile(rf"(?!(?<=\d)!)(?:{_BREAK}|[.?]\Z)")
_BULLET = re.compile(r"\s*(?:[-*•] |\d{1,2}\) )")
_CLOSES_MATHS = re.compile(r"[\d}]\$(?!\d)")
_HAS_OPERATOR = re.compile(r"[-+*/^(]| of ")
_TWO_NUMBERS = re.compile(r"\d\D+\d")

# These are matched against the kinds of a side's tokens, one character each.
# Atomic groups, since Python before 3.11.5 misreads possessive ones.
_OPERAND = r"[(-]*+nw{0,6}+(?>(?:\)w{0,6}+)*)"
_EXPRESSION = re.compile(rf"{_OPERAND}(?>(?:[-+*/|^]{_OPERAND})*)")
_LEANS_ON_MORE = re.compile(r"(?:[-+*/|^?n)]|[+*/|^-][wg]{1,3})\Z")
_RATE_PER_AMOUNT = re.compile(r"[*/]nw\|nw")  # As in "* 5 minutes/100 meters".
_GOES_ON = re.compile(r"[-+*/|^?]")
_HARMLESS = ("times", "st", "nd", "rd", "th", ",", "°")

# "is" may compare, as in "2 + 3 is 1 more than 4", or lead in to a new sum.
_NO_RESULT = re.compile(r"[^ ]+ (?:more|less|fewer|greater|short|away|times)\b|.*(?:[+*/×]| x )")
# "The value of 2 * 3 is 6" speaks of the sum, and "the last digit of 2^5 is 2" of something else.
_THE_SUM_ITSELF = ("value", "result", "total", "sum", "product", "calculation")
_FUNCTION = re.compile(
    "remainder|reciprocal|inverse|square|cube|floor|ceiling|numerator|denominator|part"
    "|(?:digit|divisor|factor)s?"
)
# In "1/2 + 1/2 = 1 and 1/4 = 0.25", there is no telling "and" from that of "1 and 1/4 cups".
_AND_A_FRACTION = re.compile(r"(?<![\d/])\d+ and \d+/")
_DECIMAL_COMMA = re.compile(r"(?<![\d,.(\[{])(0(?=,)|\d+(?=,\d\d?\b)),(\d+)(?![\d)\]}]|[,.]\d)")
_PIECES = re.compile(r"[\d.,]*\d|[^a-zA-Z\s$]| x ")
_RESULT = re.compile(r"[ $]*(\d[\d,]{0,11}(?:\.\d{1,6})?)(?![.,/]?\d)")
_SIMPLE = {"+": add, "-": sub, "*": mul, " x ": mul, "×": mul, "/": truediv}


@dataclass(frozen=True, slots=True)
class Step:
    left: list[Token]
    right: list[Token]
    """Numbers, operators and brackets only."""
    start: int
    end: int
    """Where its clause starts in the text, and where its equals sign ends."""
    approximate: bool
    chained: bool
    """Whether the left side is itself the right side of an equation."""
    goes_on: bool
    """Whether the right side is itself the left side of an equation."""
    worded: bool
    """Whether words stand among the numbers on the left."""
    dashed: bool
    """Whether a dash stands before it, which was read as a bullet but may be a minus."""
    after: str
    """What follows the equals sign in its clause."""


def doubtful_steps(text: str) -> Iterator[Step]:
    """In order, without those that are plainly true."""
    for sign in islice(_EQUALS.finditer(text), _MOST_STEPS):
        if _STARTS_WITH_NUMBER.match(text, sign.end()) and (step := _step_at(sign, text)):
            yield step


def _step_at(sign: re.Match[str], text: str) -> Step | None:
    floor = max(0, sign.start() - _LONGEST_SIDE)
    before = text[floor : sign.start()].rstrip("&\\ \n")
    start = clause.end() if (clause := _LAST_CLAUSE.match(before)) else 0
    if cut := bool(floor and not clause):
        start = before.find(" ") + 1
    said, chained = before[start:], before[start - 1 : start] in _SIGNS
    after = text[sign.end() : sign.end() + _LONGEST_SIDE].lstrip()
    if stop := _FIRST_BREAK.search(after):
        after = after[: stop.start()]
    goes_on = stop is not None and stop[0] in _SIGNS
    spoken = sign[0].startswith("is")
    if _is_plainly_true(said, after) or (sign[0] == "is" and _NO_RESULT.match(after)):
        return None
    if (chained and _AND_A_FRACTION.search(said)) or (goes_on and _AND_A_FRACTION.search(after)):
        return None
    if _CLOSES_MATHS.search(after):
        said = said.replace("$", "")
    # Between two equals signs, a comma may part two equations.
    if not chained:
        said = _DECIMAL_COMMA.sub(r"\1.\2", said)
    result = after if goes_on else _DECIMAL_COMMA.sub(r"\1.\2", after)
    bullet = None if chained else _BULLET.match(said)
    left, worded = _left_side(said[bullet.end() if bullet else 0 :], cut=cut, spoken=spoken)
    # In "mn = 210^2 is 16", "is" has an earlier subject.
    if not left or (spoken and chained and len(left) == 3 and left[1].kind == "^"):
        return None
    if not (right := _right_side(result)):
        return None
    approximate, dashed = sign[0] in ("≈", "\\approx"), bool(bullet and "-" in bullet[0])
    return Step(
        left, right, floor + start, sign.end(), approximate, chained, goes_on, worded, dashed, after
    )


def _is_plainly_true(clause: str, after: str) -> bool:
    """A short cut: most steps are one true operation on two numbers, and need no close reading."""
    pieces, result = _PIECES.findall(clause), _RESULT.match(after)
    if len(pieces) < 3 or pieces[-2] not in _SIMPLE or not result:
        return False
    if len(pieces) > 3 and not pieces[-4][-1].isdigit():
        return False
    try:
        one, other, claim = (Decimal(n.replace(",", "")) for n in (*pieces[-3::2], result[1]))
        return bool(_SIMPLE[pieces[-2]](one, other) == claim)
    except ArithmeticError:
        return False


def _left_side(clause: str, *, cut: bool, spoken: bool) -> tuple[list[Token], bool]:
    """The sum that the clause ends with, if it stands on its own."""
    clause = plain(clause)
    if not (_HAS_OPERATOR.search(clause) and _TWO_NUMBERS.search(clause)):
        return [], False
    tokens = tokenize(clause)
    kinds = "".join([token.kind for token in tokens])
    *_, last = None, *_EXPRESSION.finditer(kinds)
    if not last or last.end() < len(kinds) or (cut and last.start() < 3):
        return [], False
    if _RATE_PER_AMOUNT.search(kinds, last.start()):
        return [], False
    start = _balanced_from(kinds, last.start())
    if start is None or _leans_on_more(tokens, kinds, start) or kinds.count(NUMBER, start) < 2:
        return [], False
    if _is_an_object(tokens[:start], spoken):
        return [], False
    return [token for token in tokens[start:] if token.kind != WORD], WORD in kinds[start:]


def _balanced_from(kinds: str, start: int) -> int | None:
    """Past any bracket that is still open, as in "12 in all (5 + 7 = 12)"."""
    opened = []
    for place in range(start, len(kinds)):
        if kinds[place] == "(":
            opened.append(place)
        elif kinds[place] == ")":
            if not opened:
                return None
            opened.pop()
    return opened[-1] + 1 if opened else start


def _leans_on_more(tokens: list[Token], kinds: str, start: int) -> bool:
    """As in "x + 3 + 4", "the rest - 3 - 4", "half of 6 + 2" and "1 hour 30 minutes + 5"."""
    lead = kinds[:start].rstrip("(")
    if len(lead) < start:
        return lead.endswith(tuple("+-*/"))
    if kinds[start] == "-" and lead.endswith(WORD):
        return True
    if lead.endswith(UNKNOWN + WORD) and tokens[start - 1].text in ("of", "by"):
        return True
    if NUMBER in lead and tokens[start - 1].text in ("than", "every", "per"):
        return True
    if lead.endswith(("nw", "nwg")) and _kindred(tokens[lead.rindex(NUMBER)], tokens[start]):
        return True
    return _LEANS_ON_MORE.search(lead[-4:]) is not None


def _is_an_object(lead: list[Token], spoken: bool) -> bool:
    """Whether the equation is about something of the sum, such as its remainder."""
    if len(lead) < 2 or lead[-1].text not in PREPOSITIONS:
        return False
    subject = lead[-2].text
    return subject not in _THE_SUM_ITSELF if spoken else _FUNCTION.fullmatch(subject) is not None


def _right_side(clause: str) -> list[Token]:
    """The number or sum that the clause starts with, if nothing unknown is done to it."""
    tokens = tokenize(plain(clause))
    kinds = "".join([token.kind for token in tokens])
    if not (first := _EXPRESSION.match(kinds)):
        return []
    depth, end = 0, first.end()
    for place in range(end):
        depth += (kinds[place] == "(") - (kinds[place] == ")")
        if depth < 0:
            depth, end = 0, place
            break
    following = kinds[end : end + 2]
    if following.startswith(UNKNOWN) and (kinds[end - 1] == WORD or tokens[end].text in _HARMLESS):
        following = ""
    if depth or _GOES_ON.match(following):
        return []
    if NUMBER in following:
        number, other = tokens[kinds.rindex(NUMBER, 0, end)], tokens[kinds.index(NUMBER, end)]
        if _kindred(number, other):
            number.value += other.value * other.size / number.size
    return [token for token in tokens[:end] if token.kind != WORD]


def _kindred(larger: Token, smaller: Token) -> bool:
    """Whether they are parts of one amount, as 2 hours and 30 minutes are."""
    return any(
        one.dimension == other.dimension and one.size > other.size
        for one in larger.units
        for other in smaller.units
    )


def written(tokens: list[Token], *, with_units: bool = False) -> str:
    """A side as it is shown: its numbers and operators, and none of the user's words."""
    text = " ".join(
        BAR if token.kind == BAR else f"{token.text} {token.unit_word * with_units}".rstrip()
        for token in tokens
    )
    text = re.sub(r"(?:^|(?<=[-+*/^(] ))- ", "-", text)
    return text.replace(f" {BAR} ", "/").replace("( ", "(").replace(" )", ")").replace(" ^ ", "^")
