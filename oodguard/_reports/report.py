"""A report as data, and the verdict that follows from its sections."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from oodguard._core.documents.blocks import (
    Document,
    Figure,
    Figures,
    Ground,
    Level,
    Section,
    Takeaway,
    Tone,
)
from oodguard._core.span import Span
from oodguard._trace.errors import InputError

ReportStatus = Level | Literal["steady"]

HEADLINES: dict[ReportStatus, str] = {
    "needs_action": "Needs action",
    "insufficient_data": "Too little data to say",
    "changed": "Something changed",
    "steady": "Steady",
}
TONES: dict[ReportStatus, Tone] = {
    "needs_action": "alarm",
    "insufficient_data": "plain",
    "changed": "warning",
    "steady": "good",
}

_FORMAT = 1
_GRAVEST_FIRST = get_args(Level)


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    app: str
    since: datetime
    until: datetime
    timezone: str
    created_at: datetime
    link: str | None = None
    sections: tuple[Section, ...]
    leading: str | None = None
    """The key of the section whose findings come first among equally grave ones."""

    @property
    def span(self) -> Span:
        return Span(self.since, self.until, ZoneInfo(self.timezone))

    @property
    def title(self) -> str:
        return "Weekly report" if self.span.is_week else "Report"

    @property
    def findings(self) -> list[tuple[Section, Takeaway]]:
        """The gravest first, each with the section that it came from."""
        sections = sorted(self.sections, key=lambda section: section.key != self.leading)
        found = ((section, finding) for section in sections for finding in section.findings)
        return sorted(found, key=lambda pair: _GRAVEST_FIRST.index(pair[1].level))

    @property
    def verdict(self) -> ReportStatus:
        return next((finding.level for _, finding in self.findings), "steady")

    @property
    def headline(self) -> str:
        return HEADLINES[self.verdict]

    @property
    def summary(self) -> list[str]:
        return [finding.text for _, finding in self.findings] or [
            "No incident, and no drift in the prompts, reasoning or answers that could be tested."
        ]

    @property
    def key_figures(self) -> list[Figure]:
        """For summaries in chat: the first figure of each section that has one."""
        firsts = (
            next((block for block in section.blocks if isinstance(block, Figures)), None)
            for section in self.sections
        )
        return [block.figures[0] for block in firsts if block and block.figures]

    @property
    def document(self) -> Document:
        span = self.span
        return Document(
            title=f"{self.title}: {self.app}",
            subject=span.describe(),
            headline=self.headline,
            tone=TONES[self.verdict],
            grounds=tuple(map(Ground, self.summary)),
            link=self.link,
            sections=self.sections,
            footer=f"Written by oodguard on {span.when(self.created_at)}. Times are in "
            f"{self.timezone}. A thin grey bar is {span.last}. Unusual does not mean wrong.",
            this=span.this,
            last=span.last,
        )

    def without_text(self) -> Self:
        """With no keyword or quote from any trace."""
        return replace(self, sections=tuple(section.without_text() for section in self.sections))

    def to_dict(self) -> dict[str, Any]:
        """All of it, for the database. Programs get `forms.as_json`, which is public."""
        fields: dict[str, Any] = _ADAPTER.dump_python(self, mode="json")
        return {"format": _FORMAT} | fields

    @staticmethod
    def from_dict(data: dict[str, Any]) -> "Report":
        if data["format"] != _FORMAT:
            raise InputError("A newer oodguard wrote this report. Upgrade to read it.")
        return _ADAPTER.validate_python(data)


_ADAPTER = TypeAdapter(Report)
