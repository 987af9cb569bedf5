"""The answer is not the one that the reasoning came to."""

import re
from fractions import Fraction

from oodguard._scoring.checks.arithmetic.notation import plain
from oodguard._scoring.checks.arithmetic.tokens import NUMBER, Token, tokenize
from oodguard._scoring.text.answers import LEAD_IN, same_answer
from oodguard._scoring.text.units import UNNAMED_CONVERSIONS, conversions
from oodguard._trace.records import Trace

# In characters: the last two sentences, and an answer that is a value and not prose.
_TAIL = 400
_LONGEST_ANSWER = 200

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])(?!\Z)\s*|\n\s*")
_MAY_REVISE = re.compile(
    r"[^\x00-\x7f]|\d|[A-Z]\)|\b(?:answer|wait|actually|however|no|yes)\b", re.IGNORECASE
)
_STATED = re.compile(
    rf".*(?:{LEAD_IN.pattern}|answer (?:must|should) be|^####|(?=\\boxed\{{))(.+)", re.IGNORECASE
)
_LABEL = re.compile(r"[:* ]*(?:option )?(\([A-Za-z]\)|[A-Z]|(?i:yes|no|true|false))[*.! ]*")
_CONCLUDES = re.compile(
    r"^[* ]*(?:so|therefore|thus|hence|in total|altogether)\b|(?:=|\b(?:total|result) is) \S+$",
    re.IGNORECASE,
)
_OPEN_ENDED = re.compile(
    r"\b(?:not|or|if|but|need to|must|let|next|now we)\b|n't|[?？]"
    r"|\b(?:nicht|oder|wenn|aber|pas|ou|si|mais|pero|não|non|не|или|если|но)\b|[不或但]|如果|ない",
    re.IGNORECASE,
)
_COUNTS_OR_LISTS = re.compile(
    r"\b(?:no|only|one|two|three|four|five|six|seven|eight|nine|ten|and|than)\b|=.*, .*="
)
_ONE_NUMBER = re.compile(r"[wg]*-?n[wg]*")


def contradiction(trace: Trace) -> str | None:
    """Only a number, a choice, or a yes or no is compared, since prose can be reworded."""
    if not trace.reasoning or not trace.answer or len(trace.answer) > _LONGEST_ANSWER:
        return None
    if trace.tool_calls:  # What is said beside a call is not yet the answer.
        return None
    sentence = _closing_sentence(trace.reasoning)
    stated = _STATED.match(sentence)
    if not (stated or _CONCLUDES.search(sentence)) or _OPEN_ENDED.search(sentence):
        return None
    if stated and (label := _LABEL.fullmatch(stated[1])):
        given = _LABEL.fullmatch(trace.answer.strip())
        differs = given and same_answer(label[1], given[1]) is False
        return _message(label[1], given[1]) if given and differs else None
    result = _only_number(stated[1] if stated else sentence.rpartition("=")[2])
    answer = _only_number(trace.answer)
    if not result or not answer or _may_follow(result, answer):
        return None
    if not stated and _may_be_an_aside(sentence, result, answer, trace.prompt):
        return None
    return _message(result.text, answer.text)


def _closing_sentence(reasoning: str) -> str:
    """The last one, or the one before where that names the answer and a mere remark follows."""
    *earlier, last = _SENTENCE_END.split(reasoning[-_TAIL:].rstrip())
    if earlier and _STATED.match(earlier[-1]) and not _MAY_REVISE.search(last):
        return last if _OPEN_ENDED.search(last) else earlier[-1]
    return last


def _may_be_an_aside(sentence: str, result: Token, answer: Token, prompt: str) -> bool:
    """Unless the reasoning names its answer, its last number may be a given or one of several."""
    return (
        _COUNTS_OR_LISTS.search(sentence) is not None
        or any(_may_follow(each, answer) for each in _numbers(sentence))
        or any(each.value == result.value for each in _numbers(prompt[-2 * _TAIL :]))
    )


def _message(conclusion: str, answer: str) -> str:
    return f"the reasoning concludes {conclusion[:60]}, but the answer is {answer[:60]}"


def _only_number(text: str) -> Token | None:
    tokens = tokenize(plain(text).strip(" :.!。\n").replace(", ", " "))
    kinds = "".join(token.kind for token in tokens)
    if not _ONE_NUMBER.fullmatch(kinds):
        return None
    number = tokens[kinds.index(NUMBER)]
    if "-" in kinds:
        number.text = f"-{number.text}"
    return number


def _numbers(text: str) -> list[Token]:
    return [token for token in tokenize(plain(text)) if token.kind == NUMBER]


def _may_follow(result: Token, answer: Token) -> bool:
    """Whether the answer is the result rounded or in another unit. A loss may lose its sign."""
    places = min(result.decimals or 0, answer.decimals or 0)
    if abs(result.value - answer.value) * 10**places < 1:
        return True
    factors = {f for unit in (*result.units, *answer.units) for f in conversions(unit)}
    if 3 in (result.decimals, answer.decimals):  # A point between thousands.
        factors.add(Fraction(1000))
    if any(token.noun and not token.units for token in (result, answer)):
        factors |= UNNAMED_CONVERSIONS
    if result.percent or answer.percent:
        factors.add(Fraction(100))
    return any(
        a.value * f == b.value for f in factors for a, b in ((result, answer), (answer, result))
    )
