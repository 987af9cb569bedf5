"""Whether two formulas, in LaTeX or plain text, have the same value."""

import cmath
import re
from collections.abc import Callable, Mapping
from itertools import permutations

# A final answer is shorter, and this bounds the parser's depth.
_LONGEST = 200
# More letters are a word or a code. More solutions would take long to pair.
_MOST_UNKNOWNS, _MOST_UNORDERED = 3, 5
# Formulas that differ are all but sure to differ at one of these.
_POINTS = (0.7319, 1.8461, -2.3087)

_FUNCTIONS: dict[str, Callable[[complex], complex]] = {
    name: getattr(cmath, name) for name in ("sqrt", "sin", "cos", "tan", "exp", "log")
} | {"ln": cmath.log}
# A true infinity would make NaN of a product, which equals nothing.
_CONSTANTS = {"pi": cmath.pi, "e": cmath.e, "i": 1j, "infty": 1.234567e99}
_SPELLINGS = {
    r"\\(?:left|right|displaystyle|[,!;:() ])|\\[\[\]]|\$|\^ ?\{?\\circ\}?|°": " ",
    r"\\(?:text|mathrm)\{ ?(or|and) ?\}": r" \1 ",
    r"(?<=[\d}]) ?\\(?:text|mathrm)\{[a-zA-Z ]*\}(?:\^\d)?\s*$": "",
    r"\\[dt]?frac ?(\d) ?(\d)": r"frac{\1}{\2}",
    r"\\[dt]?frac": "frac",
    r"(?<![\d.^])(\d+)(?: ?frac\{(\d+)\}\{(\d+)\}| (\d+)/(\d+))": r"(\1+\2\4/\3\5)",
    r"\\cdot|\\times|[×·]": "*",
    r"\\div|÷": "/",
    r"\*\*": "^",
    "−": "-",
    "π": "pi",
    "√": "sqrt",
    "∞": "infty",
    "²": "^2",
    "³": "^3",
    r"(?<=\d)(?:\{,\}|,)(?=\d{3}\b)": "",
}
# Scores, dates and telephone numbers have signs too.
_NO_FORMULA = re.compile(r"\d+(?:-\d+)+|\d+(?:/\d+){2,}|[^\d\\^*/+πi√]*|[a-zA-Z ]*")
_UNKNOWN_IS = re.compile(r"\b[a-z] ?= ?")
_TOKEN = re.compile(
    rf"\d+\.?\d*|\.\d+|{'|'.join(_FUNCTIONS)}|frac|infty|pi|[a-z]{{4,}}|[a-z]\d*|\S",
    re.ASCII,
)
_CLOSING = {"(": ")", "{": "}", "[": "]"}
_DECIMAL = re.compile(r"-?\d*\.(\d{2,})")


def same_formula(first: str, second: str) -> bool | None:
    r"""None unless both are formulas, or lists of them such as a point, an interval or solutions.

    >>> same_formula(r"\frac{\sqrt{2}}{2}", "1/sqrt(2)"), same_formula("(x+1)^2", "x^2 + 2x + 1")
    (True, True)
    >>> same_formula("[0, 1/2)", "[0, 0.5]"), same_formula("x = 2 or x = -3", "-3, 2")
    (False, True)
    """
    if not (0 < len(first) <= _LONGEST and 0 < len(second) <= _LONGEST):
        return None
    (shape, one), (other_shape, other) = _items(first), _items(second)
    unknowns = {t for item in one + other for t in _TOKEN.findall(item) if _is_unknown(t)}
    if len(unknowns) > _MOST_UNKNOWNS or any(map(_NO_FORMULA.fullmatch, (first, second))):
        return None
    try:
        values = {item: _values(item, sorted(unknowns)) for item in one + other}
    except (ValueError, ArithmeticError):
        return None
    unordered = "{}" in (shape, other_shape) and len(one) <= _MOST_UNORDERED
    if len(one) != len(other) or (shape and other_shape and shape != other_shape):
        return False

    def equal(a: str, b: str) -> bool:
        places = [len(found[1]) for each in (a, b) if (found := _DECIMAL.fullmatch(each))]
        is_rounded = len(places) == 1 and not (a.lstrip("-").isdigit() or b.lstrip("-").isdigit())
        rounding = 0.5 * 10 ** -places[0] if is_rounded else 0
        return all(
            a == b
            or cmath.isclose(x, y, rel_tol=1e-13, abs_tol=max(min(rounding, abs(x) / 50), 1e-12))
            for x, y in zip(values[a], values[b], strict=True)
        )

    return any(
        all(map(equal, order, other)) for order in (permutations(one) if unordered else [one])
    )


def _items(text: str) -> tuple[str, list[str]]:
    """With the brackets around them, which are braces where their order does not matter."""
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    text, named = _UNKNOWN_IS.subn("", text.replace("\\", "").strip().removesuffix("."))
    text, joined = re.subn(r",? +(?:or|and) +", ",", text)
    shape = "{}" if named > 1 or joined else ""
    if "," in text and text[0] in "([{" and text[-1] in ")]}":
        shape, text = text[0] + text[-1], text[1:-1]
    return shape, [item.strip() for item in text.split(",")]


def _is_unknown(token: str) -> bool:
    return len(token) == 1 and "a" <= token <= "z" and token not in _CONSTANTS


def _values(formula: str, unknowns: list[str]) -> list[complex]:
    points = ({name: x * (1 + n / 7) for n, name in enumerate(unknowns)} for x in _POINTS)
    return [_Reader(formula, _CONSTANTS | point).whole() for point in points]


class _Reader:
    """Evaluates as it parses. Raises ValueError for what is no formula."""

    def __init__(self, formula: str, names: Mapping[str, complex]) -> None:
        self._ahead, self._names = ["", *reversed(_TOKEN.findall(formula))], names

    def whole(self) -> complex:
        return self._up_to("")

    def _took(self, *wanted: str) -> str:
        return self._ahead.pop() if self._ahead[-1] in wanted else ""

    def _up_to(self, closing: str) -> complex:
        value = self._product()
        while sign := self._took("+", "-"):
            value = value + self._product() if sign == "+" else value - self._product()
        if self._ahead[-1] != closing:
            raise ValueError(closing)
        self._took(closing or "never")
        return value

    def _product(self) -> complex:
        value = self._power()
        while (token := self._ahead[-1]) not in ("", "+", "-", *_CLOSING.values()):
            if token[0] in ".0123456789":  # "3 4" is no product.
                raise ValueError(token)
            value = value / self._power() if self._took("*", "/") == "/" else value * self._power()
        return value

    def _power(self) -> complex:
        if sign := self._took("+", "-"):
            return self._power() if sign == "+" else 0 - self._power()
        base = self._atom()
        return base ** self._power() if self._took("^") else base

    def _atom(self) -> complex:
        if not (token := self._ahead[-1]):
            raise ValueError("it ends early")
        self._ahead.pop()
        if token in _CLOSING:
            return self._up_to(_CLOSING[token])
        if token == "frac":
            return self._atom() / self._atom()
        if token == "sqrt" and self._took("["):
            degree = self._up_to("]")
            return self._atom() ** (1 / degree)
        if token in _FUNCTIONS:
            return _FUNCTIONS[token](self._atom())
        if token.isalpha() and token not in self._names:
            raise ValueError(token)
        return complex(self._names[token] if token.isalpha() else float(token))
