"""What a document is built from. Renderers draw these blocks, and know no section by name.

Text is plain, never markup. Reports are stored as these classes, so a field may be added with a
default, but not renamed or removed.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

from oodguard._core.formatting import Unit, number

Tone = Literal["plain", "good", "warning", "alarm"]
Level = Literal["needs_action", "insufficient_data", "changed"]


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str
    aside: bool = False
    """Small print: a method or a caveat."""
    type: Literal["sentence"] = "sentence"


@dataclass(frozen=True, slots=True)
class Items:
    lines: tuple[str, ...]
    tone: Tone = "plain"
    type: Literal["items"] = "items"


@dataclass(frozen=True, slots=True)
class Facts:
    """Names, each with its value."""

    pairs: tuple[tuple[str, str], ...]
    type: Literal["facts"] = "facts"


@dataclass(frozen=True, slots=True)
class Figure:
    """A number, beside the period before. None is unknown, which is not zero."""

    label: str
    value: float | None
    previous: float | None = None
    unit: Unit = "count"
    key: str | None = None
    """Its name in the report's JSON, which is public. A figure with none is left out there."""


@dataclass(frozen=True, slots=True)
class Figures:
    figures: tuple[Figure, ...]
    type: Literal["figures"] = "figures"

    @classmethod
    def keyed(cls, **figures: Figure) -> Self:
        """Each figure gets its keyword as its key, which must be unique in the report."""
        return cls(tuple(replace(figure, key=key) for key, figure in figures.items()))


@dataclass(frozen=True, slots=True)
class Range:
    """A value and its interval, as shares of the scale on which they are drawn."""

    value: float
    low: float
    high: float
    tone: Tone = "plain"


@dataclass(frozen=True, slots=True)
class Ranges:
    """A drawing beside a table's rows. The cells say the same, so a renderer may leave it out."""

    rows: tuple[tuple[Range | None, ...], ...]
    ends: tuple[str, str]
    """What the two ends of the scale stand for."""
    series: tuple[str, ...] = ()
    """Their names, where a row has several."""


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    numeric: bool = False
    """Whether a row is a label and then figures, which may end in an interval in brackets."""
    minor: tuple[str, ...] = ()
    """Columns that a phone may leave out. It fits four."""
    ranges: Ranges | None = None
    type: Literal["table"] = "table"


@dataclass(frozen=True, slots=True)
class Folded:
    """Tables that a page shows on a click, and the terminal leaves out."""

    title: str
    tables: tuple[Table, ...]
    type: Literal["folded"] = "folded"


Point = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    marks: tuple[tuple[float, Range], ...]
    line: tuple[Point, ...]


@dataclass(frozen=True, slots=True)
class Chart:
    """Shares, against places from 0 to 1. A table follows it, for renderers that cannot draw."""

    title: str
    ticks: tuple[tuple[float, str], ...]
    series: tuple[Series, ...]
    type: Literal["chart"] = "chart"


@dataclass(frozen=True, slots=True)
class Bar:
    label: str
    value: float | None
    previous: float | None = None
    by_chance: float | None = None
    """How large `value` may be when nothing has changed."""
    tone: Tone = "plain"


@dataclass(frozen=True, slots=True)
class Bars:
    title: str
    bars: tuple[Bar, ...]
    unit: Unit = "count"
    least_scale: float = 0
    """A full bar stands for at least this, so that noise is drawn small."""
    type: Literal["bars"] = "bars"

    def lengths(self) -> list[tuple[float, float]]:
        """Each bar's value and previous value, as shares of a full bar."""
        pairs = [(max(bar.value or 0, 0), max(bar.previous or 0, 0)) for bar in self.bars]
        scale = max([self.least_scale, *map(max, pairs)]) or 1
        return [(value / scale, previous / scale) for value, previous in pairs]


@dataclass(frozen=True, slots=True)
class Quote:
    trace_id: str | None
    text: str


@dataclass(frozen=True, slots=True)
class Examples:
    """One thing, such as a topic or an incident, and traces that show it.

    In a report, only its keywords and quotes may come from traces.
    """

    title: str
    lines: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()
    quotes: tuple[Quote, ...] = ()
    link: str | None = None
    tone: Tone = "plain"
    type: Literal["examples"] = "examples"

    @property
    def said(self) -> tuple[str, ...]:
        """The lines, and the keywords as one more."""
        return (
            (*self.lines, f"Keywords: {', '.join(self.keywords)}") if self.keywords else self.lines
        )


Block = Sentence | Items | Facts | Figures | Table | Folded | Bars | Chart | Examples


@dataclass(frozen=True, slots=True)
class Takeaway:
    """A sentence for the verdict. It goes to every channel, so it quotes no trace."""

    level: Level
    text: str


@dataclass(frozen=True, slots=True)
class Section:
    key: str
    """Names the section in the JSON's findings, so it never changes."""
    title: str
    blocks: tuple[Block, ...]
    findings: tuple[Takeaway, ...] = ()
    gist: str = ""
    """A few words beside the title."""

    def without_text(self) -> "Section":
        blocks = (
            replace(block, keywords=(), quotes=()) if isinstance(block, Examples) else block
            for block in self.blocks
        )
        return replace(self, blocks=tuple(blocks))


@dataclass(frozen=True, slots=True)
class Ground:
    """A line under the headline. It has a label if it is a verdict of its own."""

    text: str
    label: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True, slots=True, kw_only=True)
class Document:
    """A conclusion, and then what it rests on."""

    title: str
    subject: str
    headline: str
    tone: Tone = "plain"
    grounds: tuple[Ground, ...]
    notes: tuple[str, ...] = ()
    """Small print under the conclusion."""
    link: str | None = None
    sections: tuple[Section, ...]
    footer: str = ""
    this: str = "now"
    last: str = "before"
    """With `this`, what the values and previous values of figures and bars are of."""

    def as_table(self, block: Figures | Bars) -> Table:
        """The block's numbers in writing. A column with nothing in it is left out."""
        rows: list[tuple[str, Unit, tuple[float | None, ...]]]
        if isinstance(block, Figures):
            title, rows = (
                "",
                [(f.label, f.unit, (f.value, f.previous, None)) for f in block.figures],
            )
        else:
            title = block.title
            rows = [(b.label, block.unit, (b.value, b.previous, b.by_chance)) for b in block.bars]
        names = (self.this.capitalize(), self.last.capitalize(), "By chance")
        shown = [0, *(n for n in (1, 2) if any(values[n] is not None for *_, values in rows))]
        return Table(
            title,
            ("", *(names[n] for n in shown)),
            tuple(
                (label, *(number(values[n], unit) for n in shown)) for label, unit, values in rows
            ),
            numeric=True,
        )
