"""Replaces what must not be stored with a label, such as `[redacted:card]`."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from operator import attrgetter
from typing import Any, overload

import re2

from oodguard._core.settings.ingest import Sensitive
from oodguard._ingest.privacy.echoes import echoes, spellings
from oodguard._ingest.privacy.rule import Rule
from oodguard._ingest.privacy.rules import RULES
from oodguard._trace.declaration import Label, UserText, rewritten, texts_in
from oodguard._trace.memo import Memo, memoised
from oodguard._trace.records import SHARED_FIELDS, Trace, fields_holding
from oodguard._trace.textless import NOT_KEPT

_LABEL = re.compile(r"\[redacted:([a-z_]{1,30})\]")
_ALL_OF_IT = "[redacted:text]"
_OWN_FIELDS = [name for name in fields_holding(UserText, Label) if name not in SHARED_FIELDS]
_own_values = attrgetter(*_OWN_FIELDS)
# One of a few fixed words, which a password or a pattern may happen to match.
_ROLE = "role"

# One search is linear, but each may read to the end of the text, as `a*b|a` does. So the number of
# searches for a user's pattern is bounded, and past the bound the rest of the text goes.
MOST_MATCHES = 500
# Each spelling of a secret costs a search of every text. Past this many, all the texts go.
MOST_ECHOED = 2_000
# Texts settle in a pass or two. One that is still changing after this many goes whole.
_MOST_PASSES = 4
# In characters. Such a text is often a system prompt, and a look-up is cheaper than a search.
_LONG = 4_000

_Found = tuple[int, int, str]
"""The ends of what must go, and its label."""
_Named = tuple[str | None, str]
"""A text, after the name of its tag or of its part in a tool call."""
_Secrets = frozenset[tuple[str, str]]
"""Spellings that would not be found on their own, each with its label."""
_NONE: _Secrets = frozenset()


class Redactor:
    """Idempotent, linear in the length of the text, and safe to share among threads."""

    def __init__(self, kinds: Collection[Sensitive], patterns: Mapping[str, str]) -> None:
        self._finders = [_Finder(kind, rule, None) for kind in kinds for rule in RULES[kind]]
        self._finders += [_Finder(k, Rule(each), MOST_MATCHES) for k, each in patterns.items()]
        options = re2.Options()
        options.max_mem = 64 << 20
        # One pass over a text says which patterns occur in it: for most texts, none.
        self._any = re2.Set.SearchSet(options)
        for finder in self._finders:
            self._any.Add(finder.rule.pattern)
        self._any.Compile()
        self._each_alone, self._each_knowing = Memo(self._item), Memo(self._item)
        self._search_once = memoised(self._search)

    @overload
    def text(self, text: str) -> str: ...
    @overload
    def text(self, text: None) -> None: ...
    def text(self, text: str | None) -> str | None:
        """
        >>> Redactor(["card"], {}).text("Bill 4242 4242 4242 4242 for 17 * 23.")
        'Bill [redacted:card] for 17 * 23.'
        """
        return self._redact([(None, text)])[0][0] if text and self._occurring(text) else text

    def together(self, *texts: str | None) -> list[str | None]:
        """A secret that is found in one of the texts goes from them all.

        >>> Redactor(["credential"], {}).together("Pwd=tulip7;", "Is tulip7 right?")
        ['Pwd=[redacted:credential];', 'Is [redacted:credential] right?']
        """
        redacted = iter(self._redact([(None, text) for text in texts if text])[0])
        return [text and next(redacted) for text in texts]

    def trace(
        self, trace: Trace, source: Trace | None = None, known: Collection[tuple[str, str]] = ()
    ) -> Trace:
        """`id`, `session` and `user` stay, because `forget` finds traces by them.

        `source` is a record from which it took some of its text. That one's secrets go too, as
        do the `known` spellings, each under its label.
        """
        secrets = self.secrets_in(source) if source else _NONE
        secrets = secrets.union(known) if known else secrets
        given = _texts(trace)
        shared = {name: items for name in SHARED_FIELDS if (items := getattr(trace, name))}
        if not (shared or secrets or any(self._may_hold_secret(*each) for each in given)):
            return trace
        # Each message is searched once for a session, and again only when a new secret is known.
        fields: dict[str, Any] = {}
        for name, items in shared.items():
            fields[name], found = zip(*self._each_alone(items, _NONE), strict=True)
            secrets = secrets.union(*filter(None, found))
        redacted, secrets = self._redact(given, secrets)
        for name, items in shared.items() if secrets else ():
            fields[name], _ = zip(*self._each_knowing(items, secrets), strict=True)
        if redacted != [text for _, text in given]:
            new = iter(redacted)
            fields |= {
                n: rewritten(getattr(trace, n), lambda _: next(new)) for n in _present(trace)
            }
        return replace(trace, **fields) if fields else trace

    def secrets_in(self, trace: Trace) -> _Secrets:
        """The spellings that only their context gives away, each with its label."""
        lists = (items for name in SHARED_FIELDS if (items := getattr(trace, name)))
        found = (secrets for items in lists for _, secrets in self._each_alone(items, _NONE))
        return self._redact(_texts(trace))[1].union(*found)

    def _item(self, item: Any, known: _Secrets) -> tuple[Any, _Secrets]:
        given = [(name, text) for name, text in texts_in(item) if name != _ROLE]
        redacted, secrets = self._redact(given, known)
        if redacted == [text for _, text in given]:
            return item, secrets
        new = iter(redacted)
        return rewritten(item, lambda _: next(new), sparing=(_ROLE,)), secrets

    def _may_hold_secret(self, name: str | None, text: str) -> bool:
        if len(text) >= _LONG:
            return bool(self._find_named(name, text))
        return bool(self._occurring(text) or (name and self._occurring(f"{name}={text}")))

    def _redact(
        self, given: Sequence[_Named], known: _Secrets = _NONE
    ) -> tuple[list[str], _Secrets]:
        """Also gives the secrets that were known, with those that it found."""
        texts, every = [text for _, text in given], known
        # A label puts a word's edge where there was none, which can make a new match.
        for _ in range(_MOST_PASSES):
            found = [self._find_named(n, text) for (n, _), text in zip(given, texts, strict=True)]
            if not (known or any(found)):
                return texts, every
            if len(known) <= MOST_ECHOED:
                known = known.union(self._needing_context(texts, found).items())
            every |= known
            if len(known) > MOST_ECHOED:
                return [_ALL_OF_IT] * len(texts), every
            before, secrets, known = texts, dict(sorted(known)), _NONE
            texts = [
                _labelled(text, [*spans, *echoes(text, secrets)])
                for text, spans in zip(before, found, strict=True)
            ]
            if texts == before:
                return texts, every
        return [a if a == b else _ALL_OF_IT for a, b in zip(texts, before, strict=True)], every

    def _needing_context(
        self, texts: Sequence[str], found: Sequence[Sequence[_Found]]
    ) -> dict[str, str]:
        """The spellings of the secrets that would not be found on their own, with their labels."""
        secrets = {
            text[start:end]: label
            for text, spans in zip(texts, found, strict=True)
            for start, end, label in spans
        }
        return {
            spelling: label
            for secret, label in secrets.items()
            if not _LABEL.search(secret) and (0, len(secret), label) not in self._find(secret)
            for spelling in spellings(secret)
        }

    def _find_named(self, name: str | None, text: str) -> list[_Found]:
        if name is None:
            return self._find(text)
        # Its name can be what gives a value away, as in a tag `api_key`.
        shift = len(name) + 1
        named = ((a - shift, b - shift, label) for a, b, label in self._find(f"{name}={text}"))
        return [*self._find(text), *(span for span in named if span[0] >= 0)]

    def _find(self, text: str) -> list[_Found]:
        return self._search(text) if len(text) < _LONG else self._search_once(text)

    def _search(self, text: str) -> list[_Found]:
        if not (occurring := self._occurring(text)):
            return []
        encodable = text.encode(errors="replace").decode()
        return [span for n in sorted(occurring) for span in self._finders[n].spans(encodable)]

    def _occurring(self, text: str) -> list[int] | None:
        numbers: list[int] | None = self._any.Match(text.encode(errors="replace"))
        return numbers


def _labelled(text: str, spans: Sequence[_Found]) -> str:
    """Spans that overlap become one, under the first one's label."""
    labels = [(*label.span(), label[1]) for label in _LABEL.finditer(text)]
    pieces, done = [], 0
    for start, end, label in sorted([*labels, *spans], key=lambda span: (span[0], -span[1])):
        if start >= done:
            pieces += [text[done:start], f"[redacted:{label}]"]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def every_text(trace: Trace) -> list[str]:
    shared = texts_in([getattr(trace, name) for name in SHARED_FIELDS])
    return [text for _, text in (*_texts(trace), *shared)]


def blanked(trace: Trace) -> Trace:
    """For one that cannot be searched for all that it might repeat."""
    fields: dict[str, Any] = {
        name: rewritten(getattr(trace, name), lambda text: text and _ALL_OF_IT, sparing=(_ROLE,))
        for name in (*_present(trace), *SHARED_FIELDS)
    }
    return replace(trace, **fields)


def is_redacted(trace: Trace) -> bool:
    """In the call's own texts. The shared ones are not read."""
    return any(_LABEL.search(text) for _, text in _texts(trace))


def may_stand_for(stored: str, original: str) -> bool:
    """Whether some redaction, or dropping the text, could have made the one from the other.

    >>> [may_stand_for("pay [redacted:card] now", each) for each in ("pay 42 now", "pay 42")]
    [True, False]
    """
    first, *rest = _LABEL.split(stored)[::2]
    if not rest:
        return stored in (original, NOT_KEPT)
    at = len(first)
    for piece in rest[:-1]:
        if (found := original.find(piece, at)) < 0:
            return False
        at = found + len(piece)
    return original.startswith(first) and original.endswith(rest[-1], at)


def _present(trace: Trace) -> list[str]:
    return [*compress(_OWN_FIELDS, _own_values(trace))]


def _texts(trace: Trace) -> list[_Named]:
    texts: list[_Named] = []
    for value in filter(None, _own_values(trace)):
        texts += [(None, value)] if isinstance(value, str) else texts_in(value)
    return texts


class _Finder:
    def __init__(self, label: str, rule: Rule, most: int | None) -> None:
        self.rule, self._label, self._most = rule, label, most
        self._pattern = re2.compile(rule.pattern)
        self._group = self._pattern.groupindex.get("secret", 0)

    def spans(self, text: str) -> Iterator[_Found]:
        done = 0
        for count, match in enumerate(self._pattern.finditer(text)):
            if count == self._most:
                yield match.start(), len(text), self._label
                return
            start, end = match.span(self._group)
            # A value may reach past its match, and to read it again would take quadratic time.
            if start < end and done < end:
                for first, done in self.rule.confirm(text, start, end):
                    yield first, done, self._label
