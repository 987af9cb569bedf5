"""Text that a function has ready, such as an apology or a template, and that no model wrote."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from types import CodeType
from typing import Any, cast

from oodguard._sdk.safety import shielded
from oodguard._trace.payloads.fields import fields_of, is_a

_BLANK = re.compile(r"\{[^{}]{0,40}\}|%(?:\(\w{1,40}\))?[sdr]|\$\w+")
# A model may well say a shorter one itself, as when the code compares its answer with "yes".
_SHORTEST = 8
# As in `texts.REPLIES["en"]["spam"]`.
_DEEPEST = 3
# Bounds what the function's first call spends, in a module that holds a large table.
_MOST_VALUES = 2000


class Canned:
    """The constants of its code, and what the globals, tables and attributes that it names hold."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.is_gathered = function, False
        self._texts: list[str] = []

    @shielded
    def gather(self, args: tuple[Any, ...]) -> None:
        """As its first call begins, so before it can have kept any model's answer there."""
        self.is_gathered = True
        function = inspect.unwrap(self._function)
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            return
        codes = [*_codes(function.__code__)]
        names = [*dict.fromkeys(name for code in codes for name in code.co_names)]
        roots = [
            *(code.co_consts for code in codes),
            *map(cast(Any, function).__globals__.get, names),
        ]
        if function.__code__.co_varnames[:1] in (("self",), ("cls",)):
            roots += [function.__self__] if inspect.ismethod(function) else args[:1]
        for cell in function.__closure__ or ():
            # A lone text there is an enclosing call's, and may be a model's.
            with suppress(ValueError):  # It is not bound yet.
                roots += [] if is_a(cell.cell_contents, str) else [cell.cell_contents]
        values = (each for root in roots for each in _held(root, names, _DEEPEST))
        with suppress(RuntimeError):  # Another thread has changed a table.
            self._texts = [each for each in islice(values, _MOST_VALUES) if type(each) is str]

    def made(self, trace: Mapping[str, Any], result: object) -> bool:
        """Whether the answer is one of them, or is a template that is no more than half filled."""
        if trace.get("response_id") or not (answer := trace.get("answer")):
            return False
        if any(each is result for each in self._texts):
            return True
        rest = answer
        for piece in self._pieces:
            rest = rest.replace(piece, "")
        return 2 * len(rest) <= len(answer)

    @cached_property
    def _pieces(self) -> list[str]:
        """What stands between the blanks of each, the longest first."""
        pieces = {piece.strip() for each in self._texts for piece in _BLANK.split(each)}
        return sorted((each for each in pieces if len(each) >= _SHORTEST), key=len, reverse=True)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if type(each) is CodeType:
            yield from _codes(each)


def _held(value: Any, names: list[str], depth: int) -> Iterator[object]:
    """Itself and what is stored in it. None of the application's code is run."""
    yield value
    if not depth or value is None or is_a(value, (str, CodeType)):
        return
    if type(value) in (dict, list, tuple, frozenset):
        inner = value.values() if type(value) is dict else value
    elif is_a(value, type):
        inner = map(vars(value).get, names)
    elif is_a(value, dict):
        inner = dict.values(value)
    else:
        stored = fields_of(value)
        inner = (stored.get(name) for name in (*names, "_value_"))  # The last is an enum's.
    for each in inner:
        if each is not None:
            yield from _held(each, names, depth - 1)
