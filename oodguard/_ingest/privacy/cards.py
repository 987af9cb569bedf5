"""Tells a payment card's number from other long numbers."""

import re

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


def is_card(digits: str) -> bool:
    """
    >>> is_card("4242424242424242"), is_card("4242424242424241"), is_card("1000000000000008")
    (True, False, False)
    """
    return bool(_ISSUED.fullmatch(digits)) and _passes_luhn(digits)


def _passes_luhn(digits: str) -> bool:
    plain, doubled = digits[::-2], digits[-2::-2]
    return (sum(map(int, plain)) + sum(sum(divmod(2 * int(d), 10)) for d in doubled)) % 10 == 0
