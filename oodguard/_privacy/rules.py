"""What counts as a credential, a card number, an e-mail address or a phone number."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from oodguard._privacy.cards import is_card
from oodguard._settings.privacy import Sensitive

Span = tuple[int, int]
Confirm = Callable[[str, int, int], Iterator[Span]]
"""Given the text and a candidate's ends, the parts of the candidate that must go."""


def _whole(text: str, start: int, end: int) -> Iterator[Span]:
    yield start, end


@dataclass(frozen=True, slots=True)
class Rule:
    pattern: str
    """In RE2's syntax. The candidate is its group named `secret`, or else the whole match."""
    confirm: Confirm = _whole


def _unlike_words(text: str, start: int, end: int) -> Iterator[Span]:
    """A random key nearly always has a digit or a capital past its start; a slug has neither."""
    if re.search(r"[0-9A-Z]", text[start + 1 : end]):
        yield start, end


def _with_digit(text: str, start: int, end: int) -> Iterator[Span]:
    if re.search(r"\d", text[start:end]):
        yield start, end


_GROUPINGS = ((4, 4, 4, 4, 3), (4, 4, 4, 4), (4, 6, 5), (4, 6, 4), (4, 4, 4, 3))
_DIGITS = re.compile(r"[0-9]+")
_NEARBY = 12
# A number that has decimals, is the decimals of another, or stands in a calculation.
_SUM_BEFORE = re.compile(r"(?:\d\.|[\d)}] ?(?:[*×÷+^=≈]|\\times|\\cdot) ?\\?\$?|[\d)] [-/x] )\Z")
_SUM_AFTER = re.compile(r"\.\d| ?(?:[*×÷^]|\\times|\\cdot) ?[\d(]| [+=] [\d(]")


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


# In JSON that is kept as text, a new line is written as a backslash and a letter.
_START = r"(?:\b|\\[nrt])"
_ASSIGNED = r"""\\?["']?[ \t]*(?:=>|[:=])[ \t]*"""
_QUOTE = r"""\\?["']"""
_PASSWORD = r"(?i:pass(?:word|wd|phrase))"
_KEY_NAME = r"(?i:(?:api|access|secret|private|account)[ _-]?key|secret|token)"
_GROUPED = r"[0-9]{4}(?:[ \x{a0}.-][0-9]{3,6}){2,}"
_PREFIXED_KEYS = (
    r"(?:sk|gsk|xai|pplx)[-_][\w-]{20,}",
    r"[sr]k_(?:live|test)_\w{10,}",
    r"(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    r"(?:gh[pousr]|github_pat|hf|npm|whsec)_\w{20,}",
    r"(?:glpat|pypi|xox[abeprs]|xapp)-[\w-]{16,}",
    r"(?:AIza|ya29\.|oodg_)[\w-]{30,}",
)

RULES: Mapping[Sensitive, tuple[Rule, ...]] = {
    "credential": (
        *(Rule(rf"{_START}(?P<secret>{key})", _unlike_words) for key in _PREFIXED_KEYS),
        Rule(rf"{_START}(?P<secret>eyJ[\w-]{{8,}}\.[\w-]{{8,}}\.[\w-]*)"),
        Rule(r"-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]*-----|\z)"),
        Rule(rf"{_START}(?i:bearer) +(?P<secret>[\w.~+/-]{{16,}}=*)", _unlike_words),
        Rule(rf"(?i:authorization){_ASSIGNED}(?:{_QUOTE})?(?i:basic) +(?P<secret>[\w+/]{{8,}}=*)"),
        Rule(r"""://[^\s:/@"]*:(?P<secret>[^\s/"]+)@"""),
        Rule(r"hooks\.slack\.com/services/(?P<secret>[\w/]{20,})"),
        Rule(rf"""{_PASSWORD}{_ASSIGNED}{_QUOTE}(?P<secret>[^"'\\\n]+)"""),
        Rule(rf"""{_PASSWORD}{_ASSIGNED}(?P<secret>[^\s"'\\]{{6,}})"""),
        Rule(rf"""{_PASSWORD} is:? (?:{_QUOTE})?(?P<secret>[^\s"'\\]{{6,}})""", _with_digit),
        Rule(
            rf"{_KEY_NAME}(?:{_ASSIGNED}| is:? )(?:{_QUOTE})?(?P<secret>[\w.~+/-]{{12,}}=*)",
            _with_digit,
        ),
    ),
    "card": (Rule(rf"{_START}(?P<secret>[0-9]{{14,19}}|{_GROUPED})\b", _cards),),
    "email": (Rule(r"(?:\\[nrt])?(?P<secret>[\w.%+À-ɏ-]+@(?:[\wÀ-ɏ-]+\.)+[A-Za-z]{2,})"),),
    "phone": (
        Rule(r"\+[1-9][0-9]*(?:[ .-]?\([0-9]{1,4}\) ?[0-9]*)?(?:[ .-][0-9]+){0,5}", _international),
        Rule(r"(?:\([2-9][0-9]{2}\) ?|\b[2-9][0-9]{2}[ .-])[0-9]{3}[ .-][0-9]{4}\b", _alone),
        Rule(r"\b0[1-9][0-9]{1,3}[ -](?:[0-9]{3,4}[ -][0-9]{3,4}|[0-9]{6,8})\b", _alone),
    ),
}
