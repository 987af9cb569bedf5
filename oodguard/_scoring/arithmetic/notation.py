"""The many ways of writing arithmetic, brought to one."""

import re
import unicodedata

_MARKS = str.maketrans(
    {
        **dict.fromkeys("×✕·⋅∗", "*"),
        **dict.fromkeys("−–", "-"),
        **dict.fromkeys("\u00a0\u2009\u202f", " "),
        "÷": " / ",
        "⁄": "/",
        "’": "'",
        "”": '"',
        "“": '"',
        "²": "^2",
        "³": "^3",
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
_NESTING = 3
_POWER = re.compile(r"(?<=[\d)])(?:\*\*| \*\* )(?=[\d(])")
_UNIT_POWER = re.compile(r"(?:(?<=[a-z]{2})|(?<=\d m))\^[23]")
_SPELLED = {"x": "*", "times": "*", "multiplied by": "*", "plus": "+", "minus": "-"}
_OPERATOR_WORD = re.compile(
    r"(?<=[\d)%])[xX](?= ?[$€£]?\.?\d)"
    r"|(?<= )(?:[xX]|times|plus|minus|(?:multiplied|divided) by)(?= ?[$€£]?\.?\d| \()"
)


def plain(text: str) -> str:
    r"""With ASCII operators, and without LaTeX or Markdown.

    >>> plain(r"\frac{3}{4} \times 1{,}200").split(), plain("**3 x 1½**")
    (['(3/4)', '*', '1,200'], '3 * 1 1/2')
    """
    if not text.isascii():
        text = text.translate(_MARKS)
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
