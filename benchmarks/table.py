"""Prints measured figures beside their bars, as Markdown that is ready for the docs."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Row:
    measure: str
    figure: str
    bar: str = ""
    met: bool | None = None
    """None for a figure that is only reported."""


def print_table(title: str, rows: Iterable[Row]) -> bool:
    """Prints each row as soon as it is measured. True if no bar was missed."""
    print(f"\n### {title}\n\n| Measure | Figure | Bar | Met |\n|---|---|---|---|", flush=True)
    all_met = True
    for row in rows:
        verdict = "" if row.met is None else "yes" if row.met else "NO"
        print(f"| {row.measure} | {row.figure} | {row.bar} | {verdict} |", flush=True)
        all_met &= verdict != "NO"
    return all_met
