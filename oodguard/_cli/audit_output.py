"""An audit's result, in the terminal and in files."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rich.text import Text

from oodguard._audit.certificate import to_certificate
from oodguard._audit.junit import to_junit
from oodguard._audit.provenance import subject_of
from oodguard._audit.result import AuditResult
from oodguard._audit.sections import Scores, sections_of
from oodguard._cli.output import note, out, table
from oodguard._errors import InputError
from oodguard._reports.blocks import Sentence
from oodguard._reports.wording import plain
from oodguard._usecases.audit.running import Audited

_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}


@dataclass(frozen=True, slots=True)
class Outputs:
    certificate: Path | None
    junit: Path | None
    traces: Path | None

    def check(self, datasets: Iterable[str], *other_inputs: Path | None) -> None:
        """Before any call is paid for."""
        taken = {Path(path).resolve() for path in (*datasets, *other_inputs) if path}
        for path in filter(None, (self.certificate, self.junit, self.traces)):
            if path.is_dir() or not path.parent.is_dir():
                raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
            if path.resolve() in taken:
                raise InputError(f"{path} is named twice, and would be overwritten. Name another.")
            taken.add(path.resolve())

    def write(self, audited: Audited) -> None:
        if self.certificate:
            _write(self.certificate, [to_certificate(audited.result)])
        if self.junit:
            _write(self.junit, [to_junit(audited.result)])
        if self.traces:
            _write(self.traces, (json.dumps(trace.to_dict()) + "\n" for trace in audited.traces))


def _write(path: Path, pieces: Iterable[str]) -> None:
    try:
        with path.open("w", encoding="utf-8") as file:
            file.writelines(pieces)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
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
        # An interval is moved under its figure as a whole, where it would otherwise be broken.
        listing.add_row(
            label, *(c.replace(" (", "\n(") if width >= out.width else c for c in cells)
        )
    listing.show_edge = False
    out.print()
    out.print(listing)
