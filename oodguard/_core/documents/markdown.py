"""A document as Markdown, in which no text can become a link, an image, HTML or a mention."""

import html
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from oodguard._core.documents.blocks import (
    Bars,
    Block,
    Document,
    Examples,
    Facts,
    Figures,
    Folded,
    Items,
    Sentence,
    Table,
)
from oodguard._core.formatting import labelled, plain

_SYNTAX = re.compile(r"[\\`*_\[\]|~$#{}]|^[-+=]")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
# Renderers link URLs and mentions even when escaped, so an invisible character breaks them up.
_ADDRESS = re.compile(r"(?<=@)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def to_markdown(document: Document) -> str:
    paragraphs = [
        f"# {_escaped(document.title)}",
        _escaped(document.subject),
        f"**{_escaped(document.headline)}**",
        _list(labelled(each.label, each.text) for each in document.grounds),
        *map(_escaped, document.notes),
    ]
    for section in document.sections:
        paragraphs.append(f"## {_escaped(labelled(section.title, section.gist))}")
        for block in section.blocks:
            paragraphs += _paragraphs(block, document)
    paragraphs.append(_link(document.link))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _paragraphs(block: Block, document: Document) -> Iterator[str]:
    match block:
        case Sentence():
            yield _escaped(block.text)
        case Items():
            yield _list(block.lines)
        case Facts():
            yield _list(labelled(*pair) for pair in block.pairs)
        case Examples():
            yield f"### {_escaped(block.title)}"
            yield _list(block.said)
            yield from (f"> {_escaped(example.text)}" for example in block.quotes)
            yield _link(block.link)
        case Figures() | Bars():
            yield from _table(document.as_table(block))
        case Table():
            yield from _table(block)
        case Folded():
            yield from (paragraph for table in block.tables for paragraph in _table(table))


def _table(table: Table) -> Iterator[str]:
    yield table.title and f"### {_escaped(table.title)}"
    rule = "|---|" + ("--:|" if table.numeric else "---|") * (len(table.columns) - 1)
    yield "\n".join([_row(table.columns), rule, *map(_row, table.rows)])


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _list(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_escaped(line)}" for line in lines)


def _link(url: str | None) -> str:
    return f"[Open in oodguard]({quote(url, safe=':/?&=%#')})" if url else ""


def _escaped(text: str) -> str:
    escaped = _NUMBERED.sub(r"\1\\\2", _SYNTAX.sub(r"\\\g<0>", plain(text)))
    return _ADDRESS.sub("\N{WORD JOINER}", html.escape(escaped, quote=False))
