"""Which member of a tuple is the reply. The others are sources, a status, counts or ids."""

import re
from collections.abc import Sequence

from oodguard._trace.payloads.data import members_of
from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import Fields, fields_of, first, is_a, is_list, items, text
from oodguard._trace.payloads.messages import message_of, role_of
from oodguard._trace.payloads.reply import read_provided
from oodguard._trace.payloads.split import ANSWER_KEYS

MOST_MEMBERS = 8
"""A longer tuple is a list of like things, and nobody unpacks it."""

# A model's name, an id, a file, an address or a finish reason.
_LABEL = re.compile(
    r"(?=[!-~]{2,200}\Z)(?:.*[a-z]\.[a-z]|(?=.*[a-z]).*[\d_/:@-]).*|stop|length|ok|success",
    re.IGNORECASE,
)


def reply_among(members: Sequence[object]) -> object:
    """None where it cannot be told, as of two texts, either of which may be the reasoning.

    >>> reply_among(("Four.", ["sums.pdf"], "gpt-5", 12)), reply_among(("2 + 2", "Four."))
    ('Four.', None)
    """
    if len(members) > MOST_MEMBERS or all(role_of(message_of(each)) for each in members):
        return list(members) or None
    if role_of(message_of(members)):
        return [members]
    lead = members[0]
    if lead is None or lead is False:  # What follows says what went wrong.
        return None
    for is_the_reply in (_is_providers, _has_an_answer):
        for member in members:
            if is_the_reply(fields_of(member)):
                return member
    if texts := _texts(members):
        # After an empty text comes either why there is no answer, or an answer without reasoning.
        is_blank = is_a(lead, str) and not text(lead).strip()
        return texts[0] if len(texts) == 1 and not is_blank else None
    if is_a(lead, str) and text(lead).strip():
        return lead
    if (said := _last_said(members)) is not None:
        return said
    return lead if is_a(lead, str) or is_list(lead) or members_of(lead) is not None else None


def _last_said(members: Sequence[object]) -> object:
    """In Gradio's `"", history` the box is cleared, and the reply is the chat's last."""
    for last in (items(each)[-1] for each in members if items(each)):
        if role_of(message_of(last)) == "assistant":
            return [last]
        if is_a(members[0], str) and len(items(last)) == 2 and is_a(last[1], str):
            return last[1]
    return None


def has_text(members: Sequence[object]) -> bool:
    return bool(_texts(members))


def is_label(said: str) -> bool:
    return _LABEL.fullmatch(said) is not None


def _texts(members: Sequence[object]) -> list[str]:
    said = (text(each) for each in members if is_a(each, str))
    return list(dict.fromkeys(each for each in said if each.strip() and not is_label(each)))


def _is_providers(fields: Fields) -> bool:
    return read_provided(fields, draft := Draft()) and draft.reply() != Draft().reply()


def _has_an_answer(fields: Fields) -> bool:
    return first(fields, *ANSWER_KEYS) is not None
