"""The many ways of writing arithmetic, brought to one."""

import re
import unicodedata

_MARKS = str.maketrans(
    {
        **dict.fromkeys("×✕·⋅∗", "*"),
        **dict.fromkeys("−–", "-"),
        **dict.fromkeys("\u00a0\u2009\u202f", " "),
        **dict(zip("＋－＊／（）％", "+-*/()%", strict=True)),
        "÷": " / ",
        "⁄": "/",
        "’": "'",
        "”": '"',
        "“": '"',
        "¢": " cents",
        **{
            mark: " " + unicodedata.normalize("NFKC", mark).replace("⁄", "/")
            for mark in "½⅓⅔¼¾⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
        },
    }
)
_GROUP = r"\{([^{}]*)\}"
_LATEX = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\{,\}|,\\!", ","),
        (r"\\(?:left|right|displaystyle)\b|\\[!()\[\]]|\\(?=[%$])", ""),
        (r"\\[,;: ]|&", " "),
        (r"\\(?:times|cdot)(?![a-z])", " * "),
        (r"\\div(?![a-z])", " / "),
        (r"\\(?:text|textbf|mathrm|mathbf|boxed) ?" + _GROUP, r" \1 "),
        (r"(?<=\d) ?\\[dt]?frac\{(\d+)\}\{(\d+)\}", r" \1/\2"),
        (r"\^" + _GROUP, r"^(\1)"),
        (r"\\[dt]?frac\{([\d.,]+)\}\{([\d.,]+)\}", r" (\1/\2)"),
        (r"\\[dt]?frac" + _GROUP * 2, r" ((\1) / (\2))"),
    )
]
# Each level is a pass over the text, and fractions are seldom nested deeper.
_NESTING = 3
_SUPERSCRIPT = re.compile("⁻?[⁰¹²³⁴-⁹]+")
_POWER = re.compile(r"(?<=[\d)])(?:\*\*| \*\* )(?=[\d(])")
_UNIT_POWER = re.compile(r"(?:(?<=[a-z]{2})|(?<=\d m)|(?<=[µμ]m))\^[23]")
_SPELLED = {"x": "*", "times": "*", "multiplied by": "*", "plus": "+", "minus": "-"}
# In "the guess x0" and "3x1^2", x is an unknown.
_OPERATOR_WORD = re.compile(
    r"(?<=[\d)%])[xX](?= ?[$€£]?\.?\d)(?!\d\^)"
    r"|(?<= )(?![xX]\d\b(?<!\d [xX]\d))"
    r"(?:[xX]|times|plus|minus|(?:multiplied|divided) by)(?= ?[$€£]?\.?\d| \()"
)


def plain(text: str) -> str:
    r"""With ASCII operators, and without LaTeX or Markdown.

    >>> plain(r"\frac{3}{4} \times 1{,}200").split(), plain("**3 x 1½**")
    (['(3/4)', '*', '1,200'], '3 * 1 1/2')
    """
    if not text.isascii():
        text = _SUPERSCRIPT.sub(_as_power, text.translate(_MARKS))
    for _ in range(_NESTING):
        if "\\" not in text and "{" not in text:
            break
        for pattern, replacement in _LATEX:
            text = pattern.sub(replacement, text)
    if "**" in text:
        text = _POWER.sub("^", text).replace("**", "")
    if "^" in text:
        text = _UNIT_POWER.sub("", text)
    return _OPERATOR_WORD.sub(lambda word: _SPELLED.get(word[0].lower(), "/"), text)


def _as_power(superscript: re.Match[str]) -> str:
    return "^" + unicodedata.normalize("NFKC", superscript[0]).replace("−", "-")
