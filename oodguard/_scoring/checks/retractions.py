"""Whether a reply only tries a false step out, or takes it back."""

import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice

from oodguard._scoring.checks.arithmetic.evaluation import evaluate
from oodguard._scoring.checks.arithmetic.notation import plain
from oodguard._scoring.checks.arithmetic.steps import Step
from oodguard._scoring.checks.arithmetic.tokens import BAR, NUMBER, Number, Token, tokenize

# In characters: the rest of the step's sentence and the next one; and a short paragraph.
_AT_ONCE = 160
# In characters: the few sentences in which a doubted step is worked again.
_NEARBY = 300
# A reasoning model doubts itself every few lines, so the first ones after a step are enough.
_MOST_DOUBTS = 50

_SUPPOSES = re.compile(
    r"\b(?:whether|(?:check|see|test) if|suppos\w+|claim\w*|wrote|mistake\w*|incorrect\w*|wrong\w*"
    r"|would (?:mean|give|imply|need|require)|(?:if|assum\w+|pretend)(?: that)?(?= [-\d($\\])"
    r"|(?:need|want|require)s?(?= [-\d(][^a-z]*= ?\d+ to )"
    r"|angenommen|ob|wäre|supongamos|suponha|предположим|допустим)\b|假[设設如]|是否|仮に|仮定|가정",
    re.IGNORECASE,
)
# These say that something was wrong.
_REJECTS = re.compile(
    r"\b(?:oops|whoops|nope|contradict\w+|impossible|absurd|incorrect|nonsense|typo|scratch that"
    r"|(?:is|was|s)(?: \w+ly)? (?:false|wrong|off)|(?:made an?|my|s an?) (?:\w+ )?(?:mistake|error)"
    r"|mis(?:calculat|count|spoke|comput)\w*|correction|I meant?|sorry|(?:no|false)(?=[,.!)]))\b"
    r"|(?:\bnot|n't) (?:\w+ )?(?:true|right|correct|possible|valid|equal|hold|satisf|the case"
    r"|work\b|match|add up|be\.)|[≠✗❌]|\\neq?\b"
    # German and Dutch.
    r"|\b(?:falsch|(?:rechen)?fehler|korrektur|widerspruch|stimmt (?:\w+ )?nicht|verrechnet|nein"
    r"|nicht (?:ganz )?(?:richtig|korrekt)|entschuldigung|fout|klopt niet"
    # French, Spanish, Portuguese and Italian.
    r"|faux|erreur|trompée?|pardon|non(?=[,.!])|fals[oa]|incorrec?t[oa]|errad[oa]|equivoqué|perdón"
    r"|desculpe|contradi[cç]\w+|corre[cç]\w+(?=:)|sbagliat[oa]|errore"
    r"|(?:pas|no es|não é|não está) (?:corre\w+|juste|certo)"
    # Russian, Polish, Turkish and Indonesian.
    r"|ошиб\w+|неверн\w+|неправильн\w+|противореч\w+|нет(?=[,.!])|błąd|yanlış|salah)\b"
    # Chinese, Japanese, Korean, Arabic and Hindi.
    r"|不[对對]|不正[确確]|不成立|[错錯][了误誤]|算[错錯]|有[误誤]|[更纠糾]正|抱歉|矛盾"
    r"|間違|誤り|違いま|訂正|正しくは|틀렸|잘못|정정|모순|خطأ|गलत",
    re.IGNORECASE,
)
# These only stop to think, and as often confirm the step.
_HESITATES = re.compile(
    r"\b(?:wait(?=\s?[,.!:—…-])|hold on|actually|hmm+|rather|should be|mistake"
    r"|re-?(?:calculat|check)\w*|moment(?=[,.!:]| mal)|warte|halt(?=[,.!])|eigentlich|wacht"
    r"|attend(?:s|ez)|en fait|espera|en realidad|na verdade|aspetta|стоп|по(?:дожд|год|стой)\w+)\b"
    r"|等等|等一下|重新|其[实實]|[应應][该該]?[是为為]|待って|いや|잠깐|아니",
    re.IGNORECASE,
)
# These are matched against the kinds of the tokens beside a number.
_OPERATOR_BEFORE = re.compile(r"(?:[+*/|^]|[n)]w*-)\Z")
_OPERATOR_AFTER = re.compile(r"w*[-+*/|^]")


def is_taken_back(step: Step, value: Number, text: str) -> bool:
    """`value` is what the step's left side really comes to."""
    start = text.index(step.after, step.end) + len(step.after)
    if _SUPPOSES.search(text, step.start, start) or text[start : start + 1] in ("?", "？"):
        return True
    if _REJECTS.search(text, step.end, start + _AT_ONCE):
        return True
    following = _read(text[start : start + _NEARBY])
    if _is_worked_again(step, value, following) or _goes_on_to(step, value, following):
        return True
    doubt = _HESITATES.search(text, step.end, start + _AT_ONCE)
    if doubt and _states(value, _read(text[doubt.end() : doubt.end() + _NEARBY])):
        return True
    return _is_put_right_later(step, value, text, start)


def _is_put_right_later(step: Step, value: Number, text: str, start: int) -> bool:
    """An admission beside the right value, or a second thought that works the sum again."""

    def around(cue: re.Pattern[str]) -> Iterator[list[Token]]:
        for found in islice(cue.finditer(text, start), _MOST_DOUBTS):
            yield _read(text[max(start, found.start() - _AT_ONCE) : found.end() + _NEARBY])

    return any(_states(value, near) for near in around(_REJECTS)) or any(
        _is_worked_again(step, value, near) for near in around(_HESITATES)
    )


def _is_worked_again(step: Step, value: Number, tokens: list[Token]) -> bool:
    """Whether the same operands come again with the right result, whatever the words between."""
    operands = [token.value for token in step.left if token.kind == NUMBER]
    seen: list[Number] = []
    for at, token in enumerate(tokens):
        if token.kind != NUMBER:
            continue
        latest = seen[-len(operands) :]
        if operands in (latest, latest[::-1]) and _is_result(tokens, at, value):
            return True
        seen.append(token.value)
    return False


def _goes_on_to(step: Step, value: Number, tokens: list[Token]) -> bool:
    """Whether its right side was part of the working, or it is next reduced to a plain "7 = 9"."""
    places = [at for at, token in enumerate(tokens) if token.kind == NUMBER]
    if len(step.right) > 2 and step.right[-2].kind != BAR:
        has_wrong_sign = evaluate(step.right) == -value
        return not has_wrong_sign and any(_is_result(tokens, at, value) for at in places)
    sides = zip(places, (value, step.right[-1].value), strict=False)
    return len(places) > 1 and all(_is_result(tokens, at, side) for at, side in sides)


def _is_result(tokens: list[Token], at: int, value: Number) -> bool:
    """Whether the token there is the value, and no operand of a further sum."""
    before = "".join(token.kind for token in tokens[max(0, at - 4) : at])
    after = "".join(token.kind for token in tokens[at + 1 : at + 4])
    is_operand = _OPERATOR_BEFORE.search(before) or _OPERATOR_AFTER.match(after)
    return not is_operand and _states(value, [tokens[at]])


def _states(value: Number, tokens: list[Token]) -> bool:
    """Without its sign, and rounded to any number of decimals."""
    size = abs(Fraction(value))
    for token in tokens:
        gap = abs(token.value - size * (100 if token.percent and size < 1 else 1))
        if token.kind == NUMBER and (gap * 10**token.decimals < 1 if token.decimals else not gap):
            return True
    return False


def _read(text: str) -> list[Token]:
    return tokenize(plain(text))
