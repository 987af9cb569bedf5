"""Dates and times, which change in a template from day to day without changing the template."""

import re

MARK = "\ue000"

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_ONE = (
    r"(?:\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    r"|T?\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[AaPp][Mm]\b)?"
    r"|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b"
    rf"|(?:{_DAY} )?{_MONTH}(?: {_DAY},?)? \d{{4}}|{_MONTH} {_DAY}\b)"
)
# The look-ahead lets the search skip most characters at once.
_DATE = re.compile(rf"(?=[\dADFJM-OSTW{MARK}])(?:{_ONE}|{MARK})")


def undated(text: str) -> str:
    """With one mark for each date, weekday and time.

    >>> undated("Friday, March 7, 2031 at 9:05 pm") == undated("Sunday, 2031-11-30 at 23:59:01")
    True
    """
    return _DATE.sub(MARK, text)


def dated_position(text: str, position: int) -> int:
    """Where a position in `undated(text)` lies in the text itself."""
    for date in _DATE.finditer(text):
        if date.start() >= position:
            break
        position += len(date[0]) - 1
    return position
