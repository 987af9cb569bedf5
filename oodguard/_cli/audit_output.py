"""An audit's result, in the terminal and in files."""

from dataclasses import dataclass, replace
from pathlib import Path

from oodguard._cli.files import check_writable, write_text
from oodguard._cli.output import note, out
from oodguard._core.documents.html import to_page
from oodguard._core.documents.terminal import print_conclusion, print_sections
from oodguard._evals.audit.marking.result import AuditResult
from oodguard._evals.audit.output.certificate import certificate_of
from oodguard._evals.audit.output.machine_readable import to_junit
from oodguard._trace.errors import InputError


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
        for path, render in ((self.certificate, _to_html), (self.junit, to_junit)):
            if path:
                write_text(path, render(result))
                note(f"Wrote {path}.")


def _to_html(result: AuditResult) -> str:
    return to_page(certificate_of(result))


def print_audit(result: AuditResult) -> None:
    """The verdict comes last, where the reader of a CI log looks first."""
    certificate = certificate_of(result)
    measured = tuple(s for s in certificate.sections if s.key not in ("examples", "record"))
    print_sections(out, replace(certificate, sections=measured))
    out.print()
    print_conclusion(out, certificate)
