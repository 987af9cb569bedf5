"""A document in the terminal. The console must have markup off, so that text stays text."""

from collections.abc import Iterable, Sequence

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from oodguard._core.documents.blocks import (
    Bars,
    Block,
    Document,
    Examples,
    Facts,
    Figures,
    Items,
    Sentence,
    Table,
    Tone,
)
from oodguard._core.formatting import labelled, plain

_STYLES: dict[Tone, str] = {
    "plain": "bold",
    "good": "bold green",
    "warning": "bold yellow",
    "alarm": "bold red",
}
# These leave room for a row's figures in 80 columns.
_BAR_WIDTH, _WIDEST_LABEL = 24, 40
# Longer than any sentence of oodguard's own, so that only what a user named is cut short.
_LONGEST_LINE = 1_000


def print_conclusion(out: Console, document: Document) -> None:
    _print_lines(out, [f"{document.title}, {document.subject}"])
    _print_lines(out, [document.headline], style=_STYLES[document.tone])
    width = max((len(each.label) for each in document.grounds), default=0)
    for each in document.grounds:
        label = (f"  {plain(each.label):<{width}}  ", _STYLES[each.tone]) if width else "- "
        out.print(Text.assemble(label, plain(each.text, _LONGEST_LINE)), soft_wrap=True)
    _print_lines(out, document.notes, style="dim")


def print_sections(out: Console, document: Document) -> None:
    for section in document.sections:
        out.print(f"\n{plain(labelled(section.title, section.gist), 100)}", style="bold underline")
        for block in section.blocks:
            _print_block(out, block, document)


def _print_block(out: Console, block: Block, document: Document) -> None:
    match block:
        case Sentence():
            _print_lines(out, [block.text], style="dim" if block.aside else None)
        case Items():
            _print_lines(out, block.lines, "- ")
        case Facts():
            _print_lines(out, (labelled(*pair) for pair in block.pairs))
        case Examples():
            _print_lines(out, [block.title], style="bold")
            _print_lines(out, (*block.said, *(f"“{plain(q.text)}”" for q in block.quotes)), "  ")
        case Table():
            _print_table(out, block)
        case Figures():
            _print_table(out, document.as_table(block))
        case Bars():
            bars = ["▇" * round(length * _BAR_WIDTH) for length, _ in block.lengths()]
            _print_table(out, document.as_table(block), bars)


def _print_lines(
    out: Console, lines: Iterable[str], indent: str = "", style: str | None = None
) -> None:
    for line in lines:
        out.print(indent + plain(line, _LONGEST_LINE), style=style, soft_wrap=True)


def _print_table(out: Console, table: Table, bars: Sequence[str] = ()) -> None:
    listing = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for column in table.columns:
        listing.add_column(plain(column, _WIDEST_LABEL), overflow="fold")
    rows = [[*map(plain, row)] for row in table.rows]
    if table.numeric:
        listing.columns[0].no_wrap = True
        rows = [[plain(cell, _WIDEST_LABEL) for cell in row] for row in rows]
        columns = zip(table.columns, *rows, strict=True)
        if sum(max(map(len, column)) + 2 for column in columns) >= out.width:
            # An interval goes under its figure, instead of wrapping anywhere.
            rows = [[label, *(c.replace(" (", "\n(") for c in cells)] for label, *cells in rows]
    for number, row in enumerate(rows):
        listing.add_row(*row, *bars[number : number + 1])
    out.print()
    _print_lines(out, filter(None, [table.title]), style="bold")
    out.print(listing)
