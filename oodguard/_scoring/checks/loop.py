"""The model wrote the same passage again and again, back to back."""

from oodguard._trace.records import Trace

# Sound reasoning may restate a passage two or three times, and a short phrase more often.
_MIN_REPEATS = 4
_MIN_SPAN = 300
# Rules, tables and rows of zeros repeat for good reasons, so they must run on for longer.
_MIN_SPAN_WITHOUT_LETTERS = 1500
# How far back a repeat is sought, which bounds the time.
_MAX_PASSAGE = 4000

# A loop is looked for at a few places, so that the cost stays low whatever the length. Any loop
# that runs to the end of the text, or fills a fifth of it, passes through one of them.
_PLACES = 6
# In characters: long enough that prose seldom repeats it by chance.
_PROBE = 40
# The probe may recur within one passage, so a few earlier matches are tried.
_MATCHES = 8


def loop(trace: Trace) -> str | None:
    for part, text in (("reasoning", trace.reasoning), ("answer", trace.answer)):
        if not text or len(text) < _MIN_SPAN:
            continue
        for place in range(_PLACES, 0, -1):
            if found := _loop_through(text, len(text) * place // _PLACES):
                length, repeats = found
                return f"the {part} repeats one {length:,}-character passage {repeats:,} times"
    return None


def _loop_through(text: str, end: int) -> tuple[int, int] | None:
    """The length and count of a passage that repeats through the position `end`."""
    start = end - _PROBE
    probe, floor, match = text[start:end], max(0, start - _MAX_PASSAGE), start
    for _ in range(_MATCHES):
        match = text.rfind(probe, floor, match + _PROBE - 1)
        if match < 0:
            break
        passage = text[match:start]
        repeats = _copies(text, passage, match, -1) + _copies(text, passage, start, 1)
        if repeats >= _MIN_REPEATS and repeats * len(passage) >= _span_needed(passage):
            return len(passage), repeats
        if len(passage) < _PROBE:
            break  # The other matches are this same short run again.
    return None


def _copies(text: str, passage: str, position: int, direction: int) -> int:
    """How many copies stand in a row from `position`, forwards or backwards."""
    count = 0
    while position >= 0 and text.startswith(passage, position):
        count += 1
        position += direction * len(passage)
    return count


def _span_needed(passage: str) -> int:
    return _MIN_SPAN if any(map(str.isalpha, passage)) else _MIN_SPAN_WITHOUT_LETTERS
