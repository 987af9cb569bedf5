"""An audit's result, in the terminal and in files."""

from dataclasses import dataclass
from pathlib import Path

from rich.text import Text

from oodguard._cli.files import check_writable, write_text
from oodguard._cli.output import note, out, table
from oodguard._core.documents.blocks import Sentence
from oodguard._core.formatting import plain
from oodguard._evals.audit.marking.result import AuditResult
from oodguard._evals.audit.output.certificate import to_certificate
from oodguard._evals.audit.output.junit import to_junit
from oodguard._evals.audit.output.provenance import subject_of
from oodguard._evals.audit.output.sections import Scores, sections_of
from oodguard._trace.errors import InputError

_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}


@dataclass(frozen=True, slots=True)
class Outputs:
    """The files that the user asked for."""

    certificate: Path | None
    junit: Path | None

    def check(self, *inputs: str | Path | None) -> None:
        """Refuses a path that cannot be written, or that would overwrite an input."""
        taken = {Path(path).resolve() for path in inputs if path}
        for path in filter(None, (self.certificate, self.junit)):
            check_writable(path)
            if path.resolve() in taken:
                raise InputError(f"{path} is named twice, and would be overwritten. Name another.")
            taken.add(path.resolve())

    def write(self, result: AuditResult) -> None:
        for path, render in ((self.certificate, to_certificate), (self.junit, to_junit)):
            if path:
                write_text(path, render(result))
                note(f"Wrote {path}.")


def print_audit(result: AuditResult) -> None:
    """The verdict comes last, where the reader of a CI log looks first."""
    for title, blocks in sections_of(result).items():
        shown = [block for block in blocks if isinstance(block, Scores | Sentence)]
        if shown:
            out.print(f"\n{title}", style="bold underline")
        for block in shown:
            _print_block(block)
    if result.notes:
        out.print("", *map(plain, result.notes), sep="\n", style="dim", soft_wrap=True)
    headline = f"{result.verdict.capitalize()}: {plain(subject_of(result))}"
    out.print(f"\n{headline}", style=_STYLES[result.verdict], soft_wrap=True)
    for gate in result.gates:
        verdict = (f"  {gate.verdict:<14}", _STYLES[gate.verdict])
        out.print(Text.assemble(verdict, plain(gate.message)), soft_wrap=True)


def _print_block(block: Scores | Sentence) -> None:
    if isinstance(block, Sentence):
        out.print(plain(block.text), style="dim" if block.aside else None, soft_wrap=True)
        return
    listing = table(*map(plain, block.columns), title=block.title or None)
    rows = [(plain(label, 40), *cells) for label, *cells in block.rows]
    width = sum(max(map(len, column)) + 3 for column in zip(*rows, strict=True))
    for label, *cells in rows:
        # In a narrow terminal, an interval goes under its figure instead of wrapping anywhere.
        listing.add_row(
            label, *(c.replace(" (", "\n(") if width >= out.width else c for c in cells)
        )
    listing.show_edge = False
    out.print()
    out.print(listing)
