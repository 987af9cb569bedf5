"""A report as Markdown, in which no text can become a link, an image, HTML or a mention."""

import html
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from oodguard._core.documents.blocks import Block, Examples, Sentence, Table
from oodguard._core.formatting import as_table, plain
from oodguard._reports.report import Report

_SYNTAX = re.compile(r"[\\`*_\[\]|~$#{}]|^[-+=]")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
# Renderers link URLs and mentions even when escaped, so an invisible character breaks them up.
_ADDRESS = re.compile(r"(?<=@)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def to_markdown(report: Report) -> str:
    paragraphs = [
        f"# {report.title}: {_escaped(report.app)}",
        _escaped(report.span.describe()),
        f"**{report.headline}**",
        _list(report.summary),
    ]
    for section in report.sections:
        paragraphs.append(f"## {_escaped(section.title)}")
        for block in section.blocks:
            paragraphs += _paragraphs(block, report)
    paragraphs.append(_link(report.link))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _paragraphs(block: Block, report: Report) -> Iterator[str]:
    if isinstance(block, Sentence):
        yield _escaped(block.text)
    elif isinstance(block, Examples):
        yield f"### {_escaped(block.title)}"
        keywords = [f"Keywords: {', '.join(block.keywords)}"] if block.keywords else []
        yield _list([*block.lines, *keywords])
        yield from (f"> {_escaped(example.text)}" for example in block.quotes)
        yield _link(block.link)
    else:
        table = block if isinstance(block, Table) else as_table(block, report.span)
        yield table.title and f"### {_escaped(table.title)}"
        rule = "|---|" + ("---|" if table is block else "--:|") * (len(table.columns) - 1)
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
