"""What counts as a credential, a card number, an e-mail address or a phone number."""

import re
from collections.abc import Iterator, Mapping

from oodguard._core.settings.ingest import Sensitive
from oodguard._ingest.privacy.credentials import CREDENTIALS
from oodguard._ingest.privacy.rule import WORD_START, Rule, Span

# The leading digits, and the lengths, that each network issues.
_ISSUED = re.compile(
    r"""
      4(?:\d{15}|\d{18})                                    # Visa
    | (?:5[1-5]\d|2(?:2[2-9]|[3-6]\d|7[0-2]))\d{13}         # Mastercard
    | 3[47]\d{13}                                           # American Express
    | 3(?:0[0-5]|[689]\d)\d{11}                             # Diners Club
    | (?:6011|35(?:2[89]|[3-8]\d)|220[0-4])\d{12}           # Discover, JCB, Mir
    | 6(?:[25]\d|4[4-9])(?:\d{13}|\d{16})                   # UnionPay, Discover
    """,
    re.VERBOSE,
)

# The ways in which cards of 14 to 19 digits are printed.
_GROUPINGS = ((4, 4, 4, 4, 3), (4, 4, 4, 4), (4, 6, 5), (4, 6, 4), (4, 4, 4, 3))
_DIGITS = re.compile(r"[0-9]+")
# Characters before a number in which a sign of arithmetic is looked for.
_NEARBY = 12
# A number that has decimals, is the decimals of another, or stands in a calculation.
_SUM_BEFORE = re.compile(r"(?:\d\.|[\d)}] ?(?:[*×÷+^=≈]|\\times|\\cdot) ?\\?\$?|[\d)] [-/x] )\Z")
_SUM_AFTER = re.compile(r"\.\d| ?(?:[*×÷^]|\\times|\\cdot) ?[\d(]| [+=] [\d(]")

_GROUPED = r"[0-9]{4}(?:[ \x{a0}.-][0-9]{3,6}){2,}"


def is_card(digits: str) -> bool:
    """
    >>> is_card("4242424242424242"), is_card("4242424242424241"), is_card("1000000000000008")
    (True, False, False)
    """
    return bool(_ISSUED.fullmatch(digits)) and _passes_luhn(digits)


def _passes_luhn(digits: str) -> bool:
    plain, doubled = digits[::-2], digits[-2::-2]
    return (sum(map(int, plain)) + sum(sum(divmod(2 * int(d), 10)) for d in doubled)) % 10 == 0


def _cards(text: str, start: int, end: int) -> Iterator[Span]:
    """The candidate is a run of groups of digits, so a card may have other numbers beside it."""
    groups = list(_DIGITS.finditer(text, start, end))
    sizes = tuple(len(group[0]) for group in groups)
    for at, first in enumerate(groups):
        if is_card(first[0]) and not _in_a_sum(text, *first.span()):
            yield first.span()
        for shape in _GROUPINGS:
            taken = slice(at, at + len(shape))
            if sizes[taken] == shape and is_card("".join(group[0] for group in groups[taken])):
                yield first.start(), groups[taken][-1].end()
                break


def _in_a_sum(text: str, start: int, end: int) -> bool:
    before = _SUM_BEFORE.search(text, max(0, start - _NEARBY), start)
    return bool(before or _SUM_AFTER.match(text, end))


def _alone(text: str, start: int, end: int) -> Iterator[Span]:
    """`6000-600-150-1200-2000` holds no phone number."""
    chained = re.search(r"\d\d[-.]\Z", text[max(0, start - 3) : start])
    if not chained and not re.match(r"[-.=]\d", text[end : end + 2]):
        yield start, end


def _international(text: str, start: int, end: int) -> Iterator[Span]:
    in_a_sum = re.match(r"[0-9A-Za-z)]", text[max(0, start - 1) : start])
    if 9 <= sum(map(str.isdigit, text[start:end])) <= 15 and not in_a_sum:
        yield start, end


RULES: Mapping[Sensitive, tuple[Rule, ...]] = {
    "credential": CREDENTIALS,
    "card": (Rule(rf"{WORD_START}(?P<secret>[0-9]{{14,19}}|{_GROUPED})\b", _cards),),
    "email": (Rule(r"(?:\\[nrt])?(?P<secret>[\w.%+À-ɏ-]+@(?:[\wÀ-ɏ-]+\.)+[A-Za-z]{2,})"),),
    "phone": (
        Rule(r"\+[1-9][0-9]*(?:[ .-]?\([0-9]{1,4}\) ?[0-9]*)?(?:[ .-][0-9]+){0,5}", _international),
        Rule(r"(?:\([2-9][0-9]{2}\) ?|\b[2-9][0-9]{2}[ .-])[0-9]{3}[ .-][0-9]{4}\b", _alone),
        Rule(r"\b0[1-9][0-9]{1,3}[ -](?:[0-9]{3,4}[ -][0-9]{3,4}|[0-9]{6,8})\b", _alone),
    ),
}
