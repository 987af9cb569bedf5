"""Replaces what must not be stored with a label, such as `[redacted:card]`."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, overload

import re2

from oodguard._privacy.rules import RULES, Rule
from oodguard._records import Trace
from oodguard._settings.privacy import Sensitive

_LABEL = re.compile(r"\[redacted:([a-z_]{1,30})\]")
TEXT_FIELDS = ("prompt", "system", "reasoning", "answer", "expected", "context")

# One search is linear, but each may read to the end of the text, as `a*b|a` does. So the number of
# searches for a user's pattern is bounded, and past the bound the rest of the text goes.
MOST_MATCHES = 500
_MOST_PASSES = 4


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

    @overload
    def text(self, text: str) -> str: ...
    @overload
    def text(self, text: None) -> None: ...
    def text(self, text: str | None) -> str | None:
        """
        >>> Redactor(["card"], {}).text("Bill 4242 4242 4242 4242 for 17 * 23.")
        'Bill [redacted:card] for 17 * 23.'
        """
        if not text:
            return text
        # A label puts a word's edge where there was none, which can make a new match.
        for _ in range(_MOST_PASSES):
            occurring = self._any.Match(text.encode(errors="replace"))
            if not occurring or (redacted := self._once(text, occurring)) == text:
                return text
            text = redacted
        return "[redacted:text]"

    def trace(self, trace: Trace) -> Trace:
        """`id`, `session` and `user` stay, because `forget` finds traces by them."""
        redacted: dict[str, Any] = {name: self.text(getattr(trace, name)) for name in TEXT_FIELDS}
        if trace.tags:
            redacted["tags"] = self._values(trace.tags)
        if trace.tool_calls:
            redacted["tool_calls"] = tuple(map(self._values, trace.tool_calls))
        changes = {name: new for name, new in redacted.items() if new != getattr(trace, name)}
        return replace(trace, **changes) if changes else trace

    def _values(self, named: Mapping[str, str]) -> dict[str, str]:
        return {name: self._value(name, value) for name, value in named.items()}

    def _value(self, name: str, value: str) -> str:
        # Its name can be what gives a value away, as in a tag `api_key`.
        redacted, start = self.text(value), f"{name}="
        with_name = self.text(start + redacted)
        return with_name.removeprefix(start) if with_name.startswith(start) else redacted

    def _once(self, text: str, occurring: Collection[int]) -> str:
        encodable = text.encode(errors="replace").decode()
        spans = [(*label.span(), label[1]) for label in _LABEL.finditer(text)]
        for number in sorted(occurring):
            spans += self._finders[number].spans(encodable)
        pieces, done = [], 0
        # Spans that overlap become one, under the first one's label.
        for start, end, label in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= done:
                pieces += [text[done:start], f"[redacted:{label}]"]
            done = max(done, end)
        return "".join([*pieces, text[done:]])


def is_redacted(trace: Trace) -> bool:
    return any(
        text and _LABEL.search(text) for text in (trace.prompt, trace.reasoning, trace.answer)
    )


class _Finder:
    def __init__(self, label: str, rule: Rule, most: int | None) -> None:
        self.rule, self._label, self._most = rule, label, most
        self._pattern = re2.compile(rule.pattern)
        self._group = self._pattern.groupindex.get("secret", 0)

    def spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        for count, match in enumerate(self._pattern.finditer(text)):
            if count == self._most:
                yield match.start(), len(text), self._label
                return
            start, end = match.span(self._group)
            if start < end:
                yield from ((*span, self._label) for span in self.rule.confirm(text, start, end))
