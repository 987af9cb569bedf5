"""Finds every `re` pattern in the product, and the text on which each is slowest."""

import ast
import importlib
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import oodguard
import oodguard_connectors

_ANCHORED = {"match", "fullmatch"}
_USES = {*_ANCHORED, "search", "sub", "subn", "split", "findall", "finditer"}
_ALWAYS_TRIED = (" ", "\n", "a", "A", "1", "中")
_MOST_PIECES = 14
_SHORT, _GROWTH = 1_500, 8
_CLEARLY_SLOW_SECONDS = 0.005

ON_SHORT_TEXT = {
    f"oodguard._scoring.checks.arithmetic.steps.{name}" for name in ("_EXPRESSION", "_PIECES")
} | {"oodguard._scoring.text.stems._LAST_VOWELS"}
"""These are quadratic, and are given 200 characters at most: a word, or a side of an equation."""


@dataclass(frozen=True)
class Found:
    name: str
    pattern: re.Pattern[str]
    anchored: bool
    """Whether it is only ever tried at one place, and never searched for."""


def every_pattern() -> Iterator[Found]:
    """Those that a module holds, by name or in a collection, and those written into a call."""
    seen = set()
    for package in (oodguard, oodguard_connectors):
        root = Path(package.__path__[0])
        for path in sorted(root.rglob("*.py")):
            if re.search(r"^import re$", source := path.read_text(), re.MULTILINE):
                module = ".".join(path.relative_to(root.parent).with_suffix("").parts)
                for found in (*_held(module, source), *_written(module, source)):
                    if (found.pattern, found.anchored) not in seen:
                        seen.add((found.pattern, found.anchored))
                        yield found


def _held(module: str, source: str) -> Iterator[Found]:
    for name, value in vars(importlib.import_module(module)).items():
        if re.search(rf"^{name}\b", source, re.MULTILINE):
            uses = set(re.findall(rf"\b{name}\.(\w+)", source)) & _USES
            for pattern in _patterns_in(value):
                yield Found(f"{module}.{name}", pattern, bool(uses) and uses <= _ANCHORED)


def _patterns_in(value: object) -> Iterator[re.Pattern[str]]:
    if isinstance(value, re.Pattern) and isinstance(value.pattern, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.items() if isinstance(value, dict) else value:
            yield from _patterns_in(each)


def _written(module: str, source: str) -> Iterator[Found]:
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(ast.Attribute(ast.Name("re"), use), [ast.Constant(str(text)), *_]):
                if use in _USES:
                    yield Found(f"{module}:{node.lineno}", re.compile(text), use in _ANCHORED)


def growth(found: Found) -> float:
    """By how much the time for each character grows with eight times its slowest text.

    That is about 1 if the pattern is linear, and 8 if it is quadratic.
    """
    slowest, worst = 0.0, partial(_text, "", " ")
    for text in _hostile_texts(found.pattern):
        if (seconds := _seconds(found, text(_SHORT))) > slowest:
            slowest, worst = seconds, text
        if slowest > _CLEARLY_SLOW_SECONDS:
            break
    short, long = (
        min(_seconds(found, worst(size)) for _ in range(2)) for size in (_SHORT, _SHORT * _GROWTH)
    )
    return long / max(short, 1e-5) / _GROWTH


def _hostile_texts(pattern: re.Pattern[str]) -> Iterator[partial[str]]:
    """Long runs of the pattern's own words and signs, alone and in pairs, that end in no match."""
    bare = re.sub(r"\\[A-Za-z]|\(\?(?:P<\w+>|<?[=!]|[a-z]*:|>)|\{[\d,]+\}", "|", pattern.pattern)
    spelt = re.findall(r"\\(\W)|(\w+|[^][()|?*+^\\])", bare)
    pieces = list(dict.fromkeys([*_ALWAYS_TRIED, *map("".join, spelt)]))[:_MOST_PIECES]
    for first, second in product(pieces, repeat=2):
        yield partial(_text, first, second)
        yield partial(_text, "", first + second)


def _text(start: str, unit: str, size: int) -> str:
    return f"{start}{unit * (size // len(unit))}\0"


def _seconds(found: Found, text: str) -> float:
    use: Callable[[str], object] = (
        found.pattern.fullmatch if found.anchored else found.pattern.findall
    )
    began = time.process_time()
    use(text)
    return time.process_time() - began
