"""What a report is built from. Renderers draw these five blocks, and know no section by name.

Text is plain, never markup. Only an `Examples` block's keywords and quotes come from traces.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

Unit = Literal["count", "share", "number"]
Tone = Literal["plain", "warning", "alarm"]
Level = Literal["needs_action", "insufficient_data", "changed"]


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str
    aside: bool = False
    """Small print: a method or a caveat."""
    type: Literal["sentence"] = "sentence"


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
class Table:
    title: str
    columns: tuple[str, ...]
    """Four at most fit a phone."""
    rows: tuple[tuple[str, ...], ...]
    type: Literal["table"] = "table"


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
    """One thing, such as a topic or an incident, and traces that show it."""

    title: str
    lines: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()
    quotes: tuple[Quote, ...] = ()
    link: str | None = None
    tone: Tone = "plain"
    type: Literal["examples"] = "examples"


Block = Sentence | Figures | Table | Bars | Examples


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

    def without_text(self) -> "Section":
        blocks = (
            replace(block, keywords=(), quotes=()) if isinstance(block, Examples) else block
            for block in self.blocks
        )
        return replace(self, blocks=tuple(blocks))
