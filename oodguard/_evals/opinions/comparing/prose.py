"""How far two answers in free text disagree."""

import re

from oodguard._evals.opinions.comparing.results import BRIEF, closing, mentions, numbers_in, opening
from oodguard._evals.probes.stability.agreement import Agreement, contradict, is_prose, same_list
from oodguard._scoring.opinion import PARTLY
from oodguard._scoring.text.answers import same_answer
from oodguard._scoring.text.words import word_count

# Cosines. Two faithful answers to a question of mtrag_faithfulness are above the first nine times
# in ten, and answers to two questions of one collection as often below the second.
_ALIKE, _UNLIKE = 0.73, 0.44
# Words: a name, a label or a short phrase.
_TERSE = 5
_NAME = re.compile(r"(?<=[a-z,] )\*{0,2}([A-Z][a-z]{2,})")
_PROGRAM = re.compile(r"```|(?:SELECT|WITH|INSERT|UPDATE|DELETE) |def \w+\(")
# A sentence with more is a list, and each costs a search of the other answer.
_MOST_FACTS = 10
_TRUTHS = ("yes", "no", "true", "false")


def is_terse(answer: str) -> bool:
    return len(answer) <= BRIEF and (word_count(answer) <= _TERSE or not is_prose(answer))


def as_prose(question: str, answer: str, opinion: str, same: Agreement) -> float | None:
    """None where a terse answer can be neither found in the other nor ruled out."""
    if (agree := same_answer(answer, opinion)) is not None:
        return float(not agree)
    short, long = sorted((answer, opinion), key=len)
    if (agree := same_list(short, long)) is not None:
        return float(not agree)
    if not (is_prose(short) or is_prose(long) or (short[0].isalpha() and mentions(long, short))):
        return float(not same(answer, opinion))
    if not is_prose(short):
        return None if (found := _found_in(long, short)) is None else float(not found)
    if is_terse(short) and not is_terse(long) and _found_in(long, short):
        return 0.0
    if _clash(question, answer, opinion) or (len(long) <= BRIEF and contradict(short, long)):
        return 1.0
    # One sign may change what a program does, and an embedding would hardly notice it.
    least = PARTLY if _PROGRAM.match(short) and _bare(answer) != _bare(opinion) else 0.0
    return min(max((_ALIKE - same.likeness(answer, opinion)) / (_ALIKE - _UNLIKE), least), 1.0)


def _bare(program: str) -> str:
    return re.sub(r"```\w*|[\s;]", "", program).casefold()


def _found_in(long: str, terse: str) -> bool | None:
    """True if it opens or closes on it, False if it never says it or denies it."""
    if terse.casefold().strip(".!") in _TRUTHS:
        return None
    if any(mentions(long, f"{word} {terse}") for word in ("not", "not a", "rather than")):
        return False
    if mentions(opening(long), terse) or mentions(closing(long), terse):
        return True
    return None if mentions(long, terse) else False


def _clash(question: str, *answers: str) -> bool:
    """Each opens on a new name, or a new number, and the other has none of them anywhere.

    An embedding hardly tells "It was built in 1887" from "It was built in 1889".
    """
    question = question.replace(",", "")
    for read in (_NAME.findall, numbers_in):
        said = (read(opening(each))[:_MOST_FACTS] for each in answers)
        new = [[fact for fact in facts if not mentions(question, fact)] for facts in said]
        told = (
            mentions(other.replace(",", ""), fact)
            for facts, other in zip(new, reversed(answers), strict=True)
            for fact in facts
        )
        if all(new) and not any(told):
            return True
    return False
