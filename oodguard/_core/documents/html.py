"""A document as one HTML file, which needs no network and runs no script."""

from dataclasses import replace
from functools import cache

import jinja2

from oodguard._core.documents.blocks import Block, Document, Examples, Sentence, Table
from oodguard._core.formatting import number, plain

# Gmail cuts a message off at about 100 KB.
_MOST_BYTES = 95_000


def to_page(document: Document) -> str:
    """For a browser: with a style sheet, and charts in SVG."""
    return _template().render(document=document, for_mail=False)


def to_mail(document: Document) -> str:
    """For mail clients too. They drop SVG and often style sheets, so all is tables and inline
    styles. Quotes and table rows are dropped until the file is small enough."""
    page = _template().render(document=document, for_mail=True)
    for most in (8, 2, 1, 0):
        if len(page.encode()) <= _MOST_BYTES:
            break
        page = _template().render(document=_shortened(document, most), for_mail=True)
    return page


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"plain": plain, "number": number, "percent": "{:.2%}".format}
    return environment.get_template("document.html")


def _shortened(document: Document, most: int) -> Document:
    def shorten(block: Block) -> Block:
        if isinstance(block, Examples):
            return replace(block, quotes=block.quotes[:most])
        return replace(block, rows=block.rows[: most + 2]) if isinstance(block, Table) else block

    notice = Sentence("Shortened to fit an e-mail. The Markdown and JSON forms have it all.", True)
    sections = []
    for section in document.sections:
        blocks = tuple(map(shorten, section.blocks))
        changed = blocks != section.blocks
        sections.append(replace(section, blocks=(*blocks, notice) if changed else blocks))
    return replace(document, sections=tuple(sections))
