"""A report as one HTML file that needs nothing else, and that mail clients show as it is.

They drop scripts, SVG and often style sheets, so the layout and the charts are tables with inline
styles.
"""

from dataclasses import replace
from functools import cache

import jinja2

from oodguard._core.documents.blocks import Block, Examples, Sentence, Table
from oodguard._core.formatting import as_table, number, plain
from oodguard._reports.report import Report

# Gmail cuts a message off at about 100 KB.
MOST_BYTES = 95_000


def to_html(report: Report) -> str:
    """Quotes and table rows are dropped until the file is small enough for an e-mail."""
    page = _render(report)
    for most in (8, 2, 1, 0):
        if len(page.encode()) <= MOST_BYTES:
            break
        page = _render(_shortened(report, most))
    return page


def _render(report: Report) -> str:
    return environment().get_template("report.html").render(report=report, span=report.span)


@cache
def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {"plain": plain, "number": number, "as_table": as_table}
    return made


def _shortened(report: Report, most: int) -> Report:
    def shorten(block: Block) -> Block:
        if isinstance(block, Examples):
            return replace(block, quotes=block.quotes[:most])
        return replace(block, rows=block.rows[: most + 2]) if isinstance(block, Table) else block

    notice = Sentence("Shortened to fit an e-mail. The Markdown and JSON forms have it all.", True)
    sections = []
    for section in report.sections:
        blocks = tuple(map(shorten, section.blocks))
        changed = blocks != section.blocks
        sections.append(replace(section, blocks=(*blocks, notice) if changed else blocks))
    return replace(report, sections=tuple(sections))
