"""Reasoning in plain prose that closes by stating its answer."""

import re

# A closing statement is short, so only the end of a reply is searched.
_TAIL = 400

_CUE = re.compile(
    r"""
      (?: (?:^|(?<=[.!?,;:。])[ \t])[ \t*_]{0,6}
          (?:(?:so|thus|therefore|hence|and|then|finally|which\ means)[,\ ]{1,2}){0,2}
        | [ ](?:so|thus|therefore|hence),?[ ] )
      [*_]{0,2}(?:the|my|our)\ (?:final\ |correct\ |right\ |best\ )?answer
      \ (?:is|would\ be|must\ be)\b[*_]{0,2}:?
    | (?:^|(?<=[.!?])[ ])[ \t#*_]{0,8}(?:final\ )?answer[*_]{0,2}[ ]?(?::|$)
    | ^\#{4}(?=[ ]?[-$]?\d[\d,./]{0,30}\Z)
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_LABEL = re.compile(r"[#*_ ]{0,6}(?:reasoning|thinking|thought)[*_]{0,2}:[*_]{0,2}", re.IGNORECASE)
_ANSWER_LABEL = re.compile(
    r"^[#*_ ]{0,6}(?:final )?answer[*_]{0,2}:[*_]{0,2}", re.IGNORECASE | re.MULTILINE
)
_SIGN_OFF = re.compile(r"\. I hope (?:it is correct|this helps|that helps)[.!]?\Z")
_ANOTHER_SENTENCE = re.compile(r"[^A-Z][.!?] [A-Z]|\n")
_ABBREVIATION = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|St|Mt|Jr|vs)\.")
_DIGIT = re.compile(r"\d")
_BOXED = "\\boxed{"
_WRAPPERS = (("**", "**"), ("$$", "$$"), ("$", "$"), ("\\(", "\\)"), ("\\[", "\\]"), (_BOXED, "}"))


def split_prose(text: str) -> tuple[str, str] | None:
    """Split at a closing "the answer is", "Final answer:", "#### 18" or boxed result."""
    if (label := _LABEL.match(text)) and (closing := _ANSWER_LABEL.search(text)):
        return text[label.end() : closing.start()], text[closing.end() :]
    tail = text[-_TAIL:].lower()
    if "answer" in tail or "####" in tail:
        cues = list(_CUE.finditer(text, max(0, len(text) - _TAIL)))
        if cues and (answer := _stated(text[cues[-1].end() :])):
            is_heading = cues[-1][0] == "####" and not _DIGIT.search(text, 0, cues[-1].start())
            start = cues.pop().start()
            # "Final Answer: The final answer is 4" has two cues in a row.
            while cues and not text[cues[-1].end() : start].strip(" \n*_"):
                start = cues.pop().start()
            reasoning = text[:start].rstrip(" \t\r\n,;")
            return (reasoning, answer) if _is_working(reasoning) and not is_heading else None
    return _split_boxed(text) if _BOXED in tail else None


def _stated(rest: str) -> str:
    """The answer after a cue, bare. Empty if the reply goes on, since then it is no closing."""
    answer = _SIGN_OFF.sub("", rest).strip()
    if answer.count("**") % 2:
        answer = answer.removeprefix("**") if answer.startswith("**") else answer.rstrip("*.")
    for opening, closing in _WRAPPERS:
        answer = answer.strip().removesuffix(".")
        inner = answer[len(opening) : -len(closing)]
        if answer.startswith(opening) and answer.endswith(closing) and opening not in inner:
            answer = inner
    goes_on = answer.endswith("?") or _ANOTHER_SENTENCE.search(_ABBREVIATION.sub("", answer))
    return "" if goes_on else answer.strip()


def _is_working(text: str) -> bool:
    """Whether this is more than a courtesy such as "Sure!" or "Good question"."""
    return len(text.split(maxsplit=3)) > 3 or _DIGIT.search(text) is not None


def _split_boxed(text: str) -> tuple[str, str] | None:
    before, _, rest = text.rpartition(_BOXED)
    answer, brace, after = rest.rpartition("}")
    if brace and answer and not after.strip(" \n.$\\])*") and ("\n" in before or ". " in before):
        # The box ends a sentence of the working, which would not read without it.
        return text, answer
    return None
