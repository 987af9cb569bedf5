"""Tells whether a turn leans on those before it, as "and the second one?" does.

It goes by words, so that it needs no model, and an off-topic turn cannot borrow a usual topic.
"""

import re
from functools import lru_cache

from oodguard._scoring.text.stems import stems
from oodguard._scoring.text.words import UNSPACED, both_ends
from oodguard._trace.history import History, is_step
from oodguard._trace.memo import holds_users_text

# In characters. A longer turn says enough to be judged alone.
_LONGEST = 160
# "How much does it cost?" has one word of its own. With three, a turn names its subject.
_MOST_NEW_WORDS = 2
# These bound the time for each turn of a long conversation, in which an agent's steps count too.
_TAIL_MESSAGES, _TAIL_TURNS = 60, 6
_READ = 2_000


def _any_of(spaced: str, unspaced: str) -> str:
    return rf"\b(?:{'|'.join(spaced.split())})\b|{'|'.join(unspaced.split())}"


_POINTS_BACK = re.compile(
    r"^\W*(?:and|but|so|or|also|then|(?:what|how) about|und|aber|y|pero|et|mais|e|ma|а|и|но)\b|"
    + _any_of(
        """it its they them their he him his she her that those these this ones? else other another
        same again instead former latter previous above more first second third fourth fifth last
        das dazu davon mehr erste\\w? zweite\\w? dritte\\w? letzte\\w? es[oa] esto más primer[oa]
        segund[oa] tercer[oa] últim[oa] ça cela celui celle premi\\w+ deuxième troisième derni\\w+
        isso questo quello second[oa] это\\w* его её их ещё еще перв\\w+ втор\\w+ трет\\w+""",
        "那么? 它们? [这那]个 第.个? 呢 还有 それ その では [一二三]つ目 [一二三]番目",
    ),
    re.I,
)
# What people say of a conversation, and not of its subject, beyond the grammar that `stems` drops.
_TALK = re.compile(
    _any_of(
        """ok okay sure right well really thanks? please sorry great good fine hmm oh yeah two three
        tell say said explain elaborate mean meant go continue give show list know think like want
        need try make see understand examples? details? options? points? steps? parts? way next
        further shorter longer simpler anything something don didn doesn isn
        der die was ist warum danke bitte ja nein el la lo qué por gracias sí le les quoi pourquoi
        merci oui non o il perché что почему спасибо да нет""",
        "为什么 什么 谢谢 继续 请 是 的 吗 なぜ 続けて",
    ),
    re.I,
)
# Anything else in a turn, such as markup or an invisible character, is the format axis's to see.
_PLAIN = re.compile(rf"(?:[^\W\d_{UNSPACED}]|[{UNSPACED}'’,.?!¿¡，。？！-]| (?! ))+")


def earlier_turns(history: History) -> list[str]:
    """The last few things that the user said before the prompt, newest first, and the first."""
    ends = (*history[:2], *history[max(2, len(history) - _TAIL_MESSAGES) :])
    said = [each["content"] for each in ends if each["role"] == "user"]
    if is_step(history):  # Its history holds its prompt.
        del said[-1:]
    del said[1:-_TAIL_TURNS]
    return [*filter(str.strip, reversed(said))]


def may_follow(turn: str) -> bool:
    return len(turn) <= _LONGEST


def is_bare(turn: str) -> bool:
    """Whether it has no subject at all.

    >>> is_bare("and the second one?"), is_bare("Why?"), is_bare("And in Rome?"), is_bare("}{")
    (True, True, False, False)
    """
    return may_follow(turn) and bool(_PLAIN.fullmatch(turn.strip())) and not _subject(turn)


def leans_on(turn: str, earlier: list[str]) -> bool:
    """Whether it points back, and says little that those turns did not.

    >>> [leans_on(turn, ["Where is Rome?"]) for turn in ("Is it old?", "What is a quark?")]
    [True, False]
    """
    if not (earlier and may_follow(turn)):
        return False
    if (bare := is_bare(turn)) or not _POINTS_BACK.search(turn):
        return bare
    new = _subject(turn).difference(*(stems(both_ends(each, _READ)) for each in earlier))
    return len(new) <= _MOST_NEW_WORDS


@holds_users_text
@lru_cache(maxsize=256)  # A turn comes again with each later call of its session.
def _subject(turn: str) -> frozenset[str]:
    return frozenset(stems(_TALK.sub(" ", _POINTS_BACK.sub(" ", turn))))
