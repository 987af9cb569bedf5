"""A report in the terminal."""

from oodguard._cli.output import out, table
from oodguard._core.documents.blocks import Bars, Block, Examples, Figures, Sentence, Table
from oodguard._core.formatting import as_table, plain
from oodguard._core.span import Span
from oodguard._reports.report import Report

_STYLES = {"needs_action": "bold red", "changed": "bold yellow", "steady": "bold green"}
_BAR_WIDTH = 24


def print_verdict(report: Report) -> None:
    out.print(f"{report.title}: {report.app}, {report.span.describe()}", soft_wrap=True)
    out.print(report.headline, style=_STYLES.get(report.verdict, "bold"))
    for line in report.summary:
        out.print(f"  {plain(line)}", soft_wrap=True)


def print_report(report: Report) -> None:
    print_verdict(report)
    for section in report.sections:
        out.print(f"\n{section.title}", style="bold underline")
        for block in section.blocks:
            _print_block(block, report.span)


def _print_block(block: Block, span: Span) -> None:
    if isinstance(block, Sentence):
        out.print(plain(block.text), style="dim" if block.aside else None, soft_wrap=True)
    elif isinstance(block, Examples):
        out.print(plain(block.title), style="bold")
        keywords = [f"Keywords: {', '.join(block.keywords)}"] if block.keywords else []
        for line in (*block.lines, *keywords, *(f"“{quote.text}”" for quote in block.quotes)):
            out.print(f"  {plain(line)}", soft_wrap=True)
    elif isinstance(block, Table):
        listing = table(*block.columns, title=block.title or None)
        for row in block.rows:
            listing.add_row(*map(plain, row))
        out.print(listing)
    else:
        _print_numbers(block, span)


def _print_numbers(block: Figures | Bars, span: Span) -> None:
    written = as_table(block, span)
    listing = table(written.title, *written.columns[1:])
    lengths = block.lengths() if isinstance(block, Bars) else []
    for n, row in enumerate(written.rows):
        bar = ["▇" * round(lengths[n][0] * _BAR_WIDTH)] if lengths else []
        listing.add_row(*map(plain, row), *bar)
    out.print(listing)
