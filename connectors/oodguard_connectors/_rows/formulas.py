"""Keeping text from becoming a formula in a spreadsheet, in a way that can be undone."""

import re

_FORMULA = re.compile(r"'*+(?:[\t\r]|\s*+[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"[-+]\d+(?:\.\d+)?")


def defuse(cell: str) -> str:
    """
    >>> defuse("=1+1"), defuse("-5"), restore(defuse("'=1+1"))
    ("'=1+1", '-5', "'=1+1")
    """
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def restore(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
