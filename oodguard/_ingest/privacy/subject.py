"""Whose data is to be forgotten, and the marks by which it is known."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, get_args

from oodguard._trace.records import Trace, stated_session

Kind = Literal["user", "session", "trace"]
_Sign = Literal["text", "identity", "judged", "worded", "judged session", "speaker", "exchange"]
Mark = tuple[Kind | _Sign, str]
"""Beside its owners, an erased trace is known by its `text`, its `identity` and its id.

`judged` holds the id. `worded` holds it too if the trace still had its text, so that another call
with that id can be told from it. `judged session` holds its session's id. The rest are for
finding its words in later histories.
"""

KINDS: tuple[Kind, ...] = get_args(Kind)

# A longer piece is prose, and each piece costs a digest and a look-up.
_LONGEST_NAME = 500
_DELIMITERS = [re.compile(each) for each in ('"', r"""["',;\t\n{}\[\]]""", r"[^\w@.+-]+")]


@dataclass(frozen=True, slots=True)
class Subject:
    kind: Kind
    name: str

    @property
    def field(self) -> str:
        """The field of a trace that holds the name."""
        return "id" if self.kind == "trace" else self.kind

    @property
    def mark(self) -> Mark:
        return self.kind, self.name


def owner_marks(trace: Trace) -> list[Mark]:
    names = (trace.user, trace.session, trace.id)
    return [(kind, name) for kind, name in zip(KINDS, names, strict=True) if name]


def text_mark(trace: Trace, *, ownerless: bool = False) -> Mark:
    """A baseline's file may have other ids than the stored traffic, and no owners at all."""
    owner = (None, None) if ownerless else (trace.user, stated_session(trace))
    spelt = json.dumps([*owner, trace.prompt, trace.reasoning, trace.answer])
    return "text", hashlib.blake2b(spelt.encode(), digest_size=16).hexdigest()


def names_in(row: str) -> set[str]:
    r"""Each cell, string or word of a row that could not be read: any of them may be its owner.

    >>> found = names_in(r'{"user": "Jos\u00e9, Jr", "session": 12, "prompt": "cut o')
    >>> "José, Jr" in found, "12" in found, "1" in found
    (True, True, False)
    """
    pieces = {piece.strip() for each in _DELIMITERS for piece in each.split(row)}
    names = {piece for piece in pieces if 0 < len(piece) <= _LONGEST_NAME}
    for escaped in [name for name in names if "\\" in name]:
        with suppress(ValueError):
            names.add(json.loads(f'"{escaped}"'))
    return names
